"""From a model and an example to a `ModelUnderTest`."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from gcn_export.errors import ExportError
from gcn_export.internals import pytree
from gcn_export.signature.conventions import Call, possible_calls
from gcn_export.signature.first_run import failure_of, first_run
from gcn_export.signature.key_order import depends_on_key_order
from gcn_export.signature.model_under_test import NORMALIZATIONS, ModelUnderTest
from gcn_export.signature.results import flat_outputs, form_of
from gcn_export.signature.state import require_no_state
from gcn_export.signature.tables import names_in, readings_of
from gcn_export.signature.template import Template
from gcn_export.signature.working_copy import duplicate, weights_hash, working_copy
from gcn_export.survey.fixed_graph import holding_its_graph
from gcn_export.survey.interface import Interface, interface_of
from gcn_export.survey.probing import with_demands, without_needless_ties
from gcn_runtime import InputError
from gcn_runtime.contract import Argument, Contract, Feeds, Role, SizeRange, TensorSpec, find_role
from gcn_runtime.inputs.intake import Intake


def read_signature(
    model: nn.Module,
    example: Any,
    *,
    normalize: Literal["symmetric", "row"] | None = None,
    normalize_features: Literal["row"] | None = None,
    fixed_graph: bool = False,
    file: Contract | None = None,
) -> ModelUnderTest:
    """`file` is the contract of an existing file, which states its own inputs and sizes."""
    private = working_copy(model)
    table, template, result, read = _working_call(private, example)
    form, (names, tensors) = form_of(result), flat_outputs(result)
    outputs = {n: _as_array(tensor) for n, tensor in zip(names, tensors, strict=True)}
    found = interface_of(
        private, template, read, outputs, is_normalized=bool(normalize), must_trace=file is None
    )
    specs = tuple(found.inputs.values())
    _check_preprocessing(specs, normalize, normalize_features)
    contract = Contract(
        inputs=specs,
        outputs=found.outputs,
        positions=tuple(_positions(template, found)),
        parameters=tuple(template.parameters),
        arguments=tuple(_arguments(template, found, read)),
        keys_in_order=depends_on_key_order(private, template, result),
        result=form,
        matrix_argument=next((n for n, e in found.sparse.items() if e.edges == "edge_index"), None),
        normalize=normalize,
        normalize_features=normalize_features,
        fixed_sizes=found.fixed_sizes,
        weights_hash=weights_hash(private),
    )
    feeds = Intake(contract).feeds(found.example)
    subject = ModelUnderTest(
        private,
        template,
        contract,
        feeds,
        found.sparse,
        specs=specs,
        counts=found.counts,
        in_float64=_in_float64(model, template, feeds),
        remarks=found.remarks,
    )
    subject = without_needless_ties(subject)
    require_no_state(subject)
    if fixed_graph:
        subject = holding_its_graph(subject, found.sizes, file)
    subject = subject.amended(**names_in(table, subject.contract.fixed_sizes, is_held=fixed_graph))
    return with_demands(_within(subject, file) if file else subject, found.steps)


def _working_call(model: nn.Module, example: Any) -> tuple[Any, Template, Any, list[str]]:
    failure = ""
    readings = readings_of(example, model)
    for table, call in ((t, c) for each, t in readings for c in possible_calls(model, each)):
        try:
            template = Template(model, call)
            return table, template, *first_run(model, template)
        except ExportError:
            raise
        except Exception as error:  # Whatever the user's model raises is its answer.
            failure = failure_of(error)
            _require_no_numpy(model, call, failure)
    raise InputError(f"The model does not run on the example: {failure}")


def _require_no_numpy(model: nn.Module, call: Call, failure: str) -> None:
    """Arrays are handed over as tensors, which is no fault of the example if the model objects."""
    if not any(isinstance(leaf, np.ndarray) for leaf in pytree.tree_leaves(call)):
        return
    try:
        duplicate(model)(*call[0], **call[1])
    except Exception:  # Whatever the user's model raises is its answer.
        return
    raise ExportError(
        f"The model needs a numpy array as an argument, and a trace follows tensors only. Given "
        f"one, {failure}.\nHave forward take a tensor, and leave out the step that converts it."
    )


def _as_array(output: torch.Tensor) -> Any:
    if output.dtype == torch.bfloat16:
        raise ExportError("The model returns bfloat16. Return float32, int64, int32 or bool.")
    return output.numpy(force=True)


def _positions(template: Template, found: Interface) -> Iterator[str]:
    """The inputs in the order of a call with one array for each."""
    names = template.parameters
    if template.is_nested:
        names = [name for name in template.leaves if name in {*found.inputs, *found.sparse}]
    for name in names:
        entry = found.sparse.get(name)
        yield from filter(None, (entry.edges, entry.weights)) if entry else (name,)


def _arguments(template: Template, found: Interface, read: list[str]) -> Iterator[Argument]:
    for name, path in template.paths.items():
        if entry := found.sparse.get(name):
            names = tuple(filter(None, (entry.edges, entry.weights)))
            yield Argument(path, "matrix", names, shape=entry.shape)
        elif name in found.inputs:
            yield Argument(path, "input", (name,))
        elif name in found.counts:
            yield Argument(path, "count", (found.counts[name],))
        elif name in read:
            yield Argument(path, "constant", value=str(template.numbers[name]))
        else:
            yield Argument(path, "ignored")
    for path, value in template.constants.items():
        is_plain = isinstance(value, bool | float | str | np.generic | torch.dtype)
        yield Argument(path, "constant", value=str(value) if is_plain else "the example's")


def _check_preprocessing(
    specs: tuple[TensorSpec, ...], normalize: str | None, features: str | None
) -> None:
    if normalize not in (None, *NORMALIZATIONS):
        raise InputError(f"normalize must be 'symmetric' or 'row', not {normalize!r}.")
    if features not in (None, "row"):
        raise InputError(f"normalize_features must be 'row', not {features!r}.")
    if normalize and not (find_role(specs, Role.EDGES) or find_role(specs, Role.ADJACENCY)):
        raise InputError("Normalising needs a model that takes a square matrix or one edge_index.")
    if features and not find_role(specs, Role.FEATURES):
        raise InputError("Normalising the features needs a model that takes one table of them.")


def _within(subject: ModelUnderTest, file: Contract) -> ModelUnderTest:
    """Keep to the sizes that one of our files says it is for, whatever it calls the axes."""
    stated = {spec.name: spec.shape for spec in file.inputs}
    fixed, ranges = dict(subject.contract.fixed_sizes), dict[str, SizeRange]()
    for spec in subject.inputs:
        for ours, theirs in zip(spec.shape, stated.get(spec.name, ()), strict=False):
            if isinstance(ours, str) and (isinstance(theirs, int) or theirs in file.fixed_sizes):
                fixed[ours] = theirs if isinstance(theirs, int) else file.fixed_sizes[theirs]
            elif isinstance(ours, str) and theirs in file.size_ranges:
                ranges[ours] = file.size_ranges[str(theirs)]
    return subject.amended(fixed_sizes=fixed, size_ranges=ranges)


def _in_float64(
    model: nn.Module, template: Template, feeds: Feeds
) -> tuple[nn.Module, Feeds] | None:
    wide = {
        name: leaf.to_dense().numpy()
        for name, leaf in template.leaves.items()
        if name in feeds and leaf.dtype == torch.float64
    }
    attributes = (value for module in model.modules() for value in vars(module).values())
    held = chain(model.parameters(), model.buffers(), attributes)
    if not wide and not any(getattr(each, "dtype", None) is torch.float64 for each in held):
        return None
    return working_copy(model, keep_float64=True), {**feeds, **wide}
