"""Public data and checkpoints, through the commands and the runtime."""

import json

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import gcn_export
import gcn_runtime
from benchmarks.common import dataset, pyg_root
from gcn_models import Trained
from gcn_models.normalization import normalize_rows
from tests.zoo import Traffic

pytestmark = pytest.mark.slow

MODELS = """
import torch
from torch import nn

class Conv(nn.Module):
    def __init__(self, a, b):
        super().__init__()
        self.linear = nn.Linear(a, b)

    def forward(self, x, adj):
        return torch.sparse.mm(adj, x @ self.linear.weight.T) + self.linear.bias

class Net(nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        self.gcn_layer1, self.gcn_layer2 = Conv(features, 16), Conv(16, classes)

    def forward(self, x, adj):
        return self.gcn_layer2(self.gcn_layer1(x, adj).relu(), adj)

class Layer(nn.Module):
    def __init__(self, a, b):
        super().__init__()
        self.w, self.b = nn.Parameter(torch.zeros(a, b)), nn.Parameter(torch.zeros(b))

    def forward(self, x, adj):
        return torch.spmm(adj, x @ self.w) + self.b

class PyGCN(nn.Module):
    def __init__(self):
        super().__init__()
        self.gc1, self.gc2 = Layer(1433, 16), Layer(16, 7)

    def forward(self, x, adj):
        print("noise from the model")
        return self.gc2(self.gc1(x, adj).relu(), adj)

def make():
    return PyGCN()
"""


@pytest.mark.parametrize(("name", "accuracy"), [("Cora", 0.825), ("PubMed", 0.792)])
def test_public_planetoid_checkpoints(
    data, folder, export_command, runtime_command, name, accuracy
):
    graph = dataset(name)[0]
    (folder / "models.py").write_text(MODELS)
    np.savez("graph.npz", x=graph.x, edge_index=graph.edge_index)
    export_command(
        *(
            "export",
            "models.py:Net",
            "--arg",
            f"features={graph.num_features}",
            "--arg",
            f"classes={graph.y.max() + 1}",
        ),
        *("-w", data / f"checkpoints/{name.lower()}_gcn_200.pth", "--example", "graph.npz"),
        *("--normalize", "symmetric", "--normalize-features", "row"),
    )
    runtime_command("run", "gcn.onnx", "graph.npz", "-o", "scores.npy")
    assert (np.load("scores.npy").argmax(1) == graph.y.numpy())[
        graph.test_mask
    ].mean() == pytest.approx(accuracy)


def test_the_pygcn_checkpoint_on_the_original_tables(data, folder, export_command, runtime_command):
    (folder / "models.py").write_text(MODELS)
    files = (data / "files/cora.cites", "--features", data / "files/cora.content", "--undirected")
    labels = [line.split()[-1] for line in (data / "files/cora.content").read_text().splitlines()]
    result = export_command(
        *(
            "export",
            "models:make",
            "-w",
            data / "checkpoints/pygcn_style_cora.pth",
            "--example",
            *files,
            "--json",
        ),
        *(
            "--normalize",
            "row",
            "--normalize-features",
            "row",
            "--classes",
            ",".join(sorted(set(labels))),
        ),
    )
    assert json.loads(result.stdout)["passed"]
    rows = json.loads(runtime_command("run", "gcn.onnx", *files, "--json").stdout)
    hits = [row["label"] == label for row, label in zip(rows, labels, strict=True)]
    assert np.mean(hits[1354:]) == pytest.approx(0.799, abs=5e-4)


def test_training_on_cora(data, export_command):
    graph = dataset("Cora")[0]
    result = json.loads(
        export_command("train", "--dataset", "cora", "--root", pyg_root("Cora"), "--json").stdout
    )
    session = gcn_runtime.load("gcn.onnx")
    labels = session(graph.x, graph.edge_index).argmax(1)
    assert_array_equal(
        labels,
        Trained.load("gcn.safetensors").model(normalize_rows(graph.x), graph.edge_index).argmax(1),
    )
    assert result["test_score"] == (labels == graph.y.numpy())[graph.test_mask].mean() >= 0.80
    papers = [line.split()[-1] for line in (data / "files/cora.content").read_text().splitlines()]
    assert [papers.count(name) for name in session.contract.classes] == graph.y.bincount().tolist()

    export_command("verify", "gcn.safetensors", "gcn.onnx")
    export_command("export", "gcn.safetensors", "-o", "again.onnx")
    assert_array_equal(gcn_runtime.load("again.onnx")(graph), session(graph))
    np.savez("graph.npz", x=graph.x, edge_index=graph.edge_index)
    small = export_command(
        "export", "gcn.safetensors", "--example", "graph.npz", "--precision", "int8", "--json"
    )
    gate = json.loads(small.stdout)["compression"]
    assert (
        gate["agreement"]
        == (gcn_runtime.load("gcn.onnx")(graph).argmax(1) == labels).mean()
        >= 0.99
    )
    assert gate["weight_bytes"]["int8"] <= 0.35 * gate["weight_bytes"]["fp32"]


@pytest.mark.parametrize(
    ("task", "name", "least"), [("link", "Cora", 0.87), ("graph", "MUTAG", 0.7)]
)
def test_training_for_links_and_graphs(data, export_command, task, name, least):
    result = export_command(
        "train", "--task", task, "--dataset", name, "--root", pyg_root(name), "--json"
    )
    assert json.loads(result.stdout)["test_score"] >= least
    export_command("verify", "gcn.safetensors", "gcn.onnx")


def test_road_sensors(data, tmp_path):
    graph = gcn_runtime.read_graph(
        data / "files/los_adj.csv", features=data / "files/los_speed.csv"
    )
    model = Traffic(torch.tensor(np.loadtxt(data / "files/los_adj.csv", "f4", delimiter=",")))
    windows = torch.tensor(graph.x.T / 70).reshape(-1, 12, 207)
    gcn_export.export(model, windows[:1], tmp_path / "m.onnx")
    assert_allclose(
        gcn_runtime.load(tmp_path / "m.onnx")(windows), model(windows).detach(), atol=1e-5
    )
