"""Taking the inputs out of a call like that to `forward`: from dicts, tuples, graphs, matrices."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gcn_runtime.contract import Contract, Role
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import as_array, is_sparse
from gcn_runtime.graph.edges import entries_of

Path = tuple[str, ...]


def key_of(key: Any) -> str:
    """A key as a step of a path. An edge type is written as PyG writes it, as in `a__to__b`."""
    return "__".join(map(str, key)) if isinstance(key, tuple) else str(key)


def is_heterogeneous(value: Any) -> bool:
    return hasattr(type(value), "edge_types")


def collected(graph: Any, parameter: str) -> dict[Any, Any]:
    """What a `HeteroData` holds for a parameter such as `x_dict` or `edge_index`, by type."""
    attribute = parameter.removesuffix("_dict")
    types = (*graph.node_types, *graph.edge_types)
    return {key: graph[key][attribute] for key in types if attribute in graph[key]}


class Unnester:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._places = {argument.path: argument for argument in contract.arguments}
        self._steps: dict[Path, dict[str, None]] = {}
        for path in self._places:
            for depth in range(1, len(path)):
                self._steps.setdefault(path[:depth], {})[path[depth]] = None
        self.is_needed = bool(self._steps) or any(a.kind != "input" for a in contract.arguments)

    def inputs(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any] | None:
        """The file's inputs by name, or None if the call does not have the form of `forward`'s."""
        call = self._by_parameter(args, kwargs)
        if call is None or not all(self._fits((name,), value) for name, value in call.items()):
            return None
        found = dict(pair for name, value in call.items() for pair in self._leaves((name,), value))
        given: dict[str, Any] = {}
        for path, value in found.items():
            given |= self._inputs_at(path, value)
        for path, value in found.items():
            if (argument := self._places.get(path)) and argument.kind == "count":
                self._require_lengths(path, "", argument.names, [value], given)
            elif argument and argument.kind == "matrix" and is_sparse(value):
                self._require_lengths(path, "for ", argument.shape, value.shape, given)
        return given

    def _by_parameter(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> dict[str, Any] | None:
        parameters = self._contract.parameters
        if len(args) == 1 and is_heterogeneous(args[0]) and self._takes_types_apart:
            dicts = {path[0]: collected(args[0], path[0]) for path in self._steps if len(path) == 1}
            return {**dicts, **kwargs}
        named = {name: arg for name, arg in zip(parameters, args, strict=False) if arg is not None}
        if any(arg is not None for arg in args[len(parameters) :]) or named.keys() & kwargs:
            return None
        return {**named, **{name: value for name, value in kwargs.items() if value is not None}}

    @property
    def _takes_types_apart(self) -> bool:
        """Whether `forward` takes a dict for each attribute, and not the whole graph."""
        first = self._contract.parameters[:1]
        return not any((*first, step) in self._steps for step in self._steps.get(first, ()))

    def _fits(self, path: Path, value: Any) -> bool:
        if (steps := self._steps.get(path)) is None:
            argument = self._places.get(path)
            is_array = hasattr(value, "shape") and bool(value.shape)
            if argument is not None and argument.kind in ("count", "constant"):
                return not is_array
            return argument is None or argument.kind != "matrix" or is_sparse(value)
        if isinstance(value, tuple | list):
            return hasattr(value, "_fields") or all(map(str.isdecimal, steps))
        return not hasattr(value, "shape")

    def _leaves(self, path: Path, value: Any) -> Iterator[tuple[Path, Any]]:
        if value is None:
            return
        if path not in self._steps:
            yield path, value
        elif hasattr(value, "shape"):
            raise InputError(f"{'.'.join(path)} must hold {', '.join(self._steps[path])}.")
        else:
            for step, part in self._parts(path, value).items():
                yield from self._leaves((*path, step), part)

    def _parts(self, path: Path, value: Any) -> Mapping[str, Any]:
        """All that a container holds. Of a graph, only what the model reads or would have read."""
        if isinstance(value, tuple | list):
            steps = getattr(value, "_fields", range(len(value)))
            return dict(zip(map(str, steps), value, strict=True))
        if isinstance(value, dict) or (
            isinstance(value, Mapping) and not hasattr(value, "to_dict")
        ):
            return self._in_order(path, {key_of(key): part for key, part in value.items()})
        held = dict(getattr(value, "extras", {}))
        if is_heterogeneous(value):
            types = (*value.node_types, *value.edge_types)
            held = self._in_order(path, {key_of(key): value[key] for key in types})
        steps = [*self._steps[path], "edge_weight"]
        steps += [key_of(key) for key in value.edge_types] if is_heterogeneous(value) else []
        return {step: held[step] if step in held else getattr(value, step, None) for step in steps}

    def _in_order(self, path: Path, parts: dict[str, Any]) -> dict[str, Any]:
        if self._contract.keys_in_order:
            wanted = [step for step in self._steps[path] if step in parts]
            if [step for step in parts if step in wanted] != wanted:
                raise InputError(
                    f"The model's result depends on the order of {'.'.join(path)}, and the file "
                    f"is for the example's: {', '.join(wanted)}."
                )
        return parts

    def _inputs_at(self, path: Path, value: Any) -> dict[str, Any]:
        place = ".".join(path)
        if (argument := self._places.get(path)) is None:
            return {place: value}  # An input under its own name, or one to be refused.
        if argument.kind == "input" or (argument.kind == "matrix" and not is_sparse(value)):
            return {argument.names[0]: value}
        if argument.kind == "matrix":
            edges, weights = entries_of(value)
            if len(argument.names) == 1 and (weights != 1).any():
                raise InputError(f"{place} has weights, but the model was exported without any.")
            return dict(zip(argument.names, (edges, weights), strict=False))
        if argument.kind == "constant" and argument.value not in (repr(value), str(value)):
            raise InputError(
                f"{place} is {value!r:.60}, but the file is for {argument.value}: "
                "an argument that is no tensor keeps the example's value."
            )
        return {}

    def _require_lengths(
        self, path: Path, word: str, axes: Sequence[str | int], sizes: Any, given: Mapping[str, Any]
    ) -> None:
        for axis, size in zip(axes, sizes, strict=False):
            length = axis if isinstance(axis, int) else self._length_of(axis, given)
            if length not in (None, size):
                noun = "" if isinstance(axis, int) else f" {axis}"
                raise InputError(f"{'.'.join(path)} is {word}{size}, but there are {length}{noun}.")

    def _length_of(self, axis: str, given: Mapping[str, Any]) -> int | None:
        specs = [spec for spec in self._contract.inputs if spec.name in given]
        for spec in (spec for spec in specs if axis in spec.shape):
            return dict(zip(spec.shape, np.shape(given[spec.name]), strict=False)).get(axis)
        if axis not in self._contract.fixed_sizes:
            for spec in (s for s in specs if s.role is Role.BATCH and s.ids[0].axis == axis):
                return int(as_array(spec.name, given[spec.name]).max(initial=-1)) + 1
        return self._contract.fixed_sizes.get(axis)
