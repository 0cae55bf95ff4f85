"""Rewrites over the whole range of float32, examples in float64, and the retry without rewrites."""

import tempfile

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn

import gcn_export
import gcn_runtime
from gcn_export import ParityError
from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.rules import rule
from gcn_export.passes import schedule
from tests import zoo
from tests.steps import Step, assert_close, eager, session_of, summed
from tests.zoo import WIDTH, plain, weighted


def total(weight, edge_index, nodes):
    return weight.new_zeros(nodes).index_add(0, edge_index[1], weight)


def mean_after(h, edge_index, weight):
    return summed(h, edge_index, weight) / total(weight, edge_index, len(h))[:, None]


def mean_on_edges(h, edge_index, weight):
    source, target = edge_index
    messages = h[source] * weight[:, None] / total(weight, edge_index, len(h))[target, None]
    return torch.zeros_like(h).index_add(0, target, messages)


def row_normalised(h, edge_index, weight):
    inverse = total(weight, edge_index, len(h)).pow(-1)
    return summed(h, edge_index, inverse[edge_index[1]] * weight)


def gated_nodes(h, edge_index, weight):
    gate = total(weight, edge_index, len(h))[:, None]
    messages = (h * gate)[edge_index[0]] / gate[edge_index[0]]
    return torch.zeros_like(h).index_add(0, edge_index[1], messages)


def masked_mean(h, edge_index, weight):
    index = edge_index[1][:, None].expand(-1, h.size(1))
    messages = h[edge_index[0]] * weight[:, None]
    return torch.zeros_like(h).scatter_reduce(0, index, messages, "mean", include_self=False)


def coalesced(h, edge_index, weight):
    matrix = torch.sparse_coo_tensor(edge_index, weight, (len(h), len(h))).coalesce()
    return summed(h, matrix.indices(), matrix.values())


class Bare(nn.Module):
    """No bias, which would hide what happens to small values."""

    def __init__(self, step):
        super().__init__()
        self.step = step

    def forward(self, x, edge_index, edge_weight):
        return self.step(x, edge_index, edge_weight)


def stack(*layers):
    return pyg.Sequential("x, e, w", [(layers[0], "x, e, w -> x"), *layers[1:]])


def batch_norm():
    norm = nn.BatchNorm1d(4, affine=False)
    norm.running_var.uniform_(0.5, 2)
    return norm


def linear(before, after):
    return nn.Linear(before, after, bias=False)


# Each model is there for the rewrites that it sets off, or tempts.
REWRITTEN = {
    "a division after the sum": lambda: Bare(mean_after),
    "a division of the messages": lambda: Bare(mean_on_edges),
    "a division by the sources' values": lambda: Bare(gated_nodes),
    "an inverse degree": lambda: Bare(row_normalised),
    "a row mask and a count": lambda: Bare(masked_mean),
    "roots and self-loops": lambda: pyg.GCNConv(WIDTH, 4, bias=False),
    "roots, widening": lambda: pyg.GCNConv(WIDTH, 32, add_self_loops=False, bias=False),
    "narrowing, batch norm": lambda: stack(Bare(summed), linear(WIDTH, 4), batch_norm()),
    "own features": lambda: Bare(lambda h, e, w: summed(h, e, w) + 1.5 * h),
    "a needless sort": lambda: Bare(coalesced),
    "a long sum": lambda: Bare(lambda h, e, w: summed(h, e, w) + h.mean(0)),
}
# Features and weights. Each spans the range alone, and both go far together.
MAGNITUDES = [
    *((10.0**power, 1) for power in range(-36, 37, 9)),
    *((1, 10.0**power) for power in (-41, -39, *range(-36, 37, 9))),
    *((10.0**a, 10.0**b) for a in (-12, 12) for b in (-36, -24, 24, 36)),
]


@pytest.mark.sweep
@pytest.mark.parametrize("name", REWRITTEN)
def test_rewrites_keep_pytorchs_values_at_every_magnitude(name, tmp_path):
    model = REWRITTEN[name]().eval()
    session, compared = session_of(model, tmp_path, weighted(25, 80)), 0
    for nodes, edges in ((8, 12), (40, 300), (900, 2000)):
        x, edge_index, weight = weighted(nodes, edges + nodes)
        edge_index[:, :nodes] = torch.stack([torch.arange(nodes).roll(1), torch.arange(nodes)])
        for of_x, of_weights in MAGNITUDES:
            inputs = x * of_x, edge_index, weight * of_weights
            single, exact = model(*inputs).detach().numpy(), eager(model, *inputs)
            allowed = np.abs(exact).max(1, keepdims=True) * 1e-4 + 1e-37
            is_sound = (np.abs(single - exact) <= allowed).all(1)  # PyTorch's own range ends too.
            got = session(*inputs)
            assert (np.abs(got - exact) <= 10 * allowed)[is_sound].all(), (of_x, of_weights)
            compared += is_sound.all()
    assert compared > 2 * len(MAGNITUDES)


def test_a_mean_with_gaussian_weights_stays_finite(tmp_path):
    model, (x, edge_index) = Bare(mean_after), plain(3000, 3000)
    edge_index[1] = torch.arange(3000)
    weight = torch.exp(-((12 * torch.rand(3000)) ** 2)).clamp(min=1e-42)
    got = session_of(model, tmp_path, weighted(25, 80))(x, edge_index, weight)
    np.testing.assert_allclose(got, model(x, edge_index, weight), rtol=1e-5)


class Offsets(nn.Module):
    def __init__(self, origin=0.0):
        super().__init__()
        self.register_buffer("origin", torch.full((2,), origin, dtype=torch.float64))

    def forward(self, pos, edge_index):
        pos = pos + self.origin
        return (pos[edge_index[0]] - pos[edge_index[1]]).float()


@pytest.mark.parametrize("fixed_graph", [False, True])
@pytest.mark.parametrize(("in_example", "in_model"), [(5e6, 0), (0, 5e6)])
def test_what_needs_float64_is_refused(in_example, in_model, fixed_graph, tmp_path):
    example = in_example + torch.rand(25, 2, dtype=torch.float64), zoo.edges(25, 80)
    with pytest.raises(ParityError, match="FAILED: the result needs float64"):
        session_of(Offsets(in_model), tmp_path, example, fixed_graph=fixed_graph)
    assert not list(tmp_path.iterdir())


def test_float64_that_float32_can_carry_is_exported(tmp_path):
    example = torch.rand(25, 2, dtype=torch.float64), zoo.edges(25, 80)
    report = gcn_export.export(Offsets(), example, tmp_path / "m.onnx")
    assert report.checks[-1].case == "the example, in float64"
    assert_close(gcn_runtime.load(tmp_path / "m.onnx")(*example), eager(Offsets(), *example))


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.sweep
@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_a_wrong_rewrite_is_called_our_bug(factor, tmp_path, temporary, monkeypatch):
    @rule("Aggregate")
    def planted(node, ops):
        aggregate = Aggregate.of(node)
        if aggregate.rank < 2 or node.meta.get("planted"):
            return None
        result = aggregate.emit(ops)
        result.producer().meta["planted"] = True
        return ops.Mul(result, factor)

    monkeypatch.setattr(schedule, "REWRITES", (*schedule.REWRITES, planted))
    with pytest.raises(
        ParityError, match="FAILED: this is a bug in gcn-export: one of its rewrites"
    ):
        session_of(zoo.ZOO["GCNConv"].model(), tmp_path)
    assert not list(tmp_path.rglob("*.onnx"))


@pytest.mark.sweep
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_moved_nan_is_retried_and_leaves_nothing(precision, tmp_path, temporary):
    def step(self, h, edge_index):
        target = edge_index[1]
        count = torch.zeros(len(h)).index_add(0, target, torch.ones(len(target)))
        return self.head(summed(h, edge_index) * count[:, None].log()).nan_to_num(7)

    @rule("Log")
    def moving(node, ops):
        """Right for finite numbers only, as a rewrite may be."""
        if node.meta.get("planted"):
            return None
        log = ops.Log(node.inputs[0])
        log.producer().meta["planted"] = True
        return ops.Max(log, -1e3)

    model, inputs = Step(step, head=nn.Linear(4, 16, bias=False)), plain(50, 40)
    # The columns differ by about a step of int8, which keeps the values and changes the labels.
    model.head.weight.data = model.head.weight.data[:1] + 1e-3 * torch.randn(16, 4)
    example = plain(25, 60)
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(schedule, "REWRITES", (*schedule.REWRITES, moving))
        report = gcn_export.export(model, example, tmp_path / "m.onnx", precision=precision)
    assert report.rewrites == "moved a NaN"
    session = gcn_runtime.load(tmp_path / "m.onnx")
    if precision == "fp32":
        assert_close(session(*inputs), eager(model, *inputs))
    else:
        assert session.contract.output_kind == "values"
    assert not [path for path in temporary.rglob("*") if path.suffix in (".onnx", ".npz")]
