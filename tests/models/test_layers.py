import pytest
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close

from gcn_models import GCN, GCNConv, GCNLayer, GraphConvLayer, normalize_adj
from tests.devices import DEVICES

EDGES = torch.tensor([[0, 1, 0, 3, 1, 2], [1, 0, 3, 0, 2, 1]])
FEATURES = torch.tensor([[18.0, 95], [19, 87], [20, 90], [18, 89]])


def matrix_of(edges, weights=None, nodes=4):
    weights = torch.ones(edges.size(1)) if weights is None else weights
    return torch.zeros(nodes, nodes).index_put((edges[1], edges[0]), weights, accumulate=True)


def by_formula(adj):
    root = torch.diag(adj.sum(1) ** -0.5)
    return root @ adj @ root


@pytest.mark.parametrize("loops", [True, False])
def test_graph_conv_layer_follows_the_formula(loops):
    layer, adj = GraphConvLayer(2, 3, activation=torch.tanh).eval(), matrix_of(EDGES)
    normalised = by_formula(adj + loops * torch.eye(4))
    expected = torch.tanh(normalised @ (FEATURES / 100) @ layer.linear.weight.T + layer.linear.bias)
    assert_close(layer(FEATURES / 100, adj, add_self_loops=loops), expected)
    assert_close(normalize_adj(adj, add_self_loops=loops), normalised)
    assert list(layer.state_dict()) == ["linear.weight", "linear.bias"]


def test_dropout_falls_between_aggregation_and_the_linear_layer():
    layer, seen = GraphConvLayer(2, 3, dropout=0.5), []
    layer.linear.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    layer(FEATURES, matrix_of(EDGES))
    ratios = seen[0] / (by_formula(matrix_of(EDGES) + torch.eye(4)) @ FEATURES)
    assert set(ratios.round(decimals=3).flatten().tolist()) == {0, 2}


def test_gcn_layer_averages_neighbours():
    layer = GCNLayer(2, 2)
    layer.load_state_dict({"projection.weight": torch.eye(2), "projection.bias": torch.zeros(2)})
    adj = torch.tensor([[[1.0, 1, 0, 0], [1, 1, 1, 1], [0, 1, 1, 1], [0, 1, 1, 1]]])
    out = layer(torch.arange(8.0).view(1, 4, 2), adj)
    assert_close(out, torch.tensor([[[1.0, 2], [3, 4], [4, 5], [4, 5]]]))


def test_a_node_without_neighbours_gives_zero_and_finite_gradients():
    adj = torch.tensor([[0.0, 0], [1, 1]], requires_grad=True)
    out = GCNLayer(2, 3)(FEATURES[:2], adj)
    (out.sum() + normalize_adj(adj, add_self_loops=False).sum()).backward()
    assert out[0].tolist() == [0, 0, 0]
    assert adj.grad.isfinite().all()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize(
    "make", [GraphConvLayer, GCNLayer, lambda a, b: GCN(a, 8, b, 3, root_weight=True)]
)
def test_every_form_of_a_graph_gives_one_result(make, dtype, device):
    layer = make(5, 3).eval().to(device, dtype)
    x, edges, weights = (
        torch.randn(2, 9, 5).to(device, dtype),
        torch.randint(8, (2, 30)),
        torch.rand(30),
    )
    adj = matrix_of(edges, weights, 9).to(device)
    loose = (
        {"atol": 0.05, "rtol": 0.05} if dtype == torch.bfloat16 else {"atol": 1e-5, "rtol": 1e-5}
    )
    assert layer(x, adj).dtype == dtype
    assert_close(layer(x, edges.to(device), edge_weight=weights.to(device)), layer(x, adj), **loose)
    assert_close(layer(x, adj.to_sparse()), layer(x, adj), **loose)


@pytest.mark.parametrize("form", ["edges", "weighted", "csr"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"improved": True},
        {"add_self_loops": False},
        {"normalize": False},
        {"bias": False},
        {"cached": True},
    ],
    ids=str,
)
def test_gcn_conv_equals_pyg(options, form):
    theirs, ours = pyg.GCNConv(5, 3, **options), GCNConv(5, 3, **options)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours.load_state_dict(theirs.state_dict())
    for _ in range(2):  # The second graph shows what the cache does.
        x, edges, weights = torch.randn(9, 5), torch.randint(8, (2, 40)), torch.rand(40)
        graph = {
            "edges": [edges],
            "weighted": [edges, weights],
            "csr": [matrix_of(edges, weights, 9).to_sparse_csr()],
        }
        assert_close(ours(x, *graph[form]), theirs(x, *graph[form]))


@pytest.mark.parametrize(
    ("normalization", "normalise"),
    [
        ("symmetric", by_formula),
        ("mean", lambda a: a / a.sum(1, keepdim=True)),
        ("none", lambda a: a),
    ],
)
def test_gcn_follows_the_formula(normalization, normalise):
    model, x = (
        GCN(2, 8, 3, activation="tanh", normalization=normalization).eval(),
        torch.randn(4, 2),
    )
    adj, (first, second) = normalise(matrix_of(EDGES) + torch.eye(4)), model.layers
    assert_close(model(x, EDGES), adj @ (adj @ x @ first.weight).tanh() @ second.weight)
    assert_close(model(x.to_sparse_csr(), EDGES), model(x, EDGES))


def test_only_a_root_weight_tells_twins_apart():
    x, twins = torch.randn(2, 2), torch.tensor([[0, 1], [1, 0]])
    assert_close(*GCN(2, 8, 3).eval()(x, twins))
    assert not torch.allclose(*GCN(2, 8, 3, root_weight=True).eval()(x, twins))


def test_bad_options_are_named():
    with pytest.raises(ValueError, match="symmetric, mean, none"):
        GCN(2, 2, 2, normalization="sym")
    with pytest.raises(ValueError, match="as floats"):
        GCNLayer(2, 2)(FEATURES, matrix_of(EDGES).long())


@pytest.mark.parametrize(
    "options",
    [
        {"flow": "target_to_source"},
        {"aggr": "mean"},
        {"aggr": "max", "flow": "target_to_source"},
        {"node_dim": 0},
    ],
)
@pytest.mark.parametrize("shape", [None, (30,), (30, 1)])
def test_gcn_conv_takes_pygs_other_arguments(options, shape):
    x, edges = torch.randn(9, 5), torch.randint(9, (2, 30))
    weights = shape and torch.rand(shape)
    theirs, ours, fresh = (kind(-1, 3, **options) for kind in (pyg.GCNConv, GCNConv, GCNConv))
    expected = theirs(x, edges, weights)
    ours.load_state_dict(theirs.state_dict())
    assert_close(ours(x, edges, weights), expected)
    assert fresh(x, edges, weights).abs().sum() > 0
