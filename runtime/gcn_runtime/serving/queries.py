"""Answering for a few nodes from only the part of the graph that they depend on."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from gcn_runtime.contract import Array, Contract, Role
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import as_array, converted, require_node_ids
from gcn_runtime.graph.neighbours import Neighbourhood
from gcn_runtime.inputs.intake import Intake, Run
from gcn_runtime.inputs.shapes import require_in_range


def run_query(intake: Intake, run: Run, value: Any, nodes: Any, ids: Any) -> list[Array]:
    """The rows `nodes`, or those with the `ids`, of each output on the graph `value`."""
    contract, binder = intake.contract, intake.binder
    require_nodewise(contract)
    if (graph := binder.as_graph(value)) is None:
        raise InputError(f"Expected a Graph(x, edge_index), not a {type(value).__name__}.")
    if (nodes is None) == (ids is None):
        raise InputError("Pass either nodes, which are row numbers, or ids=.")
    nodes = graph.rows_of(ids) if nodes is None else nodes
    whole = {"nodes": binder.node_count(graph), "edges": graph.edge_index.shape[1]}
    rows = as_rows(nodes, whole["nodes"], "Pass the names of nodes as ids=.")
    given = binder.bind((graph,), {})
    if contract.reach is not None and rows.size:
        require_sizes(contract, whole)
        part = graph.index(whole["nodes"]).around(rows, contract.reach)
        with suppress(InputError):  # A whole pass then names the fault by the caller's own rows.
            return rows_of(contract, run(restricted(contract, given, part, whole)), part.queried)
    return rows_of(contract, run(given), rows)


def rows_of(contract: Contract, outputs: list[Array], rows: Array) -> list[Array]:
    pairs = zip(contract.outputs, outputs, strict=True)
    return [output.take(rows, axis=spec.shape.index("nodes")) for spec, output in pairs]


def require_nodewise(contract: Contract) -> None:
    if not all("nodes" in spec.shape for spec in contract.outputs):
        described = ", ".join(map(str, contract.outputs))
        raise InputError(f"The model does not answer node by node: it gives {described}.")


def require_sizes(contract: Contract, whole: dict[str, int]) -> None:
    for axis, size in whole.items():
        require_in_range(contract, axis, size)


def as_rows(nodes: Any, count: int, cure_for_names: str) -> Array:
    try:
        rows = np.atleast_1d(as_array("nodes", nodes))
    except InputError:
        raise InputError(f"nodes are row numbers, in a flat list. {cure_for_names}") from None
    if rows.ndim > 1 or rows.dtype == bool:
        raise InputError("nodes must be a flat list of row numbers. For a mask, use nonzero.")
    rows = converted("nodes", rows, "int64")
    require_node_ids("nodes", rows, count)
    return rows


def restricted(
    contract: Contract, given: Mapping[str, Any], part: Neighbourhood, whole: dict[str, int]
) -> dict[str, Any]:
    """The inputs of the subgraph `part`. `whole` holds the counts of nodes and edges."""
    # One more node stands for all beyond the halo. Only its edges count, so any features do.
    kept = {
        "nodes": np.concatenate([part.nodes, part.nodes[:1] if len(part.nodes) else [0]]),
        "edges": part.edges,
    }
    inputs = {}
    for spec in contract.inputs:
        if spec.role is Role.EDGES:
            inputs[spec.name] = part.edge_index
            continue
        value = given[spec.name]
        value = value if hasattr(value, "tocsr") else as_array(spec.name, value)
        for position, axis in enumerate(spec.shape):
            if isinstance(axis, str) and axis in kept:
                if value.shape[position : position + 1] != (whole[axis],):
                    raise InputError(
                        f"{spec.name} has shape {list(value.shape)}, but the model takes {spec} "
                        f"and the graph has {whole[axis]} {axis}."
                    )
                value = value[(slice(None),) * position + (kept[axis],)]
        inputs[spec.name] = value
    return inputs
