"""Turning an example, in whatever form it comes, into the arguments of a call to `forward`."""

import inspect
import re
from annotationlib import Format
from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gcn_export.internals import is_pyg_data
from gcn_export.signature.foreign import require_no_foreign_argument
from gcn_runtime import Graph, InputError
from gcn_runtime.extras import optional_imports
from gcn_runtime.graph.arrays import as_array, require_dense_fits
from gcn_runtime.inputs.nesting import collected, is_heterogeneous

Call = tuple[tuple[Any, ...], dict[str, Any]]

MATRIX_NAME = re.compile(r"(?i)(\w*_)?(adj\w*|a|a_(hat|norm|tilde)|laplacian|supports?)(_\d+)?")
_SYNONYMS = {
    "x": re.compile(r"(?i)h|inputs?|(node_)?(feats?|features?)"),
    "adj": MATRIX_NAME,
    "edge_index": re.compile(r"edges|edge_list|ei"),
    "edge_weight": re.compile(r"edge_weights|weights?|w"),
    "batch": re.compile(r"batch_(index|idx|vec\w*)|graph_(id|ids|index)"),
}


def is_graph_object(value: Any) -> bool:
    """Whether `value` holds tensors as attributes, as PyG's `Data` and many a dataclass do."""
    if isinstance(value, SimpleNamespace) or is_pyg_data(value):
        return True
    is_other = isinstance(value, Tensor | nn.Module | Mapping | tuple | list) or callable(value)
    return not is_other and any(isinstance(each, Tensor) for each in _own(value).values())


def _own(value: Any) -> dict[str, Any]:
    names = (*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ()))
    return {name: getattr(value, name, None) for name in names if not name.startswith("__")}


def attributes_of(graph: Any) -> dict[str, Any]:
    if not isinstance(graph, Graph):
        return dict(graph.to_dict()) if hasattr(type(graph), "to_dict") else _own(graph)
    held = {name: getattr(graph, name) for name in ("x", "edge_index", "edge_weight", "batch")}
    held = held if graph.has_edge_list else {"x": graph.x}
    held |= {name: a for name, a in graph.extras.items() if np.asarray(a).dtype.kind in "biuf"}
    return {name: as_array(name, value) for name, value in held.items() if value is not None}


def as_tensor(value: Any) -> Any:
    is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return torch.tensor(value) if is_numeric else value


def signature_of(model: nn.Module) -> inspect.Signature:
    """Its annotations may name what was imported for a type checker only."""
    return inspect.signature(model.forward, annotation_format=Format.FORWARDREF)


def possible_calls(model: nn.Module, example: Any) -> Iterator[Call]:
    """The calls that `example` can stand for, the likeliest first."""
    parameters = [
        parameter
        for parameter in signature_of(model).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    if isinstance(example, tuple | list):
        yield tuple(example), {}
    elif isinstance(example, Mapping):
        if len(parameters) == 1 and parameters[0].name not in example:
            yield (example,), {}
        yield (), dict(example)
    elif is_heterogeneous(example):
        yield from _calls_on_types(parameters, example)
    elif isinstance(example, Graph) or is_graph_object(example):
        yield from _calls_on_graph(parameters, example)
    elif isinstance(example, Tensor | np.ndarray):
        yield (example,), {}
    else:
        require_no_foreign_argument("that is the example", example)
        raise InputError(
            "The example must be a tuple of arguments, a mapping of keywords, a PyG Data, Batch or "
            f"HeteroData, or a Graph, not a {type(example).__name__}."
        )


def _calls_on_types(parameters: list[inspect.Parameter], graph: Any) -> Iterator[Call]:
    """`forward(data)`, or `forward(x_dict, edge_index_dict)` with a dict for each attribute."""
    dicts = {p.name: found for p in parameters if (found := collected(graph, p.name))}
    missing = [p.name for p in parameters if p.default is p.empty and p.name not in dicts]
    if len(missing) == 1 and missing[0] == parameters[0].name:
        yield (graph,), {}
    elif missing:
        raise InputError(
            f"forward needs {', '.join(missing)}, which no type in the example has. "
            "Pass the example as a tuple of arguments."
        )
    else:
        yield (), dicts


def _calls_on_graph(parameters: list[inspect.Parameter], graph: Any) -> Iterator[Call]:
    held = {name: as_tensor(value) for name, value in attributes_of(graph).items()}
    required = [p.name for p in parameters if p.default is p.empty]
    if isinstance(graph, Graph):
        flat, held = held, _nested(held, [p.name for p in parameters])
        if len(required) == 1 and required[0] not in held and all("." in name for name in flat):
            yield (as_hetero_data({_as_key(name): own for name, own in held.items()}),), {}
            return
    takes_all = len(required) == 1 and required[0] not in held.keys() - {"batch"}
    if takes_all and isinstance(graph, Graph) and not graph.edge_index.size and "x" in held:
        yield (held["x"],), {}
    if takes_all and meaning_of(required[0]) != "x":
        yield (_as_data(held) if isinstance(graph, Graph) else graph,), {}
        return
    if not parameters:
        yield tuple(held[name] for name in ("x", "edge_index") if name in held), {}
        return
    if (
        "x" in held
        and "batch" not in held
        and any(meaning_of(name) == "batch" for name in required)
    ):
        held["batch"] = torch.zeros(len(held["x"]), dtype=torch.int64)
    if "edge_index" in held and any(meaning_of(name) == "edge_weight" for name in required):
        held.setdefault("edge_weight", torch.ones(held["edge_index"].size(1)))
    found = {p.name: held.get(p.name, held.get(meaning_of(p.name))) for p in parameters}
    keywords = {name: value for name, value in found.items() if value is not None}
    missing = [name for name in required if name not in keywords]
    if not missing:
        if "adj" in held and "edge_index" not in keywords:  # The matrix holds the weights.
            keywords = {k: v for k, v in keywords.items() if meaning_of(k) != "edge_weight"}
        yield (), keywords
    elif len(missing) == 1 and MATRIX_NAME.fullmatch(missing[0]) and {"x", "edge_index"} <= {*held}:
        keywords = {k: v for k, v in keywords.items() if meaning_of(k) != "edge_weight"}
        yield from (((), {**keywords, missing[0]: matrix}) for matrix in _matrices(held))
    else:
        raise InputError(
            f"forward needs {', '.join(missing)}, but the example holds only {', '.join(held)}. "
            "Add arrays under those names, or pass the example as a tuple of arguments. "
            "On the command line, name a table of features with --features."
        )


def _nested(arrays: dict[str, Any], parameters: list[str]) -> dict[str, Any]:
    """Arrays are named as a file's inputs are: `x.user` goes in a dict, and `x_0` in a tuple."""
    nested: dict[str, Any] = {name: array for name, array in arrays.items() if "." not in name}
    for name in (name for name in arrays if "." in name):
        holder, _, key = name.partition(".")
        if isinstance(entries := nested.setdefault(holder, {}), dict):
            entries[_as_key(key)] = arrays[name]
    for name in set(parameters) - nested.keys():
        if items := list(takewhile(arrays.__contains__, (f"{name}_{n}" for n in count()))):
            nested[name] = tuple(arrays[item] for item in items)
    return nested


def _as_key(text: str) -> Any:
    return tuple(text.split("__")) if text.count("__") == 2 else text


def as_hetero_data(types: dict[Any, dict[str, Any]]) -> Any:
    with optional_imports():
        from torch_geometric.data import HeteroData
    graph = HeteroData()
    for key, attributes in types.items():
        graph[key].update({name: as_tensor(value) for name, value in attributes.items()})
    return graph


def meaning_of(name: str) -> str:
    return next((key for key, pattern in _SYNONYMS.items() if pattern.fullmatch(name)), name)


def _matrices(held: dict[str, Tensor]) -> Iterator[Tensor]:
    """The graph as a sparse matrix and, for models that reject that, as a dense one."""
    edges, size = held["edge_index"], (held["x"].size(-2),) * 2
    weights = held.get("edge_weight", torch.ones(edges.size(1)))
    matrix = torch.sparse_coo_tensor(edges.flip(0), weights, size, check_invariants=True).coalesce()
    yield matrix
    require_dense_fits("The adjacency", size)
    yield matrix.to_dense()


def _as_data(held: dict[str, Any]) -> Any:
    try:
        from torch_geometric.data import Data
    except ImportError:
        return SimpleNamespace(**held)
    return Data(**held)
