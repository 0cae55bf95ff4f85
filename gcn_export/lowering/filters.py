"""Vectors that one mask filters, such as sources, targets and weights, share one `Compress`.

It finds the kept places, and looking those up is several times faster than filtering again.
"""

import onnx_ir as ir

from gcn_export.lowering.sorting import positions
from gcn_export.onnx_graph import Ops, dims, operands


def share_filters(graph: ir.Graph) -> None:
    by_mask: dict[ir.Value, list[ir.Node]] = {}
    for node in graph:
        if node.op_type == "Compress" and len(dims(node.inputs[0])) == 1:
            by_mask.setdefault(operands(node)[1], []).append(node)
    for mask, filters in by_mask.items():
        if len(filters) > 1:
            ops = Ops(graph, filters[0])
            kept = ops.Compress(positions(ops, ops.Shape(mask)), mask, axis=0)
            for node in filters:
                node.op_type = "GatherElements"
                node.replace_input_with(1, kept)
