"""Risks that can be read off a file's graph, whether or not a run has shown them."""

from collections.abc import Iterator

import onnx_ir as ir

from gcn_export.ir.reading import constant, dims, downstream
from gcn_export.verification.matching import Matching
from gcn_export.verification.races import can_race

_RANDOM = ("RandomUniform", "RandomNormal", "RandomUniformLike", "RandomNormalLike", "Bernoulli")


def hazards(model: ir.Model, matching: Matching) -> Iterator[str]:
    graph = model.graph
    nodes = [*graph.all_nodes(), *(n for f in model.functions.values() for n in f.all_nodes())]
    for node in nodes:
        if can_race(node):
            yield (
                f"{node.name or 'A node'} is a ScatterND with a reduction, "
                "which loses updates when ONNX Runtime uses several threads."
            )
        if node.op_type in _RANDOM or _is_live_dropout(node):
            yield f"{node.name or 'A node'} is a {node.op_type}: dropout or noise was left in."
    for value in graph.inputs:
        for position, axis in matching.varying.get(value.name or "", ()):
            if isinstance(size := (*dims(value), *[None] * 8)[position], int):
                yield f"The number of {axis} in {value.name} is frozen at {size}."
        if not value.is_initializer() and downstream(graph, [value]).isdisjoint(graph.outputs):
            yield f"The input {value.name} is unused: no output depends on it."
    for name in matching.missing:
        yield f"The model reads {name}, but the file has no such input."


def _is_live_dropout(node: ir.Node) -> bool:
    if node.op_type != "Dropout" or len(node.inputs) < 3 or node.inputs[2] is None:
        return False
    training = constant(node.inputs[2])
    return training is None or bool(training)
