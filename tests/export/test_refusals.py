"""What `export` refuses, and how it says so."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import gcn_export
import gcn_models
from gcn_export import ExportError, ParityError
from tests import zoo
from tests.steps import Forward
from tests.zoo import Around, plain


def branches_on_values(h, edge_index):
    if h.sum() > 0:
        h = -h
    return h[edge_index[0]]


def branches_on_size(h, edge_index):
    return h[edge_index[0]] * (2 if h.size(0) % 2 else 1)


def loops_over_nodes(h, edge_index):
    return sum(h[n] for n in range(len(h))) + h[edge_index[0]]


def iterates_over_nodes(h, edge_index):
    return torch.stack(list(h))[edge_index[0]]


def through_numpy(h, edge_index):
    return torch.from_numpy(np.tanh(h.detach().numpy()))[edge_index[0]]


def always_drops(h, edge_index):
    return F.dropout(h, 0.5)[edge_index[0]]


def no_onnx_form(h, edge_index):
    return torch.linalg.qr(h).Q[edge_index[0]]


def sparse_softmax(h, edge_index):
    adj = torch.sparse_coo_tensor(edge_index, torch.ones(edge_index.size(1)), (len(h), len(h)))
    return torch.sparse.softmax(adj, 1) @ h


REFUSALS = {
    branches_on_values: "if h.sum.*torch.where",
    branches_on_size: "branches on the size.*fixed_graph=True",
    loops_over_nodes: "plain Python number",
    iterates_over_nodes: "one size of input only",
    through_numpy: "detour through numpy",
    always_drops: "random numbers.*training=self.training",
    no_onnx_form: "linalg_qr",
    sparse_softmax: "softmax` to a sparse tensor",
}


@pytest.mark.parametrize("step", REFUSALS, ids=lambda step: step.__name__)
def test_a_refusal_names_the_module_the_line_and_a_way_out(step, tmp_path, capfd):
    (tmp_path / "m.onnx").write_text("earlier")
    with pytest.raises(ExportError, match=f"(?s){REFUSALS[step]}") as refusal:
        gcn_export.export(Around(step), plain(9, 20), tmp_path / "m.onnx")
    assert "Around (test_refusals.py, line" in str(refusal.value)
    assert str(refusal.value).count("\n") <= 2
    assert capfd.readouterr() == ("", "")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


class OwnCache(torch.nn.Module):
    matrix = None

    def forward(self, x, adj):
        if self.matrix is None:
            self.matrix = gcn_models.normalize_adj(adj)
        return self.matrix @ x


def test_a_hand_written_cache_exports_cold_and_is_refused_warm(tmp_path):
    model, example = OwnCache(), zoo.dense(9, 20)
    assert gcn_export.export(model, example, tmp_path / "m.onnx").passed
    model(*example)
    with pytest.raises(ExportError, match="cached an earlier graph"):
        gcn_export.export(model, example, tmp_path / "m.onnx")


def test_an_input_that_the_trace_loses_is_refused(tmp_path):
    def step(h, edge_index):
        return h if torch.compiler.is_exporting() else zoo.index_add(h, edge_index)

    with pytest.raises(ExportError, match="would ignore adj, which the model uses"):
        gcn_export.export(Around(step), plain(9, 20), tmp_path / "m.onnx")


def test_a_file_that_disagrees_is_not_written(tmp_path):
    def step(h, edge_index):
        return zoo.index_add(h, edge_index) + 0.01 * torch.compiler.is_exporting()

    with pytest.raises(ParityError) as error:
        gcn_export.export(Around(step), plain(9, 20), tmp_path / "m.onnx")
    assert not error.value.report.passed
    assert not list(tmp_path.iterdir())


def under_autocast(h, edge_index):
    with torch.autocast("cpu", torch.bfloat16):
        return (h @ h.t()).float()[edge_index[0]]


def takes_a_gradient(h, edge_index):
    with torch.enable_grad():
        h = h.detach().requires_grad_()
        return torch.autograd.grad(h[edge_index[0]].square().sum(), h)[0]


def through_a_numpy_argument(self, x, edge_index):
    return x[torch.from_numpy(edge_index)[0]]


X, EDGES = plain(9, 20)
DGL_GRAPH = type("DGLGraph", (), {"__module__": "dgl.heterograph"})()
FOREIGN = {
    "is TorchScript": (lambda: torch.jit.script(torch.nn.Linear(zoo.WIDTH, 2)), (X,)),
    "under autocast": (lambda: Around(under_autocast), (X, EDGES)),
    "gradient with autograd": (lambda: Around(takes_a_gradient), (X, EDGES)),
    "needs a numpy array": (lambda: Forward(through_a_numpy_argument), (X, EDGES.numpy())),
    "is a DGL graph": (lambda: Forward(lambda self, graph, x: x), (DGL_GRAPH, X)),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_what_no_trace_can_follow_is_refused_under_its_own_name(name, tmp_path):
    make, example = FOREIGN[name]
    with pytest.raises(ExportError, match=name) as refusal:
        gcn_export.export(make(), example, tmp_path / "m.onnx")
    assert "torch.where" not in str(refusal.value)
    assert "\n" in str(refusal.value)  # The way out has a line of its own.
