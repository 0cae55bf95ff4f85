"""One run of `torch.export` over the user's own code, with a record of what it assumed."""

from collections.abc import Container
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from gcn_export.capture.diagnosis import Untraceable, explaining_trace
from gcn_export.capture.guards import Guards
from gcn_export.capture.observing import Observed, observing
from gcn_export.capture.rerouting import Rerouting
from gcn_export.capture.sparse import SparseAttributes
from gcn_export.capture.symbolic_python import Selections, symbolic_python
from gcn_export.errors import ExportError
from gcn_export.internals import guarding_all_sizes
from gcn_export.signature import ModelUnderTest
from gcn_export.signature.blame import is_model_code
from gcn_export.signature.working_copy import duplicate
from gcn_runtime.contract import Feeds


@dataclass(frozen=True)
class Trace:
    program: torch.export.ExportedProgram
    feeds: Feeds
    guards: Guards
    selections: dict[Any, str]
    """The symbolic length of each selection of which the user asks if it is empty, and the line."""


def trace(subject: ModelUnderTest, feeds: Feeds, *, emptied: Container[int] = ()) -> Trace:
    """The path that `feeds` take. Selections count as filled, but for those numbered `emptied`."""
    try:
        return _trace(subject, feeds, emptied, least=0)
    except ExportError as error:
        if isinstance(error.__cause__, Untraceable):
            raise
        # Some code traces only if sizes are known to be large: `x - x[:1]` needs a row to be there.
        with suppress(ExportError):
            return _trace(subject, feeds, emptied, least=2)
        raise


def _trace(subject: ModelUnderTest, feeds: Feeds, emptied: Container[int], *, least: int) -> Trace:
    tensors = tuple(torch.tensor(feeds[spec.name]) for spec in subject.inputs)
    dynamic = tuple(
        {n: torch.export.Dim.DYNAMIC for n, axis in enumerate(spec.shape) if subject.varies(axis)}
        for spec in subject.inputs
    )
    eager, selections = Observed(), Selections(emptied)
    with explaining_trace(), torch.no_grad():
        subject.run(feeds, mode=observing(is_model_code, eager))
        traced = _Traced(subject, eager, Guards(least))
        with nullcontext() if least else guarding_all_sizes(), symbolic_python(eager, selections):
            program = torch.export.export(traced, tensors, dynamic_shapes=(dynamic,), strict=False)
    return Trace(program, feeds, traced.guards, selections.asked)


class _Traced(nn.Module):
    """The subject as a module that takes the file's inputs."""

    def __init__(self, subject: ModelUnderTest, eager: Observed, guards: Guards) -> None:
        super().__init__()
        self.subject, self.eager, self.guards = subject, eager, guards
        self.model = duplicate(subject.model)
        self.sparse_attributes = SparseAttributes(self.model)
        self.held = nn.Module()
        for name, tensor in subject.held.items():
            self.held.register_buffer(name, tensor)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        subject = replace(self.subject, held=dict(self.held.named_buffers()))
        named = {spec.name: tensor for spec, tensor in zip(subject.inputs, tensors, strict=True)}
        sizes = [
            (str(axis), size)
            for spec in subject.inputs
            for axis, size in zip(spec.shape, named[spec.name].shape, strict=True)
            if subject.varies(axis)
        ]
        self.guards.watch(sizes)
        seen, ran_eagerly = Observed(), self.eager.namespaces
        with (
            Rerouting([size for _, size in sizes]),
            self.sparse_attributes.standing_in(),
            observing(lambda frame: frame.f_code in ran_eagerly, seen),
        ):
            outputs = tuple(subject.forward(self.model, named))
        for line, error in seen.errors.items():
            if line not in self.eager.errors:
                raise error  # The model caught it, and went on along a path that it never takes.
        return outputs
