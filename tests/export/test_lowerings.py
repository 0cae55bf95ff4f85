"""Each way of aggregating, on the graphs and values that strain it."""

import copy
import re

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest
import torch
import torch_geometric.nn as pyg
from numpy.testing import assert_allclose, assert_array_equal

import gcn_export
import gcn_runtime
from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.canonical import eliminate_common_subexpressions
from gcn_export.ir.serializing import serialized
from gcn_export.lowering.tiled import plan
from gcn_runtime.engines.onnx_runtime import Engine
from tests import zoo
from tests.zoo import WIDTH, Around, plain

BRANCHES = ("plain", "dense", "tiled")


def test_layers_share_one_normalisation(exported):
    graphs = {graph.name: graph for graph in ir.load(exported("GCNConv").path).graphs()}
    assert [[node.op_type for node in graphs[name]].count("Pow") for name in BRANCHES] == [1, 1, 1]


@pytest.mark.sweep
@pytest.mark.parametrize("name", BRANCHES)
def test_a_fault_in_any_one_lowering_is_found_and_placed(exported, name, tmp_path):
    file, path = exported("GCNConv"), tmp_path / "m.onnx"
    model = ir.load(file.path)
    (branch,) = (graph for graph in model.graphs() if graph.name == name)
    (root,) = (node for node in branch if node.op_type == "Pow")
    root.replace_input_with(1, Ops(branch, root).constant(-0.6))
    ir.save(model, path)
    assert not gcn_runtime.load(path).self_test()
    report = gcn_export.verify(file.model, file.example, path)
    assert report.counterexample.first_module.startswith("layers.0")


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["index_add", "index_put", "GCNConv"])
def test_bare_onnx_runtime_gives_the_same_right_bits_on_any_thread_count(exported, name):
    file, (x, edges) = exported(name), plain(20_000, 400_000)
    results = []
    for threads in (1, 2, 4, 4):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(file.path, options)
        results += session.run(
            None,
            {
                each.name: a.numpy()
                for each, a in zip(session.get_inputs(), (x, edges), strict=True)
            },
        )
    assert_allclose(results[0], file.eager(x, edges), atol=1e-5)
    for result in results[1:]:
        assert_array_equal(result, results[0])


@pytest.mark.sweep
@pytest.mark.parametrize(("nodes", "fixed_graph"), [(2000, False), (2000, True), (200, False)])
def test_padding_spreads_no_nan(nodes, fixed_graph, tmp_path):
    model, (x, edges) = pyg.GCNConv(WIDTH, WIDTH), plain(nodes, 20_000 if nodes > 200 else 3000)
    gcn_export.export(model, (x, edges), tmp_path / "m.onnx", fixed_graph=fixed_graph)
    x[[0, -1]], x[7] = torch.nan, torch.inf
    feeds = {"x": x.numpy()} | ({} if fixed_graph else {"edge_index": edges.numpy()})
    assert_array_equal(
        np.isfinite(Engine(tmp_path / "m.onnx").run(feeds)[0]), model(x, edges).isfinite()
    )


def test_a_huge_graph_runs_outside_the_memory_pool(exported, monkeypatch):
    file, inputs = exported("GCNConv"), plain(2000, 20_000)
    monkeypatch.setattr("gcn_runtime.engines.onnx_runtime.MOST_POOLED_INPUT_BYTES", 1000)
    monkeypatch.setattr(file.session.engine, "session", None)
    assert_allclose(file.session(*inputs), file.eager(*inputs), atol=1e-5)


def test_a_hub_of_a_million_edges(exported):
    file, nodes = exported("GCNConv"), 1_000_000
    x, edges = (
        torch.randn(nodes, WIDTH),
        torch.stack([torch.arange(nodes), torch.zeros(nodes, dtype=torch.long)]),
    )
    expected = copy.deepcopy(file.model).double()(x.double(), edges).detach()
    assert_allclose(file.session(x, edges), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("fixed_graph", [False, True])
def test_a_mean_over_many_nodes_is_as_accurate_as_in_torch(fixed_graph, tmp_path):
    class Centred(torch.nn.Module):
        def forward(self, x, edge_index):
            return x[edge_index[0]] - x.mean(0)

    x, edges = 1 + torch.rand(100_000, WIDTH), zoo.edges(9, 5)
    gcn_export.export(Centred(), (x, edges), tmp_path / "m.onnx", fixed_graph=fixed_graph)
    got = gcn_runtime.load(tmp_path / "m.onnx")(*(x, edges)[: 1 if fixed_graph else 2])
    assert_allclose(got, Centred()(x.double(), edges), atol=2e-7)


def test_a_running_sum_over_many_nodes_does_not_drift(tmp_path):
    model = Around(lambda h, edge_index: (h * 0 + 0.1).cumsum(0)[edge_index[0]] / 30_000)
    gcn_export.export(model, plain(9, 20), tmp_path / "m.onnx")
    inputs = plain(300_000, 100)
    assert_allclose(
        gcn_runtime.load(tmp_path / "m.onnx")(*inputs), model(*inputs).detach(), atol=1e-6
    )


@pytest.mark.parametrize("end", [0, 1])
def test_an_id_that_the_model_makes_negative_counts_from_the_end(end, tmp_path):
    def step(h, edge_index, distance):
        ends = list(edge_index)
        ends[end] = torch.where(distance < 50, ends[end], -1)  # No generated graph gets that far.
        return torch.zeros_like(h).index_put((ends[1],), h[ends[0]], accumulate=True) / 100

    model = Around(step)
    gcn_export.export(model, zoo.weighted(9, 20), tmp_path / "m.onnx")
    session = gcn_runtime.load(tmp_path / "m.onnx")
    assert (session.contract.reach, session.contract.packable) == (None, False)
    for nodes, edges in ((9, 20), (60, 9000), (3000, 9000)):
        inputs = *plain(nodes, edges), 100 * torch.rand(edges)
        assert_allclose(session(*inputs), model(*inputs).detach(), atol=1e-4)


def test_the_worked_example_of_the_tile_plan(monkeypatch):
    monkeypatch.setattr(plan, "_full_height", lambda ops, _: ops.constant(np.int32([4])))
    monkeypatch.setattr(plan, "_tile_width", lambda ops, *_: ops.constant([2]))
    lists = [[1], [0, 2], [], [0, 1, 2, 4, 5], [3], [3, 4]]
    ends = np.array([(source, node) for node, sources in enumerate(lists) for source in sources]).T
    ops = Ops(graph := ir.Graph([], [], nodes=[], opset_imports={"": 18}, name="plan"))
    x, source, target, count = map(ops.constant, (np.ones((6, 2)), *ends.copy(), [6]))
    graph.outputs.extend(plan.plan_tiles(ops, Aggregate(x, target, count, source), loops=False))
    eliminate_common_subexpressions(model := ir.Model(graph, ir_version=10))
    tiles = plan.Tiles(*Engine(serialized(model)).run({}))

    levels = re.findall(r"\[([\d.]), ([\d.])\]", plan.__doc__)
    assert tiles.sources.tolist() == [[-1 if s == "." else int(s) for s in row] for row in levels]
    for name in ("begins", "ends", "own_column", "first_full", "owners"):
        stated = re.search(rf"`{name}`\sis ((\d, )*\d)", plan.__doc__)[1]
        assert ", ".join(map(str, getattr(tiles, name).flat)) == stated
