import json
from pathlib import Path

import numpy as np
import pytest

from gcn_export.cli.demo import karate_club


@pytest.fixture
def club(folder):
    """The karate club as a user's tables, with a third of the members unlabelled."""
    graph, clubs = karate_club()
    (folder / "edges.csv").write_text(
        "".join(f"m{u},m{v}\n" for u, v in graph.edge_index.T if u < v)
    )
    (folder / "x.csv").write_text(
        "".join(f"m{n},{','.join(map(str, row))}\n" for n, row in enumerate(graph.x))
    )
    (folder / "labels.csv").write_text(
        "id,label\n" + "".join(f"m{n},{c}\n" for n, c in enumerate(clubs) if n % 3)
    )
    np.savez("graph.npz", x=graph.x, edge_index=graph.edge_index)
    return clubs


def test_training_on_ones_own_tables(club, export_command, runtime_command):
    files = ("edges.csv", "--features", "x.csv")
    assert (
        "--undirected"
        in export_command("train", "--graph", *files, "--labels", "labels.csv", code=2).stderr
    )
    export_command("train", "--graph", *files, "--labels", "labels.csv", "--undirected")
    rows = json.loads(runtime_command("run", "gcn.onnx", *files, "--undirected", "--json").stdout)
    assert np.mean([row["label"] == name for row, name in zip(rows, club, strict=True)][::3]) > 0.8


def test_training_on_ones_own_graphs(export_command):
    batch, kinds = np.repeat(np.arange(40), 3), np.arange(40) % 2
    edges = np.stack([np.arange(0, 120, 3), np.arange(1, 120, 3)])
    np.savez("graphs.npz", x=np.eye(2)[kinds[batch]], edge_index=edges, batch=batch, y=kinds)
    result = export_command(
        "train", "--task", "graph", "--graph", "graphs.npz", "--epochs", 20, "--json"
    )
    assert json.loads(result.stdout)["test_score"] == 1
    assert Path("gcn.safetensors").stat().st_mode == Path("graphs.npz").stat().st_mode
    report = json.loads(export_command("verify", "gcn.safetensors", "gcn.onnx", "--json").stdout)
    assert report["sources"]["example"].startswith("a random graph")


def test_an_interrupted_training_leaves_no_file(club, folder, export_command, monkeypatch):
    def interrupted(trained, path):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr("gcn_models.Trained.save", interrupted)
    before = set(folder.iterdir())
    export_command("train", "--task", "link", "--graph", "graph.npz", "--epochs", 2, code=130)
    assert set(folder.iterdir()) == before


OURS = (
    "gcn_models:GCN",
    "--arg",
    "in_channels=34",
    "--arg",
    "hidden_channels=4",
    "--arg",
    "out_channels=2",
)
BRANCHING = """import torch
class Net(torch.nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x
"""


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (("export", "models.py:Net", "--example", "graph.npz"), 3, "Net (models.py, line 4"),
        (("export", "models.py:Other", "--example", "graph.npz"), 2, "no attribute 'Other'"),
        (("export", "gcn_models:GCN", "--example", "graph.npz"), 2, "--arg name=value"),
        (("export", *OURS), 2, "--example"),
        (("export", *OURS, "--example", "edges.csv"), 2, "--features"),
        (
            ("export", *OURS, "--example", "graph.npz", "-w", "absent.pt"),
            2,
            "absent.pt: No such file",
        ),
        (
            ("export", *OURS, "--example", "graph.npz", "-o", "graph.npz"),
            2,
            "both the output and the example",
        ),
        (("export", *OURS, "--example", "graph.npz", "-o", "no/m.onnx"), 2, "no folder"),
        (("export", *OURS, "--example", "graph.npz", "--device", "cuda:99"), 4, "CUDA provider"),
        (
            ("export", *OURS, "--example", "edges.csv", "--features", "x.csv", "--fixed-graph"),
            2,
            "--undirected",
        ),
        (("verify", *OURS, "x.csv", "--example", "graph.npz"), 2, "cannot load"),
        (("train", "--graph", "graph.npz"), 2, "one label for each node"),
        (("train", "--dataset", "Cora", "--device", "cuda:99"), 4, "cannot train on cuda:99"),
        (("train",), 2, "--dataset"),
    ],
)
def test_exit_codes(club, folder, export_command, words, code, message):
    (folder / "models.py").write_text(BRANCHING)
    assert message in export_command(*words, code=code).stderr
    assert not list(folder.glob("*.onnx"))
