"""What a call accepts, and what it refuses before ONNX Runtime sees it."""

import tracemalloc

import networkx
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from torch_geometric.data import Data

from gcn_runtime import Graph, InputError
from gcn_runtime.inputs.intake import Intake
from tests.zoo import WIDTH

X = np.random.default_rng(0).standard_normal((5, WIDTH)).astype(np.float32)
EDGES = np.array([[0, 1, 1, 2, 3, 4], [1, 0, 2, 1, 4, 3]])
ONE_WAY = np.array([[0, 1, 3], [1, 2, 1]])


def matrix(edges, weights=1):
    rows_receive = np.zeros((5, 5), np.float32)
    rows_receive[edges[1], edges[0]] = weights
    return rows_receive


def spoiled(array, position, value):
    array = array.astype(type(value) if isinstance(value, float) else array.dtype)
    array[position] = value
    return array


FORMS = {
    "lists": (X.tolist(), EDGES.tolist()),
    "float64 and int32": (X.astype(np.float64), EDGES.astype(np.int32)),
    "whole floats": (X, EDGES.astype(float)),
    "[E, 2]": (X, EDGES.T),
    "Fortran order": (np.asfortranarray(X), np.asfortranarray(EDGES)),
    "tensors": (torch.tensor(X, requires_grad=True), torch.tensor(EDGES)),
    "dense matrix": (X, matrix(EDGES)),
    "scipy matrix": (X, sparse.csr_matrix(matrix(EDGES))),
    "sparse features": (sparse.csr_array(X), EDGES),
    "networkx": (X, networkx.from_numpy_array(matrix(EDGES))),
    "Graph": (Graph(X, EDGES),),
    "Data": (Data(torch.tensor(X), torch.tensor(EDGES), y=torch.ones(5)),),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["GCNConv", "GraphConvLayer dense"])
def test_every_form_gives_the_models_result(exported, name, form):
    file = exported(name)
    expected = file.eager(X, matrix(EDGES) if "dense" in name else EDGES)
    assert_allclose(file.session(*FORMS[form]), expected, atol=1e-6)


REFUSED = {
    "negative id": ((X, spoiled(EDGES, (1, 2), -1)), "node -1 in column 2"),
    "id too large": (
        (X, EDGES + 1),
        r"node 5 in column 5, but x has 5 rows \(ids 0 to 4\). Are the ids 1-based",
    ),
    "huge id": ((X, spoiled(EDGES, (0, 0), 10**12)), "node 1000000000000"),
    "fractional id": ((X, spoiled(EDGES, (0, 3), 1.5)), r"\[0, 3\] is 1.5"),
    "width": ((X[:, :3], EDGES), r"\[5, 3\], but the model takes x: float32\[nodes, 12\]"),
    "no nodes": ((X[:0], []), "at least one node"),
    "NaN": ((spoiled(X, (3, 1), np.nan), EDGES), r"x\[3, 1\] is nan"),
    "beyond float32": ((spoiled(X, (2, 0), 1e300), EDGES), r"x\[2, 0\] is inf"),
    "ragged": (([[1, 2], [3]], EDGES), "not a rectangular array"),
    "text": ((X.astype(str), EDGES), "real numbers"),
    "three rows": ((X, np.zeros((3, 4), int)), r"\[2, E\] or \[E, 2\]"),
    "missing edges": ((X,), "needs edge_index"),
    "ignored weights": ((X, EDGES, np.ones(6)), "would ignore edge_weight"),
    "ignored weights in a Graph": ((Graph(X, EDGES, np.arange(6)),), "would ignore edge weights"),
    "too many arguments": ((X, EDGES, None, np.zeros(5)), "would ignore argument 4"),
    "matrix that reads two ways": ((X, matrix(ONE_WAY)), "can be read two ways"),
    "networkx out of order": ((X, networkx.Graph([(1, 0), (2, 3), (3, 4)])), "not in order"),
    "matrix of another size": ((X, np.eye(4)), "matrix is for 4 nodes"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_input_is_refused_with_its_cause(exported, case, monkeypatch):
    session, (arguments, message) = exported("GCNConv").session, REFUSED[case]
    monkeypatch.setattr(session.engine, "run", lambda _: pytest.fail("ONNX Runtime saw it"))
    with pytest.raises(InputError, match=message):
        session(*arguments)


def test_shapes_that_have_passed_before_get_the_same_checks(exported):
    file, weights = exported("GCNConv weighted"), np.arange(1, 7, dtype=np.float32)
    good = X, EDGES, weights
    for arguments in (good, good, *[(X.astype(float), EDGES.T, weights)] * 2):
        assert_allclose(file.session(*arguments), file.eager(*good), atol=1e-6)
    for arguments, keywords, message in (
        ((X * np.nan, EDGES, weights), {}, "is nan"),
        ((X, EDGES - 1, weights), {}, "node -1"),
        ((X, EDGES, -9 * weights), {}, "square root"),
        (good, {"edge_weight": weights}, "twice"),
    ):
        with pytest.raises(InputError, match=message):
            file.session(*arguments, **keywords)


def test_checking_read_only_arrays_copies_none(exported):
    edges, weights = np.zeros((2, 10**6), np.int64), np.ones(10**6, np.float32)
    edges.flags.writeable = weights.flags.writeable = False
    contract = exported("GCNConv weighted").session.contract
    tracemalloc.start()
    Intake(contract).feeds({"x": X, "edge_index": edges, "edge_weight": weights})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < weights.nbytes / 10


def test_an_empty_batch_is_refused(exported, monkeypatch):
    session = exported("GCN + GRU").session
    monkeypatch.setattr(session.engine, "run", lambda _: pytest.fail("ONNX Runtime saw it"))
    for _ in range(2):
        with pytest.raises(InputError, match="speeds is an empty batch"):
            session(np.zeros((0, 12, 20), np.float32))


def test_lengths_must_agree(exported):
    with pytest.raises(InputError, match="edge_weight is for 5 edges, but edge_index has 6"):
        exported("GCNConv weighted").session(X, EDGES, np.ones(5))
    with pytest.raises(InputError, match=r"edge_weight has shape \[\]"):
        exported("GCNConv weighted").session(X, EDGES, 1.0)
    with pytest.raises(InputError, match="batch is for 4 nodes"):
        exported("pooling").session(X, EDGES, [0, 0, 1, 1])
    with pytest.raises(InputError, match=r"batch\[0\] is negative"):
        exported("pooling").session(X, EDGES, [-1, 0, 0, 1, 1])


def test_a_matrix_means_what_it_meant_to_the_model(exported):
    adj = matrix(ONE_WAY, [1, 2, 3])
    took_sparse, took_edges = exported("spmm COO"), exported("GCNConv weighted")
    expected = took_sparse.eager(X, torch.tensor(adj).to_sparse())
    assert_allclose(took_sparse.session(X, adj=sparse.coo_array(adj)), expected, atol=1e-6)
    assert_allclose(took_sparse.session(X, ONE_WAY, [1, 2, 3]), expected, atol=1e-6)
    expected = took_edges.eager(X, ONE_WAY, torch.tensor([1.0, 2, 3]))
    assert_allclose(
        took_edges.session(Graph.from_matrix(X, adj, rows="targets")), expected, atol=1e-6
    )
    assert_allclose(
        took_edges.session(Graph.from_matrix(X, adj.T, rows="sources")), expected, atol=1e-6
    )


def test_a_negative_degree_is_refused_exactly_where_the_model_gives_nan(exported):
    random = np.random.default_rng(0)
    for name in ("GCNConv weighted", "GCNConv improved", "GraphConv"):
        file, outcomes = exported(name), set()
        for _ in range(60):
            edges, weights = random.integers(0, 5, (2, 8)), random.normal(0.3, 1.2, 8).astype("f4")
            expected = file.eager(X, edges, weights)
            outcomes.add(is_nan := bool(expected.isnan().any()))
            if is_nan:
                with pytest.raises(InputError, match=r"give node \d the degree -"):
                    file.session(X, edges, weights)
            else:
                assert_allclose(file.session(X, edges, weights), expected, rtol=1e-3, atol=1e-4)
        assert outcomes == ({False} if name == "GraphConv" else {False, True})


def test_a_dense_matrix_that_cannot_fit_is_refused(exported):
    with pytest.raises(InputError, match="dense 200000 x 200000 matrix"):
        exported("GraphConvLayer dense").session(np.zeros((200_000, WIDTH), "f4"), EDGES)


@pytest.mark.parametrize("kind", ["scipy coo", "scipy csr", "torch"])
def test_repeated_entries_of_a_narrow_type_add_up(exported, kind):
    def narrow(shape):
        values = np.array([200, 100], np.uint8)
        if kind == "torch":
            return torch.sparse_coo_tensor([[1, 1], [1, 1]], values, shape)
        if kind == "scipy coo":
            return sparse.coo_array((values, ([1, 1], [1, 1])), shape)
        return sparse.csr_array((values, [1, 1], [0, 0, 2, 2, 2, 2]), shape)

    session, x = exported("GraphConvLayer dense").session, np.zeros_like(X)
    x[1, 1] = 300
    expected = session(x, matrix([[1], [1]], 300))
    assert Graph.from_matrix(X, narrow((5, 5))).edge_weight.tolist() == [300]
    assert_allclose(session(narrow(X.shape), narrow((5, 5))), expected)
    assert_allclose(session(Graph(narrow(X.shape), [[1], [1]], [300])), expected)
