"""Naming the first module whose output diverges. Our files mark the value that each one returns."""

import operator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes import common
from onnxscript import optimizer
from torch import nn

from gcn_export.ir.building import Ops
from gcn_export.ir.marks import MODULE_OUTPUT
from gcn_export.ir.reading import made_by, operands
from gcn_export.ir.serializing import serialized
from gcn_export.signature import ModelUnderTest
from gcn_export.signature.working_copy import duplicate
from gcn_export.verification.comparison import errors
from gcn_export.verification.reference import Reference, Tolerance
from gcn_runtime import InputError
from gcn_runtime.contract import Array, Feeds
from gcn_runtime.engines.onnx_runtime import Engine


def first_diverging_module(
    subject: ModelUnderTest, model: ir.Model, feeds: Feeds, file_feeds: Feeds, tolerance: Tolerance
) -> str | None:
    try:
        inside = _marked_values(model, file_feeds)
    except InputError:
        return None
    names: list[str] = []
    reference = Reference(subject, feeds, partial(_run_with_hooks, subject, names))
    reference.refine()
    tolerance = replace(tolerance, floors=())  # Those are for the model's own outputs.
    final = subject.run(feeds, model=duplicate(subject.model))
    calls_of: dict[str, list[int]] = {}
    for number, name in enumerate(names):
        calls_of.setdefault(name, []).append(number)

    def matches(got: Array, call: int) -> bool:
        error = errors(got, reference.single[call], reference.exact[call])
        return bool((error <= reference.allowed(call, tolerance)).all())

    for name, got in inside:
        calls = [n for n in calls_of.get(name, ()) if reference.single[n].shape == got.shape]
        if calls and not any(matches(got, call) for call in calls):
            return name
    # A module that gives the model's own result has no mark: its value bears the output's name.
    last = [name for name, a in zip(names, reference.single, strict=True) if _is_among(a, final)]
    return last[-1] if last else type(subject.model).__name__ + ".forward"


def _marked_values(model: ir.Model, feeds: Feeds) -> list[tuple[str, Array]]:
    opened = _branch_taken(model, feeds)
    marked = [v for node in opened.graph for v in node.outputs if MODULE_OUTPUT in (v.name or "")]
    if not marked:
        return []
    opened.graph.outputs[:] = marked
    arrays = Engine(serialized(opened), threads=1).run(feeds)
    return [
        ((v.name or "").partition(MODULE_OUTPUT)[0], a) for v, a in zip(marked, arrays, strict=True)
    ]


def _branch_taken(model: ir.Model, feeds: Feeds) -> ir.Model:
    """A copy of the file in which the branch that `feeds` take, if it has branches, is inlined."""
    opened = model.clone()
    while choice := made_by(opened.graph.outputs[0], "If"):
        opened.graph.outputs.append(operands(choice)[0])
        taken = Engine(serialized(opened), threads=1).run(feeds)[-1]
        opened.graph.outputs.pop()
        choice.replace_input_with(0, Ops(opened.graph, choice).constant(taken))
        optimizer.fold_constants(opened, should_fold=partial(operator.is_, choice))
        opened = common.RemoveUnusedNodesPass()(opened.clone()).model  # Without the other branch.
    return opened


def _run_with_hooks(
    subject: ModelUnderTest,
    names: list[str],
    feeds: Feeds,
    *,
    model: nn.Module,
    mode: AbstractContextManager[Any] | None = None,
) -> list[Array]:
    """The dense result of each call to a module, in order. `names` receives the modules' names."""
    results: list[Array] = []
    names.clear()

    def keep(name: str, module: nn.Module, args: Any, result: Any) -> None:
        if isinstance(result, torch.Tensor) and result.layout == torch.strided:
            names.append(name)
            results.append(result.numpy(force=True).copy())

    for name, module in model.named_modules():
        if name:
            module.register_forward_hook(partial(keep, name))
    subject.run(feeds, model=model, mode=mode)
    return results


def _is_among(array: Array, others: list[Array]) -> bool:
    return any(np.array_equal(array, other, equal_nan=True) for other in others)
