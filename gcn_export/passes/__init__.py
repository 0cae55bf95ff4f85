"""Rewrites of the captured graph, one a file. Each keeps the result, and saves work or rounding."""

import onnx_ir as ir

from gcn_export.ir.graph import Rule, apply
from gcn_export.ir.tidy import share, tidy
from gcn_export.passes.batch_norm import fold_batch_norm
from gcn_export.passes.bias import fuse_bias
from gcn_export.passes.edge_rows import select_rows_early
from gcn_export.passes.long_sums import widen_long_sum
from gcn_export.passes.masked_rows import absorb_row_mask
from gcn_export.passes.narrower_side import aggregate_before_widening, narrow_before_aggregating
from gcn_export.passes.needless_coalesce import skip_coalesce
from gcn_export.passes.node_scalings import absorb_row_scale, factor_edge_weight
from gcn_export.passes.recognise import recognise_aggregate
from gcn_export.passes.self_loops import absorb_own_features, split_off_self_loops

__all__ = ["share", "simplify", "tidy"]

# Rules of a later stage would hide the patterns of an earlier one, so each stage starts only when
# all before it have nothing left to do.
Stages = tuple[tuple[Rule, ...], ...]
RECOGNITION: Stages = ((select_rows_early,), (recognise_aggregate, widen_long_sum))
REWRITES: Stages = (
    (factor_edge_weight, skip_coalesce),
    (split_off_self_loops,),
    (absorb_row_scale, absorb_row_mask, absorb_own_features),
    (narrow_before_aggregating, aggregate_before_widening),
    (fuse_bias,),
)
WEIGHT_REWRITES: Stages = ((fold_batch_norm,),)


def simplify(model: ir.Model, *, rewrite: bool, change_weights: bool) -> None:
    """Recognise the aggregations of a tidy model and, with `rewrite`, simplify them."""
    stages = RECOGNITION + REWRITES * rewrite + WEIGHT_REWRITES * (rewrite and change_weights)
    while any(apply(rule, model.graph) for stage in stages for rule in stage):
        tidy(model)
