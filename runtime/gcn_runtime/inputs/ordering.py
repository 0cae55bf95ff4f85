"""Sorting edges before the file sees them: numpy does it ten times faster than `TopK`."""

import numpy as np

from gcn_runtime.contract import Contract, Feeds, Role, find_role
from gcn_runtime.graph.edges import sorted_pairs

FEW_EDGES = 256


class EdgeSorter:
    """Groups the edges by the node that receives them, where the contract says that it may."""

    def __init__(self, contract: Contract) -> None:
        self._row = contract.order_by
        self._edges = find_role(contract.inputs, Role.EDGES)
        self._per_edge = [s for s in contract.inputs if "edges" in s.shape and s is not self._edges]

    def sorted(self, feeds: Feeds) -> Feeds:
        row, spec = self._row, self._edges
        if row is None or spec is None or feeds[spec.name].shape[1] < FEW_EDGES:
            return feeds
        near, far = feeds[spec.name][row], feeds[spec.name][1 - row]
        if (near[1:] >= near[:-1]).all():
            return feeds
        edges = np.empty(feeds[spec.name].shape, spec.dtype)
        if not self._per_edge:  # No values go with the edges, so both ends fit into one sort key.
            edges[row], edges[1 - row] = sorted_pairs(near, far)
            return {**feeds, spec.name: edges}
        edges[row], order = sorted_pairs(near, np.arange(len(near), dtype=np.uint32))
        order = order.astype(np.intp, copy=False)
        # The default mode would fill a copy first.
        far.take(order, out=edges[1 - row], mode="wrap")
        values = {s.name: feeds[s.name].take(order, s.shape.index("edges")) for s in self._per_edge}
        return {**feeds, **values, spec.name: edges}
