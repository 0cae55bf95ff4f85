"""A call to `forward` with its tensors taken out, so that others can be put in."""

import copy
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from gcn_export.internals import GRAPH_COUNT
from gcn_export.signature.conventions import Call, as_tensor, attributes_of, is_graph_object
from gcn_export.signature.devices import GpuRedirect

Filler = Callable[[Mapping[str, Tensor]], Any]

_USUAL_ORDER = {"x": 0, "edge_index": 1, "adj_t": 1, "edge_weight": 2, "edge_attr": 3, "batch": 4}
_COUNTS = ("ptr", "num_nodes", GRAPH_COUNT)  # Kept, they would fit the example only.


class Template:
    """`leaves` holds the example's tensors by name; `positions` names positional arguments."""

    def __init__(self, model: nn.Module, call: Call) -> None:
        signature = inspect.signature(model.forward)
        bound = signature.bind(*call[0], **call[1])
        positional = [
            name
            for name, parameter in signature.parameters.items()
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        ]
        positional += [f"input_{n}" for n in range(len(positional), len(bound.args))]
        self.leaves: dict[str, Tensor] = {}
        self.numbers: dict[str, int] = {}
        self._args = [self._filler(*each) for each in zip(positional, bound.args, strict=False)]
        self._kwargs = {name: self._filler(name, value) for name, value in bound.kwargs.items()}
        nested = not self.leaves.keys() <= {*positional, *bound.kwargs}
        self.positions = None if nested else positional

    def call(self, model: nn.Module, tensors: Mapping[str, Any], device: str = "cpu") -> Any:
        """Call `model` with `tensors` in place of the example's leaves of those names."""
        tensors = {**self.leaves, **self.numbers, **tensors}
        args = [fill(tensors) for fill in self._args]
        kwargs = {name: fill(tensors) for name, fill in self._kwargs.items()}
        with GpuRedirect(torch.device(device)):
            return model(*args, **kwargs)

    def _filler(self, name: str, value: Any) -> Filler:
        value = as_tensor(value)
        if isinstance(value, Tensor):
            while name in {**self.leaves, **self.numbers}:
                name += "_"
            self.leaves[name] = getattr(value, "as_tensor", value.detach)().cpu()
            return lambda tensors: tensors[name]
        if type(value) is int and name not in {**self.leaves, **self.numbers}:
            self.numbers[name] = value
            return lambda tensors: tensors[name]
        if is_graph_object(value):
            return self._graph_filler(value)
        if isinstance(value, Mapping):
            entries = {key: self._filler(str(key), item) for key, item in value.items()}
            return lambda tensors: {key: fill(tensors) for key, fill in entries.items()}
        if isinstance(value, tuple | list):
            fields = getattr(value, "_fields", [f"{name}_{n}" for n in range(len(value))])
            items = [self._filler(*each) for each in zip(fields, value, strict=True)]
            make = getattr(value, "_make", type(value))
            return lambda tensors: make([fill(tensors) for fill in items])
        return lambda _: value

    def _graph_filler(self, graph: Any) -> Filler:
        held = attributes_of(graph)
        stale = _COUNTS if "x" in held else ()
        names = sorted(held.keys() - set(stale), key=lambda n: (_USUAL_ORDER.get(n, 9), n))
        fillers = {name: self._filler(name, held[name]) for name in names}

        def fill(tensors: Mapping[str, Tensor]) -> Any:
            filled = copy.copy(graph)
            for name in stale:
                with suppress(AttributeError, KeyError):
                    delattr(filled, name)
            for name, filler in fillers.items():
                setattr(filled, name, filler(tensors))
            if stale and {"ptr", "batch"} <= held.keys():
                filled.ptr = _graph_offsets(filled.batch)
            elif stale and "num_nodes" in held:
                filled.num_nodes = filled.x.size(0)
            return filled

        return fill


def graph_count(batch: Tensor) -> Any:
    return batch.max().item() + 1


def _graph_offsets(batch: Tensor) -> Tensor:
    return (
        batch.new_zeros(graph_count(batch) + 1)
        .index_add(0, batch + 1, torch.ones_like(batch))
        .cumsum(0)
    )
