"""Edge lists [2, E] and their conversion from and to matrices, in which row i receives."""

from typing import Any

import numpy as np

from gcn_runtime.contract import Array, Feeds, Role, TensorSpec, find_role
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import as_array, converted, is_sparse, require_dense_fits, summable


def as_edge_list(name: str, value: Any) -> Array:
    """Edges as int64 [2, E], from [2, E] or [E, 2]. A 2 x 2 array is read as [2, E]."""
    edges = as_array(name, value)
    if edges.ndim != 2 or len(edges) != 2:
        if edges.size == 0:
            return np.empty((2, 0), np.int64)
        if edges.ndim != 2 or edges.shape[1] != 2:
            raise InputError(f"{name} must have shape [2, E] or [E, 2], not {list(edges.shape)}.")
        edges = edges.T
    return converted(name, edges, "int64")


def is_matrix(value: Any) -> bool:
    """Whether `value` is a square matrix that cannot be an edge list."""
    if type(value) is not np.ndarray:
        if is_sparse(value):
            return True
        value = as_array("The graph", value)
    return bool(value.ndim == 2 and value.shape[0] == value.shape[1] and len(value) not in (0, 2))


def matrix_entries(matrix: Any) -> tuple[Array, Array]:
    """The edges [2, E] and weights [E] of a dense or sparse square matrix."""
    matrix = matrix if is_sparse(matrix) else as_array("The adjacency matrix", matrix)
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"An adjacency matrix must be square, not {list(matrix.shape)}.")
    return entries_of(matrix)


def entries_of(matrix: Any) -> tuple[Array, Array]:
    """The same for an array or a sparse matrix of any shape."""
    matrix = summable("The matrix", matrix) if is_sparse(matrix) else matrix
    if hasattr(matrix, "tocoo"):
        entries = matrix.tocoo(copy=True)
        entries.sum_duplicates()
        rows, columns, values = entries.row, entries.col, entries.data
    elif is_sparse(matrix):
        entries = matrix.detach().cpu().to_sparse_coo().coalesce()
        (rows, columns), values = entries.indices().numpy(), entries.values().numpy()
    else:
        rows, columns = np.nonzero(matrix)
        values = matrix[rows, columns]
    weights = converted("The matrix", as_array("The matrix", values), "float32")
    return np.stack([columns, rows]).astype(np.int64), weights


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


def dense_matrix(edges: Array, weights: Array | None, nodes: int) -> Array:
    require_dense_fits("The adjacency", (nodes, nodes))
    matrix = np.zeros((nodes, nodes), np.float32)
    np.add.at(matrix, (edges[1], edges[0]), 1 if weights is None else weights)
    return matrix


def sorted_pairs(major: Array, minor: Array) -> tuple[Array, Array]:
    """Two vectors of ids, sorted by the first and then the second, as packed keys."""
    shift = int(minor.max(initial=0)).bit_length()
    is_narrow = shift + int(major.max(initial=0)).bit_length() < 32
    keys: Array = major.astype(np.int32 if is_narrow else np.int64)
    keys <<= shift
    np.bitwise_or(keys, minor, out=keys, casting="unsafe")
    keys.sort()
    minor = keys & ((1 << shift) - 1)
    keys >>= shift
    return keys, minor


def stable_order(ids: Array) -> Array:
    """`argsort(ids, kind="stable")` for node ids, several times faster."""
    return sorted_pairs(ids, np.arange(len(ids), dtype=np.uint32))[1]


def pair_keys(edges: Array | tuple[Array, Array]) -> Array:
    """One integer an edge, equal for equal edges."""
    return np.asarray(edges[0] << 32 | edges[1])


def is_symmetric(edges: Array, weights: Array | None = None) -> bool:
    """Whether every edge has a reverse, with the same weight if weights are given."""
    forward, backward = pair_keys(edges), pair_keys(edges[::-1])
    if weights is None:
        return np.array_equal(np.unique(forward), np.unique(backward))
    there, back = np.lexsort((weights, forward)), np.lexsort((weights, backward))
    return np.array_equal(forward[there], backward[back]) and np.allclose(
        weights[there], weights[back], rtol=1e-6, atol=0
    )


def ranks_among_equals(ordered: Array) -> Array:
    """For each value of a sorted vector, how many equal ones come before it."""
    return np.asarray(np.arange(len(ordered)) - ordered.searchsorted(ordered))
