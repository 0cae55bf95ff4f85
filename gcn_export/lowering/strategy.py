"""Which lowering each aggregation gets."""

from functools import partial

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.graph import Ops, apply, dims
from gcn_export.ir.signs import count_ids_from_front
from gcn_export.ir.tidy import share
from gcn_export.lowering.by_size import choose_by_size
from gcn_export.lowering.dense import lower_to_matrices
from gcn_export.lowering.filters import lower_filters
from gcn_export.lowering.fixed import matrix as known_graph
from gcn_export.lowering.fixed.hub_blocks import with_hub_blocks
from gcn_export.lowering.fixed.precompute import precompute
from gcn_export.lowering.fixed.tiles import reduce_by_fixed_tiles
from gcn_export.lowering.narrow_bias import add_bias_by_product
from gcn_export.lowering.plain import lower_to_scatter, scatter_onto_addend
from gcn_export.lowering.rows import plus_own_rows
from gcn_export.lowering.scalings import between_scalings
from gcn_export.lowering.sorting import lower_coalesce
from gcn_export.lowering.tiled.tiles import lower_to_tiles
from gcn_runtime.contract import Contract, find_axis


def lower(model: ir.Model, contract: Contract, *, may_move_nans: bool) -> None:
    precompute(model, _lower_plainly)
    densifiable = known_graph.nodes_on_finite_values(model.graph) if may_move_nans else set()
    apply(partial(_lower_known_graph, densifiable=densifiable), model.graph)
    if contract.fixed_graph and contract.target == "cpu":
        apply(add_bias_by_product, model.graph)
    widths = [each.width for each in map(Aggregate.of, model.graph) if each and each.width > 1]
    if contract.target == "cuda" or not widths:
        _lower_plainly(model)
        return
    wrapped = model.clone()
    apply(count_ids_from_front, wrapped.graph)
    share(wrapped)
    dense, tiled = _with_matrices(wrapped.clone(), contract), _with_tiles(wrapped)
    _lower_plainly(model)
    model.graph = choose_by_size(contract, widths, model.graph, tiled, dense)
    share(model)


def _with_tiles(model: ir.Model) -> ir.Graph:
    apply(add_bias_by_product, model.graph)
    apply(partial(lower_to_tiles, plans={}), model.graph)
    _lower_plainly(model, many_rows=True)
    return model.graph


def _with_matrices(model: ir.Model, contract: Contract) -> ir.Graph | None:
    place = find_axis(contract.inputs, "nodes")
    if place is None or find_axis(contract.inputs, "edges") is None:
        return None
    number, axis = place
    if not lower_to_matrices(model.graph, nodes=dims(model.graph.inputs[number])[axis]):
        return None
    _lower_plainly(model, many_rows=True)
    return model.graph


def _lower_plainly(model: ir.Model, *, many_rows: bool = False) -> None:
    for rule in (lower_to_scatter, scatter_onto_addend, lower_coalesce):
        apply(rule, model.graph)
    lower_filters(model.graph, many_rows=many_rows)
    share(model)


def _lower_known_graph(node: ir.Node, ops: Ops, *, densifiable: set[ir.Node]) -> ir.Value | None:
    whole = Aggregate.of(node)
    if whole is None or not known_graph.is_known(whole):
        return None
    may_be_dense = False
    if (matrix := known_graph.matrix_of(whole)) is not None:
        may_be_dense = node in densifiable
        if may_be_dense and known_graph.dense_pays(whole, matrix):
            return known_graph.multiply_densely(ops, whole, matrix)
        if whole.weight is not None:  # The scalings then cost nothing more.
            whole = known_graph.with_matrix(ops, whole, matrix)

    def reduce(ops: Ops, aggregate: Aggregate) -> ir.Value:
        rest = with_hub_blocks(ops, aggregate) if may_be_dense else aggregate
        return plus_own_rows(ops, aggregate, reduce_by_fixed_tiles(ops, rest))

    return between_scalings(ops, whole, reduce)
