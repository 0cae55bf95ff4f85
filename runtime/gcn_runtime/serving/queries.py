"""Cutting a model's inputs down to what a few nodes depend on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gcn_runtime.contract import Role, TensorSpec
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import as_array
from gcn_runtime.graph.neighbours import Neighbourhood


def restricted(
    specs: tuple[TensorSpec, ...],
    given: Mapping[str, Any],
    part: Neighbourhood,
    whole: dict[str, int],
) -> dict[str, Any]:
    """The inputs of the subgraph `part`. `whole` holds the counts of nodes and edges."""
    # The stand-in beyond the rim only lends its edges, so any node's features will do for it.
    kept = {"nodes": np.append(part.nodes, part.nodes[:1]), "edges": part.edges}
    inputs = {}
    for spec in specs:
        value = given[spec.name]
        if spec.role is Role.EDGES:
            inputs[spec.name] = part.edge_index
            continue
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
