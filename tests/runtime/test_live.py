"""A live graph, held to eager PyTorch on a plain list of the edges that it should have."""

import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import networkx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from numpy.testing import assert_allclose, assert_array_equal

from gcn_runtime import Graph, InputError, Session
from gcn_runtime.serving import description
from gcn_runtime.serving.live import graph as live_graph
from tests.runtime.test_session import with_contract
from tests.zoo import WIDTH, ZOO

CLOSE = {"rtol": 1e-4, "atol": 2e-5}
SEEDS = st.integers(0, 2**16).map(np.random.default_rng)


def features(random, count):
    return random.standard_normal((count, WIDTH)).astype("f4")


class Stream(RuleBasedStateMachine):
    def __init__(self, file, *, undirected, named):
        super().__init__()
        self.file, self.undirected, self.named = file, undirected, named
        self.is_weighted, random = len(file.example) == 3, np.random.default_rng(0)
        self.x, self.edges, self.scores = features(random, 24), [], None
        self.record(random.integers(24, size=(20, 2)), random.random(20))
        _, ends, *weights = self.inputs()
        graph = Graph(self.x, ends, *weights, ids=self.names(np.arange(24)) if named else None)
        self.live = file.session.watch(graph)
        assert self.live.undirected == undirected

    def names(self, rows):
        return 1000 - 7 * np.asarray(rows) if self.named else np.asarray(rows)

    def record(self, pairs, weights):
        for (u, v), weight in zip(pairs.tolist(), weights, strict=True):
            self.edges += [(u, v, weight), *[(v, u, weight)] * (self.undirected and u != v)]

    def inputs(self):
        table = np.array(self.edges).reshape(-1, 3).T
        return self.x, table[:2].astype(np.int64), *[table[2].astype("f4")] * self.is_weighted

    def named_once(self, pairs):
        """Undirected edges all one way round, so that none is taken for another's reverse."""
        return self.names(np.sort(pairs) if self.undirected else pairs).T

    @rule(random=SEEDS, count=st.integers(0, 3))
    def add_nodes(self, random, count):
        new, names = features(random, count), self.names(len(self.x) + np.arange(count))
        assert_array_equal(self.live.add_nodes(new, ids=names if self.named else None), names)
        self.x = np.concatenate([self.x, new])

    @rule(random=SEEDS, count=st.sampled_from([0, 1, 2, 9]), among=st.sampled_from([2, 99]))
    def add_edges(self, random, count, among):
        pairs, weights = (
            random.integers(min(among, len(self.x)), size=(count, 2)),
            random.random(count),
        )
        self.live.add_edges(self.named_once(pairs), *[weights] * self.is_weighted)
        self.record(pairs, weights)

    @precondition(lambda self: self.edges)
    @rule(random=SEEDS, count=st.sampled_from([1, 2, 30]))
    def remove_edges(self, random, count):
        listed = [edge[:2] for edge in self.edges if not self.undirected or edge[0] <= edge[1]]
        pairs = random.permutation(listed)[:count]
        self.live.remove_edges(self.named_once(pairs))
        for u, v in pairs.tolist():
            for ends in {(u, v), (v, u) if self.undirected else (u, v)}:
                self.edges.remove(next(edge for edge in self.edges if edge[:2] == ends))

    @rule(random=SEEDS)
    def set_features(self, random):
        rows, new = random.choice(len(self.x), 2, replace=False), features(random, 2)
        self.live.set_features(self.names(rows), new)
        self.x[rows] = new

    @rule(random=SEEDS)
    def make_bad_changes(self, random):
        """Each is sound but for its end."""
        good, unknown = features(random, 2), self.names([[0, 1], [1, len(self.x)]])
        copies = Counter(edge[:2] for edge in self.edges)[0, 1]
        for change, *arguments in (
            (self.live.add_edges, unknown, *[[1, 1]] * self.is_weighted),
            (self.live.add_edges, self.names([[0, 1], [2, 3]]), [1, np.nan]),
            (self.live.remove_edges, self.names([[0] * (copies + 1), [1] * (copies + 1)])),
            (self.live.set_features, unknown[1], good),
            (self.live.set_features, unknown[0], good[:, 1:]),
            (self.live.set_features, unknown[0], good * [[1], [np.inf]]),
        ):
            with pytest.raises(InputError):
                change(*arguments)

    @rule()
    def rescore_what_changed(self):
        expected, changed = self.file.eager(*self.inputs()).numpy(), self.live.changed()
        rows = np.flatnonzero(np.isin(self.names(np.arange(len(self.x))), changed))
        if self.scores is not None:
            scores = np.resize(self.scores, expected.shape)
            scores[rows] = self.live.predict(changed)
            assert_allclose(scores, expected, **CLOSE)
        self.scores = expected
        assert not len(self.live.changed())

    @invariant()
    def equals_a_whole_pass(self):
        expected = self.file.eager(*self.inputs()).numpy()
        for rows in ([0], [len(self.x) - 1, 1, 1], [5, 9]):
            assert_allclose(self.live.predict(self.names(rows)), expected[rows], **CLOSE)
        assert_allclose(self.file.session(self.live.snapshot()), expected, **CLOSE)


@pytest.mark.sweep(quick=2)
@pytest.mark.parametrize(
    ("name", "undirected", "named"),
    [
        ("GCNConv weighted", False, False),
        ("SAGEConv max", True, True),
        ("GCNConv weighted", True, False),
        ("GCNConv reversed flow", False, True),
        ("GATConv", False, False),
        ("centred", False, False),
    ],
)
def test_any_stream_of_changes(name, undirected, named, exported, monkeypatch):
    monkeypatch.setattr(live_graph, "FEW_DEAD", 0)
    file = exported(name)
    run_state_machine_as_test(
        lambda: Stream(file, undirected=undirected, named=named),
        settings=settings(max_examples=8, stateful_step_count=25),
    )


def path_of(nodes):
    return Graph(features(np.random.default_rng(0), nodes), [range(nodes - 1), range(1, nodes)])


@pytest.mark.parametrize(("name", "by_edge"), [("GCNConv", [4, 5, 6]), ("SAGEConv max", [4, 5])])
def test_changed_names_only_what_is_within_reach(name, by_edge, exported):
    live = exported(name).session.watch(path_of(20))
    live.set_features([10], np.ones((1, WIDTH)))
    assert live.changed().tolist() == [10, 11, 12]
    live.add_edges([[15], [4]])
    assert live.changed().tolist() == by_edge


def test_a_global_model_takes_a_whole_pass_and_says_so(exported):
    session = exported("centred").session
    live = session.watch(path_of(20))
    assert not len(live.changed())
    live.add_edges([[15], [4]])
    assert len(live.changed()) == 20
    assert "each prediction takes a whole pass" in description.as_text(session.contract, "")


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name",
    [
        "GINEConv",
        "GCNConv [B,N,F]",
        "GraphConvLayer dense",
        "two vectors",
        "GCNConv on CSR",
        "pooling",
    ],
)
def test_other_forms_of_input(name, exported):
    file = exported(name)
    x, edges = ZOO["GCNConv"].inputs(9, 14)
    x = torch.stack([x, -x]) if "[B" in name else x
    by_edge = {"edge_attr": torch.randn(14, file.example[2].size(1))} if name == "GINEConv" else {}
    edges[:, :12] %= 8
    start = Graph(x[..., :8, :], edges[:, :12], extras={k: v[:12] for k, v in by_edge.items()})
    live = file.session.watch(start)
    live.add_nodes(x[..., 8:, :])
    live.add_edges(edges[:, 12:], **{key: values[12:] for key, values in by_edge.items()})
    expected = file.session(Graph(x, edges, extras=by_edge))
    assert_allclose(live.predict(), expected, **CLOSE)
    if name != "pooling":
        assert_allclose(live.predict([8, 2]), expected[..., [8, 2], :], **CLOSE)


def test_it_may_start_empty_and_takes_names_of_nodes_and_columns(exported):
    file, columns = exported("GCNConv"), [f"f{n}" for n in range(WIDTH)]
    contract = replace(file.session.contract, feature_names=tuple(columns))
    session, x = Session(with_contract(file.path, contract.to_json())), path_of(3).x
    live = session.watch(Graph(x[:0], [], ids=np.array([]), feature_names=tuple(columns[::-1])))
    live.add_nodes(x[:2, ::-1], ids=["a", 7])
    live.add_nodes(pd.DataFrame(x[2:], columns=columns), ids="c")
    live.add_edges([["a", 7, "c"], ["7", "c", "a"]])
    expected = file.eager(x, torch.tensor([[0, 1, 2], [1, 2, 0]]))
    assert_allclose(live.predict(["c", 7]), expected[[2, 1]], **CLOSE)
    assert_allclose(session.predict_nodes(live.snapshot(), ids="a"), expected[[0]], **CLOSE)
    for ids, message in ((["d", "a"], "node a twice"), (None, "pass ids="), (["d"], "for 2 nodes")):
        with pytest.raises(InputError, match=message):
            live.add_nodes(x[:2], ids=ids)
    assert live.changed().tolist() == ["a", 7, "c"]


def test_an_undirected_edge_may_be_named_once_or_both_ways(exported):
    session, graph = exported("GCNConv weighted").session, path_of(4).undirected()
    live = session.watch(graph)
    live.add_edges([[0, 3, 1], [3, 0, 3]], [2, 2, 5])
    live.remove_edges([[1], [0]])
    now = live.snapshot()
    added = {
        (u, v): w
        for (u, v), w in zip(now.edge_index.T.tolist(), now.edge_weight, strict=True)
        if w != 1
    }
    assert (added, len(now.edge_weight)) == ({(0, 3): 2, (3, 0): 2, (1, 3): 5, (3, 1): 5}, 8)
    with pytest.raises(InputError, match="its reverse's values"):
        live.add_edges([[0, 2], [2, 0]], [1, 2])
    assert not session.watch(graph, undirected=False).undirected
    with pytest.raises(InputError, match="no equal reverse"):
        session.watch(path_of(4), undirected=True)
    with pytest.raises(InputError, match="New edges need their edge_weight"):
        session.watch(now).add_edges([[0], [1]])


def test_what_could_be_misread_is_refused(exported):
    x = path_of(3).x
    live = exported("GCNConv").session.watch(Graph(x, [], ids=np.array([10, 20, 30])))
    for call, message in [
        (lambda: live.add_edges([(10, 20), (20, 30), (30, 10)]), r"must be \[2, K\]"),
        (lambda: live.add_edges(pd.DataFrame({"to": [10, 20], "from": [30, 30]})), "data frame"),
        (lambda: live.add_nodes(x[:1], ids=[10.0]), "not 10.0"),
        (lambda: live.add_nodes(x[:2], ids={1, 2}), "no order"),
        (lambda: live.set_features([10, 20], pd.DataFrame(x[:2], [20, 10])), "another order"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert not len(live.changed())


def test_the_nodes_of_a_grid_are_pairs(exported):
    session, grid = exported("GCNConv").session, networkx.grid_2d_graph(2, 3)
    networkx.set_node_attributes(grid, dict(zip(grid, path_of(6).x, strict=True)), "x")
    live = session.watch(grid)
    live.add_edges([[(0, 0)], [(1, 2)]])
    grid.add_edge((0, 0), (1, 2))
    assert_allclose(live.predict([(0, 0)]), session(grid)[:1], **CLOSE)


def test_parallel_edges_leave_in_pairs_and_typed_ones_have_a_direction(exported):
    edges, weights = [[0, 1, 1, 0], [1, 0, 0, 1]], [1, 3, 1, 3]
    live = exported("GCNConv weighted").session.watch(Graph(path_of(2).x, edges, weights))
    live.add_edges(edges, [5, 7, 5, 7])
    for left in ([3, 3, 5, 5, 7, 7], [5, 5, 7, 7], [7, 7]):
        live.remove_edges([[0], [1]])
        assert sorted(live.snapshot().edge_weight) == left
    typed = exported("RGCNConv").session
    for types, undirected in (([0, 1], False), ([1, 1], True)):
        graph = Graph(path_of(2).x, [[0, 1], [1, 0]], extras={"edge_type": np.array(types)})
        assert typed.watch(graph).undirected == undirected


def test_it_shares_no_array_and_a_fixed_graph_is_refused(exported):
    session, graph, new = exported("GCNConv").session, path_of(5), np.ones((1, WIDTH), "f4")
    live = session.watch(graph)
    live.add_nodes(new)
    before = live.predict(range(6))
    graph.x[:] = new[:] = live.snapshot().x[:] = 9
    assert_array_equal(live.predict(range(6)), before)
    with pytest.raises(InputError, match="holds its own graph"):
        exported("GCNConv", fixed_graph=True).session.watch(graph)


def test_another_thread_sees_a_change_whole_or_not_at_all(exported):
    session, graph, batch = exported("GCNConv").session, path_of(50), [range(5, 45), [3] * 40]
    live = session.watch(graph)
    states = [
        session(graph.x, edges)[3]
        for edges in (graph.edge_index, np.hstack([graph.edge_index, batch]))
    ]

    def churn():
        for _ in range(300):
            live.add_edges(batch)
            live.remove_edges(batch)

    with ThreadPoolExecutor(1) as pool:
        writer, seen = pool.submit(churn), []
        while not writer.done():
            seen.append(live.predict([3])[0])
    writer.result()
    assert all(any(np.allclose(row, state, **CLOSE) for state in states) for row in seen)


def test_memory_is_bounded_under_an_endless_stream(exported):
    live, random = (
        exported("GCNConv weighted").session.watch(path_of(1000)),
        np.random.default_rng(0),
    )

    def peak(rounds):
        tracemalloc.reset_peak()
        for edges in (random.integers(1000, size=(2, 500)) for _ in range(rounds)):
            live.add_edges(edges)
            live.predict([0])
            live.remove_edges(edges)
        return tracemalloc.get_traced_memory()[1]

    tracemalloc.start()
    try:
        assert peak(30) * 1.5 > peak(200)
    finally:
        tracemalloc.stop()
