"""Pairing the inputs and outputs of a file with the model's. Other tools name them as they like."""

from typing import Any

import numpy as np

from gcn_export.signature import ModelUnderTest
from gcn_runtime import InputError, ProviderError
from gcn_runtime.contract import METADATA_KEY, Array, Contract, Feeds, TensorSpec
from gcn_runtime.engines.onnx_runtime import Engine

_NUMPY_NAMES = {"float": "float32", "double": "float64"}


class Matching:
    def __init__(self, subject: ModelUnderTest, engine: Engine) -> None:
        self._inputs = _match_inputs(subject.inputs, engine.session.get_inputs())
        self._outputs = _match_outputs(subject, engine, self.inputs(subject.example))
        self.takes_float64 = any(dtype == "float64" for _, dtype in self._inputs.values())
        taken = {spec.name for spec, _ in self._inputs.values()}
        self.missing = [spec.name for spec in subject.inputs if spec.name not in taken]
        self.varying = {
            name: [
                (position, axis)
                for position, axis in enumerate(spec.shape)
                if isinstance(axis, str) and axis not in subject.contract.fixed_sizes
            ]
            for name, (spec, _) in self._inputs.items()
        }
        renamed = [
            (name, spec.name) for name, (spec, _) in self._inputs.items() if name != spec.name
        ]
        self.notes = [f"The file's input {a} was given the model's {b}." for a, b in renamed]
        if len(engine.output_names) > len(self._outputs) and METADATA_KEY not in engine.metadata:
            used = ", ".join(engine.output_names[position] for position in self._outputs)
            self.notes.append(f"The file has further outputs. Compared: {used}.")

    def inputs(self, feeds: Feeds) -> Feeds:
        return {
            name: feeds[spec.name].astype(dtype, copy=False)
            for name, (spec, dtype) in self._inputs.items()
        }

    def outputs(self, outputs: list[Array]) -> list[Array]:
        return [outputs[position] for position in self._outputs]


def _match_inputs(
    specs: tuple[TensorSpec, ...], wanted: list[Any]
) -> dict[str, tuple[TensorSpec, str]]:
    """By name first, then in order among those of the same kind and rank."""
    free = {spec.name: spec for spec in specs}
    by_name = {each.name: free.pop(each.name) for each in wanted if each.name in free}
    matched = {}
    for each in wanted:
        element = each.type.removeprefix("tensor(").removesuffix(")")
        dtype = _NUMPY_NAMES.get(element, element)
        alike = (
            name
            for name, spec in free.items()
            if spec.dtype[0] == dtype[0] and len(each.shape) in (0, len(spec.shape))
        )
        spec = by_name.get(each.name) or free.pop(next(alike, ""), None)
        if spec is None or dtype not in np.sctypeDict:
            raise InputError(
                f"The file takes {each.name}: {dtype}{each.shape}, and nothing in the example "
                f"matches it. The model reads {', '.join(map(str, specs))}."
            )
        matched[each.name] = spec, dtype
    return matched


def _match_outputs(subject: ModelUnderTest, engine: Engine, example: Feeds) -> list[int]:
    """By name or position; if the file has extra outputs, by closeness on the example."""
    names, specs = engine.output_names, subject.contract.outputs
    if all(spec.name in names for spec in specs):
        return [names.index(spec.name) for spec in specs]
    if METADATA_KEY in engine.metadata:
        return list(range(len(Contract.from_json(engine.metadata[METADATA_KEY]).outputs)))
    if len(names) <= len(specs):
        return list(range(len(names)))
    try:
        offered = engine.run(example)
    except InputError, ProviderError:
        return list(range(len(specs)))  # The first check will report why.

    def distance(position: int, wanted: Array) -> float:
        if offered[position].shape != wanted.shape:
            return np.inf
        return float(np.nan_to_num(np.abs(offered[position] - wanted.astype(float))).sum())

    chosen: list[int] = []
    for wanted in subject.run(subject.example):
        free = [position for position in reversed(range(len(names))) if position not in chosen]
        chosen.append(min(free, key=lambda position: distance(position, wanted)))
    return chosen
