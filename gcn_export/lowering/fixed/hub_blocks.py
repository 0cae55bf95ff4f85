"""Dense blocks for the hubs of a known graph, which share many of their neighbours.

Nodes of similar degree form a band. The sources that feed enough of a band are gathered once and
multiplied by a dense block. Each row of that product is a partial sum, which reaches its node as
one edge in place of many.
"""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.reading import constant, dims
from gcn_export.lowering import costs, rows
from gcn_export.lowering.fixed.matrix import structure_of
from gcn_runtime.contract import Array


def with_hub_blocks(ops: Ops, aggregate: Aggregate) -> Aggregate:
    """The same sums over fewer edges, with the partial sums as further rows of `x`."""
    source, target, count = structure_of(aggregate)
    length, weight = dims(aggregate.x)[0], constant(aggregate.weight)
    by_degree = np.argsort(-np.bincount(target, minlength=count), kind="stable")
    band, row = np.divmod(np.argsort(by_degree)[target], costs.BAND)
    in_block = _worth_a_block(band, source, length)
    if not in_block.any():
        return aggregate

    partial_sums, owners = [], []
    for number in np.unique(band[in_block]):
        (edges,) = np.nonzero(in_block & (band == number))
        shared, column = np.unique(source[edges], return_inverse=True)
        owners.append(by_degree[number * costs.BAND :][: costs.BAND])
        block = np.zeros((len(owners[-1]), len(shared)), np.float32)
        np.add.at(block, (row[edges], column), 1 if weight is None else weight[edges])
        x = ops.Gather(aggregate.x, shared.astype(np.int32))
        partial_sums.append(rows.matrix_product(ops, aggregate, _stored(ops, block), x, len(block)))

    owner = np.concatenate(owners)
    table = ops.Concat(aggregate.x, *partial_sums, axis=0)
    table.shape = ir.Shape([length + len(owner), *dims(aggregate.x)[1:]])

    def kept(of_edges: Array, of_sums: Array) -> ir.Value:
        return ops.constant(np.append(of_edges[~in_block], of_sums))

    return replace(
        aggregate,
        x=table,
        source=kept(source, length + np.arange(len(owner))),
        target=kept(target, owner),
        weight=None if weight is None else kept(weight, np.ones(len(owner))),
    )


def _worth_a_block(band: Array, source: Array, sources: int) -> Array:
    """For each edge, whether it goes into a dense block.

    A source gets a column if it has enough edges into the band. A band gets a block if its columns
    save enough edges in all.
    """
    columns, column, edges = np.unique(
        band * sources + source, return_inverse=True, return_counts=True
    )
    saved = np.maximum(edges - costs.EDGES_PER_COLUMN, 0)
    has_block = np.bincount(columns // sources, saved) > costs.EDGES_PER_BLOCK
    return np.asarray((saved > 0)[column] & has_block[band])


def _stored(ops: Ops, block: Array) -> ir.Value:
    """Counts of edges take a byte each in the file. ONNX Runtime widens them at load."""
    if np.isin(block, range(256)).all():
        return ops.Cast(block.astype(np.uint8), to=ir.DataType.FLOAT)
    return ops.constant(block)
