"""An aggregation over a graph that is known at export, as a constant matrix."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.reading import constant, dims, downstream
from gcn_export.lowering import costs, rows
from gcn_runtime.contract import Array

MOST_DENSE_ENTRIES_PER_EDGE = 16  # Beyond this a dense matrix makes the file too large.
_PARTIAL_FUNCTIONS = {"Reciprocal", "Sqrt", "Pow", "Log", "Exp", "ReduceLogSum", "Mod"}
_PARTIAL_FUNCTIONS |= {"Asin", "Acos", "Sinh", "Cosh", "Acosh", "Atanh"}


class Entries(NamedTuple):
    """The whole matrix of an aggregation, with its scalings and self-loops multiplied out."""

    source: Array
    target: Array
    weight: Array


def is_known(aggregate: Aggregate) -> bool:
    structure = (aggregate.source, aggregate.target, aggregate.count)
    return all(constant(part) is not None for part in structure if part is not None)


def nodes_on_finite_values(graph: ir.Graph) -> set[ir.Node]:
    """The nodes that no NaN made of finite inputs can reach. A dense matrix would spread it."""

    def makes_nan(node: ir.Node) -> bool:
        return node.op_type in _PARTIAL_FUNCTIONS or (
            node.op_type == "Div" and constant(node.inputs[1]) is None
        )

    tainted = downstream(graph, [node.outputs[0] for node in graph if makes_nan(node)])
    return {node for node in graph if node.outputs[0] not in tainted}


def matrix_of(aggregate: Aggregate) -> Entries | None:
    """None unless the aggregation is a product with a constant matrix."""
    factors = (
        aggregate.weight,
        aggregate.self_weight,
        aggregate.source_scale,
        aggregate.target_scale,
    )
    is_constant = all(constant(factor) is not None for factor in factors if factor is not None)
    if not (aggregate.is_linear and is_constant and isinstance(dims(aggregate.x)[0], int)):
        return None
    source, target, count = structure_of(aggregate)
    weight, own, of_source, of_target = (np.ones(1) if f is None else _known(f) for f in factors)
    weight = np.broadcast_to(weight, target.shape)
    if aggregate.self_weight is not None:
        source, target = (np.append(ends, np.arange(count)) for ends in (source, target))
        weight = np.append(weight, np.broadcast_to(own, count))
    weight = weight * of_source.take(source, mode="clip") * of_target.take(target, mode="clip")
    return Entries(source, target, weight.astype(np.float32))


def with_matrix(ops: Ops, aggregate: Aggregate, matrix: Entries) -> Aggregate:
    source, target, weight = map(ops.constant, matrix)
    unscaled = replace(aggregate, source_scale=None, target_scale=None, self_weight=None)
    return replace(unscaled, source=source, target=target, weight=weight)


def dense_pays(aggregate: Aggregate, matrix: Entries) -> bool:
    entries, edges = structure_of(aggregate)[2] * dims(aggregate.x)[0], len(matrix.weight)
    is_small = entries <= max(MOST_DENSE_ENTRIES_PER_EDGE * edges, 4096)
    dense, tiled = entries * costs.dense_entry(aggregate.width), edges * costs.slot(aggregate.width)
    return bool(is_small and dense < tiled + costs.FIXED_TILES)


def multiply_densely(ops: Ops, aggregate: Aggregate, matrix: Entries) -> ir.Value:
    dense = np.zeros((structure_of(aggregate)[2], dims(aggregate.x)[0]))
    np.add.at(dense, (matrix.target, matrix.source), matrix.weight)
    return rows.matrix_product(ops, aggregate, ops.constant(dense), aggregate.x, len(dense))


def structure_of(aggregate: Aggregate) -> tuple[Array, Array, int]:
    """The sources, the targets and the row count. An id of -1 is the last row, as in torch."""
    count, target = int(_known(aggregate.count)[0]), _known(aggregate.target)
    source = np.arange(len(target)) if aggregate.source is None else _known(aggregate.source)
    if (source < 0).any():
        source = source % dims(aggregate.x)[0]
    return source, target % count, count


def _known(value: ir.Value) -> Array:
    array = constant(value)
    assert array is not None
    return array
