"""Queries, packs and the sorting of edges are taken only where they are proven."""

from dataclasses import replace

import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.utils import degree

import gcn_export
from gcn_export.analysis import with_analysis
from gcn_export.capture import capture
from gcn_export.ir.canonical import canonicalize
from gcn_export.survey import read_signature
from gcn_runtime import Graph
from gcn_runtime.contract import Reach
from tests.runtime.test_session import with_contract
from tests.steps import Step, assert_close, eager, session_of, summed
from tests.zoo import WIDTH, edges, plain, pooled, weighted


def contract_of(model, example):
    subject, graph = capture(read_signature(model, example))
    canonicalize(graph)
    return with_analysis(subject, graph).contract


def signed(self, h, edge_index, weight):
    return summed(h, edge_index, weight.relu()) + summed(h, edge_index.flip(0), (-weight).relu())


def test_edges_that_only_other_weights_use_are_followed(tmp_path):
    model, (x, edge_index, weight) = Step(signed), weighted(300, 600)
    session = session_of(model, tmp_path, weighted(25, 80))
    assert session.contract.reach == Reach(1, "both", False)
    graph = Graph(x, edge_index, weight - 0.6)
    expected = eager(model, x, edge_index, weight - 0.6)
    for node in range(0, 300, 7):
        assert_close(session.predict_nodes(graph, [node]), expected[[node]])


def overwrites(self, h, edge_index):
    return h.index_put((edge_index[1],), h[edge_index[0]])


def last_edges(h, edge_index):
    places = torch.arange(edge_index.size(1))
    return places.new_zeros(len(h)).scatter_reduce(0, edge_index[1], places, "amax")


def only_the_loudest(self, h, edge_index):
    return summed(h, edge_index) * (1 + (h > 1e9).any())


GLOBAL = {
    "document frequency": lambda self, h, e: summed(h / (1 + (h > 0).sum(0)), e),
    "a rare switch": only_the_loudest,
    "the number of nodes": lambda self, h, e: summed(h, e) / h.size(0),
    "the number of edges": lambda self, h, e: summed(h, e) + (torch.tensor(e.size(1)) > 10**7),
    "a node's id": lambda self, h, e: summed(h, e) * (torch.arange(len(h)) < 10**6)[:, None],
    "an edge's ids": lambda self, h, e: summed(h, e, (e[0] - e[1] < 10**6).float()),
    "the first row": lambda self, h, e: summed(h, e) + (h[0] > 1e9),
    "softmax over nodes": lambda self, h, e: summed(h, e).softmax(0),
    "a running sum": lambda self, h, e: summed(h, e) + (h.cumsum(0) > 1e9),
    "rows reversed": lambda self, h, e: summed(h.flip(0), e),
    "all pairs": lambda self, h, e: summed(h, e) + (h @ h.T).amax(1, keepdim=True),
    "the highest id": lambda self, h, e: summed(h, e) * (e.max() < 10**6),
}


@pytest.mark.parametrize("name", GLOBAL)
def test_anything_global_gets_neither_shortcut_and_a_reason(name):
    contract = contract_of(Step(GLOBAL[name]), plain(25, 80))
    assert (contract.reach, contract.packable) == (None, False)
    assert "whole graph" in contract.why_not_packable == contract.why_no_reach


def test_the_report_and_info_say_why_a_model_does_not_pack(runtime_command):
    model = Step(GLOBAL["document frequency"])
    report = gcn_export.export(model, plain(25, 80), "m.onnx")
    for text in (str(report), runtime_command("info", "m.onnx").stdout):
        assert "one graph at a time, because ReduceSum in forward" in text


@pytest.mark.parametrize(
    ("step", "row"),
    [
        (lambda self, h, e: summed(h - h.mean(0), e), 1),
        (lambda self, h, e: summed(h, e.flip(0)), 0),
        (lambda self, h, e: summed(h, e, (h[e[0], 0].cumsum(0) < 1e9).float()), None),
        (lambda self, h, e: summed(h, e[:, :100_000]), None),
        (lambda self, h, e: summed(h, e)[e[0]], None),
        (lambda self, h, e: summed(h, e, torch.linspace(0, 1, 999)[torch.arange(e.size(1))]), None),
        (lambda self, h, e: summed(h, e) * last_edges(h, e)[:, None], None),
        (lambda self, h, e: summed(overwrites(self, h, e), e), None),
    ],
)
def test_edges_are_sorted_only_if_their_order_cannot_matter(step, row):
    assert contract_of(Step(step), plain(25, 80)).order_by == row


class Molecules(nn.Module):
    def __init__(self, step, **parts):
        super().__init__()
        self.step, self.parts, self.lift = step, nn.ModuleDict(parts), nn.Linear(WIDTH, 8)

    def forward(self, x, edge_index, batch):
        return self.step(self.lift(x), edge_index, batch, **self.parts)


def mlp(width=8):
    return nn.Sequential(nn.Linear(width, 8), nn.BatchNorm1d(8), nn.SiLU(), nn.Linear(8, 8))


def virtual_node(h, edge_index, batch, conv, table):
    virtual = table(torch.zeros(batch[-1].item() + 1, dtype=torch.long))
    h = conv(h + virtual[batch], edge_index)
    virtual = virtual + pyg.global_add_pool(h, batch)
    return pyg.global_mean_pool(h + virtual[batch], batch)


def convolved(conv):
    return Molecules(lambda h, e, batch, conv: pyg.global_mean_pool(conv(h, e), batch), conv=conv)


def normalised(norm):
    return Molecules(
        lambda h, e, batch, norm: pyg.global_max_pool(norm(summed(h, e), batch), batch), norm=norm
    )


def read_out(pool):
    return Molecules(lambda h, e, batch, pool: pool(summed(h, e), batch), pool=pool)


MOLECULES = {
    "GIN": lambda: convolved(pyg.GINConv(mlp())),
    "TransformerConv": lambda: convolved(pyg.TransformerConv(8, 4, heads=2, beta=True)),
    "GatedGraphConv": lambda: convolved(pyg.GatedGraphConv(8, 2)),
    "EdgeConv": lambda: convolved(pyg.EdgeConv(nn.Linear(16, 8))),
    "PNA": lambda: convolved(
        pyg.PNAConv(8, 8, ["mean", "std"], ["attenuation"], torch.arange(5), towers=2)
    ),
    "virtual node": lambda: Molecules(
        virtual_node, conv=pyg.GCNConv(8, 8), table=nn.Embedding(1, 8)
    ),
    "GraphNorm": lambda: normalised(pyg.GraphNorm(8)),
    "LayerNorm": lambda: normalised(pyg.LayerNorm(8)),
    "attention": lambda: read_out(pyg.aggr.AttentionalAggregation(nn.Linear(8, 1))),
    "Set2Set": lambda: read_out(pyg.Set2Set(8, 2)),
    "bincount": lambda: Molecules(
        lambda h, e, b: pyg.global_add_pool(summed(h, e), b) / b.bincount().clamp(min=1)[:, None]
    ),
    "sizes at the edges": lambda: Molecules(
        lambda h, e, b: pyg.global_add_pool(summed(h, e, 1 / degree(b)[b[e[0]]]), b)
    ),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", MOLECULES)
def test_ordinary_molecule_models_pack(name):
    contract = contract_of(MOLECULES[name](), pooled(25, 80))
    assert contract.packable, contract.why_not_packable


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["virtual node", "bincount"])
def test_a_pack_counts_its_graphs_as_each_member_does(name, tmp_path):
    model = MOLECULES[name]()
    session = session_of(model, tmp_path, pooled(25, 80))
    graphs = [(*plain(n, 2 * n), torch.zeros(n, dtype=torch.long)) for n in (5, 9, 30)]
    for graph, result in zip(graphs, session.predict_many(graphs), strict=True):
        assert_close(result, eager(model, *graph))


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "claim", "way"),
    [
        ("GCNConv", {"reach": Reach(2, "sources", False)}, "predict_nodes"),
        ("GCNConv", {"reach": Reach(2, "targets", True)}, "predict_nodes"),
        ("centred", {"packable": True}, "predict_many"),
    ],
)
def test_the_verifier_tries_what_a_file_claims(exported, name, claim, way, tmp_path):
    file, path = exported(name), tmp_path / "m.onnx"
    path.write_bytes(with_contract(file.path, replace(file.session.contract, **claim).to_json()))
    report = gcn_export.verify(file.model, file.example, path, save_failure=tmp_path / "f.npz")
    assert {check.way for check in report.failures} == {f"through {way}"}
    assert f"answers through {way} are not" in report.to_dict()["reason"]


class OverTime(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.conv = nn.GRU(WIDTH, 8, batch_first=True), pyg.GCNConv(8, 4)

    def forward(self, x, edge_index):
        return self.conv(self.gru(x)[0][:, -1], edge_index)


def test_a_query_on_features_with_steps(tmp_path):
    model, x, edge_index = OverTime(), torch.randn(200, 3, WIDTH), edges(200, 400)
    session = session_of(model, tmp_path, (torch.randn(25, 3, WIDTH), edges(25, 80)))
    assert session.contract.reach == Reach(1, "sources", True)
    got = session.predict_nodes(Graph(x, edge_index), [150, 7])
    assert_close(got, eager(model, x, edge_index)[[150, 7]])
