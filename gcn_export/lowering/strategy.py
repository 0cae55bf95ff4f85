"""Which lowering each aggregation gets."""

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.canonical import eliminate_common_subexpressions
from gcn_export.lowering import costs
from gcn_export.lowering.assignments import gather_assigned_rows
from gcn_export.lowering.axes import length_of_axis, node_counts
from gcn_export.lowering.by_size import choose_by_size
from gcn_export.lowering.dense import lower_to_matrices
from gcn_export.lowering.empty_recurrences import fill_empty_batch
from gcn_export.lowering.filters import lower_filters
from gcn_export.lowering.fixed.precompute import precompute
from gcn_export.lowering.fixed.strategy import lower_known_graphs
from gcn_export.lowering.gpu.routes import at_once
from gcn_export.lowering.narrow_bias import add_bias_by_product
from gcn_export.lowering.negative_ids import count_ids_from_front
from gcn_export.lowering.plain import lower_to_scatter, scatter_onto_addend
from gcn_export.lowering.repeated_writes import gather_from_last_writer
from gcn_export.lowering.sorting import lower_coalesce
from gcn_export.lowering.tiled.messages import defer_messages
from gcn_export.lowering.tiled.tiles import lower_to_tiles
from gcn_runtime.contract import Contract


def settled(aggregates: ir.Model) -> ir.Model:
    """A copy of the model, after the work that is the same however aggregations are lowered."""
    model = aggregates.clone()
    for graph in list(model.graphs()):
        gather_from_last_writer.apply(graph)
    precompute(model, _lower_plainly)
    fill_empty_batch.apply(model.graph)
    gather_assigned_rows.apply(model.graph)
    for side in list(model.graph.subgraphs()):  # Of the model's own branches.
        fill_empty_batch.apply(side)
        lower_coalesce.apply(side)
        lower_filters(side)
    return model


def lowered(settled: ir.Model, contract: Contract, *, may_move_nans: bool) -> ir.Model:
    """A copy of the model that holds standard operators only."""
    if contract.target == "cuda":
        return at_once(settled, may_move_nans=may_move_nans)
    model = settled.clone()
    lower_known_graphs(model.graph, may_move_nans=may_move_nans, on_gpu=False)
    if contract.fixed_graph:
        add_bias_by_product.apply(model.graph)
    widths = [each.width for each in Aggregate.all_in(model.graph) if each.width > 1]
    if not widths:
        _lower_plainly(model)
        return model
    wrapped = model.clone()
    count_ids_from_front.apply(wrapped.graph)
    eliminate_common_subexpressions(wrapped)
    dense, tiled = _with_matrices(wrapped.clone(), contract), _with_tiles(wrapped, contract)
    _lower_plainly(model)
    model.graph = choose_by_size(contract, widths, model.graph, tiled, dense)
    eliminate_common_subexpressions(model)
    return model


def _with_tiles(model: ir.Model, contract: Contract) -> ir.Graph:
    deferred = defer_messages(model.graph, node_counts(model.graph, contract), costs.CHUNK)
    lower_to_tiles.apply(model.graph, plans={}, deferred=deferred)
    _lower_plainly(model)
    return model.graph


def _with_matrices(model: ir.Model, contract: Contract) -> ir.Graph | None:
    nodes = length_of_axis(model.graph, contract, "nodes")
    if nodes is None or length_of_axis(model.graph, contract, "edges") is None:
        return None
    if not lower_to_matrices(model.graph, nodes=nodes):
        return None
    _lower_plainly(model)
    return model.graph


def _lower_plainly(model: ir.Model) -> None:
    for rule in (lower_to_scatter, scatter_onto_addend, lower_coalesce):
        rule.apply(model.graph)
    lower_filters(model.graph)
    eliminate_common_subexpressions(model)
