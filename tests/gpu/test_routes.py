"""The routes for a GPU as graphs, and the sizes that reach their nodes. None of it needs a GPU."""

import numpy as np
import pytest
import torch
from onnx_ir.passes.common import NameFixPass
from torch.nn import functional as F
from torch_geometric.nn import GCNConv
from torch_geometric.utils import coalesce

import gcn_export
from benchmarks.common import Stack
from gcn_export.ir.building import Ops
from gcn_export.ir.dump import log_only
from gcn_export.ir.serializing import serialized
from gcn_export.lowering.gpu import parts, routes
from gcn_export.pipeline import canonical_graph
from gcn_export.survey import read_signature
from gcn_runtime import InputError
from gcn_runtime.contract import ROUTES_KEY
from gcn_runtime.engines.failures import TOO_LARGE
from gcn_runtime.engines.gpu.routes import routes_in
from gcn_runtime.engines.onnx_runtime import Engine
from tests.gpu.provider import faults_of, parsed, profiled, routes_of
from tests.gpu.traps import TRAPS
from tests.steps import Forward, assert_close, eager, summed
from tests.zoo import WIDTH, ZOO, plain, weighted


def feeds_of(*inputs):
    names = ("x", "edge_index", "edge_weight")
    return {name: each.numpy() for name, each in zip(names, inputs, strict=False)}


def file_of(model, example, folder, **options):
    gcn_export.export(model, example, folder / "m.onnx", **options)
    return (folder / "m.onnx").read_bytes()


@pytest.mark.sweep
@pytest.mark.parametrize("trap", TRAPS)
def test_no_launch_falls_short_where_the_traced_graphs_does(trap, tmp_path):
    model, example, inputs = TRAPS[trap]()
    _, as_traced = canonical_graph(read_signature(model, example), log_only)
    assert faults_of(profiled(serialized(as_traced), feeds_of(*inputs), tmp_path)[1])
    file = file_of(model, example, tmp_path, target="cuda")
    for graph in (file, *routes_of(file)):
        assert not faults_of(profiled(graph, feeds_of(*inputs), tmp_path)[1])


def test_a_graph_without_edges_reaches_no_kernel_that_fails_on_it(exported, tmp_path):
    for route in routes_of(exported("GCNConv weighted").path.read_bytes()):
        assert not faults_of(profiled(route, feeds_of(*weighted(5, 0)), tmp_path)[1])


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["GATv2Conv", "GCNConv weighted", "SAGEConv max"])
def test_parts_bound_every_tensor(name, monkeypatch, tmp_path):
    for module in (parts, routes):
        monkeypatch.setattr(module, "PART", 2**14)
    model, inputs = ZOO[name].model(), ZOO[name].inputs(50, 20_000)
    _, in_parts = routes_of(file_of(model, ZOO[name].inputs(25, 80), tmp_path))
    (got,), launches = profiled(in_parts, feeds_of(*inputs), tmp_path)
    assert_close(got, eager(model, *inputs))
    assert max(each.elements for each in launches) < 20_500 * 16


def widened(self, x):
    return x.expand(-1, 2**16).tanh().amax(1)


def squared(self, x):
    return (x.repeat(2, 1) @ x.t()).sum(1)


def padded(self, x):
    return F.pad(x, (0, 2**10)).sum(1)


@pytest.mark.sweep
@pytest.mark.parametrize(("forward", "rows"), [(padded, 2**14), (widened, 2**15), (squared, 2**15)])
def test_what_no_kernel_can_count_is_refused_at_once(forward, rows, tmp_path):
    (route,) = routes_of(file_of(Forward(forward), (torch.randn(9, 1),), tmp_path))
    with pytest.raises(InputError, match="too large for the CUDA provider"):
        Engine(route).run({"x": np.ones((rows, 1), np.float32)})


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["GATConv", "GATv2Conv", "GCNConv weighted", "SAGEConv on CSR"])
def test_the_first_route_refuses_by_the_shapes_of_its_inputs_alone(name, exported):
    """So nothing large has been computed by the time that the next route takes over."""
    first = parsed(routes_of(exported(name).path.read_bytes())[0]).graph
    checks = [n for n in first if n.name.startswith(TOO_LARGE) and n.op_type == "Reshape"]
    assert {node.inputs[0] for node in checks} == set(first.inputs)


def test_no_scatter_depends_on_its_order(exported):
    """A GPU writes in any order. Here scatters write backwards, and the last loop still wins."""
    file = exported("GCNConv weighted")
    x, edges, weights = weighted(6, 24)
    edges[:, :8] = 3
    contents = file.path.read_bytes()
    for graph in (contents, *routes_of(contents)):
        got = Engine(backwards(graph)).run(feeds_of(x, edges, weights))[0]
        assert_close(got, file.eager(x, edges, weights).numpy())


def by_merged_matrix(self, x, edge_index, edge_weight):
    matrix = torch.sparse_coo_tensor(edge_index.flip(0), edge_weight, (x.size(0),) * 2)
    return matrix.coalesce() @ x


def by_merged_edges(self, x, edge_index, edge_weight):
    return summed(x, *coalesce(edge_index, edge_weight, x.size(0)))


@pytest.mark.sweep
@pytest.mark.parametrize("forward", [by_merged_matrix, by_merged_edges])
def test_a_hub_of_repeated_edges_rounds_no_worse_than_when_they_are_merged(forward, tmp_path):
    """The model sums the hub's two entries, where a route sums 100,000 edges in any order."""
    x, weights = torch.rand(3, WIDTH), torch.ones(100_000)
    edges = torch.stack([torch.randint(2, [100_000]), torch.full([100_000], 2)])
    for route in routes_of(file_of(Forward(forward), weighted(25, 80), tmp_path)):
        got = Engine(route).run(feeds_of(x, edges, weights))[0]
        np.testing.assert_allclose(got, forward(None, x, edges, weights), rtol=1e-6)


def backwards(graph):
    model = parsed(graph)
    for node in [node for node in model.graph.all_nodes() if node.op_type == "ScatterElements"]:
        for place in (1, 2):
            flipped = Ops(node.graph, node).Slice(node.inputs[place], [-1], [-(2**62)], [0], [-1])
            node.replace_input_with(place, flipped)
    return serialized(NameFixPass()(model).model)


def test_a_fixed_graph_takes_a_few_large_tiles_and_may_replay(tmp_path):
    hubs = (torch.rand(2, 60_000) ** 2 * 4000).long()
    file = file_of(
        Stack(WIDTH, 64, 64).eval(), (torch.randn(4000, WIDTH), hubs), tmp_path, fixed_graph=True
    )
    found = routes_in(file, Engine(file).metadata)
    own, routed = (
        [n.op_type for n in parsed(each).graph].count("Gather") for each in (file, *found.models)
    )
    assert routed <= 10 < own
    assert found.replayable


def test_the_routes_hold_no_weights(tmp_path):
    file = file_of(GCNConv(500, 100), (torch.randn(9, 500), plain(9, 20)[1]), tmp_path)
    assert len(Engine(file).metadata[ROUTES_KEY]) < 10_000


def test_damaged_routes_are_never_run(exported):
    file = exported("GCNConv").path.read_bytes()
    text = Engine(file).metadata[ROUTES_KEY]
    for damaged in ("", "1", text[:-9], "2" + text[1:], text.replace(":", ":9", 1), "1:²:a:b"):
        assert routes_in(file, {ROUTES_KEY: damaged}) is None


def test_a_wrong_route_fails_the_export(monkeypatch, tmp_path):
    monkeypatch.setattr(parts, "FEWEST_PARTS", 0)
    with pytest.raises(gcn_export.ParityError, match="one of its routes for a GPU is not"):
        file_of(GCNConv(WIDTH, 3), plain(9, 20), tmp_path, save_failure=tmp_path / "graph.npz")
