"""Sorting edges before the file sees them: numpy does it ten times faster than `TopK`."""

import numpy as np

from gcn_runtime.contract import Contract, Feeds, Role, find_role
from gcn_runtime.graph.edges import sorted_pairs

FEW_EDGES = 256


def with_ordered_edges(contract: Contract, feeds: Feeds) -> Feeds:
    """`feeds` with the edges grouped by the node that receives them, where that is harmless."""
    row = contract.order_by
    spec = find_role(contract.inputs, Role.EDGES)
    if row is None or spec is None or feeds[spec.name].shape[1] < FEW_EDGES:
        return feeds
    near, far = feeds[spec.name][row], feeds[spec.name][1 - row]
    if (near[1:] >= near[:-1]).all():
        return feeds
    others = [each for each in contract.inputs if "edges" in each.shape and each is not spec]
    edges = np.empty(feeds[spec.name].shape, spec.dtype)
    if not others:  # No values go with the edges, so the far ends can ride along in the keys.
        edges[row], edges[1 - row] = sorted_pairs(near, far)
        return {**feeds, spec.name: edges}
    edges[row], order = sorted_pairs(near, np.arange(len(near), dtype=np.uint32))
    order = order.astype(np.intp, copy=False)
    far.take(order, out=edges[1 - row], mode="wrap")  # The default mode would fill a copy first.
    values = {each.name: feeds[each.name].take(order, each.shape.index("edges")) for each in others}
    return {**feeds, **values, spec.name: edges}
