"""Refusing the values on which a file would give a wrong answer, and no error of its own."""

from collections.abc import Collection

import numpy as np

from gcn_runtime.contract import (
    MAX_LENGTH,
    Array,
    Contract,
    DegreeRoot,
    Feeds,
    Role,
    TensorSpec,
)
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import (
    are_below,
    first,
    has_negatives,
    require_finite,
)
from gcn_runtime.graph.edges import edges_of, matrix_entries
from gcn_runtime.inputs.ids import Limit, require_within
from gcn_runtime.inputs.shapes import Lengths

_WEIGHTED = (Role.WEIGHTS, Role.ADJACENCY)
_BITS_OF_INFINITY = 0x7F800000


def check_values(
    contract: Contract,
    feeds: Feeds,
    lengths: Lengths,
    limits: list[Limit],
    ids: Array | None,
    spared: Collection[str],
) -> None:
    """`ids` are the names by which an error calls the nodes, if not by their rows.

    The inputs `spared` are known to be sound, or are checked by the engine.
    """
    nodes, owner = lengths.get("nodes", (MAX_LENGTH, "the model"))
    if nodes == 0:
        raise InputError(f"{owner} has no rows, but a graph needs at least one node.")
    if "batch" in lengths and lengths["batch"][0] == 0:
        raise InputError(f"{lengths['batch'][1]} is an empty batch; pass at least one member.")
    weights = None
    for spec in contract.inputs:
        if spec.name in spared:
            continue
        array = feeds[spec.name]
        if spec.dtype == "float32":
            if spec.role in _WEIGHTED:
                if are_below(array, _BITS_OF_INFINITY):  # All are finite, and none is negative.
                    continue
                weights = weights or spec
            require_finite(spec.name, array)
        elif not (
            spec.signed or (spec.ids and spec.ids[0].enforced and spec.ids[0].column is None)
        ):
            _require_unsigned(spec.name, array)
    for limit in limits:
        if limit.spec.name not in spared:
            require_within(limit, feeds[limit.spec.name], lengths)
    if contract.degree_root is not None and weights and has_negatives(feeds[weights.name]):
        for limit in limits if spared else ():  # Degrees can be counted only for sound ids.
            require_within(limit, feeds[limit.spec.name], lengths)
        _check_degrees(contract, contract.degree_root, weights, feeds, nodes, ids)


def is_sound_between(spec: TensorSpec, extremes: Array, limits: list[Limit]) -> bool:
    """Whether its least and its largest value show that an input would pass `check_values`."""
    own = [limit for limit in limits if limit.spec is spec]
    if spec.role is Role.OFFSETS or not all(each.is_plain for each in own):
        return False
    may_be_negative = spec.dtype == "float32" and spec.role not in _WEIGHTED
    is_within = all(are_below(extremes, each.end) for each in own)
    return bool(is_within and np.isfinite(extremes).all() and (may_be_negative or extremes[0] >= 0))


def _require_unsigned(name: str, array: Array) -> None:
    if has_negatives(array):
        position = first(array < 0)
        raise InputError(f"{name}{position} is negative: {array[tuple(position)]}.")


def _check_degrees(
    contract: Contract,
    root: DegreeRoot,
    spec: TensorSpec,
    feeds: Feeds,
    nodes: int,
    ids: Array | None,
) -> None:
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
