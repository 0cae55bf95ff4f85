"""Models with an example, and with inputs of a size at which a kernel's launch falls short."""

import torch
from torch.nn import functional as F

from tests.steps import Forward, summed

JUST_INEXACT = 2**24 + 1


def trap(forward, nodes, edges, width):
    def inputs(nodes, edges):
        return torch.randn(nodes, width), torch.randint(nodes, (2, edges))

    return lambda: (Forward(forward).eval(), inputs(9, 20), inputs(nodes, edges))


def without_loops(self, x, edge_index):
    return x[edge_index[1, edge_index[0] != edge_index[1]], 0]


TRAPS = {
    "357,071 messages of 47": trap(
        lambda self, x, edge_index: summed(x, edge_index), 999, 357_071, 47
    ),
    "clipped rows": trap(lambda self, x, edge_index: F.relu6(x[edge_index[0]]), 9, 357_071, 47),
    "2^24 + 1 edges, filtered": trap(without_loops, 99, JUST_INEXACT, 2),
}
