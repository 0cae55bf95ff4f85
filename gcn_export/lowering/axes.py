"""The sizes, static or symbolic, that the contract's axes have in a graph."""

import onnx_ir as ir

from gcn_export.ir.reading import dims
from gcn_runtime.contract import Contract, find_axis, node_sets


def length_of_axis(graph: ir.Graph, contract: Contract, axis: str) -> object:
    place = find_axis(contract.inputs, axis)
    return place and dims(graph.inputs[place[0]])[place[1]]


def node_counts(graph: ir.Graph, contract: Contract) -> list[object]:
    return [length_of_axis(graph, contract, axis) for axis in node_sets(contract.inputs)]
