"""No result depends on an array that the caller changes later."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gcn_runtime import Graph, read_graph
from tests.zoo import WIDTH, weighted


def arrays():
    return [tensor.numpy() for tensor in weighted(60, 150)]


@pytest.mark.parametrize("form", [tuple, lambda buffers: Graph(*buffers)])
def test_a_generator_may_refill_its_buffers(exported, form):
    session, graphs = exported("GCNConv weighted").session, [arrays() for _ in range(5)]

    def refilling(buffers):
        for graph in graphs:
            for buffer, array in zip(buffers, graph, strict=True):
                buffer[...] = array
            yield form(buffers)

    for graph, result in zip(graphs, session.predict_many(refilling(arrays())), strict=True):
        assert_allclose(result, session(*graph), atol=1e-5)


@pytest.mark.parametrize("make", [arrays, lambda: weighted(60, 150)])
def test_a_graph_outlives_changes_to_its_sources(exported, make):
    session, sources = exported("GCNConv weighted").session, make()
    graph = Graph(*sources[:2], extras={"edge_weight": sources[2]})
    graphs, expected = [graph, Graph(*sources)], session(*sources)
    for source in sources:
        np.asarray(source).sort()
    for graph in graphs:
        assert_array_equal(session(graph), expected)
        assert_allclose(session.predict_nodes(graph, [3]), expected[[3]], atol=1e-5)


@pytest.mark.parametrize(
    "copier", [copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_a_copy_of_a_graph_has_frozen_edges_too(exported, copier):
    session, graph = exported("GCNConv weighted").session, Graph(*arrays())
    expected, twin = session.predict_nodes(graph, [3]), copier(graph)
    with pytest.raises(ValueError, match="read-only"):
        twin.edge_index[0, 0] = 5
    assert_array_equal(session.predict_nodes(twin, [3]), expected)


def test_inputs_on_the_device_are_copies(exported):
    session, sources = exported("GCNConv weighted").session, arrays()
    inputs, expected = session.to_device(*sources), session(*sources)
    for source in sources:
        source[...] = 0
    assert_allclose(session.run_on_device(inputs).numpy(), expected, atol=1e-6)


def test_only_mapped_features_and_those_of_copy_false_are_shared(tmp_path):
    x, table = np.ones((2, WIDTH), "f4"), tmp_path / "edges.csv"
    np.save(tmp_path / "x.npy", x)
    table.write_text("0,1\n")
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert np.shares_memory(Graph(mapped, []).x, mapped)
    assert np.shares_memory(Graph(x, [], copy=False).x, x)
    assert not np.shares_memory(read_graph(table, features=x).x, x)
