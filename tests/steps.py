"""A model made of one function, and the comparison of its file with eager PyTorch."""

import copy
from types import MethodType

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

import gcn_export
import gcn_runtime
from tests.zoo import WIDTH, plain


def summed(h, edge_index, weight=None):
    messages = h[edge_index[0]] if weight is None else h[edge_index[0]] * weight[:, None]
    return torch.zeros_like(h).index_add(0, edge_index[1], messages)


class Step(nn.Module):
    """`step(self, h, edge_index, *others)` after a linear layer. `attributes` go on the model."""

    def __init__(self, step, **attributes):
        super().__init__()
        self.step, self.linear = step, nn.Linear(WIDTH, 4)
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x, edge_index, edge_weight=None):
        others = () if edge_weight is None else (edge_weight,)
        return self.step(self, self.linear(x), edge_index, *others)


class Forward(nn.Module):
    """A model whose `forward` is that function, with these `attributes`."""

    def __init__(self, forward, **attributes):
        super().__init__()
        for name, value in {**attributes, "forward": MethodType(forward, self)}.items():
            setattr(self, name, value)


def session_of(model, folder, example=None, **options):
    gcn_export.export(model, example or plain(25, 80), folder / "m.onnx", **options)
    return gcn_runtime.load(folder / "m.onnx")


def eager(model, *inputs):
    """In float64, from a fresh copy."""
    wide = (each.double() if each.is_floating_point() else each for each in inputs)
    with torch.no_grad():
        return copy.deepcopy(model).double().eval()(*wide).numpy()


def assert_close(got, expected):
    size = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4 * size, strict=False)
    assert got.shape == expected.shape


def assert_like_eager(session, model, inputs, prepare=lambda *inputs: inputs):
    """The same call gives the same values in the same structure."""
    got = session(*inputs)
    model.eval()
    with torch.no_grad():
        expected = model(*prepare(*pytree.tree_map_only(torch.Tensor, torch.clone, inputs)))
    assert pytree.tree_structure(got) == pytree.tree_structure(expected)
    for a, b in zip(pytree.tree_leaves(got), pytree.tree_leaves(expected), strict=True):
        if b is not None:
            assert_close(a, b.numpy())
