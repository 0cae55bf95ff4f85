"""Which lowering each aggregation gets."""

from functools import partial

import onnx_ir as ir

from gcn_export.aggregate import Aggregate
from gcn_export.lowering import known_graph
from gcn_export.lowering.by_size import axis_in, choose_by_size
from gcn_export.lowering.dense import lower_to_matrices
from gcn_export.lowering.fixed_tiles import reduce_by_fixed_tiles
from gcn_export.lowering.hub_blocks import with_hub_blocks
from gcn_export.lowering.narrow_bias import add_bias_by_product
from gcn_export.lowering.plain import lower_to_scatter, scatter_onto_addend
from gcn_export.lowering.precompute import precompute
from gcn_export.lowering.rows import plus_own_rows
from gcn_export.lowering.scalings import between_scalings
from gcn_export.lowering.sorting import lower_coalesce
from gcn_export.lowering.tiles import lower_to_tiles
from gcn_export.onnx_graph import Ops, apply, dims
from gcn_export.passes.tidy import share
from gcn_runtime.contract import Contract


def lower(model: ir.Model, contract: Contract, *, dense: bool) -> None:
    """`dense` allows dense matrices for a known graph, in which a NaN reaches further nodes."""
    precompute(model, _lower_plainly)
    apply(partial(_lower_known_graph, dense=dense), model.graph)
    if contract.fixed_graph and contract.target == "cpu":
        apply(add_bias_by_product, model.graph)
    widths = [each.width for each in map(Aggregate.of, model.graph) if each and each.width > 1]
    if contract.target == "cuda" or not widths:
        _lower_plainly(model)
        return
    tiled, by_matrix = _with_tiles(model.clone()), _with_matrices(model.clone(), contract)
    _lower_plainly(model)
    model.graph = choose_by_size(contract, widths, model.graph, tiled, by_matrix)
    share(model)


def _with_tiles(model: ir.Model) -> ir.Graph:
    apply(add_bias_by_product, model.graph)
    apply(partial(lower_to_tiles, plans={}), model.graph)
    _lower_plainly(model)
    return model.graph


def _with_matrices(model: ir.Model, contract: Contract) -> ir.Graph | None:
    place = axis_in(contract, "edges") and axis_in(contract, "nodes")
    if not (place and lower_to_matrices(model.graph, dims(model.graph.inputs[place[0]])[place[1]])):
        return None
    _lower_plainly(model)
    return model.graph


def _lower_plainly(model: ir.Model) -> None:
    for rule in (lower_to_scatter, scatter_onto_addend, lower_coalesce):
        apply(rule, model.graph)
    share(model)


def _lower_known_graph(node: ir.Node, ops: Ops, *, dense: bool) -> ir.Value | None:
    whole = Aggregate.of(node)
    if whole is None or not known_graph.is_known(whole):
        return None
    matrix = known_graph.matrix_of(whole)
    if matrix is not None and dense and known_graph.dense_pays(whole, matrix):
        return known_graph.multiply_densely(ops, whole, matrix)
    if matrix is not None and whole.weight is not None:  # The scalings then cost nothing more.
        whole = known_graph.with_matrix(ops, whole, matrix)

    def reduce(ops: Ops, aggregate: Aggregate) -> ir.Value:
        rest = with_hub_blocks(ops, aggregate) if matrix is not None and dense else aggregate
        return plus_own_rows(ops, aggregate, reduce_by_fixed_tiles(ops, rest))

    return between_scalings(ops, whole, reduce)
