"""Telling the graph from the model's other inputs, so that a fixed-graph file holds no more."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from gcn_export.internals import TorchDispatchMode, pytree
from gcn_export.signature.model_under_test import ModelUnderTest
from gcn_export.signature.working_copy import duplicate
from gcn_runtime import InputError
from gcn_runtime.contract import STRUCTURE_ROLES, Contract, Role, node_sets

_GROUPING = ("scatter", "index_add", "index_put", "index_reduce", "sparse", "segment")


def holding_its_graph(
    subject: ModelUnderTest, sizes: dict[str, int], file: Contract | None
) -> ModelUnderTest:
    """Keep the graph at the example's value. An existing file says itself which inputs it takes."""
    names = (
        subject.example.keys() - {s.name for s in file.inputs} if file else _graph_inputs(subject)
    )
    specs = [spec for spec in subject.inputs if spec.name in names]
    if len(specs) == len(subject.inputs):
        raise InputError(
            "With its graph fixed, the model would have no input left: it takes neither features "
            "nor ids to score."
        )
    held = {spec.name: torch.tensor(subject.example[spec.name]) for spec in specs}
    tied = {"nodes", "graphs", *(axis for spec in specs for axis in spec.named_axes)}
    tied |= {axis for spec in specs for ids in spec.ids for axis in ids.axes}
    rest = subject.without(held)
    return replace(rest, held=held).amended(
        positions=tuple(name for name in subject.contract.positions if name in rest.example),
        arguments=tuple(a for a in subject.contract.arguments if held.keys().isdisjoint(a.names)),
        matrix_argument=None,
        fixed_graph=True,
        fixed_sizes=subject.contract.fixed_sizes | {a: n for a, n in sizes.items() if a in tied},
    )


def _graph_inputs(subject: ModelUnderTest) -> set[str]:
    """The edges, other ids by which the model groups rows, and their weights and types."""
    grouping = _grouping_inputs(subject)
    names = {spec.name for spec in subject.inputs if spec.role in STRUCTURE_ROLES}
    names |= {entry.edges for entry in subject.sparse.values()}
    names |= {
        spec.name
        for spec in subject.inputs
        if spec.name in grouping and spec.role in (Role.NODE_IDS, Role.RELATION, Role.BATCH)
    }
    axes = {axis for spec in subject.inputs if spec.name in names for axis in spec.shape}
    edge_axes = {axis for axis in axes if isinstance(axis, str)} - {
        *node_sets(subject.inputs),
        "batch",
    }
    return names | {
        spec.name
        for spec in subject.inputs
        if spec.role is Role.WEIGHTS
        or spec.name in (entry.weights for entry in subject.sparse.values())
        or (spec.name in grouping and spec.dtype != "bool" and edge_axes & {*spec.shape[:1]})
    }


def _grouping_inputs(subject: ModelUnderTest) -> set[str]:
    """The integer inputs that reach the index of a sparse matrix, or of a scatter of rows."""
    tensors = {name: torch.tensor(array) for name, array in subject.example.items()}
    origins = WeakIdKeyDictionary({tensor: {name} for name, tensor in tensors.items()})
    found: set[str] = set()

    def integers(values: Any) -> list[Tensor]:
        leaves = pytree.tree_leaves(values)
        return [
            each for each in leaves if isinstance(each, Tensor) and not each.is_floating_point()
        ]

    class Follower(TorchDispatchMode):
        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = func(*args, **kwargs or {})
            names = {name for each in integers((args, kwargs)) for name in origins.get(each, ())}
            if any(word in func.__name__ for word in _GROUPING) and _sends_rows(func, args):
                found.update(names)
            for each in integers(result):
                origins[each] = names
            return result

    model = duplicate(subject.model)
    with torch.no_grad(), Follower():  # type: ignore[no-untyped-call]
        subject.forward(model, tensors)
    return found


def _sends_rows(func: Any, args: Any) -> bool:
    """Counting ids, or marking them with a constant, is no message passing."""
    floats = [each for each in args if isinstance(each, Tensor) and each.is_floating_point()]
    return "sparse" in func.__name__ or (len(floats) > 1 and floats[-1].dim() > 1)
