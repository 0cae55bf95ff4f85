import csv
import json

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch_geometric.utils import to_undirected

import gcn_export
from gcn_runtime import read_graph
from gcn_runtime.files import writers
from tests.zoo import WIDTH, ZOO

IDS = ["ann", "=cmd()", "-2+3", "@x"]
X = np.random.default_rng(0).standard_normal((4, WIDTH)).astype("f4")
EDGES = np.array([[0, 1, 2], [1, 2, 3]])


@pytest.fixture
def tables(folder):
    rows = [
        ["id", *(f"f{n}" for n in range(WIDTH))],
        *([name, *row] for name, row in zip(IDS, X, strict=True)),
    ]
    (folder / "x.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    (folder / "edges.csv").write_text("\n".join(f"{IDS[u]},{IDS[v]}" for u, v in EDGES.T))
    return "edges.csv", "--features", "x.csv"


def test_each_output_form_holds_the_models_scores(exported, runtime_command, tables, folder):
    file = exported("GCNConv", classes=("a", "=b", "c", "d"))
    expected = file.eager(X, EDGES).numpy()
    for name in ("out.npy", "out.csv", "out.json"):
        runtime_command("run", file.path, *tables, "-o", name)
    assert_allclose(np.load("out.npy"), expected, atol=1e-6)
    rows = json.loads((folder / "out.json").read_text())
    assert [(row["id"], row["label"]) for row in rows] == [
        (name, file.session.contract.classes[label])
        for name, label in zip(IDS, expected.argmax(1), strict=True)
    ]
    _, *cells = csv.reader((folder / "out.csv").read_text().splitlines())
    assert [row[0] for row in cells] == ["ann", "'=cmd()", "'-2+3", "'@x"]
    assert not any(row[1].startswith("=") for row in cells)
    assert_allclose(np.array([row[2:] for row in cells], "f4"), np.load("out.npy"), rtol=0)
    (row,) = json.loads(
        runtime_command("run", file.path, *tables, "--nodes", "@x", "--json").stdout
    )
    assert_allclose(row["scores"], expected[3], atol=1e-6)


def test_one_way_edges_are_a_question_for_an_undirected_model(runtime_command, tables):
    model, both_ways = ZOO["GCNConv"].model().eval(), to_undirected(torch.tensor(EDGES))
    gcn_export.export(model, (X, both_ways), "m.onnx")
    assert "--undirected" in runtime_command("run", "m.onnx", *tables, code=2).stderr
    for flag, edges in (("--undirected", both_ways), ("--directed", torch.tensor(EDGES))):
        runtime_command("run", "m.onnx", *tables, flag, "-o", "out.npy")
        assert_allclose(np.load("out.npy"), model(torch.tensor(X), edges).detach(), atol=1e-6)


def test_a_forgotten_or_misnamed_graph_is_not_an_empty_one(exported, runtime_command, tables):
    plain, weighted = exported("GCNConv").path, exported("GCNConv weighted").path
    np.savez("misnamed.npz", x=X, edges=EDGES)
    np.savez("typo.npz", x=X, edge_index=EDGES, edge_weights=[1, 2, 3])
    assert "only x, edges" in runtime_command("run", plain, "misnamed.npz", code=2).stderr
    assert "needs a graph" in runtime_command("run", plain, "--features", "x.csv", code=2).stderr
    assert "needs edge_weight" in runtime_command("run", weighted, "typo.npz", code=2).stderr


def test_named_features_may_come_in_any_order(runtime_command, tables, folder):
    gcn_export.export(ZOO["GCNConv"].model(), read_graph("edges.csv", features="x.csv"), "m.onnx")
    lines = [line.split(",")[::-1] for line in (folder / "x.csv").read_text().splitlines()]
    (folder / "reversed.csv").write_text("\n".join(map(",".join, lines)))
    again = runtime_command("run", "m.onnx", "edges.csv", "--features", "reversed.csv")
    assert again.stdout == runtime_command("run", "m.onnx", *tables).stdout


def test_pairs_and_several_outputs(exported, runtime_command, tables, folder):
    (folder / "pairs.csv").write_text("from,to\n@x,ann\n")
    links, several = exported("links"), exported("dict")
    (row,) = json.loads(
        runtime_command("run", links.path, *tables, "--pairs", "pairs.csv", "--json").stdout
    )
    assert row == {
        "id": "@x ann",
        "scores": pytest.approx(links.eager(X, EDGES, np.array([[3], [0]])).item(), abs=1e-6),
    }
    assert json.loads(runtime_command("run", several.path, *tables).stdout).keys() == {
        "labels",
        "x",
    }
    assert ".npz" in runtime_command("run", several.path, *tables, "-o", "out.csv", code=2).stderr


def test_nothing_is_lost_on_a_failure(exported, runtime_command, tables, folder, monkeypatch):
    path = exported("GCNConv").path
    assert "is an input" in runtime_command("run", path, *tables, "-o", "x.csv", code=2).stderr
    (folder / "out.csv").write_text("earlier")

    def interrupted(answers, stream):
        stream.write("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(writers, "write_csv", interrupted)
    runtime_command("run", path, *tables, "-o", "out.csv", code=130)
    assert (folder / "out.csv").read_text() == "earlier"
    assert sorted(file.name for file in folder.iterdir()) == ["edges.csv", "out.csv", "x.csv"]


def test_info_check_and_bench(exported, runtime_command):
    path = exported("GCNConv").path
    text = runtime_command("info", path).stdout
    assert all(
        part in text
        for part in (
            "x: float32[nodes, 12]",
            "2 hops",
            "fp32",
            "Loop",
            "format 2",
            "Verified on    cpu",
        )
    )
    assert json.loads(runtime_command("check", path, "--json").stdout)["passed"]
    timings = json.loads(runtime_command("bench", path, "--runs", 5, "--json").stdout)
    assert timings["p95_ms"] >= timings["median_ms"] > 0
    assert (
        json.loads(runtime_command("info", "absent.onnx", "--json", code=2).stdout)["exit_code"]
        == 2
    )


def test_a_bug_of_ours_exits_70_with_its_traceback(exported, runtime_command, monkeypatch):
    monkeypatch.setattr("gcn_runtime.serving.description.as_text", lambda _: 1 / 0)
    assert "Traceback" in runtime_command("info", exported("GCNConv").path, code=70).stderr


def test_bitcoin_ratings_are_refused_by_a_model_that_takes_roots(exported, runtime_command, data):
    path = data / "files/soc-sign-bitcoinalpha.csv"
    ids, rows = read_graph(path).ids, np.loadtxt(path, delimiter=",", dtype=int)
    np.savetxt("x.csv", np.column_stack([ids, np.ones((len(ids), WIDTH))]), "%d", ",")
    first = np.flatnonzero(np.bincount(rows[:, 1], rows[:, 2]) + 1 < 0)[0]
    result = runtime_command(
        "run", exported("GCNConv weighted").path, path, "--features", "x.csv", code=2
    )
    assert f"give node {first} the degree -" in result.stderr
