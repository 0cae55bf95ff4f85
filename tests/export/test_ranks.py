"""Sorting within graphs, branches on counts, and the other operations that pooling needs."""

import onnx_ir as ir
import pytest
import torch
import torch_geometric.nn as pyg
from onnx_ir.passes.common import NameFixPass
from torch_geometric.utils import scatter, to_dense_batch

import gcn_export
from gcn_export import ExportError, ParityError
from gcn_export.ir.building import Ops
from gcn_export.ir.serializing import serialized
from gcn_runtime.engines.onnx_runtime import Engine
from tests.steps import Forward, Step, assert_like_eager, session_of, summed
from tests.zoo import WIDTH, plain


def graphs(*sizes):
    batch = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    return torch.randn(len(batch), WIDTH), batch


def test_a_branch_on_the_largest_graph_keeps_both_sides(tmp_path):
    session = session_of(model := pyg.aggr.SortAggregation(5), tmp_path, graphs(9, 3))
    for sizes in ((1,), (4, 2), (5,), (3, 40, 6)):
        assert_like_eager(session, model, graphs(*sizes))


def test_a_loop_on_a_count_is_refused(tmp_path):
    def forward(self, x, batch):
        dense, _ = to_dense_batch(x, batch)
        while dense.size(1) > 3:
            dense = dense[:, ::2]
        return dense.sum(1)

    with pytest.raises(ExportError, match=r"(?s)while dense.*branch or a loop"):
        session_of(Forward(forward), tmp_path, graphs(9, 3))


def best_half(self, h, edge_index):
    order = h[:, 0].tanh().argsort(descending=True, stable=True)
    return h[order[: (len(h) + 1) // 2]].sum(0, keepdim=True) * self.scale()


def test_only_a_case_that_turns_on_a_tie_is_skipped(tmp_path):
    model = Step(best_half, scale=lambda: 1)
    report = gcn_export.export(model, plain(25, 80), tmp_path / "m.onnx")
    skipped = {check.case: check.reason for check in report.checks if check.status == "skipped"}
    assert skipped.keys() <= {"large x"}
    assert all("equal but for rounding" in reason for reason in skipped.values())
    model.scale = lambda: 1 + 0.01 * torch.compiler.is_exporting()
    with pytest.raises(ParityError):
        gcn_export.export(model, plain(25, 80), tmp_path / "m.onnx")


def squared(self, h, edge_index):
    adj = torch.sparse_coo_tensor(edge_index, h[edge_index[0], 0], (len(h), len(h))).coalesce()
    return torch.sparse.mm(adj, adj.t()) @ h


def in_float64(self, h, edge_index):
    return summed((h.double() @ self.linear.weight[:, :4].double().t().exp()).float(), edge_index)


STEPS = {
    "a count as a tensor": lambda self, h, e: scatter(h[e[0]], e[1] % 3, 0, torch.tensor(2) + 1),
    "any and all of no edges": lambda self, h, e: torch.stack(
        [(e > 3).any(), (e > 3).all(), *(h[e[0]] > 2).any(0), *(h[e[0]] > -2).all(0)]
    ),
    "the angle of a sum of zeros": lambda self, h, e: torch.atan2(
        h[:, 0] * 0, (h.abs() * -0.0).sum(1)
    ),
    "a product of sparse matrices": squared,
    "weights in float64": in_float64,
}


@pytest.mark.sweep(quick=2)
@pytest.mark.parametrize("name", STEPS)
def test_operations(name, tmp_path):
    session = session_of(model := Step(STEPS[name]), tmp_path)
    for sizes in ((4, 0), (60, 300)):
        assert_like_eager(session, model, plain(*sizes))


@pytest.mark.sweep(quick=1)
@pytest.mark.parametrize("make", [pyg.GATv2Conv, pyg.TransformerConv, pyg.ResGatedGraphConv])
def test_no_wide_tensor_has_a_row_for_each_edge(make, tmp_path):
    path, (x, edges) = tmp_path / "m.onnx", plain(1500, 20_011)
    gcn_export.export(make(WIDTH, 32), plain(25, 80), path)
    model = ir.load(path)
    (tiled,) = (graph for graph in model.graphs() if graph.name == "tiled")
    values = [v for node in tiled for v in node.outputs]
    largest = Ops(tiled).Max(*map(Ops(tiled).Size, values))
    tiled.outputs[0] = Ops(tiled).Cast(Ops(tiled).Reshape(largest, [1, 1]), to=ir.DataType.FLOAT)
    (size,) = Engine(serialized(NameFixPass()(model).model), threads=1).run(
        {"x": x.numpy(), "edge_index": edges.numpy()}
    )
    assert 1500 * 32 <= size.item() < 4 * 20_011
