"""Names that a person can follow: nodes and values are called after the modules that made them."""

from collections import Counter

import onnx_ir as ir

from gcn_export.internals import module_paths_of
from gcn_export.ir.building import Ops
from gcn_export.ir.marks import LABEL, MODULE_OUTPUT, WEIGHT
from gcn_runtime.contract import Contract


def name_after_modules(graph: ir.Graph, contract: Contract) -> None:
    """Name nodes `conv1/MatMul`, and label each module's result `conv1:output1`."""
    for value in list(graph.initializers.values()):
        value.meta[LABEL] = value.name = (value.name or "").removeprefix("model.") + WEIGHT
    nodes = list(graph)
    scopes = [_modules_of(node) for node in nodes]
    calls: Counter[str] = Counter()
    for number, (node, modules) in enumerate(zip(nodes, scopes, strict=True)):
        node.name = "/".join([*modules[-1:], node.op_type])
        ending = [m for m in modules if m not in (scopes[number + 1 :] or [[]])[0]]
        if ending:
            calls[ending[0]] += 1
            node.outputs[0].meta[LABEL] = f"{ending[0]}{MODULE_OUTPUT}{calls[ending[0]]}"
    taken = {spec.name for spec in contract.inputs}
    for position, result in enumerate(list(graph.outputs)):  # Each output needs a name of its own.
        graph.outputs[position] = copy = Ops(graph).Identity(result)
        copy.type, copy.shape = result.type, result.shape
    reserved = taken | {spec.name for spec in contract.file_outputs}
    for value in (value for node in nodes for value in node.outputs if value.name in reserved):
        value.name = f"{value.name}:inner"
    for spec, value in zip(contract.inputs, graph.inputs, strict=True):
        value.name = spec.name
    for spec, value in zip(contract.file_outputs, graph.outputs, strict=True):
        value.name = f"{spec.name}_out" if spec.name in taken else spec.name


def _modules_of(node: ir.Node) -> list[str]:
    """The paths of the modules within the model that the node lies in, outermost first."""
    paths = module_paths_of(node)
    return [path.removeprefix("model.") for path in paths if path.startswith("model.")]
