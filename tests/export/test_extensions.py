"""The native operators of torch_scatter, whose wheels need a compiler.

Where the package is absent, functions with its schemas stand in for the two that are tried here.
"""

import importlib.util

import numpy as np
import pytest
import torch

from gcn_export import ExportError
from tests.steps import Step, assert_like_eager, session_of
from tests.zoo import plain


def scatter_max(src, index, dim, out, dim_size):
    """Sorted by row and then by falling value, each row's best comes first."""
    best, where = (
        src.new_zeros(dim_size, src.size(1)),
        torch.full((dim_size, src.size(1)), len(src)),
    )
    for column, values in enumerate(src.t()):
        order = np.lexsort((-values.numpy(), index.numpy()))
        rows, first = np.unique(index.numpy()[order], return_index=True)
        best[rows, column], where[rows, column] = values[order[first]], torch.tensor(order[first])
    return best, where


def segment_sum_csr(src, indptr, out):
    return torch.segment_reduce(src, "sum", offsets=indptr, unsafe=True)


if importlib.util.find_spec("torch_scatter"):
    importlib.import_module("torch_scatter")
else:
    LIBRARY = torch.library.Library("torch_scatter", "DEF")
    for function, schema in {
        scatter_max: "(Tensor a, Tensor b, int c, Tensor? d, int? e) -> (Tensor, Tensor)",
        segment_sum_csr: "(Tensor a, Tensor b, Tensor? c) -> Tensor",
    }.items():
        LIBRARY.define(function.__name__ + schema)
        LIBRARY.impl(function.__name__, function, "CPU")

CLUSTER = torch.library.Library("torch_cluster", "FRAGMENT")
CLUSTER.define("nearest_row(Tensor a) -> Tensor")
CLUSTER.impl("nearest_row", lambda rows: rows[:, 0].argsort(), "CPU")


def reductions(self, h, edge_index):
    source, target = edge_index
    largest, _ = torch.ops.torch_scatter.scatter_max(h[source], target, 0, None, h.size(0))
    _, which = torch.ops.torch_scatter.scatter_max(source[:, None], target, 0, None, h.size(0))
    offsets = torch.cat([target.new_zeros(1), target.bincount(minlength=len(h)).cumsum(0)])
    return largest, which, torch.ops.torch_scatter.segment_sum_csr(h[source], offsets, None)


def test_the_reductions_of_torch_scatter(tmp_path):
    session = session_of(model := Step(reductions), tmp_path)
    for sizes in ((5, 0), (1200, 9000)):
        assert_like_eager(session, model, plain(*sizes))


def test_any_other_native_operator_is_refused_by_name(tmp_path):
    model = Step(lambda self, h, edge_index: h[torch.ops.torch_cluster.nearest_row(h)])
    with pytest.raises(ExportError, match="torch_cluster's native operator nearest_row"):
        session_of(model, tmp_path)
