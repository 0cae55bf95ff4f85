"""The dense lowering: build the adjacency matrix once, and let each layer be one product.

It suits graphs of up to some hundred nodes, however many edges they have. But `0 * NaN` is NaN, so
one NaN would reach every node: the results are used only if all that was multiplied is finite.
"""

from functools import partial

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.reading import dims, same_size
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering import rows
from gcn_export.lowering.scalings import between_scalings


def lower_to_matrices(graph: ir.Graph, nodes: object) -> bool:
    """Lower the graph, and add an output that says whether all that was multiplied is finite.

    Returns False if messages would still need a scatter, which leaves the graph of no use.
    """
    checksums: list[ir.Value] = []
    lower_to_matrix.apply(graph, nodes=nodes, checksums=checksums)
    others = Aggregate.all_in(graph)
    if not checksums or not all(each.width == 1 or _is_pooling(each, nodes) for each in others):
        return False
    ops = Ops(graph)
    graph.outputs.append(ops.Less(ops.Abs(ops.Sum(*checksums)), np.float32(np.inf)))
    return True


@rule("Aggregate")
def lower_to_matrix(
    node: ir.Node, ops: Ops, *, nodes: object, checksums: list[ir.Value]
) -> ir.Value:
    whole = Aggregate.of(node)
    if not _is_matrix_product(whole, nodes):
        raise Refused("it is no product with a matrix of nodes by nodes")
    return between_scalings(ops, whole, partial(_reduce, checksums=checksums), many_rows=False)


def _is_pooling(aggregate: Aggregate, nodes: object) -> bool:
    return aggregate.source is None and same_size(dims(aggregate.x)[0], nodes)


def _is_matrix_product(aggregate: Aggregate, nodes: object) -> bool:
    """Whether it multiplies by a matrix with a row and a column for each of the `nodes`."""
    sides = (dims(aggregate.x)[0], aggregate.rows)
    is_square = all(same_size(side, nodes) for side in sides)
    return aggregate.is_linear and aggregate.source is not None and is_square


def _reduce(ops: Ops, aggregate: Aggregate, checksums: list[ir.Value]) -> ir.Value:
    """Adds to `checksums` a number that is finite only if all of `aggregate.x` is."""
    count = aggregate.count
    cells = ops.Add(ops.Mul(aggregate.target, count), aggregate.source)
    weights = aggregate.weight or ops.full(ops.Shape(aggregate.target), np.float32(1))
    zeros = ops.full(ops.Mul(count, count), np.float32(0))
    entries = ops.ScatterElements(zeros, cells, weights, reduction="add")
    matrix = ops.Reshape(entries, ops.Concat(count, count, axis=0))
    checksums.append(ops.ReduceSum(aggregate.x, keepdims=0))
    product = rows.matrix_product(ops, aggregate, matrix, aggregate.x, count)
    return rows.plus_own_rows(ops, aggregate, product)
