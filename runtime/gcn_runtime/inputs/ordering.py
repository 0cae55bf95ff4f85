"""Sorting edges before the file sees them: numpy does it ten times faster than `TopK`."""

import numpy as np

from gcn_runtime.contract import Contract, Feeds, Role, TensorSpec, find_role
from gcn_runtime.graph.edges import sorted_pairs

FEW_EDGES = 256


class EdgeSorter:
    """Groups the edges by the node that receives them, where the contract says that it may."""

    def __init__(self, contract: Contract) -> None:
        rows: dict[str, int] = {**contract.order_relations_by}
        if contract.order_by is not None and (edges := find_role(contract.inputs, Role.EDGES)):
            rows[edges.name] = contract.order_by
        self._lists = [
            (spec, rows[spec.name], _values_beside(spec, contract))
            for spec in contract.inputs
            if spec.name in rows and len(spec.shape) == 2
        ]

    def sorted(self, feeds: Feeds) -> Feeds:
        for spec, row, per_edge in self._lists:
            if feeds[spec.name].shape[1] >= FEW_EDGES:
                feeds = _sorted(feeds, spec, row, per_edge)
        return feeds


def _values_beside(edges: TensorSpec, contract: Contract) -> list[TensorSpec]:
    return [spec for spec in contract.inputs if spec is not edges and edges.shape[1] in spec.shape]


def _sorted(feeds: Feeds, spec: TensorSpec, row: int, per_edge: list[TensorSpec]) -> Feeds:
    near, far = feeds[spec.name][row], feeds[spec.name][1 - row]
    if (near[1:] >= near[:-1]).all():
        return feeds
    edges = np.empty(feeds[spec.name].shape, spec.dtype)
    if not per_edge:  # No values go with the edges, so both ends fit into one sort key.
        edges[row], edges[1 - row] = sorted_pairs(near, far)
        return {**feeds, spec.name: edges}
    edges[row], order = sorted_pairs(near, np.arange(len(near), dtype=np.uint32))
    order = order.astype(np.intp, copy=False)
    far.take(order, out=edges[1 - row], mode="wrap")  # The default mode would fill a copy first.
    values = {s.name: feeds[s.name].take(order, s.shape.index(spec.shape[1])) for s in per_edge}
    return {**feeds, **values, spec.name: edges}
