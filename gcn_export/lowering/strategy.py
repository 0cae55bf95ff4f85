"""Which lowering each aggregation gets, and the scalings around it that all of them share."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import onnx_ir as ir

from gcn_export.aggregate import Aggregate
from gcn_export.lowering import known_graph
from gcn_export.lowering.by_size import axis_in, choose_by_size
from gcn_export.lowering.dense import all_finite, is_matrix_product, reduce_by_matrix
from gcn_export.lowering.fixed_tiles import reduce_by_fixed_tiles
from gcn_export.lowering.hub_blocks import with_hub_blocks
from gcn_export.lowering.narrow_bias import add_bias_by_product
from gcn_export.lowering.plain import reduce_by_scatter, scatter_onto_addend
from gcn_export.lowering.precompute import precompute
from gcn_export.lowering.rows import histogram, plus_own_rows, scaled, spread
from gcn_export.lowering.sorting import lower_coalesce
from gcn_export.lowering.tiles import Plans, reduce_by_tiles
from gcn_export.onnx_graph import Ops, apply, dims, same_size
from gcn_export.passes.patterns import fill_of
from gcn_export.passes.tidy import share
from gcn_runtime.contract import Contract


def lower(model: ir.Model, contract: Contract, *, dense: bool) -> None:
    """`dense` allows dense matrices for a known graph, in which a NaN reaches further nodes."""
    precompute(model, _lower_plainly)
    apply(partial(_lower_known_graph, dense=dense), model.graph)
    if contract.fixed_graph and contract.target == "cpu":
        apply(add_bias_by_product, model.graph)
    wide = [each for each in map(Aggregate.of, model.graph) if each and each.width > 1]
    if contract.target == "cuda" or not wide:
        _lower_plainly(model)
        return
    widths = [each.width for each in wide]
    tiled, by_matrix = _with_tiles(model.clone()), _with_matrices(model.clone(), contract)
    _lower_plainly(model)
    model.graph = choose_by_size(contract, widths, model.graph, tiled, by_matrix)
    share(model)


def _with_tiles(model: ir.Model) -> ir.Graph:
    apply(add_bias_by_product, model.graph)
    apply(partial(_lower_to_tiles, plans={}), model.graph)
    _lower_plainly(model)
    return model.graph


def _with_matrices(model: ir.Model, contract: Contract) -> ir.Graph | None:
    """None if a wide aggregation over the edges would be left to a scatter."""
    place, checksums = axis_in(contract, "nodes"), list[ir.Value]()
    if place is None or axis_in(contract, "edges") is None:
        return None
    nodes = dims(model.graph.inputs[place[0]])[place[1]]

    def lower_product(node: ir.Node, ops: Ops) -> ir.Value | None:
        whole = Aggregate.of(node)
        if whole is None or not is_matrix_product(whole, nodes):
            return None
        reduce = partial(reduce_by_matrix, checksums=checksums)
        return _between_scalings(ops, whole, reduce, many_rows=False)

    def is_cheap(aggregate: Aggregate) -> bool:
        is_pooling = aggregate.source is None and same_size(dims(aggregate.x)[0], nodes)
        return is_pooling or aggregate.width == 1

    apply(lower_product, model.graph)
    if not checksums or not all(map(is_cheap, filter(None, map(Aggregate.of, model.graph)))):
        return None
    model.graph.outputs.append(all_finite(Ops(model.graph), checksums))
    _lower_plainly(model)
    return model.graph


def _lower_plainly(model: ir.Model) -> None:
    apply(_lower_to_scatter, model.graph)
    apply(scatter_onto_addend, model.graph)
    apply(lower_coalesce, model.graph)
    share(model)


def _lower_to_scatter(node: ir.Node, ops: Ops) -> ir.Value | None:
    if (whole := Aggregate.of(node)) is None:
        return None
    return _between_scalings(ops, whole, reduce_by_scatter, many_rows=False)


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

    return _between_scalings(ops, whole, reduce)


def _lower_to_tiles(node: ir.Node, ops: Ops, *, plans: Plans) -> ir.Value | None:
    if (whole := Aggregate.of(node)) is None:
        return None
    if whole.width == 1:
        return _as_count(ops, whole)
    return _between_scalings(ops, whole, partial(reduce_by_tiles, plans=plans))


def _as_count(ops: Ops, aggregate: Aggregate) -> ir.Value | None:
    """An unweighted degree is the histogram that the tiles need anyway."""
    if aggregate.rank > 1 or aggregate.reduce != "add" or fill_of(aggregate.x) != 1:
        return None
    return ops.Cast(histogram(ops, aggregate.target, aggregate.count), to=ir.DataType.FLOAT)


def _between_scalings(
    ops: Ops,
    whole: Aggregate,
    reduce: Callable[[Ops, Aggregate], ir.Value],
    *,
    many_rows: bool = True,
) -> ir.Value:
    def times(x: ir.Value, scale: ir.Value | None) -> ir.Value:
        if many_rows and whole.rank > 1 and scale and len(dims(scale)) == 1:
            scale = spread(ops, scale, 1, whole)
        return scaled(ops, x, scale, whole.rank)

    z = times(whole.x, whole.source_scale)
    z.shape, z.type = whole.x.shape, whole.x.type
    total = reduce(ops, replace(whole, x=z, source_scale=None, target_scale=None))
    return times(total, whole.target_scale)
