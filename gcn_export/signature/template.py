"""A call to `forward` with its tensors taken out, so that others can be put in."""

import copy
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from gcn_export.internals import GRAPH_COUNT, pytree
from gcn_export.signature.conventions import (
    Call,
    as_tensor,
    attributes_of,
    is_graph_object,
    signature_of,
)
from gcn_export.signature.devices import GpuRedirect
from gcn_export.signature.foreign import require_no_foreign_argument
from gcn_runtime.inputs.nesting import Path, is_heterogeneous, key_of

Filler = Callable[[Mapping[str, Any]], Any]

_USUAL_ORDER = {"x": 0, "edge_index": 1, "adj_t": 1, "edge_weight": 2, "edge_attr": 3, "batch": 4}


class Template:
    """The example's tensors (`leaves`) and whole `numbers` by name, and the `paths` to them."""

    def __init__(self, model: nn.Module, call: Call) -> None:
        self.example, signature = call, signature_of(model)
        bound = signature.bind(*call[0], **call[1])
        self.parameters = [
            name
            for name, parameter in signature.parameters.items()
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        ]
        self.parameters += [f"input_{n}" for n in range(len(self.parameters), len(bound.args))]
        self.leaves: dict[str, Tensor] = {}
        self.numbers: dict[str, int] = {}
        self.paths: dict[str, Path] = {}
        self.constants: dict[Path, Any] = {}
        self.attributes: set[str] = set()
        """The leaves and numbers of a graph object, which may hold more than is read."""
        self._is_alone = sum(a is not None for a in (*bound.args, *bound.kwargs.values())) == 1
        positional = zip(self.parameters, bound.args, strict=False)
        self._args = [self._filler(name, (name,), value) for name, value in positional]
        self._kwargs = {name: self._filler(name, (name,), v) for name, v in bound.kwargs.items()}

    @property
    def is_nested(self) -> bool:
        return any(len(self.paths[name]) > 1 for name in self.leaves)

    def call(self, model: nn.Module, tensors: Mapping[str, Any], device: str = "cpu") -> Any:
        """Call `model` with `tensors` in place of the example's leaves of those names."""
        tensors = {**self.leaves, **self.numbers, **tensors}
        args = [fill(tensors) for fill in self._args]
        kwargs = {name: fill(tensors) for name, fill in self._kwargs.items()}
        with GpuRedirect(torch.device(device)):
            return model(*args, **kwargs)

    def _filler(self, name: str, path: Path, value: Any) -> Filler:
        require_no_foreign_argument(".".join(path), value)
        value = as_tensor(value)
        if isinstance(value, Tensor) or type(value) is int:
            return self._leaf_filler(name, path, value)
        if is_heterogeneous(value):
            return self._types_filler(path, value)
        if is_graph_object(value):
            return self._graph_filler("", path, value)
        if isinstance(value, Mapping):
            prefix = "" if self._is_alone and len(path) == 1 else f"{name}."
            entries = {
                key: self._filler(prefix + key_of(key), (*path, key_of(key)), item)
                for key, item in value.items()
            }
            return lambda tensors: {key: fill(tensors) for key, fill in entries.items()}
        if isinstance(value, tuple | list):
            steps = getattr(value, "_fields", range(len(value)))
            items = [
                self._filler(f"{name}_{s}" if isinstance(s, int) else s, (*path, str(s)), item)
                for s, item in zip(steps, value, strict=True)
            ]
            make = getattr(value, "_make", tuple if isinstance(value, torch.Size) else type(value))
            return lambda tensors: make([fill(tensors) for fill in items])
        if value is not None:
            self.constants[path] = value
        return lambda _: value

    def _leaf_filler(self, name: str, path: Path, value: Tensor | int) -> Filler:
        while name in self.paths:
            name += "_"
        self.paths[name] = path
        if isinstance(value, Tensor):
            self.leaves[name] = getattr(value, "as_tensor", value.detach)().cpu()
        else:
            self.numbers[name] = value
        return lambda tensors: tensors[name]

    def _graph_filler(self, prefix: str, path: Path, graph: Any) -> Filler:
        refill = self._attribute_filler(prefix, path, graph)
        return lambda tensors: refill(copy.copy(graph), tensors)

    def _types_filler(self, path: Path, graph: Any) -> Filler:
        """For a `HeteroData`, which has attributes for each type of node and edge, and its own."""
        refills = {
            key: self._attribute_filler(f"{key_of(key)}.", (*path, key_of(key)), graph[key])
            for key in (*graph.node_types, *graph.edge_types)
        }
        refill_own = self._attribute_filler("", path, graph.stores[0])

        def fill(tensors: Mapping[str, Any]) -> Any:
            filled = copy.copy(graph)
            refill_own(filled.stores[0], tensors)
            stores = [refill(filled[key], tensors) for key, refill in refills.items()]
            if counts := [store.ptr.size(0) - 1 for store in stores if "ptr" in store]:
                setattr(filled, GRAPH_COUNT, reduce(torch.sym_max, counts))
            return filled

        return fill

    def _attribute_filler(
        self, prefix: str, path: Path, graph: Any
    ) -> Callable[[Any, Mapping[str, Any]], Any]:
        held, earlier = attributes_of(graph), set(self.paths)
        # Kept, these would fit the example only.
        stale = [*["ptr", GRAPH_COUNT] * ("batch" in held), *["num_nodes"] * ("x" in held)]
        names = sorted(held.keys() - set(stale), key=lambda n: (_USUAL_ORDER.get(n, 9), n))
        fillers = {
            name: self._filler(prefix + name, (*path, name), held[name])
            for name in names
            if type(held[name]) is int or _holds_tensors(held[name])
        }
        self.attributes |= self.paths.keys() - earlier

        def refill(filled: Any, tensors: Mapping[str, Any]) -> Any:
            for name in stale:
                with suppress(AttributeError, KeyError):
                    delattr(filled, name)
            for name, filler in fillers.items():
                write = setattr if hasattr(graph, "to_dict") else object.__setattr__  # If frozen.
                write(filled, name, filler(tensors))
            if "ptr" in stale and "ptr" in held:
                filled.ptr = _graph_offsets(filled.batch)
            if "num_nodes" in stale and "num_nodes" in held:
                filled.num_nodes = filled.x.size(0)
            return filled

        return refill


def _holds_tensors(value: Any) -> bool:
    parts = pytree.tree_leaves(value)
    return any(isinstance(as_tensor(part), Tensor) or hasattr(part, "to_dense") for part in parts)


def graph_count(batch: Tensor) -> Any:
    return batch.max().item() + 1


def _graph_offsets(batch: Tensor) -> Tensor:
    return (
        batch.new_zeros(graph_count(batch) + 1)
        .index_add(0, batch + 1, torch.ones_like(batch))
        .cumsum(0)
    )
