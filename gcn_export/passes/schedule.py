"""The order in which the rules run."""

import onnx_ir as ir

from gcn_export.ir.canonical import canonicalize
from gcn_export.ir.rules import log
from gcn_export.passes.batch_norm import fold_batch_norm
from gcn_export.passes.before_gathering import (
    compute_before_gathering,
    multiply_before_joining,
    select_before_joining,
)
from gcn_export.passes.bias import fuse_bias
from gcn_export.passes.edge_rows import select_rows_early
from gcn_export.passes.long_sums import widen_long_sum
from gcn_export.passes.masked_rows import absorb_row_mask
from gcn_export.passes.narrower_side import aggregate_before_widening, narrow_before_aggregating
from gcn_export.passes.needless_coalesce import skip_coalesce
from gcn_export.passes.node_scalings import absorb_row_scale, factor_edge_weight
from gcn_export.passes.recognise import recognise_aggregate
from gcn_export.passes.self_loops import absorb_own_features, split_off_self_loops

# A later rule can hide the pattern of an earlier one, so it runs only when those find nothing.
RECOGNITION = (select_rows_early, compute_before_gathering, recognise_aggregate, widen_long_sum)
REWRITES = (
    factor_edge_weight,
    skip_coalesce,
    split_off_self_loops,
    absorb_row_scale,
    absorb_row_mask,
    absorb_own_features,
    narrow_before_aggregating,
    aggregate_before_widening,
    fuse_bias,
)
WEIGHT_REWRITES = (fold_batch_norm, select_before_joining, multiply_before_joining)

MOST_ROUNDS = 100  # One round applies one rule everywhere. The test zoo needs at most 9.


def simplified(canonical: ir.Model, *, rewrite: bool, change_weights: bool) -> ir.Model:
    """A copy of the model in which each round of message passing is one `Aggregate`.

    With `rewrite`, sums and products are also reordered to save work. `change_weights` allows rules
    that compute new weights, which would undo the rounding to int8 or fp16.
    """
    model = canonical.clone()
    rules = RECOGNITION + REWRITES * rewrite + WEIGHT_REWRITES * (rewrite and change_weights)
    for _ in range(MOST_ROUNDS):
        if not any(rule.apply(model.graph) for rule in rules):
            break
        canonicalize(model)
    else:  # The graph is right after every round, so stopping early can only cost speed.
        log.debug("The rules had not settled after %d rounds", MOST_ROUNDS)
    return model
