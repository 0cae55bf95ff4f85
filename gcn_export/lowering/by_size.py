"""One file for all sizes: the model twice over shared weights, and one `If` that picks by size.

Tiles cost some hundred operators, more than a molecule is worth. A single choice at the top is
cheaper than one in each layer, and OpenVINO miscomputes some operators that follow an `If`.
"""

import onnx_ir as ir

from gcn_export.onnx_graph import Ops
from gcn_runtime.contract import Contract


def choose_by_size(contract: Contract, small: ir.Graph, large: ir.Graph, limit: int) -> ir.Graph:
    """A graph that runs `large` if the inputs have more than `limit` edges, and else `small`."""
    inputs = [ir.Value(name=v.name, type=v.type, shape=v.shape) for v in small.inputs]
    graph = ir.Graph(inputs, [], nodes=[], opset_imports=small.opset_imports, name=small.name)
    results = [(value.name, value.type) for value in small.outputs]
    for name, branch in (("small_graph", small), ("large_graph", large)):
        branch.name = name
        for own, outer in zip(list(branch.inputs), inputs, strict=True):
            own.replace_all_uses_with(outer)
        branch.inputs.clear()
        for value in branch.outputs:
            value.name = f"{name}/{value.name}"
    ops = Ops(graph)
    is_large = ops.Greater(_size(ops, contract, inputs), [limit])
    branches = {"then_branch": large, "else_branch": small}
    graph.outputs.extend(ops.node("If", [is_large], branches, len(results)))
    for value, result in zip(graph.outputs, results, strict=True):
        value.name, value.type = result
    return graph


def _size(ops: Ops, contract: Contract, inputs: list[ir.Value]) -> ir.Value:
    """The number of edges or, where no input has that axis, the size of the first input."""
    for spec, value in zip(contract.inputs, inputs, strict=True):
        if "edges" in spec.shape:
            position = spec.shape.index("edges")
            return ops.Shape(value, start=position, end=position + 1)
    return ops.Size(inputs[0])
