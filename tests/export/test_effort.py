"""What keeps the export of a large model short, and that it changes no result."""

import pytest
import torch
from torch import nn
from torch_geometric.nn import ChebConv, GCNConv

from benchmarks.common import Stack
from benchmarks.exporting import MODELS
from gcn_export import ExportError
from gcn_export.capture import capture
from gcn_export.ir.canonical import canonicalize
from gcn_export.ir.serializing import serialized
from gcn_export.lowering import costs, lowered, settled
from gcn_export.survey import read_signature
from gcn_export.verification.cases import generated_cases
from gcn_runtime.engines.onnx_runtime import Engine
from tests.steps import assert_close, eager
from tests.zoo import WIDTH, ZOO, plain, weighted


class Doubling(GCNConv):
    def message(self, x_j, edge_weight):
        return super().message(x_j, edge_weight.mul_(2))


class Sum(nn.Module):
    """Several layers on the same input, with a `change` to the weights after each."""

    def __init__(self, *layers, change=lambda weight: weight):
        super().__init__()
        self.layers, self.change = nn.ModuleList(layers), change

    def forward(self, x, edge_index, edge_weight):
        total, weight = 0, edge_weight * 1
        for layer in self.layers:
            total = total + layer(x, edge_index, weight)
            self.change(weight)
        return total


def gcn(kind=GCNConv, **options):
    return kind(WIDTH, 2, **options)


# Each with the number of normalisations in its trace.
REPEATS = {
    "GCNConv": (lambda: Sum(gcn(), gcn(), gcn()), 1),
    "ChebConv": (lambda: Sum(gcn(ChebConv, K=2), gcn(ChebConv, K=3)), 1),
    "other options": (lambda: Sum(gcn(), gcn(improved=True), gcn(flow="target_to_source")), 3),
    "a result changed in place": (lambda: Sum(gcn(Doubling), gcn(Doubling), gcn()), 1),
    "weights changed in place": (lambda: Sum(gcn(), gcn(), change=lambda w: w.add_(1)), 2),
    "through a view": (lambda: Sum(gcn(), gcn(), change=lambda w: w[:].add_(1)), 2),
    "through detach": (lambda: Sum(gcn(), gcn(), change=lambda w: w.detach().add_(1)), 2),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", REPEATS)
def test_a_normalisation_is_traced_once_for_each_graph(name):
    make, count = REPEATS[name]
    model, inputs = make(), weighted(40, 150)
    subject, graph = capture(read_signature(model, weighted(25, 80)))
    assert [node.op_type for node in graph.graph].count("Pow") == count
    canonicalize(graph)
    file = serialized(lowered(settled(graph), subject.contract, may_move_nans=False))
    feeds = {spec.name: a.numpy() for spec, a in zip(subject.inputs, inputs, strict=True)}
    assert_close(Engine(file).run(feeds)[0], eager(model, *inputs))


def test_a_write_that_torch_does_not_count_is_refused():
    model = Sum(gcn(), gcn(), change=lambda weight: weight.data.add_(1))
    with pytest.raises(ExportError):
        capture(read_signature(model, weighted(25, 80)))


def repeated_case(model, example):
    (case,) = (c for c in generated_cases(read_signature(model, example), 0) if c.repeated)
    return case


def test_the_large_graph_shrinks_only_for_much_work_and_still_takes_the_tiles():
    assert repeated_case(Stack(WIDTH, 64, 64, 8), plain(9, 20)).edge_count == 400_000
    nodes = repeated_case(*MODELS["GCNConv GRU"]()).nodes
    assert costs.MOST_DENSE_ENTRIES < nodes**2 < 3000**2


def test_the_large_batch_shrinks_only_for_much_work():
    light = ZOO["ST-GCN"]
    assert len(repeated_case(light.model(), light.inputs(0, 0)).feeds["x"]) == 33
    heavy = nn.Sequential(nn.Upsample(2**22), nn.Tanh(), nn.Tanh(), nn.AdaptiveAvgPool1d(1))
    assert 3 <= len(repeated_case(heavy, torch.ones(1, 1, 2)).feeds["input"]) < 33
