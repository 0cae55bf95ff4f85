"""Filtering by a mask, which ONNX calls `Compress`.

The CUDA provider reads the last element of the mask, so it fails on an empty one, as for a graph
without edges. Every mask therefore gets a last element, which is false.
"""

import numpy as np
import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.reading import dims, operands
from gcn_export.lowering.sorting import positions


def lower_filters(graph: ir.Graph) -> None:
    by_mask: dict[ir.Value, list[ir.Node]] = {}
    for node in graph:
        if node.op_type == "Compress":
            by_mask.setdefault(operands(node)[1], []).append(node)
    for mask, filters in by_mask.items():
        ops = Ops(graph, filters[0])
        padded = ops.Concat(mask, [False], axis=0)
        vectors = [operands(node)[0] for node in filters if len(dims(node.inputs[0])) == 1]
        are_vectors = len(vectors) == len(filters) and all(each.dtype for each in vectors)
        if are_vectors:
            for node, vector in zip(filters, vectors, strict=True):
                last = np.zeros(1, vector.dtype.numpy())  # type: ignore[union-attr]
                node.replace_input_with(0, Ops(graph, node).Concat(vector, last, axis=0))
                node.replace_input_with(1, padded)
            continue
        kept = ops.Compress(positions(ops, ops.Shape(padded)), padded, axis=0)
        for node in filters:
            node.op_type = "GatherElements" if node.inputs[0] in vectors else "Gather"
            node.replace_input_with(1, kept)
