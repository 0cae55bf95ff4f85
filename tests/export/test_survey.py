"""What the exporter reads off a model's program: its axes, its ids and their limits."""

import numpy as np
import pytest
import torch
import torch_geometric as tg
import torch_geometric.nn as pyg
from torch import nn

import gcn_export
import gcn_runtime
from gcn_export.survey import read_signature
from gcn_runtime import InputError
from tests.molecules import ATOM_COLUMNS, VirtualNodeGCN, molecule
from tests.steps import Forward, assert_like_eager, session_of, summed
from tests.zoo import WIDTH, plain


def inputs_of(model, example):
    """Each input as `info` writes it, with the limits that the runtime enforces."""
    return {
        str(spec): [(*ids.axes, ids.plus) for ids in spec.ids if ids.enforced]
        for spec in read_signature(model, example).inputs
    }


def test_each_column_has_its_own_categories_and_a_virtual_node_packs(tmp_path):
    model = VirtualNodeGCN(width=16, layers=2).eval()
    example = tg.data.Batch.from_data_list([molecule(9), molecule(12)])
    example.x %= 2  # The limits come from the embeddings, and not from the values that are seen.
    session = session_of(model, tmp_path, (example,))

    assert [ids.plus for ids in session.contract.inputs[0].ids] == list(ATOM_COLUMNS)
    assert session.contract.packable
    graphs = [molecule(n) for n in (1, 30, 2, 17)]
    with torch.no_grad():
        expected = model(tg.data.Batch.from_data_list(graphs))
    got = np.concatenate(list(session.predict_many(graphs)))
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)
    graphs[1].x[4, 8] = 2
    with pytest.raises(InputError, match=r"Graph 1: x\[4, 8\] is 2, but the model has 2 "):
        list(session.predict_many(graphs))


def test_a_name_does_not_make_ids_of_nodes():
    model = Forward(
        lambda self, x, edge_index, node_type, batch: summed(
            x + self.kinds(node_type) + self.kinds(batch), edge_index
        ),
        kinds=nn.Embedding(3, WIDTH),
    )
    kinds = torch.tensor([2, 0, 1] * 3)
    found = inputs_of(model, (*plain(9, 20), kinds, kinds))
    assert found["node_type: int64[nodes]"] == found["batch: int64[nodes]"] == [(3,)]


def test_equal_lengths_tie_nothing():
    example = (torch.randn(8, 8), torch.randn(8, 8)), torch.randint(8, (2, 8))
    assert inputs_of(pyg.SAGEConv((8, 8), 8), example) == {
        "x_0: float32[x_0_nodes, 8]": [],
        "x_1: float32[x_1_nodes, 8]": [],
        "edge_index: int64[2, edge_index_edges]": [("x_0_nodes", 0), ("x_1_nodes", 0)],
    }


def test_as_many_steps_as_nodes_freeze_nothing(tmp_path):
    model = Forward(lambda self, x, adj: torch.einsum("nctv,tvw->nctw", x, adj))
    session = session_of(model, tmp_path, (torch.randn(2, 3, 8, 8), torch.rand(8, 8, 8)))
    assert_like_eager(session, model, (torch.randn(5, 3, 8, 13), torch.rand(8, 13, 13)))


def test_ids_of_edges(tmp_path):
    def directed_messages(self, x, edge_index, rev_edge_index):
        h = x[edge_index[0]].tanh()
        at_nodes = torch.zeros_like(x).index_add(0, edge_index[1], h)
        return torch.zeros_like(x).index_add(
            0, edge_index[1], at_nodes[edge_index[0]] - h[rev_edge_index]
        )

    def bonds(n, e):
        x, edges = plain(n, e)
        return x, torch.cat([edges, edges.flip(0)], 1), torch.arange(2 * e).roll(e)

    session = session_of(model := Forward(directed_messages), tmp_path, bonds(9, 20))
    assert_like_eager(session, model, bonds(30, 900))
    x, edges, reverse = bonds(30, 4)
    with pytest.raises(InputError, match=r"rev_edge_index\[3\] is 8, but .* has 8 edges"):
        session(x, edges, reverse + 1)


def test_features_as_row_column_and_value(tmp_path):
    def forward(self, edge_index, rows, columns, values, bias):
        h = bias.index_add(0, rows, values[:, None] * self.weight[columns])
        return summed(h, edge_index)

    def entries(n, e):
        ids = torch.randint(n, (3 * n,)), torch.randint(50, (3 * n,))
        return torch.randint(n, (2, e)), *ids, torch.rand(3 * n), torch.randn(n, 4)

    model = Forward(forward, weight=nn.Parameter(torch.randn(50, 4)))
    session = session_of(model, tmp_path, entries(9, 20))
    assert_like_eager(session, model, entries(80, 300))
    edges, rows, columns, values, bias = entries(80, 300)
    with pytest.raises(InputError, match=r"columns\[0\] is 50, .* \(0 to 49\)"):
        session(edges, rows, columns.fill_(50), values, bias)


def test_a_model_that_takes_no_repeated_edge(tmp_path):
    def diffusion(self, x, edge_index, edge_weight):
        adj = tg.utils.to_dense_adj(edge_index, edge_attr=edge_weight, max_num_nodes=len(x))[0]
        backwards = adj.t().nonzero().t()
        return summed(x, backwards, edge_weight)

    def simple(n, e):
        x, edges = plain(n, e)
        return x, (edges := edges.unique(dim=1)), torch.rand(edges.size(1)) + 0.1

    report = gcn_export.export(model := Forward(diffusion), simple(9, 20), tmp_path / "m.onnx")
    passed = {check.case for check in report.checks if check.status == "passed"}
    assert {"the example, side by side", "large, on several threads"} <= passed
    assert "without loops or repeated edges" in " ".join(report.notes)
    assert_like_eager(gcn_runtime.load(tmp_path / "m.onnx"), model, simple(70, 400))


def test_a_model_that_takes_paired_edges_only_is_tried_on_forms_of_the_example(tmp_path):
    def forward(self, x, edge_index):
        assert (edge_index[:, ::2] == edge_index[:, 1::2].flip(0)).all()
        return summed(x, edge_index)

    def paired(n, e):
        x, edges = plain(n, e)
        return x, torch.stack([edges, edges.flip(0)], 2).flatten(1)

    report = gcn_export.export(model := Forward(forward), paired(9, 20), tmp_path / "m.onnx")
    passed = {check.case for check in report.checks if check.status == "passed"}
    assert {"the example, renumbered", "many copies of the example"} <= passed
    assert "made from the example" in " ".join(report.notes)
    assert_like_eager(session := gcn_runtime.load(tmp_path / "m.onnx"), model, paired(40, 500))
    with pytest.raises(InputError, match="fail an assertion of the model"):
        session(*plain(9, 20))


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(12, 8), nn.Embedding(30, 8)
        self.conv = pyg.LGConv()

    def forward(self, users, items, edge_index):
        h = torch.cat([self.users.weight, self.items.weight])
        of_users, of_items = (h + self.conv(h, edge_index)).split([12, 30])
        return (of_users[users] * of_items[items]).sum(1)


@pytest.mark.parametrize("fixed_graph", [True, False])
def test_a_recommender_scores_any_number_of_pairs(fixed_graph, tmp_path):
    def pairs(count):
        return torch.randint(12, (count,)), torch.randint(30, (count,))

    model, graph = Recommender(), torch.randint(42, (2, 90))
    session = session_of(model, tmp_path, (*pairs(5), graph), fixed_graph=fixed_graph)
    rest = () if fixed_graph else (graph,)
    for given in map(pairs, (0, 1, 700)):
        expected = model(*given, graph).detach()
        np.testing.assert_allclose(session(*given, *rest), expected, rtol=1e-4, atol=1e-5)
    with pytest.raises(InputError, match=r"users\[0\] is 12, .* \(0 to 11\)"):
        session([12], [29], *rest)
    if fixed_graph:  # The propagation is done, and only look-ups are left.
        assert {*session.contract.operators} <= {"Gather", "Mul", "ReduceSum", "Identity"}


def test_a_layer_that_normalises_beside_a_parameter_for_each_node(tmp_path):
    model = Forward(
        lambda self, x, edge_index: self.conv(x * self.scale, edge_index),
        conv=pyg.ChebConv(WIDTH, 4, 3),
        scale=nn.Parameter(torch.rand(9, 1)),
    )
    session = session_of(model, tmp_path, plain(9, 20))
    assert session.contract.fixed_sizes == {"nodes": 9}
    assert_like_eager(session, model, plain(9, 300))


def test_an_ignored_argument_may_still_be_passed(tmp_path):
    model = Forward(lambda self, x, batch, edge_index: summed(x, edge_index))
    x, edges = plain(9, 20)
    session = session_of(model, tmp_path, (x, torch.zeros(9).long(), edges))
    assert [spec.name for spec in session.contract.inputs] == ["x", "edge_index"]
    assert_like_eager(session, model, (x[:5], torch.arange(5), edges % 5))
    assert_like_eager(session, model, (x, None, edges))


def test_lists_dicts_and_constants_are_passed_as_to_forward(tmp_path):
    def forward(self, xs, graphs, scale):
        return {"sum": [summed(xs[0], graphs["near"]) + scale * summed(xs[1], graphs["far"])]}

    def call(n, e, scale=0.5):
        (a, near), (b, far) = plain(n, e), plain(n, e + 3)
        return [a, b], {"far": far, "near": near}, scale

    session = session_of(model := Forward(forward), tmp_path, call(9, 20))
    assert_like_eager(session, model, call(50, 400))
    with pytest.raises(InputError, match=r"scale is 0\.25, but the file is for 0\.5"):
        session(*call(9, 20, 0.25))
    xs, graphs, scale = call(9, 20)
    with pytest.raises(InputError, match=r"would ignore xs\.2"):
        session([*xs, xs[0]], graphs, scale)
    with pytest.raises(InputError, match=r"needs graphs\.far"):
        session(xs, {"near": graphs["near"]}, scale)


def test_places_that_the_model_finds_tie_what_they_index():
    model = Forward(lambda self, x, links: summed(x, (links > 0).nonzero().t()))
    found = inputs_of(model, (torch.randn(9, 4), torch.randn(9, 9)))
    assert [*found] == ["x: float32[nodes, 4]", "links: float32[nodes, nodes]"]


def test_a_table_of_neighbours_may_have_any_width():
    model = Forward(lambda self, x, neighbours: x[neighbours].sum(1) + x)
    found = inputs_of(model, (torch.randn(9, 4), torch.randint(9, (9, 3))))
    assert found["neighbours: int64[nodes, neighbours_columns]"] == [("nodes", 0)]


def test_edges_as_a_list_with_the_targets_first(tmp_path):
    model = Forward(lambda self, x, edges: summed(x, edges[::-1]))
    x, edges = plain(9, 20)
    session = session_of(model, tmp_path, (x, [*edges]))
    assert_like_eager(session, model, (x[:5], [*edges % 5]))
    np.testing.assert_array_equal(
        session(gcn_runtime.Graph(x, edges.flip(0))), session(x, [*edges])
    )


def test_a_sparse_matrix_must_be_as_large_as_the_graph(exported):
    file = exported("spmm COO")
    x, adj = file.example
    with pytest.raises(InputError, match="adj is for 25, but there are 50 nodes"):
        file.session(torch.cat([x, x]), adj)
