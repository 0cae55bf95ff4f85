"""The promises of `export` that the zoo does not cover, and the traps of a plain export."""

import copy
import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
import torch
import torch_geometric.nn as pyg
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional as F

import gcn_export
import gcn_models
import gcn_runtime
from gcn_export import ExportError, ParityError
from gcn_export.onnx_graph import Ops
from gcn_runtime.engine import Engine
from tests import zoo
from tests.zoo import WIDTH, ZOO, Around, plain

BRANCHES = ("plain", "dense", "tiled")


def test_public_names():
    assert set(gcn_export.__all__) == {
        "export",
        "verify",
        "Report",
        "ExportError",
        "ParityError",
        "__version__",
    }
    assert {"GraphConvLayer", "GCNLayer", "GCNConv", "GCN", "normalize_adj"} <= set(
        gcn_models.__all__
    )


def test_the_file_is_one_clean_standard_file(exported):
    path = exported("GCNConv").path
    model, contents = onnx.load(path), path.read_bytes()
    assert [file.name for file in path.parent.iterdir()] == [path.name]
    assert (model.ir_version, [(o.domain, o.version) for o in model.opset_import]) == (
        10,
        [("", 18)],
    )
    assert not model.functions
    assert not any(
        trace in contents for trace in (b".py", b"site-packages", b"F.dropout", b"Dropout")
    )
    assert {"layers.0", "layers.1"} <= {
        n.name.partition("/")[0] for n in ir.load(path).graph.all_nodes()
    }


def test_nothing_of_the_example_is_in_the_file(exported, tmp_path):
    file = exported("GCNConv")
    gcn_export.export(file.model, plain(31, 77), tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == file.path.read_bytes()


def test_layers_share_one_normalisation(exported):
    graphs = {graph.name: graph for graph in ir.load(exported("GCNConv").path).graphs()}
    assert [[node.op_type for node in graphs[name]].count("Pow") for name in BRANCHES] == [1, 1, 1]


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
    monkeypatch.setattr("gcn_runtime.engine.MOST_POOLED_INPUT_BYTES", 1000)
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


def test_the_callers_model_and_random_state_are_untouched(tmp_path):
    model, example = ZOO["GCNConv warm cache"].model().double(), plain(9, 20)
    cache, weights, state = (
        model.layers[0]._cached_edge_index,
        copy.deepcopy(model.state_dict()),
        torch.get_rng_state(),
    )
    gcn_export.export(model, {"edge_index": example[1], "x": example[0]}, tmp_path / "m.onnx")
    assert model.training
    assert model.layers[0].cached
    assert model.layers[0]._cached_edge_index is cache
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), state)
    assert "int" not in vars(sys.modules["torch_geometric.utils._scatter"])


def test_an_example_of_one_node_and_one_graph_freezes_nothing(tmp_path):
    model, inputs = ZOO["pooling"].model().eval(), zoo.pooled(40, 120)
    gcn_export.export(
        model,
        (torch.ones(1, WIDTH), torch.zeros(2, 1).long(), torch.zeros(1).long()),
        tmp_path / "m.onnx",
    )
    assert_allclose(
        gcn_runtime.load(tmp_path / "m.onnx")(*inputs), model(*inputs).detach(), atol=1e-5
    )


class Counted(torch.nn.Module):
    def forward(self, x, edge_index, batch, num_nodes, num_graphs):
        sums = torch.zeros(num_nodes, WIDTH).index_add(0, edge_index[1], x[edge_index[0]])
        return pyg.global_add_pool(sums, batch, num_graphs)


def test_arguments_that_count_nodes_or_graphs_follow_the_input(tmp_path):
    def with_counts(x, edges, batch):
        return x, edges, batch, len(x), int(batch.max()) + 1

    gcn_export.export(Counted(), with_counts(*zoo.pooled(25, 80)), tmp_path / "m.onnx")
    inputs = zoo.pooled(42, 99)
    assert_allclose(
        gcn_runtime.load(tmp_path / "m.onnx")(*inputs), Counted()(*with_counts(*inputs)), atol=1e-5
    )


def test_a_lazy_layer_needs_its_weights(tmp_path):
    with pytest.raises(ExportError, match="weight is lazy"):
        gcn_export.export(pyg.GCNConv(-1, 3), plain(9, 20), tmp_path / "m.onnx")


def test_a_normalised_example_is_noted(tmp_path):
    x, adj = zoo.dense(9, 30)
    for matrix, noted in ((gcn_models.normalize_adj(adj * torch.rand(9, 9)), True), (adj, False)):
        report = gcn_export.export(zoo.PyGCN(), (x, matrix.to_sparse()), tmp_path / "m.onnx")
        assert any("already normalised" in note for note in report.notes) == noted


def test_a_successful_export_prints_nothing(tmp_path):
    script = (
        "import gcn_export, gcn_models, torch; x = torch.eye(3);"
        "gcn_export.export(gcn_models.GCN(3, 4, 2), (x, x.to_sparse()), 'm.onnx')"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert (result.stdout, result.stderr) == (b"", b"")


def branches_on_values(h, edge_index):
    if h.sum() > 0:
        h = -h
    return h[edge_index[0]]


def branches_on_size(h, edge_index):
    return h[edge_index[0]] * (2 if h.size(0) > 10**6 else 1)


def loops_over_nodes(h, edge_index):
    return sum(h[n] for n in range(len(h))) + h[edge_index[0]]


def iterates_over_nodes(h, edge_index):
    return torch.stack(list(h))[edge_index[0]]


def through_numpy(h, edge_index):
    return torch.from_numpy(np.tanh(h.detach().numpy()))[edge_index[0]]


def always_drops(h, edge_index):
    return F.dropout(h, 0.5)[edge_index[0]]


def no_onnx_form(h, edge_index):
    return torch.linalg.qr(h).Q[edge_index[0]]


def sparse_softmax(h, edge_index):
    adj = torch.sparse_coo_tensor(edge_index, torch.ones(edge_index.size(1)), (len(h), len(h)))
    return torch.sparse.softmax(adj, 1) @ h


REFUSALS = {
    branches_on_values: "if h.sum.*torch.where",
    branches_on_size: "branches on the size.*fixed_graph=True",
    loops_over_nodes: "plain Python number",
    iterates_over_nodes: "one size of input only",
    through_numpy: "detour through numpy",
    always_drops: "random numbers.*training=self.training",
    no_onnx_form: "linalg_qr",
    sparse_softmax: "softmax` to a sparse tensor",
}


@pytest.mark.parametrize("step", REFUSALS, ids=lambda step: step.__name__)
def test_a_refusal_names_the_module_the_line_and_a_way_out(step, tmp_path, capfd):
    (tmp_path / "m.onnx").write_text("earlier")
    with pytest.raises(ExportError, match=f"(?s){REFUSALS[step]}") as refusal:
        gcn_export.export(Around(step), plain(9, 20), tmp_path / "m.onnx")
    assert "Around (test_export.py, line" in str(refusal.value)
    assert str(refusal.value).count("\n") <= 2
    assert capfd.readouterr() == ("", "")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


class OwnCache(torch.nn.Module):
    matrix = None

    def forward(self, x, adj):
        if self.matrix is None:
            self.matrix = gcn_models.normalize_adj(adj)
        return self.matrix @ x


def test_a_hand_written_cache_exports_cold_and_is_refused_warm(tmp_path):
    model, example = OwnCache(), zoo.dense(9, 20)
    assert gcn_export.export(model, example, tmp_path / "m.onnx").passed
    model(*example)
    with pytest.raises(ExportError, match="cached an earlier graph"):
        gcn_export.export(model, example, tmp_path / "m.onnx")


def test_an_input_that_the_trace_loses_is_refused(tmp_path):
    def step(h, edge_index):
        return h if torch.compiler.is_exporting() else zoo.index_add(h, edge_index)

    with pytest.raises(ExportError, match="would ignore adj, which the model uses"):
        gcn_export.export(Around(step), plain(9, 20), tmp_path / "m.onnx")


def test_a_file_that_disagrees_is_not_written(tmp_path):
    def step(h, edge_index):
        return zoo.index_add(h, edge_index) + 0.01 * torch.compiler.is_exporting()

    with pytest.raises(ParityError) as error:
        gcn_export.export(Around(step), plain(9, 20), tmp_path / "m.onnx")
    assert not error.value.report.passed
    assert not list(tmp_path.iterdir())
