"""Assertions and tests of sizes, which can only stop a model or choose among equal kernels."""

import sys

import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.utils import to_dense_batch

import gcn_export
import gcn_runtime
from gcn_export import ExportError
from gcn_export.capture.assertions import passing_answer
from gcn_export.signature import template
from gcn_runtime import InputError
from tests.steps import Forward, Step, assert_like_eager, session_of, summed
from tests.zoo import WIDTH, plain, pooled, with_statistics


def attended(self, x, batch):
    dense, mask = to_dense_batch(x, batch)
    return self.layer(dense, dense, dense, key_padding_mask=~mask)[0][mask]


def distances(self, x, batch):
    dense, mask = to_dense_batch(x, batch)
    return torch.cdist(dense, dense + 1).mean(-1)[mask]


def head(self, x, batch):
    return self.layer(pyg.global_mean_pool(x, batch))


AFTER_POOLING = {
    "MLP": (head, lambda: pyg.MLP([WIDTH, 8, 2])),
    "BatchNorm1d": (head, lambda: nn.BatchNorm1d(WIDTH)),
    "MultiheadAttention": (attended, lambda: nn.MultiheadAttention(WIDTH, 2, batch_first=True)),
    "cdist": (distances, nn.Identity),
}


@pytest.mark.sweep(quick=1)
@pytest.mark.parametrize("name", AFTER_POOLING)
def test_a_layer_may_test_a_size_that_depends_on_the_batch(name, tmp_path):
    def graphs(n):
        return pooled(n, 1)[::2]

    forward, layer = AFTER_POOLING[name]
    model = Forward(forward, layer=with_statistics(layer)())
    session = session_of(model, tmp_path, graphs(25))
    for inputs in (graphs(90), (torch.randn(1, WIDTH), torch.zeros(1).long())):
        assert_like_eager(session, model, inputs)


def test_assertions_on_ids_are_kept_and_those_on_floats_are_left_out(tmp_path):
    def step(self, h, edge_index):
        assert not torch.isnan(h).any()
        if (edge_index == 5).sum() > 1_000_000 or (edge_index[0] - edge_index[1] == 10_001).any():
            raise ValueError("Too far.")
        return summed(h, edge_index)

    report = gcn_export.export(model := Step(step), plain(9, 20), tmp_path / "m.onnx")
    notes = "\n".join(report.notes)
    assert "`assert not torch.isnan(h).any()`) is left out of the file" in notes
    assert "The runtime checks the assertion in Step (test_checks.py" in notes
    session = gcn_runtime.load(tmp_path / "m.onnx")
    assert_like_eager(session, model, plain(70, 300))
    far = torch.ones(10_002, WIDTH), [[10_001], [0]]
    with pytest.raises(InputError, match=r"fail an assertion of the model, in Step \(test_checks"):
        session(*far)
    with pytest.raises(InputError, match=r"Graph 1: .* fail an assertion"):
        list(session.predict_many([plain(5, 5), far]))


def test_pygs_demand_for_sorted_ids_is_enforced(tmp_path):
    model = pyg.aggr.GRUAggregation(WIDTH, 4)
    x, _, index = pooled(25, 1)
    session = session_of(model, tmp_path, (x, index))
    for unsorted in (index.flip(0), index.roll(1)):
        with pytest.raises(InputError, match="fail an assertion"):
            session(x, unsorted)


def caught_here(self, h, edge_index):
    try:
        assert h.sum() < 1e30
    except AssertionError:
        h = -h
    return summed(h, edge_index)


def caught_above(self, h, edge_index):
    def check():
        assert h.sum() < 1e30

    try:
        check()
    except AssertionError:
        h = -h
    return summed(h, edge_index)


def raises_only_sometimes(self, h, edge_index):
    if h.sum() > 1e30:
        if self.training:
            raise ValueError
        h = -h
    return summed(h, edge_index)


def compares_tuples(self, h, edge_index):
    if (edge_index.min() // 99,) != (0,):
        raise ValueError
    return summed(h, edge_index)


@pytest.mark.parametrize(
    "step", [caught_here, caught_above, raises_only_sometimes, compares_tuples]
)
def test_a_test_after_which_the_model_can_go_on_is_a_branch(step, tmp_path):
    with pytest.raises(ExportError, match="lets Python decide"):
        session_of(Step(step), tmp_path)


FORMS = {
    "assert t": True,
    "assert not t, 'why'": False,
    "assert bool(t)": True,
    "assert not bool(t)": False,
    "assert t < 3": True,
    "assert t == 3": True,
    "if t != 3: raise ValueError": False,
    "if not 0 < t: raise ValueError": True,
    "if t < 3 or len([]): raise ValueError": False,
    "if (t,) != (3,): raise ValueError": None,
    "same = (t,) == (3,); assert same": None,
    "if t: raise ValueError": False,
    "if not t: raise ValueError": True,
    "bad = not t\n if bad: raise ValueError": True,
    "bad = bool(t); assert not bad": False,
    "with open(os.devnull): assert t": True,
    "for _ in range(1): assert t": True,
    "with contextlib.suppress(AssertionError): assert t": None,
    "other = 1; bad = not t; assert other": None,
    "assert str(not t)": None,
    "assert t or 1 + len([])": None,
    "if t: return": None,
    "while not t: pass": None,
}


@pytest.mark.parametrize("form", FORMS)
def test_assertions_are_read_from_this_pythons_bytecode(form):
    """Each release compiles them in its own way."""
    answers = []

    class Test:
        def __init__(self, of_equality=False):
            self.of_equality = of_equality

        __lt__ = __gt__ = __ne__ = lambda *_: Test()

        def __eq__(self, _):
            return Test(of_equality=True)

        def __bool__(self):
            answers.append(passing_answer(sys._getframe(1), of_equality=self.of_equality))
            return answers[-1] is not False

    caller = {"t": Test(), "__name__": template.__name__}  # No handler beyond it is the model's.
    exec(f"import contextlib, os\ndef forward(t):\n {form}\nforward(t)", caller)
    assert answers == [FORMS[form]]
