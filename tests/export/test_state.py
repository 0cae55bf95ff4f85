"""A file has no memory, and a fixed-graph file holds the graph and nothing else."""

import itertools

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn

import gcn_export
from gcn_export import ExportError
from tests.steps import Step, assert_close, eager, session_of, summed
from tests.zoo import WIDTH, edges, plain


def evolves(self, h, edge_index):
    self.memory = torch.tanh(self.memory @ self.memory)
    return summed(h @ self.memory, edge_index)


def averages_in_place(self, h, edge_index):
    self.memory.data.mul_(0.9).add_(0.1 * h.mean(0))
    return summed(h - self.memory[0], edge_index)


def keeps_the_largest(self, h, edge_index):
    self.memory.copy_(torch.maximum(self.memory + 0, h.max()).clamp(min=5))
    return summed(h, edge_index) / self.memory[0]


def counts(self, h, edge_index):
    self.calls["forward"] += 1
    return summed(h, edge_index) * (self.calls["forward"] < 1000)


def smooths(self, h, edge_index):
    out = h if self.previous is None else (h + self.previous) / 2
    self.previous = h
    return summed(out, edge_index)


def calibrates_once(self, h, edge_index):
    if self.previous is None:
        self.previous = h.mean(0)
    return summed(h - self.previous, edge_index)


def remembers_edges(self, h, edge_index):
    earlier, self.previous = self.previous, edge_index
    return summed(h, edge_index if earlier is None else earlier)


def keeps_the_largest_size(self, h, edge_index):
    self.previous = max(self.previous or 0, len(h))
    return summed(h, edge_index) / self.previous


def logs(self, h, edge_index):
    self.history.append(h)
    return summed(sum(self.history[-2:]), edge_index)


STATEFUL = {
    evolves: "memory",
    averages_in_place: "memory",
    keeps_the_largest: "memory",
    counts: "calls",
    smooths: "previous",
    calibrates_once: "previous",
    remembers_edges: "previous",
    keeps_the_largest_size: "previous",
    logs: "history",
}


@pytest.mark.parametrize("step", STATEFUL, ids=lambda step: step.__name__)
def test_state_is_refused_by_name(step, tmp_path):
    model = Step(step, calls={"forward": 0}, previous=None, history=[])
    model.register_buffer(
        "memory", torch.full((4, 4), 5.0) if "largest" in str(step) else torch.rand(4, 4)
    )
    name = STATEFUL[step]
    with pytest.raises(
        ExportError, match=rf"(?s)carries {name} from.*forward\(self, \.\.\., {name}\)"
    ):
        session_of(model, tmp_path)


def test_state_outside_the_model_is_refused(tmp_path):
    calls = itertools.count(1)
    with pytest.raises(ExportError, match="global variable"):
        session_of(Step(lambda self, h, e: summed(h, e) * next(calls)), tmp_path)


def test_attributes_that_are_only_written_are_no_state(tmp_path):
    def stashes(self, h, edge_index):
        self.embedding = h
        return summed(h, edge_index)

    model, inputs = Step(stashes), plain(40, 90)
    assert_close(session_of(model, tmp_path)(*inputs), eager(model, *inputs))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.cell = pyg.GCNConv(WIDTH, 4), nn.GRUCell(4, 4)

    def forward(self, x, edge_index, edge_weight, h, hour, pairs, other_edges, edge_flow):
        h = self.cell(self.conv(x, edge_index, edge_weight), h) + hour + summed(h, other_edges)
        h = h.index_add(0, edge_index[1], edge_flow)
        return h[pairs[0]] * h[pairs[1]]


def test_a_fixed_graph_leaves_every_other_input_an_input(tmp_path):
    def changing(pairs):
        return (
            torch.randn(30, WIDTH),
            torch.randn(30, 4),
            torch.rand(()),
            edges(30, pairs),
            torch.randn(90, 4),
        )

    def call(x, h, hour, pairs, flow):
        return x, edge_index, weight, h, hour, pairs, other_edges, flow

    model, edge_index, weight, other_edges = (
        Recurrent(),
        edges(30, 90),
        torch.rand(90),
        edges(30, 70),
    )
    example = changing(11)
    session = session_of(model, tmp_path, call(*example), fixed_graph=True)
    assert session.contract.positions == ("x", "h", "hour", "pairs", "edge_flow")
    later = changing(17)
    assert_close(session(*later), eager(model, *call(*later)))
    stored = (tmp_path / "m.onnx").read_bytes()
    assert not any(np.ravel(each.numpy())[:4].tobytes() in stored for each in example)
    assert gcn_export.verify(model, call(*example), tmp_path / "m.onnx")


class Scenario(nn.Module):
    def __init__(self):
        super().__init__()
        self.level = nn.Embedding(3, 1)

    def forward(self, x, edge_index, is_open, edge_level, seed_ids):
        weight = self.level(edge_level)[is_open, 0]
        h = x.index_put((seed_ids,), x.new_ones(()))
        return summed(h, edge_index[:, is_open], weight)


def test_masks_levels_and_seeds_are_not_the_graph(tmp_path):
    def changing(seeds):
        return torch.rand(90) < 0.7, torch.randint(3, (90,)), torch.randint(30, (seeds,))

    model, (x, edge_index) = Scenario(), plain(30, 90)
    session = session_of(model, tmp_path, (x, edge_index, *changing(4)), fixed_graph=True)
    later = changing(7)
    assert_close(session(x, *later), eager(model, x, edge_index, *later))


@pytest.mark.parametrize("graph", [[[0, 1], [1, 2]], [[0, 1, 1, 2], [1, 0, 2, 1]], [[1], [1]]])
def test_the_smallest_fixed_graphs(graph, tmp_path):
    model, x, edge_index = pyg.GCNConv(WIDTH, 2), torch.randn(3, WIDTH), torch.tensor(graph)
    session = session_of(model, tmp_path, (x, edge_index), fixed_graph=True)
    assert_close(session(2 * x), eager(model, 2 * x, edge_index))
