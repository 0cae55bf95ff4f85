"""One run of `torch.export` over the user's own code, with a record of what it assumed."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from gcn_export.capture.diagnosis import Untraceable, explaining_trace
from gcn_export.capture.guards import Guards
from gcn_export.capture.observing import Observed, observing
from gcn_export.capture.questions import Fork, Questions
from gcn_export.capture.rerouting import Rerouting
from gcn_export.capture.sparse import SparseAttributes
from gcn_export.capture.symbolic_python import symbolic_python
from gcn_export.errors import ExportError
from gcn_export.internals import assume, guarding_all_sizes, unwinding
from gcn_export.signature import ModelUnderTest
from gcn_export.signature.blame import is_model_code
from gcn_export.signature.working_copy import duplicate
from gcn_runtime.contract import Feeds


@dataclass(frozen=True)
class Trace:
    program: torch.export.ExportedProgram
    feeds: Feeds
    guards: Guards
    questions: Questions


def trace(subject: ModelUnderTest, feeds: Feeds, **answers: Any) -> Trace:
    """The path that `feeds` take. Where their values would decide, the `answers` do."""
    try:
        return _trace(subject, feeds, Questions(**answers), least=0)
    except ExportError as error:
        if isinstance(error.__cause__, Untraceable):
            raise
        # Some code traces only if sizes are known to be large: `x - x[:1]` needs a row to be there.
        with suppress(ExportError):
            return _trace(subject, feeds, Questions(**answers), least=2)
        raise


def _trace(subject: ModelUnderTest, feeds: Feeds, questions: Questions, *, least: int) -> Trace:
    tensors = tuple(torch.tensor(feeds[spec.name]) for spec in subject.inputs)
    dynamic = tuple(
        {n: torch.export.Dim.DYNAMIC for n, axis in enumerate(spec.shape) if subject.varies(axis)}
        for spec in subject.inputs
    )
    guards = Guards(least, subject.contract.size_ranges)
    program = exported(subject, feeds, tensors, dynamic, questions, guards=guards, least=least)
    return Trace(program, feeds, guards, questions)


def exported(
    subject: ModelUnderTest,
    feeds: Feeds,
    tensors: tuple[Tensor, ...],
    dynamic: tuple[Any, ...],
    questions: Questions,
    *,
    guards: Guards | None = None,
    least: int,
) -> torch.export.ExportedProgram:
    """A run on `feeds` shows whose code takes part. Without `guards`, any size may get fixed."""
    eager = Observed()
    with explaining_trace(), torch.no_grad():
        subject.run(feeds, mode=observing(is_model_code, eager))
        traced = _Traced(subject, eager, questions, guards)
        python = symbolic_python(eager, questions, may_freeze=guards is None)
        with nullcontext() if least else guarding_all_sizes(), python:
            return torch.export.export(traced, tensors, dynamic_shapes=(dynamic,), strict=False)


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back torch's warnings, logs and graph dumps. What matters comes as an exception."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


class _Traced(nn.Module):
    """The subject as a module that takes the file's inputs, and gives its outputs."""

    def __init__(
        self, subject: ModelUnderTest, eager: Observed, questions: Questions, guards: Guards | None
    ) -> None:
        super().__init__()
        self.subject, self.eager, self.questions, self.guards = subject, eager, questions, guards
        self.model = duplicate(subject.model)
        self.sparse_attributes = SparseAttributes(self.model)
        self.held = nn.Module()
        for name, tensor in subject.held.items():
            self.held.register_buffer(name.replace(".", "/"), tensor)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        held = {name: self.held.get_buffer(name.replace(".", "/")) for name in self.subject.held}
        subject = replace(self.subject, held=held)
        named = {spec.name: tensor for spec, tensor in zip(subject.inputs, tensors, strict=True)}
        sizes = [
            (str(axis), size)
            for spec in subject.inputs
            for axis, size in zip(spec.shape, named[spec.name].shape, strict=True)
            if subject.varies(axis) and self.guards is not None
        ]
        if self.guards is not None:
            self.guards.watch(sizes)
        else:
            for size in (size for tensor in tensors for size in tensor.shape):
                assume(size >= 1)
        seen, ran_eagerly = Observed(), self.eager.namespaces
        with (
            Rerouting([size for _, size in sizes], self.questions),
            self.sparse_attributes.standing_in(),
            observing(lambda frame: frame.f_code in ran_eagerly, seen),
            unwinding(),
        ):
            try:
                outputs = tuple(subject.forward(self.model, named))
            except Fork as fork:
                return (torch.scalar_tensor(fork.args[0], dtype=torch.bool),)
        for line, error in seen.errors.items():
            if line not in self.eager.errors:
                raise error  # The model caught it, and went on along a path that it never takes.
        if self.questions.checks and self.guards is not None:
            return *outputs, torch.cat(list(self.questions.checks.values()))
        return outputs
