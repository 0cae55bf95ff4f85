"""Which lowering an aggregation over a known graph gets."""

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.rules import rule
from gcn_export.lowering.fixed import matrix
from gcn_export.lowering.fixed.hub_blocks import with_hub_blocks
from gcn_export.lowering.fixed.tiles import reduce_by_fixed_tiles
from gcn_export.lowering.rows import plus_own_rows
from gcn_export.lowering.scalings import between_scalings


def lower_known_graphs(graph: ir.Graph, *, may_move_nans: bool, on_gpu: bool) -> None:
    densifiable = matrix.nodes_on_finite_values(graph) if may_move_nans else set()
    lower_known_graph.apply(graph, densifiable=densifiable, on_gpu=on_gpu)


@rule("Aggregate")
def lower_known_graph(
    node: ir.Node, ops: Ops, *, densifiable: set[ir.Node], on_gpu: bool
) -> ir.Value | None:
    """A constant matrix or constant tiles. Only `densifiable` nodes may multiply by zeros."""
    whole = Aggregate.of(node)
    if not matrix.is_known(whole):
        return None
    may_be_dense = False
    if (entries := matrix.matrix_of(whole)) is not None:
        may_be_dense = node in densifiable
        if may_be_dense and matrix.dense_pays(whole, entries):
            return matrix.multiply_densely(ops, whole, entries)
        if whole.weight is not None:  # The scalings then cost nothing more.
            whole = matrix.with_matrix(ops, whole, entries)

    def reduce(ops: Ops, aggregate: Aggregate) -> ir.Value:
        rest = with_hub_blocks(ops, aggregate) if may_be_dense and not on_gpu else aggregate
        return plus_own_rows(ops, aggregate, reduce_by_fixed_tiles(ops, rest, on_gpu=on_gpu))

    return between_scalings(ops, whole, reduce, many_rows=not on_gpu)
