"""Keeping a graph undirected: each edge has a reverse of its own, with the same values."""

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.graph.edges import pair_keys, ranks_among_equals


def with_reverses(edges: Array) -> tuple[Array, Array]:
    """The edges and the reverses that they lack, and for each the edge that it comes from."""
    order = np.argsort(keys := pair_keys(edges), kind="stable")
    keys, reverses = keys[order], pair_keys(edges[::-1])[order]
    partners = keys.searchsorted(reverses, "right") - keys.searchsorted(reverses)
    lone = np.sort(order[ranks_among_equals(keys) >= partners])
    origins = np.append(np.arange(edges.shape[1]), lone)
    return np.concatenate([edges, edges[::-1, lone]], axis=1), origins


def mirrored(edges: Array, values: list[Array]) -> Array | None:
    """For each edge, that whose `values` it should take, or None if one lacks an equal reverse.

    Parallel edges then have their values in the same order both ways, so the oldest are a pair.
    """
    keys, reverses, places = pair_keys(edges), pair_keys(edges[::-1]), np.arange(edges.shape[1])
    if not np.array_equal(np.sort(keys), np.sort(reverses)):
        return None
    if not values:
        return places
    there, back = (np.lexsort((*values, ends)) for ends in (keys, reverses))
    for each in values:
        if not np.allclose(each[there], each[back], rtol=1e-6 * (each.dtype.kind == "f"), atol=0):
            return None
    partners = np.empty_like(places)
    partners[keys.argsort(kind="stable")] = reverses.argsort(kind="stable")
    return np.where(edges[0] > edges[1], partners, places)
