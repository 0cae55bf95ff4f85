"""The checks that stand between a caller's arrays and ONNX Runtime, which makes few of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gcn_runtime.contract import (
    ID_ROLES,
    Array,
    Contract,
    DegreeRoot,
    Feeds,
    Role,
    TensorSpec,
    find_role,
)
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import (
    as_array,
    converted,
    first,
    has_negatives,
    largest,
    require_finite,
    require_node_ids,
)
from gcn_runtime.graph.edges import as_edge_list, matrix_entries

MAX_EMPTY_GRAPHS = 2**16
MAX_LENGTH = 2**30 - 2**20  # The file counts nodes plus edges in int32, with room for padding.


Lengths = dict[str, tuple[int, str]]
"""The length of each named axis, and the input that set it."""


def validated(contract: Contract, given: Mapping[str, Any], ids: Array | None = None) -> Feeds:
    """The inputs as the file takes them. `ids` are the names by which errors call the nodes."""
    feeds, lengths = conformed(contract, given)
    check_values(contract, feeds, lengths, ids)
    return feeds


def conformed(contract: Contract, given: Mapping[str, Any]) -> tuple[Feeds, Lengths]:
    """The inputs with the types and shapes that the file takes."""
    feeds = {}
    lengths = {axis: (size, "the model") for axis, size in contract.fixed_sizes.items()}
    for spec in contract.inputs:
        feeds[spec.name] = array = _converted(spec, given[spec.name])
        _check_shape(spec, array.shape, lengths)
    for axis in contract.size_ranges.keys() & lengths:
        require_in_range(contract, axis, lengths[axis][0])
    return feeds, lengths


def require_in_range(contract: Contract, axis: str, size: int) -> None:
    if (allowed := contract.size_ranges.get(axis)) is not None and size not in allowed:
        raise InputError(
            f"The input has {size:,} {axis}, but the file is for {allowed}: at other sizes the "
            "model takes another path or stops. Export it with an example of such a size."
        )


def check_values(contract: Contract, feeds: Feeds, lengths: Lengths, ids: Array | None) -> None:
    nodes, owner = lengths.get("nodes", (MAX_LENGTH, "the model"))
    if nodes == 0:
        raise InputError(f"{owner} has no rows, but a graph needs at least one node.")
    for spec in contract.inputs:
        array = feeds[spec.name]
        if spec.role in ID_ROLES:
            require_node_ids(spec.name, array, nodes, owner)
        elif spec.dtype == "float32":
            require_finite(spec.name, array)
        elif not spec.signed and has_negatives(array):
            position = first(array < 0)
            raise InputError(f"{spec.name}{position} is negative: {array[tuple(position)]}.")
        elif spec.role is Role.BATCH:
            graphs = lengths["graphs"][0] if "graphs" in lengths else max(nodes, MAX_EMPTY_GRAPHS)
            if (last := largest(array)) >= graphs:
                raise InputError(f"{spec.name} names graph {last}, but ids must be below {graphs}.")
    if contract.degree_root is not None:
        _check_degrees(contract, contract.degree_root, feeds, nodes, ids)


def edges_of(specs: tuple[TensorSpec, ...], feeds: Feeds) -> tuple[Array, Array | None] | None:
    """The graph among `feeds` as edges [2, E] and weights [E], if it has one."""
    weights = feeds[spec.name].reshape(-1) if (spec := find_role(specs, Role.WEIGHTS)) else None
    if spec := find_role(specs, Role.EDGES):
        return feeds[spec.name] if spec.shape[0] == 2 else feeds[spec.name].T, weights
    ends = [find_role(specs, role) for role in (Role.SOURCES, Role.TARGETS)]
    if all(ends):
        return np.stack([feeds[end.name] for end in ends if end]), weights
    if spec := find_role(specs, Role.ADJACENCY):
        matrices = feeds[spec.name]
        return matrix_entries(matrices.reshape(-1, *matrices.shape[-2:])[0])
    return None


def _converted(spec: TensorSpec, value: Any) -> Array:
    if spec.role in ID_ROLES and len(spec.shape) == 2 and spec.shape[0] == 2:
        return converted(spec.name, as_edge_list(spec.name, value), spec.dtype)
    array = converted(spec.name, as_array(spec.name, value), spec.dtype)
    return array[:, None] if spec.role is Role.WEIGHTS and array.ndim < len(spec.shape) else array


def _check_shape(spec: TensorSpec, shape: tuple[int, ...], lengths: Lengths) -> None:
    if len(shape) != len(spec.shape):
        raise InputError(f"{spec.name} has shape {list(shape)}, but the model takes {spec}.")
    for axis, size in zip(spec.shape, shape, strict=True):
        if isinstance(axis, int):
            if axis != size:
                raise InputError(
                    f"{spec.name} has shape {list(shape)}, but the model takes {spec}."
                )
            continue
        expected, owner = lengths.setdefault(axis, (size, spec.name))
        if size != expected:
            raise InputError(f"{spec.name} is for {size} {axis}, but {owner} has {expected}.")
        if size > MAX_LENGTH:
            raise InputError(f"{spec.name} has {size:,} {axis}; the limit is {MAX_LENGTH:,}.")


def _check_degrees(
    contract: Contract, root: DegreeRoot, feeds: Feeds, nodes: int, ids: Array | None
) -> None:
    spec = find_role(contract.inputs, Role.WEIGHTS) or find_role(contract.inputs, Role.ADJACENCY)
    if spec is None or not has_negatives(feeds[spec.name]):
        return
    values = feeds[spec.name]
    if spec.role is Role.ADJACENCY:
        graphs = [matrix_entries(matrix) for matrix in values.reshape(-1, nodes, nodes)]
    else:
        graphs = [edges_of(contract.inputs, feeds)]  # type: ignore[list-item]
    for edges, weights in graphs:
        loops = np.full(nodes, root.loop_weight)
        if root.loops_replace:
            is_loop = edges[0] == edges[1]
            loops[edges[0, is_loop]] = weights[is_loop]
            weights = np.where(is_loop, 0, weights)
        degrees = loops + np.bincount(edges[root.row], weights, nodes)
        if degrees.min() < 0:
            (node,) = first(degrees < 0)
            raise InputError(
                f"The weights give node {node if ids is None else ids[node]} the degree "
                f"{degrees[node]:g}, and the model takes its square root "
                f"({(degrees < 0).sum()} nodes are negative). Shift or unsign the weights."
            )
