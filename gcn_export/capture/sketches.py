"""A trace that is only read, for what it shows about the inputs. It may fix any length it likes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from gcn_export import internals
from gcn_export.capture.questions import MOST_FORKS, Questions
from gcn_export.capture.tracing import exported, quiet
from gcn_export.signature import ModelUnderTest


@dataclass(frozen=True)
class Sketch:
    graph: torch.fx.Graph
    inputs: dict[str, Node]
    outputs: list[Node]
    constants: dict[Node, Tensor]
    conditions: list[Any]
    """What the trace assumed of the inputs' sizes."""


def sketch(subject: ModelUnderTest, shapes: Mapping[str, tuple[int, ...]], *, least: int) -> Sketch:
    """Trace inputs of these `shapes`, of which no size is taken to be below `least`."""
    dtypes = {spec.name: getattr(torch, spec.dtype) for spec in subject.inputs}
    tensors = tuple(torch.empty(shapes[name], dtype=dtype) for name, dtype in dtypes.items())
    dynamic = tuple(dict.fromkeys(range(each.dim()), torch.export.Dim.AUTO) for each in tensors)
    questions = Questions(sides=[True] * MOST_FORKS)
    with quiet(), internals.without_assertions_on_fractions():
        program = exported(subject, subject.example, tensors, dynamic, questions, least=least)
    nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    given = (nodes[str(name)] for name in program.graph_signature.user_inputs)
    inputs = dict(zip(dtypes, given, strict=True))
    sizes = (size for node in inputs.values() for size in node.meta["val"].shape)
    symbolic = next((size for size in sizes if isinstance(size, torch.SymInt)), None)
    stored = program.graph_signature.inputs_to_lifted_tensor_constants
    return Sketch(
        program.graph,
        inputs,
        list(program.graph.output_node().args[0]),
        {nodes[name]: program.constants[target] for name, target in stored.items()},
        [] if symbolic is None else internals.conditions_of(symbolic),
    )
