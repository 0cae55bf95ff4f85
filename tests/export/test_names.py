"""The names of columns and the ids of nodes travel with a model, from its tables to its answers."""

import csv
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
import torch_geometric.nn as pyg
from numpy.testing import assert_allclose
from torch import nn

import gcn_runtime
from gcn_runtime import Graph, InputError, read_graph
from tests.steps import Forward, session_of

NODES = pd.DataFrame(
    {"age": [30.0, 41, 52], "income": [1.0, 5, 2], "score": [0.5, 0.25, 0]},
    index=["s7", "s3", "s9"],
)
EDGES = pd.DataFrame({"src": ["s7", "s3"], "dst": ["s3", "s9"]})
ENDS = torch.tensor([[0, 1], [1, 2]])


def eager(model, x, *others):
    return model(torch.tensor(np.asarray(x), dtype=torch.float32), *others).detach()


def test_columns_are_matched_by_name_and_nodes_are_asked_for_by_id(tmp_path):
    session = session_of(model := pyg.GCNConv(3, 2), tmp_path, read_graph(EDGES, features=NODES))
    expected, other = eager(model, NODES, ENDS), NODES[["score", "age", "income"]]
    graph = read_graph(EDGES, features=other)
    for got in (session(graph), session(other, ENDS), session(pl.from_pandas(other), ENDS)):
        assert_allclose(got, expected, rtol=1e-5)
    with pytest.raises(InputError, match="age, income, score, but was given Score, age, income"):
        session(read_graph(EDGES, features=other.rename(columns={"score": "Score"})))
    assert_allclose(session.predict_nodes(graph, ids=["s9", "s7"]), expected[[2, 0]], rtol=1e-5)
    for wrong, message in [({"nodes": ["s9"]}, "ids="), ({}, "either"), ({"ids": [2]}, "node 2")]:
        with pytest.raises(InputError, match=message):
            session.predict_nodes(graph, **wrong)


def test_a_fixed_graph_matches_rows_or_columns_by_id(folder, runtime_command):
    nodes = NODES.set_axis(range(3), axis=1)
    example = read_graph(EDGES, features=nodes, undirected=False)
    session = session_of(model := pyg.GCNConv(3, 2), folder, example, fixed_graph=True)
    assert session.node_ids.tolist() == ["s7", "s3", "s9"]
    expected, shuffled = eager(model, nodes, ENDS), nodes.iloc[[2, 0, 1]]
    for got in (session(shuffled), session(shuffled.T), *session.predict_many([(shuffled,)])):
        assert_allclose(got, expected[[2, 0, 1]], rtol=1e-5)
    shuffled.to_csv("rows.csv"), shuffled.T.to_csv("columns.csv", index=False)
    for name in ("rows.csv", "columns.csv"):
        runtime_command("run", "m.onnx", "--features", name, "-o", "out.parquet")
        answer = pd.read_parquet("out.parquet").set_index("id")
        assert_allclose(answer.loc[NODES.index, ["score_0", "score_1"]], expected, rtol=1e-5)
    with pytest.raises(InputError, match="node s1, which is not in the model"):
        session(shuffled.rename(index={"s3": "s1"}))
    with pytest.raises(InputError, match="features lack: s3"):
        session(shuffled[:2])


def test_a_frame_may_hold_the_ids_in_a_named_index_or_a_column(tmp_path):
    nodes = NODES.set_axis([2, 0, 1]).rename_axis("id")
    example = read_graph(pd.DataFrame({"src": [2, 0], "dst": [0, 1]}), features=nodes)
    session = session_of(model := pyg.GCNConv(3, 2), tmp_path, example, fixed_graph=True)
    ordered = nodes.sort_index()
    for frame in (ordered, ordered.reset_index(), pl.from_pandas(ordered.reset_index())):
        assert_allclose(session(frame), eager(model, nodes, ENDS)[[1, 2, 0]], rtol=1e-5)


def test_ids_stay_the_rows_of_an_embedding(folder, file, runtime_command):
    def forward(self, edge_index):
        return self.conv(self.users.weight, edge_index)

    model = Forward(forward, users=nn.Embedding(6, 4), conv=pyg.GCNConv(4, 2))
    path, edges = file("src,dst\n0,4\n4,5\n2,1\n"), torch.tensor([[0, 4, 2], [4, 5, 1]])
    session = session_of(model, folder, read_graph(path))
    assert_allclose(session(read_graph(path)), model(edges).detach(), atol=1e-6)
    (row,) = json.loads(runtime_command("run", "m.onnx", path, "--nodes", "4", "--json").stdout)
    assert_allclose(row["scores"], model(edges)[4].detach(), atol=1e-6)
    with pytest.raises(InputError, match="node 6, which is not in the model"):
        session(Graph(None, [[0], [1]], ids=np.array([0, 6])))


def test_many_graphs_get_one_row_and_id_each(exported, runtime_command, file):
    pooling, x = exported("pooling"), np.random.default_rng(0).random((5, 12), "f4")
    file("4\n4\n9\n9\n9\n", "T_graph_indicator.txt")
    file("\n".join(", ".join(map(str, row)) for row in x), "T_node_attributes.txt")
    result = runtime_command("run", pooling.path, file("1, 2\n5, 3\n", "T_A.txt"))
    _, *rows = csv.reader(result.stdout.splitlines())
    assert [row[0] for row in rows] == ["4", "9"]
    expected = pooling.eager(x, np.array([[0, 4], [1, 2]]), np.array([0, 0, 1, 1, 1]))
    assert_allclose(np.array([row[2:] for row in rows], float), expected, atol=1e-5)
    assert "2 graphs, with T_graph_indicator.txt, T_node_attributes.txt" in result.stderr


def test_tables_for_each_type(folder, runtime_command):
    rates = ("user", "rates", "item")
    items = pd.DataFrame({"item_id": [20, 10], "price": [1.0, 2.0]})
    ratings = pd.DataFrame({"item_id": [10, 20, 10], "user_id": ["s9", "s7", "s3"]})
    model = pyg.HeteroConv({rates: pyg.SAGEConv((3, 1), 2)})
    x = {"user": torch.tensor(NODES.to_numpy("f4")), "item": torch.tensor([[1.0], [2.0]])}
    expected = model(x, {rates: torch.tensor([[2, 0, 1], [1, 0, 1]])})["item"].detach()
    graph = read_graph({rates: ratings}, features={"user": NODES, "item": items})
    model = Forward(
        lambda self, x_dict, edge_index_dict: self.conv(x_dict, edge_index_dict), conv=model
    )
    assert_allclose(session_of(model, folder, graph)(graph)["item"], expected, rtol=1e-5)
    (folder / "shop").mkdir()
    NODES.iloc[::-1, ::-1].to_csv("shop/user.csv"), items.to_parquet("shop/item.parquet")
    ratings.to_csv("shop/user__rates__item.csv")
    rows = json.loads(runtime_command("run", "m.onnx", "shop", "--json").stdout)
    assert [row["id"] for row in rows] == [20, 10]
    assert_allclose([row["scores"] for row in rows], expected, rtol=1e-5)


@pytest.fixture
def fraud(folder):
    """5% of 3,000 accounts, one column that tells, one of large noise, and random payments."""
    random = np.random.default_rng(0)
    is_fraud = random.random(3000) < 0.05
    columns = {
        "risk": random.normal(3 * is_fraud),
        "balance": random.lognormal(11, 1, 3000),
        "is_fraud": is_fraud.astype(int),
    }
    pd.DataFrame(columns).rename_axis("account_id").to_csv("nodes.csv")
    ends = random.integers(3000, size=(12_000, 2))
    pd.DataFrame(ends, columns=["from_account", "to_account"]).to_csv("edges.csv", index=False)
    return "--graph", "edges.csv", "--features", "nodes.csv", "--directed"


def test_training_finds_a_rare_class_in_a_raw_table(fraud, export_command):
    result = export_command("train", *fraud, "--label-column", "is_fraud", "--json")
    assert "features: risk, balance; labels in is_fraud" in result.stderr
    scores = json.loads(result.stdout)
    assert scores["test_scores"]["balanced accuracy"] >= 0.8
    assert scores["beats_baseline"]
    graph = read_graph("edges.csv", features="nodes.csv", label_column="is_fraud", undirected=False)
    flagged, is_fraud = gcn_runtime.load("gcn.onnx")(graph).argmax(1), graph.extras["y"] == "1"
    assert min(flagged[is_fraud].mean(), 1 - flagged[~is_fraud].mean()) > 0.8
    export_command("verify", "gcn.safetensors", "gcn.onnx")


def test_training_says_when_it_has_learnt_nothing_or_the_answer(fraud, export_command):
    pd.read_csv("nodes.csv")[["account_id", "is_fraud"]].to_csv("labels.csv")
    words = ("train", *fraud, "--labels", "labels.csv")
    assert "feature is_fraud is the label" in export_command(*words, code=2).stderr
    result = export_command(*words, "--feature-columns", "balance", "--epochs", 30)
    assert "does no better than always giving the commonest answer" in result.stdout
