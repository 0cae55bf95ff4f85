"""Graphs with several sets of nodes, through Python and the command line."""

import numpy as np
import onnx_ir as ir
import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.data import Batch, HeteroData

import gcn_export
import gcn_runtime
from gcn_export.survey import read_signature
from gcn_runtime import InputError
from tests.steps import Forward, assert_close, assert_like_eager, session_of

RATES, RATED = ("user", "rates", "item"), ("item", "by", "user")


def shop(users, items, edges):
    data = HeteroData()
    data["user"].x, data["item"].x = torch.randn(users, 3), torch.randn(items, 4)
    ends = torch.stack([torch.randint(users, (edges,)), torch.randint(items, (edges,))])
    data[RATES].edge_index, data[RATED].edge_index = ends, ends.flip(0)[:, : edges * 3 // 4]
    return data


def dicts(data):
    return data.x_dict, data.edge_index_dict


class Sage(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = pyg.SAGEConv((-1, -1), 8), pyg.SAGEConv((-1, -1), 2)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


def converted():
    torch.manual_seed(0)
    model = pyg.to_hetero(Sage(), shop(2, 2, 2).metadata())
    model(*dicts(shop(2, 2, 2)))
    return model.eval()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("hetero") / "model.onnx"
    gcn_export.export(converted(), shop(7, 7, 7), path)
    return path


@pytest.mark.parametrize("sizes", [(1, 1, 0), (5, 9, 20), (900, 1300, 9000)])
def test_dicts_or_the_whole_graph_give_what_forward_does(path, sizes):
    session, data = gcn_runtime.load(path), shop(*sizes)
    assert_like_eager(session, converted(), dicts(data))
    for kind, rows in session(data).items():
        np.testing.assert_array_equal(rows, session(*dicts(data))[kind])


def test_each_relation_takes_the_tiles_and_graphs_pack(path):
    (tiled,) = (graph for graph in ir.load(path).graphs() if graph.name == "tiled")
    assert sum(node.op_type == "Loop" for node in tiled) == 4
    session, graphs = gcn_runtime.load(path), [shop(n, 9 - n, 3 * n) for n in range(1, 6)]
    assert session.contract.packable
    for packed, graph in zip(session.predict_many(graphs), graphs, strict=True):
        for kind, rows in converted()(*dicts(graph)).items():
            assert_close(packed[kind], rows.detach().numpy())


def test_each_end_is_held_to_its_own_set(path):
    session, (x, edges) = gcn_runtime.load(path), dicts(shop(5, 9, 20))
    with pytest.raises(InputError, match=r"user__rates__item\[0, 0\] is 8, but x.user has 5 rows"):
        session(x, {**edges, RATES: [[8], [8]]})
    with pytest.raises(InputError, match=r"needs edge_index\.item__by__user"):
        session(x, {RATES: edges[RATES]})
    with pytest.raises(InputError, match=r"would ignore edge_index\.user__knows__user"):
        session(x, {**edges, ("user", "knows", "user"): [[0], [1]]})


def test_the_commands_take_an_npz_file(path, export_command, runtime_command):
    data = shop(5, 9, 20)
    arrays = {f"x.{kind}": x for kind, x in data.x_dict.items()}
    arrays |= {f"edge_index.{'__'.join(kind)}": e for kind, e in data.edge_index_dict.items()}
    np.savez("shop.npz", **arrays)
    factory = "tests.export.test_heterogeneous:converted"
    export_command("verify", factory, path, "--example", "shop.npz", "--graph", "shop.npz")
    runtime_command("run", path, "shop.npz", "-o", "out.npz")
    for kind, rows in converted()(*dicts(data)).items():
        assert_close(np.load("out.npz")[kind], rows.detach().numpy())
    assert "ids of user_nodes, ids of item_nodes" in runtime_command("info", path).stdout
    runtime_command("check", path)
    runtime_command("bench", path)


def test_a_pair_of_features(tmp_path):
    def pair(users, items, edges):
        data = shop(users, items, edges)
        return (data["user"].x, data["item"].x), data[RATES].edge_index

    session = session_of(model := pyg.SAGEConv((3, 4), 2), tmp_path, pair(5, 9, 20))
    assert_like_eager(session, model, pair(300, 40, 5000))
    features, edges = pair(9, 5, 20)
    np.testing.assert_array_equal(session(*features, edges), session(features, edges))


def test_a_model_that_takes_a_batch_of_hetero_data(tmp_path):
    def forward(self, data):
        h = self.conv(data.x_dict, data.edge_index_dict)
        pooled = [pyg.global_mean_pool(h[kind], data[kind].batch, data.num_graphs) for kind in h]
        return sum(pooled)

    def batch(count):
        return Batch.from_data_list([shop(2 + n, 9 - n, 12) for n in range(count)])

    conv = pyg.HeteroConv({RATES: pyg.SAGEConv((3, 4), 2), RATED: pyg.GraphConv((4, 3), 2)})
    session = session_of(model := Forward(forward, conv=conv), tmp_path, batch(2))
    assert_like_eager(session, model, (batch(6),))


def test_keys_may_come_in_any_order_unless_the_model_minds(path, tmp_path):
    def backwards(parts):
        return tuple(dict(reversed(part.items())) for part in parts)

    session, given = gcn_runtime.load(path), dicts(shop(5, 9, 20))
    np.testing.assert_array_equal(session(*backwards(given))["user"], session(*given)["user"])
    model = Forward(lambda self, data: torch.cat([x[:, :2] for x in data.x_dict.values()]))
    session = session_of(model, tmp_path, (data := shop(5, 9, 20),))
    with pytest.raises(InputError, match=r"depends on the order of data, .*: user, item"):
        session(HeteroData(dict(reversed(data.to_dict().items()))))


def test_ids_that_are_moved_in_place_keep_their_own_set():
    model = pyg.to_hetero_with_bases(Sage(), shop(2, 2, 2).metadata(), 2, in_channels={"x": 4})
    model(*dicts(example := shop(20, 13, 50)))
    limits = {
        spec.name: [ids.axes for ids in spec.ids] for spec in read_signature(model, example).inputs
    }
    assert limits["edge_index.user__rates__item"] == [("user_nodes",), ("item_nodes",)]


def test_a_hook_on_the_messages_is_traced(tmp_path):
    layer = pyg.SAGEConv((3, 4), 2)
    layer.register_message_forward_hook(lambda layer, inputs, messages: messages.tanh())
    pair = (torch.randn(5, 3), torch.randn(9, 4)), torch.randint(5, (2, 20))
    assert_like_eager(session_of(layer, tmp_path, pair), layer, pair)
