"""The capture itself: `torch.export`, then `torch.onnx.export` with our own translations."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from functools import partial
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor, nn

from gcn_export.capture.diagnosis import Frozen, explaining_trace, explaining_translation
from gcn_export.capture.naming import name_after_modules
from gcn_export.capture.rerouting import Rerouting
from gcn_export.capture.sparse import SparseAttributes
from gcn_export.capture.symbolic_python import symbolic_python
from gcn_export.capture.translations import TRANSLATIONS
from gcn_export.errors import ExportError
from gcn_export.onnx_graph import SIGNED
from gcn_export.signature import Subject
from gcn_export.signature.working_copy import duplicate
from gcn_runtime.contract import ID_ROLES, Role, find_role

OPSET = 18
TRACED_SIZES = {"nodes": 37, "edges": 101}


def capture(subject: Subject) -> tuple[Subject, ir.Model]:
    """The graph, and the subject with any further axis that tracing had to fix."""
    try:
        return subject, _capture(subject)
    except ExportError as error:
        features = find_role(subject.inputs, Role.FEATURES)
        may_be_time = features and features.shape[0] == "batch" and _varies(subject, "batch")
        if not (features and may_be_time and isinstance(error.__cause__, Frozen)):
            raise
    # The model steps along the leading axis, so that is time and not a batch.
    fixed = {**subject.contract.fixed_sizes, "batch": len(subject.example[features.name])}
    return capture(subject.amended(fixed_sizes=fixed))


def _capture(subject: Subject) -> ir.Model:
    # Tracing reads shapes, not values, and a size of 0 or 1 in the example would be frozen in.
    feeds = subject.draw(TRACED_SIZES["nodes"], TRACED_SIZES["edges"], seed=0)
    tensors = tuple(torch.tensor(feeds[spec.name]) for spec in subject.inputs)
    dynamic = tuple(
        {n: torch.export.Dim.DYNAMIC for n, axis in enumerate(spec.shape) if _varies(subject, axis)}
        for spec in subject.inputs
    )
    rehearse = partial(subject.run, feeds)
    with _quiet(), torch.no_grad():
        with explaining_trace(), symbolic_python(rehearse):
            program = torch.export.export(
                _Traced(subject), tensors, dynamic_shapes=(dynamic,), strict=False
            )
        with explaining_translation(rehearse):
            translated = torch.onnx.export(
                _without_einsum(program),
                opset_version=OPSET,
                custom_translation_table=TRANSLATIONS,
                optimize=False,  # Its rules take `degree + 1e-8` for `degree + 0`.
                verbose=False,
            )
    assert translated is not None
    model: ir.Model = translated.model
    name_after_modules(model.graph, subject.contract)
    for spec, value in zip(subject.inputs, model.graph.inputs, strict=True):
        if spec.signed and spec.role not in ID_ROLES:
            value.metadata_props[SIGNED] = "true"
    return model


class _Traced(nn.Module):
    """The subject as a module that takes the file's inputs."""

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.subject = subject
        self.model = duplicate(subject.model)
        self.sparse_attributes = SparseAttributes(self.model)
        self.held = nn.Module()
        for name, tensor in subject.held.items():
            self.held.register_buffer(name, tensor)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        subject = replace(self.subject, held=dict(self.held.named_buffers()))
        lengths: dict[Any, int] = {}
        for spec, tensor in zip(subject.inputs, tensors, strict=True):
            for axis, size in zip(spec.shape, tensor.shape, strict=True):
                torch._check(lengths.setdefault(axis, size) == size)
        named = {spec.name: tensor for spec, tensor in zip(subject.inputs, tensors, strict=True)}
        varying = [size for axis, size in lengths.items() if _varies(subject, axis)]
        with Rerouting(varying), self.sparse_attributes.standing_in():
            return tuple(subject.forward(self.model, named))


def _without_einsum(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """As matrix products instead, which every runtime has and runs well."""
    einsum = torch.ops.aten.einsum.default
    if program.graph.find_nodes(op="call_function", target=einsum):
        program = program.run_decompositions(
            {einsum: torch.export.default_decompositions()[einsum]}
        )
    return program


def _varies(subject: Subject, axis: int | str) -> bool:
    return isinstance(axis, str) and axis not in subject.contract.fixed_sizes


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back torch's warnings, logs and graph dumps. What matters comes as an exception."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)
