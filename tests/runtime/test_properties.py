"""Laws that hold on any graph, and the queries and packs that rest on them."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gcn_runtime import Graph, InputError, load
from gcn_runtime.contract import Reach
from gcn_runtime.graph.edges import stable_order
from tests.zoo import WIDTH

CLOSE = {"rtol": 1e-4, "atol": 2e-5}


@pytest.fixture(scope="module", params=["onnx", "fused"])
def exported(request, exported):
    """Each law holds on each engine."""

    @cache
    def on_engine(name):
        file = exported(name)
        return replace(file, session=load(file.path, engine=request.param))

    return on_engine


@st.composite
def graphs(draw, nodes=(1, 2, 9, 60, 700)):
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    count = draw(st.sampled_from(nodes))
    edges = random.random((2, int(count * draw(st.sampled_from([0, 0.7, 2, 12]))))) ** draw(
        st.sampled_from([1, 3])
    )
    return Graph(
        random.standard_normal((count, WIDTH)).astype("f4"), (edges * count).astype(int)
    ), random


@given(graphs())
def test_renumbering_nodes_renumbers_the_output(exported, drawn):
    session, (graph, random) = exported("GCNConv").session, drawn
    new = random.permutation(graph.num_nodes)
    assert_allclose(
        session(graph.x[new.argsort()], new[graph.edge_index])[new], session(graph), **CLOSE
    )


@given(graphs())
def test_the_order_of_edges_is_irrelevant(exported, drawn):
    session, (graph, random) = exported("GATConv").session, drawn
    assert_allclose(
        session(graph.x, random.permutation(graph.edge_index, axis=1)), session(graph), **CLOSE
    )


REACHES = {
    "GCNConv": Reach(2, "sources", True),
    "GCNConv reversed flow": Reach(2, "targets", True),
    "SAGEConv max": Reach(2, "sources", False),
    "GATConv": Reach(2, "sources", False),
    "APPNP": Reach(10, "sources", True),
    "ChebConv": None,  # It scales by the largest weight in the whole graph.
    "centred": None,
}


@pytest.mark.sweep(quick=2)
@pytest.mark.parametrize("name", REACHES)
@given(graphs())
def test_a_query_equals_the_whole(exported, name, drawn):
    file, (graph, random) = exported(name), drawn
    assert file.session.contract.reach == REACHES[name]
    nodes = random.integers(0, graph.num_nodes, random.integers(0, 4))
    expected = file.eager(graph.x, graph.edge_index).numpy()[nodes]
    assert_allclose(file.session.predict_nodes(graph, nodes), expected, **CLOSE)


def test_a_query_reads_only_its_neighbourhood(exported):
    session, path = exported("GCNConv").session, np.arange(99)
    edges = np.concatenate([[path, path + 1], [path + 1, path]], axis=1)
    x = np.ones((100, WIDTH), "f4")
    expected = session(x, edges)[[50]]
    x[:48] = x[53:] = np.nan
    assert_allclose(session.predict_nodes(Graph(x, edges), [50]), expected, **CLOSE)
    with pytest.raises(InputError, match=r"x\[0, 0\] is nan"):
        session.predict_nodes(Graph(x, edges), [10])
    with pytest.raises(InputError, match="node 100"):
        session.predict_nodes(Graph(x, edges), [100])


@pytest.mark.parametrize("name", ["GCNConv", "pooling", "centred"])
@given(st.lists(graphs(), max_size=12))
def test_a_pack_equals_its_parts(exported, name, drawn):
    session = exported(name).session
    assert session.contract.packable == (name != "centred")
    results = session.predict_many(graph for graph, _ in drawn)
    for (graph, _), result in zip(drawn, results, strict=True):
        assert_allclose(result, session(graph), rtol=1e-4, atol=1e-4)


def test_packs_come_lazily_and_a_bad_graph_is_named(exported):
    session, x = exported("pooling").session, np.ones((3, WIDTH), "f4")
    good = Graph(x, [[0], [1]])
    assert len(list(itertools.islice(session.predict_many(itertools.repeat(good)), 5000))) == 5000
    for bad, cause in [
        (Graph(x, [[0], [3]]), "node 3"),
        (Graph(x * np.nan, [[0], [1]]), "nan"),
        (Graph(x[:, :2], []), "shape"),
    ]:
        with pytest.raises(InputError, match=f"Graph 2: .*{cause}"):
            list(session.predict_many([good, good, bad, good]))


@given(st.lists(st.integers(0, 2**31 - 1) | st.integers(0, 3), max_size=50))
def test_stable_order_is_numpys(ids):
    assert stable_order(np.array(ids, np.int64)).tolist() == np.argsort(ids, kind="stable").tolist()
