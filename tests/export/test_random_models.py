"""Small random models are right or refused, on calls, queries and packs, in every branch.

Set GCN_RANDOM_MODELS to try more of them.
"""

import os
import random
from contextlib import suppress

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.nn import functional as F
from torch_geometric.utils import scatter, softmax

from gcn_export import ExportError
from gcn_runtime import Graph, InputError
from tests.steps import eager, session_of, summed
from tests.zoo import WIDTH

HIDDEN = 6
THRESHOLDS = (1, 2, 20, 300, 3000)
# Both sides of each threshold, and the plain, dense and tiled branches of a file.
SIZES = ((1, 0), (1, 1), (2, 2), (9, 20), (21, 21), (60, 2000), (301, 301), (3001, 9000))


def conv(kind, weighted=False, **options):
    def make(pick):
        layer = kind(HIDDEN, HIDDEN, **options, flow=pick(["source_to_target", "target_to_source"]))
        return layer, lambda layer, h, e, w: layer(h, e, *[w.abs()] * weighted)

    return make


def plainly(step):
    return lambda pick: (None, lambda _, h, e, w: step(h, e, w))


def reduction(pick):
    reduce, end = pick(["sum", "mean", "max", "min"]), pick([0, 1])
    return None, lambda _, h, e, w: h + scatter(h[e[end]], e[1 - end], 0, len(h), reduce).tanh()


def activation(pick):
    function = pick([F.elu, F.logsigmoid, F.silu, F.softplus, torch.sigmoid, F.normalize, F.relu])
    return None, lambda _, h, e, w: function(h)


def in_place(pick):
    def column(h, e, w):
        h[:, 0] += h[:, 1]

    def view(h, e, w):
        h[:, 2:4].mul_(0.5).tanh_()

    def masked(h, e, w):
        h[h > 1] = 1

    def scattered(h, e, w):
        h.index_add_(0, e[1], h[e[0]].tanh() / 30)

    def marked(h, e, w):
        h[e[0]] = 0.5

    change = pick([column, view, masked, scattered, marked])
    return None, lambda _, h, e, w: (change(h := h * 1, e, w), h)[1]


def over_everything(pick):
    step = pick(
        [
            lambda h, e, w: h - h.mean(0),
            lambda h, e, w: h / (1 + h.abs().max()),
            lambda h, e, w: h * (1 + (h > 3).any(0)),
            lambda h, e, w: h + (w > 0).sum() / (1 + len(w)),
            lambda h, e, w: h + h[-1],
            lambda h, e, w: h + torch.arange(len(h))[:, None] % 3,
        ]
    )
    return plainly(step)(pick)


def size_condition(pick):
    limit = pick(THRESHOLDS)

    def swallowed(h, e, w):
        with suppress(Exception):
            return h / 2 if h.max() > limit else h
        return h

    def checked(h, e, w):
        assert len(h) <= 100 * limit
        return h

    step = pick(
        [
            lambda h, e, w: -h if len(h) > limit else h,
            lambda h, e, w: h * 2 if e.size(1) < limit else h,
            lambda h, e, w: h + 1 if len(h) + len(w) == limit else h,
            lambda h, e, w: h + 1 if len(w) > limit * len(h) else h,
            lambda h, e, w: torch.cat(
                [part * (n + 1) for n, part in enumerate(h.split(limit * 10))]
            ),
            lambda h, e, w: h + summed(h, e[:, :limit]).tanh(),
            lambda h, e, w: h + h[:limit].mean(0),
            lambda h, e, w: h * min(len(h), limit) / limit,
            lambda h, e, w: h if w[w > limit].numel() == 0 else -h,
            swallowed,
            checked,
        ]
    )
    return plainly(step)(pick)


LOCAL = [
    conv(pyg.GCNConv),
    conv(pyg.GCNConv, weighted=True),
    conv(pyg.SAGEConv),
    conv(pyg.GATConv),
    plainly(lambda h, e, w: h + summed(h, e, softmax(w, e[1], num_nodes=len(h)))),
    plainly(lambda h, e, w: (summed(h, e[:, w > 0]) - summed(h, e[:, w < 0].flip(0))).tanh()),
    reduction,
    activation,
    in_place,
    in_place,
]


class Chain(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.lift, self.steps = nn.Linear(WIDTH, HIDDEN), [step for _, step in steps]
        self.layers = nn.ModuleList(layer or nn.Identity() for layer, _ in steps)

    def forward(self, x, edge_index, edge_weight):
        h = self.lift(x) + summed(x[:, :1], edge_index, edge_weight).tanh()
        for layer, step in zip(self.layers, self.steps, strict=True):
            h = step(layer, h, edge_index, edge_weight)
        return h


def inputs(nodes, edges):
    return torch.randn(nodes, WIDTH), torch.randint(nodes, (2, edges)), torch.randn(edges)


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-3, strict=False)
    assert got.shape == expected.shape


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(int(os.environ.get("GCN_RANDOM_MODELS", 15))))
def test_right_or_refused(seed, tmp_path):
    torch.manual_seed(seed)
    pick = random.Random(seed).choice
    extra = [None, over_everything, size_condition][seed % 3]
    makers = [pick(LOCAL) for _ in range(pick([1, 2, 3]))]
    makers.insert(pick(range(len(makers))), extra or activation)
    model = Chain([make(pick) for make in makers])
    try:
        session = session_of(model, tmp_path, inputs(*pick([(25, 80), (400, 1200)])))
    except ExportError, InputError:
        assert extra is size_condition
        return
    contract = session.contract
    assert extra is not None or (contract.packable and contract.reach), contract.why_no_reach
    assert extra is size_condition or not contract.size_ranges

    answered = []
    for nodes, edges in SIZES:
        given, sizes = inputs(nodes, edges), {"nodes": nodes, "edges": edges}
        graph = Graph(*given)
        if not all(sizes[axis] in span for axis, span in contract.size_ranges.items()):
            with pytest.raises(InputError, match="the file is for"):
                session(graph)
            continue
        expected = eager(model, *given)
        assert_close(session(graph), expected)
        for node in {0, nodes // 2, nodes - 1}:
            assert_close(session.predict_nodes(graph, [node]), expected[[node]])
        answered.append((graph, expected))
    assert answered
    results = session.predict_many(graph for graph, _ in answered)
    for (_, expected), result in zip(answered, results, strict=True):
        assert_close(result, expected)
