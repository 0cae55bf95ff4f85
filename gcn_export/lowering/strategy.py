"""Which lowering each aggregation gets, and the scalings around it that all of them share."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import onnx_ir as ir

from gcn_export.aggregate import Aggregate
from gcn_export.lowering import known_graph
from gcn_export.lowering.by_size import choose_by_size
from gcn_export.lowering.costs import most_edges_for_scatter
from gcn_export.lowering.plain import reduce_by_scatter
from gcn_export.lowering.precompute import precompute
from gcn_export.lowering.rows import histogram, scaled, spread
from gcn_export.lowering.sorting import lower_coalesce
from gcn_export.lowering.tiles import Plans, reduce_by_tiles
from gcn_export.onnx_graph import Ops, apply, dims
from gcn_export.passes.patterns import fill_of
from gcn_export.passes.tidy import share
from gcn_runtime.contract import Contract


def lower(model: ir.Model, contract: Contract, *, dense: bool) -> None:
    """`dense` allows a known graph to become a dense matrix, which lets a NaN reach every node."""
    precompute(model, _lower_plainly)
    apply(partial(_lower_known_graph, dense=dense), model.graph)
    widths = [each.width for each in map(Aggregate.of, model.graph) if each and each.width > 1]
    if contract.target == "cuda" or not widths:
        _lower_plainly(model)
        return
    tiled = model.clone()
    apply(partial(_lower_to_tiles, plans={}), tiled.graph)
    _lower_plainly(tiled)
    _lower_plainly(model)
    model.graph = choose_by_size(contract, model.graph, tiled.graph, most_edges_for_scatter(widths))
    share(model)


def _lower_plainly(model: ir.Model) -> None:
    apply(_lower_to_scatter, model.graph)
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
        return known_graph.reduce_by_fixed_tiles(ops, known_graph.with_matrix(ops, whole, matrix))
    return _between_scalings(ops, whole, known_graph.reduce_by_fixed_tiles)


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
