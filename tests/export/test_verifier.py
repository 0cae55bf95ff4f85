from functools import partial

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
import torch
import torch_geometric.nn as pyg

import gcn_export
from benchmarks.common import Stack
from gcn_export.testing import why_unavailable
from gcn_export.verification.placement import check_placement
from gcn_runtime import InputError, ProviderError
from gcn_runtime.engines.providers import CPU, CUDA
from tests.export.faults import FAULTS, VALUE_FAULTS, Careful, Net, write_careful_file, write_file
from tests.zoo import WIDTH, ZOO, Around, plain

RING = torch.tensor([[0, 1, 2, 1, 2, 0], [1, 2, 0, 0, 1, 2]])
# Examples on which most faults do not show.
EXAMPLES = {
    "zeros on a ring": (torch.zeros(3, 4), RING, torch.zeros(3, dtype=torch.long)),
    "one huge node": (
        torch.full((1, 4), 1e6),
        torch.empty(2, 0, dtype=torch.long),
        torch.zeros(1, dtype=torch.long),
    ),
}


@pytest.mark.sweep(quick=8)
@pytest.mark.parametrize("example", EXAMPLES)
@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_every_fault_fails_whatever_the_example(fault, example, tmp_path):
    model, inputs = Net(), EXAMPLES[example]
    path = write_file(tmp_path / "file.onnx", model, inputs, fault)
    report = gcn_export.verify(model, inputs, path, save_failure=tmp_path / "failure.npz")
    assert report.passed == (fault is None)
    assert bool(report.hazards) == (
        fault in ("thread race", "frozen graph", "frozen size", "dropout left in")
    )


@pytest.mark.parametrize(
    ("fault", "most_edges"), [("reversed direction", 1), ("repeated edges merged", 3)]
)
def test_a_failure_is_measured_shrunk_and_replayable(fault, most_edges, tmp_path):
    model, inputs = Net(), EXAMPLES["zeros on a ring"]
    path = write_file(tmp_path / "file.onnx", model, inputs, fault)
    report = gcn_export.verify(model, inputs, path, save_failure=tmp_path / "small.npz")
    assert report.counterexample.nodes <= 3
    assert report.counterexample.edge_count <= most_edges
    replayed = eval(
        report.counterexample.replay, {"gcn_export": gcn_export, "model": model, "example": inputs}
    )
    assert replayed.failures[0].case == "small.npz"
    assert report.passing_atol is None
    assert "atol" not in str(report)


@pytest.mark.slow
def test_a_tolerance_is_offered_only_for_rounding_and_is_shown(exported, tmp_path):
    file = exported("GCNConv")
    verify = partial(gcn_export.verify, file.model, file.example, file.path)
    atol = verify(atol=1e-9, save_failure=tmp_path / "f.npz").passing_atol
    assert atol < 1e-4
    assert (report := verify(atol=atol)).passed
    assert f"OVERRIDDEN with atol={atol:g}" in str(report)
    assert not verify(atol=0.8 * atol, save_failure=tmp_path / "f.npz").passed


def test_other_weights_are_the_diagnosis(exported, tmp_path):
    file, other = exported("GCNConv"), ZOO["GCNConv"].model()
    torch.nn.init.normal_(other.layers[0].lin.weight)
    report = gcn_export.verify(other, file.example, file.path, save_failure=tmp_path / "f.npz")
    head = str(report).partition("\nGraph ")[0]
    assert "FAILED: this is no rounding: the weights differ from layers.0" in head
    assert file.session.contract.weights_hash[:16] in head
    assert "atol" not in str(report)
    assert "other weights" in str(gcn_export.verify(other, file.example, file.path, atol=1e12))


@pytest.mark.parametrize("fault", [None, *VALUE_FAULTS])
def test_faults_that_hide_at_unit_size_or_beside_a_loud_value(fault, tmp_path):
    model, example = Careful(), (torch.rand(3, 4), RING, torch.ones(6))
    path = write_careful_file(tmp_path / "file.onnx", model, fault)
    report = gcn_export.verify(model, example, path, save_failure=tmp_path / "failure.npz")
    assert report.passed == (fault is None)
    assert report.passing_atol is None


def test_a_devices_error_fails_one_check_and_names_the_node(exported, monkeypatch, tmp_path):
    """What the CUDA provider says to a `Compress` without elements."""
    file, run = exported("GCNConv"), onnxruntime.InferenceSession.run

    def failing(session, names, feeds):
        if not feeds["edge_index"].size:
            raise RuntimeError(
                "[ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running If "
                "node. Name:'If_1' Status Message: Non-zero status code returned while running "
                "Compress node. Name:'conv/Compress_1' Status Message: CUDA failure 1: invalid "
                "argument ; GPU=0 ; file=compress.cc ; line=82"
            )
        return run(session, names, feeds)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", failing)
    report = gcn_export.verify(file.model, file.example, file.path, save_failure=tmp_path / "f.npz")
    assert {"one node", "no edges"} <= {check.case for check in report.failures}
    assert "node conv/Compress_1 (Compress): CUDA failure 1" in report.failures[0].reason
    assert report.checks[-1].status == "passed"


@pytest.mark.parametrize("module", ["layers.0", "layers.1"])
def test_the_first_module_to_diverge_is_named(exported, module, tmp_path):
    file = exported("GCNConv")
    model = onnx.load(file.path)
    (bias,) = (
        tensor for tensor in model.graph.initializer if tensor.name == f"{module}.bias:weight"
    )
    bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) + 0.1, bias.name))
    onnx.save(model, tmp_path / "changed.onnx")
    report = gcn_export.verify(file.model, file.example, tmp_path / "changed.onnx")
    assert report.counterexample.first_module == module


def test_a_race_fails_even_where_threads_never_meet(tmp_path, monkeypatch):
    monkeypatch.setattr("gcn_export.verification.file_under_test.THREADS", 1)
    model, inputs = Net(), EXAMPLES["zeros on a ring"]
    report = gcn_export.verify(
        model, inputs, write_file(tmp_path / "m.onnx", model, inputs, "thread race")
    )
    assert "threads will lose some" in report.failures[0].reason


def amplified(model, gain):
    for parameter in model.parameters():
        parameter.data *= gain
    return model


SOUND = {
    "deep": (lambda: amplified(Stack(WIDTH, *[16] * 15, 3), 1.5), 1),
    "huge features": (lambda: Stack(WIDTH, 16, 3), 1e6),
    "tiny features": (lambda: pyg.GCNConv(WIDTH, 3, bias=False), 1e-12),
    "unnormalised sums, one output": (lambda: Stack(WIDTH, 8, 8, 1, normalize=False), 1),
    "saturated sigmoid": (
        lambda: pyg.Sequential(
            "x, edges", [(amplified(Stack(WIDTH, 8, 1), 8), "x, edges -> x"), torch.nn.Sigmoid()]
        ),
        100,
    ),
    "sharp attention": (lambda: amplified(pyg.GATConv(WIDTH, 4), 10), 10),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SOUND)
def test_sound_files_pass_on_many_seeds(name, tmp_path):
    make, scale = SOUND[name]
    model, (x, edges) = make(), plain(30, 90)
    gcn_export.export(model, (x * scale, edges), tmp_path / "m.onnx")
    for seed in range(1, 2 if name == "deep" else 5):
        report = gcn_export.verify(model, (x * scale, edges), tmp_path / "m.onnx", seed=seed)
        assert report.passed, str(report)


def test_a_graph_that_the_model_rejects_is_skipped(tmp_path):
    def step(h, edge_index):
        assert edge_index.size(1) > 0, "no edges"
        return h.index_add(0, edge_index[1], h[edge_index[0]])

    report = gcn_export.export(Around(step), plain(9, 20), tmp_path / "m.onnx")
    assert {check.case for check in report.checks if check.status == "skipped"} == {
        "one node",
        "no edges",
    }


def test_nans_of_the_model_must_be_in_the_file(tmp_path):
    def usual_mean(h, adj):
        return adj @ h / adj.sum(-1, keepdim=True)

    model, example = Around(usual_mean), (torch.randn(4, WIDTH), torch.ones(4, 4))
    gcn_export.export(model, example, tmp_path / "m.onnx")
    model.step = lambda h, adj: usual_mean(h, adj).nan_to_num()
    report = gcn_export.verify(model, example, tmp_path / "m.onnx")
    assert "NaN" in report.failures[0].reason


@pytest.mark.skipif(why_unavailable("cuda") is None, reason="this machine has a GPU")
def test_a_missing_provider_is_an_error(exported, tmp_path):
    file = exported("GCNConv")
    with pytest.raises(ProviderError):
        gcn_export.export(file.model, file.example, tmp_path / "m.onnx", devices=("cpu", "cuda"))
    assert not list(tmp_path.iterdir())


@pytest.mark.sweep
@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "name", ["GCNConv weighted", "SAGEConv max", "GATConv", "pooling", "spmm COO"]
)
def test_both_targets_are_right_on_each_device(parity_device, exported, name, target):
    file = exported(name, **{"target": target} if target == "cuda" else {})
    assert gcn_export.verify(file.model, file.example, file.path, devices=[parity_device], seed=1)
    assert {"If", "Loop", "TopK", "NonZero"}.isdisjoint(file.session.contract.operators) == (
        target == "cuda"
    )


@pytest.mark.parametrize(
    ("on_cpu", "status"), [({"Shape"}, "passed"), ({"Shape", "ScatterElements"}, "failed")]
)
def test_only_shape_arithmetic_may_fall_to_the_cpu(exported, on_cpu, status):
    model = ir.load(exported("GCNConv").path)

    class Placed:
        device = "cuda:0"

        def placement(self):
            return [
                (n.name, n.op_type, CPU if n.op_type in on_cpu else CUDA)
                for n in model.graph.all_nodes()
            ]

    assert check_placement(model, Placed())[0].status == status


class Karate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2, self.conv3 = (
            pyg.GCNConv(34, 4),
            pyg.GCNConv(4, 4),
            pyg.GCNConv(4, 2),
        )
        self.classifier = torch.nn.Linear(2, 4)

    def forward(self, x, edge_index):
        for conv in (self.conv1, self.conv2, self.conv3):
            x = conv(x, edge_index).tanh()
        return self.classifier(x)


class Mutag(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2, self.conv3 = (
            pyg.GCNConv(7, 64),
            pyg.GCNConv(64, 64),
            pyg.GCNConv(64, 64),
        )
        self.lin = torch.nn.Linear(64, 2)

    def forward(self, x, edge_index, batch):
        x = self.conv3(self.conv2(self.conv1(x, edge_index).relu(), edge_index).relu(), edge_index)
        return self.lin(pyg.global_mean_pool(x, batch))


def with_weights_of(model, path):
    stored = {
        t.name: torch.tensor(onnx.numpy_helper.to_array(t))
        for t in onnx.load(path).graph.initializer
    }
    products = [name for name in stored if name.startswith("onnx::MatMul")]
    stored |= {
        f"conv{n}.lin.weight": stored.pop(name).T for n, name in enumerate(products, start=1)
    }
    model.load_state_dict({key: stored[key] for key in model.state_dict()})
    return model


def test_a_sound_file_from_another_tool_passes(data):
    path = data / "onnx/gnn_node_model.onnx"
    report = gcn_export.verify(with_weights_of(Karate(), path), (torch.eye(34), RING), path)
    assert report.passed
    assert any("final" in note for note in report.notes)  # The name of the output compared.
    with pytest.raises(InputError, match="nothing in the example matches"):
        gcn_export.verify(Karate(), (torch.eye(34), RING), data / "onnx/gnn_model2.onnx")


def test_a_public_file_has_its_graph_count_frozen(data):
    path, example = data / "onnx/gnn_model2.onnx", (torch.rand(3, 7), RING, np.zeros(3, np.int64))
    report = gcn_export.verify(with_weights_of(Mutag(), path), example, path)
    assert {check.case for check in report.checks if check.status == "passed"} == {
        *("the example", "the example, renumbered", "the example, cut down"),
        "one node",
    }
