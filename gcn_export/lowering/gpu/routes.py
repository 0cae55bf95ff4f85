"""The model in standard operators that suit a GPU: at once, or in parts of the edge list."""

import onnx_ir as ir
from onnx_ir.passes import common

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.canonical import eliminate_common_subexpressions
from gcn_export.ir.marks import UNMERGED
from gcn_export.lowering.axes import node_counts
from gcn_export.lowering.fixed.matrix import is_known
from gcn_export.lowering.fixed.strategy import lower_known_graphs
from gcn_export.lowering.gpu import substitutes
from gcn_export.lowering.gpu.blocks import row_major_order
from gcn_export.lowering.gpu.gathers import gather_by_elements
from gcn_export.lowering.gpu.limits import MOST_ELEMENTS, refuse_larger
from gcn_export.lowering.gpu.parts import PART, lower_in_parts
from gcn_export.lowering.plain import lower_to_scatter, scatter_onto_addend
from gcn_export.lowering.sorting import lower_coalesce
from gcn_export.lowering.tiled.messages import defer_messages
from gcn_runtime.contract import Contract

MOST_AT_ONCE = 2**28
"""The numbers in a tensor, a GiB of them, from which the route in parts takes over."""


def gpu_routes(settled: ir.Model, contract: Contract, *, may_move_nans: bool) -> list[ir.Model]:
    """Each route refuses inputs that are too large for it, which then go to the next."""
    if all(each.width == 1 or is_known(each) for each in Aggregate.all_in(settled.graph)):
        return [at_once(settled, may_move_nans=may_move_nans)]
    first = at_once(settled, may_move_nans=may_move_nans, most=MOST_AT_ONCE)
    return [first, _in_parts(settled, contract, may_move_nans)]


def at_once(settled: ir.Model, *, may_move_nans: bool, most: int = MOST_ELEMENTS) -> ir.Model:
    """It has no control flow, and holds all the messages of a layer together."""
    model = settled.clone()
    refuse_larger(model.graph, most, holds_messages=True)
    return _finished(model, most, may_move_nans)


def _in_parts(settled: ir.Model, contract: Contract, may_move_nans: bool) -> ir.Model:
    model = settled.clone()
    deferred = defer_messages(model.graph, node_counts(model.graph, contract), PART)
    refuse_larger(model.graph, MOST_ELEMENTS, holds_messages=False, deferred=deferred)
    lower_in_parts.apply(model.graph, deferred=deferred)
    return _finished(model, MOST_ELEMENTS, may_move_nans)


def _finished(model: ir.Model, most: int, may_move_nans: bool) -> ir.Model:
    lower_known_graphs(model.graph, may_move_nans=may_move_nans, on_gpu=True)
    for lower in (lower_to_scatter, scatter_onto_addend):
        lower.apply(model.graph)
    lower_coalesce.apply(model.graph, sort=row_major_order)
    wide = [substitutes.scatter_in_float64] if model.graph.meta.get(UNMERGED) else []
    for rules, context in (
        ([*wide, *substitutes.RULES], {}),
        ([gather_by_elements], {"most": most}),
    ):
        eliminate_common_subexpressions(model)
        common.ShapeInferencePass(check_type=False, strict_mode=False, data_prop=False)(model)
        for graph in list(model.graphs()):
            for each in rules:
                each.apply(graph, **context)
    eliminate_common_subexpressions(model)
    return model
