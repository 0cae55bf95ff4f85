"""The choice of an engine, and what the fused one promises beyond right numbers."""

import gc
import json
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from numpy.testing import assert_array_equal
from onnx import numpy_helper
from scipy import sparse

import gcn_export
from benchmarks.common import Stack
from gcn_runtime import Graph, InputError, MissingExtraError, Session, load
from gcn_runtime.contract import PLAN_KEY
from gcn_runtime.engines.fused import blocks, grouping, plan
from gcn_runtime.engines.fused.steps import OPERATIONS
from gcn_runtime.serving import routing
from tests.runtime.test_process import run
from tests.steps import assert_close, eager
from tests.zoo import ZOO

WIDE = 300


def arrays(name, nodes, edges):
    return [tensor.numpy() for tensor in ZOO[name].inputs(nodes, edges)]


def answer(session, *inputs, by):
    result = session(*inputs)
    assert session.router.last_engine == by
    return result


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A GCN on wide features that the file normalises, and its reference."""
    model, path = Stack(WIDE, 16, 3).eval(), tmp_path_factory.mktemp("wide") / "model.onnx"
    example = torch.rand(9, WIDE), torch.randint(9, (2, 30))
    gcn_export.export(model, example, path, normalize_features="row")

    def reference(x, edges):
        sums = x.sum(1, keepdims=True)
        return eager(model, torch.tensor(x / np.where(sums, sums, 1)), torch.tensor(edges))

    return path, reference


@pytest.mark.parametrize(
    ("name", "engines"),
    [
        ("GCNConv", ["fused", "fused", "fused"]),  # One tape.
        ("RGCNConv", ["onnx", "fused", "fused"]),  # Tapes among many stages.
        ("GCNConv subclass", ["onnx", "onnx", "fused"]),  # No tapes.
    ],
)
def test_the_file_and_the_size_alone_choose(exported, name, engines):
    file = exported(name)
    graphs = [arrays(name, *size) for size in ((50, 250), (400, 2000), (20, 2001))]
    session = load(file.path)
    firsts = [answer(session, *graph, by=by) for graph, by in zip(graphs, engines, strict=True)]
    for graph, by, first in zip(graphs, engines, firsts, strict=True):
        assert_close(first, file.eager(*graph).numpy())
        assert_array_equal(answer(session, *graph, by=by), first)
        answer(load(file.path, engine="fused"), *graph, by="fused")


def test_a_small_fixed_graph_does_not_start_the_fused_engine(exported, monkeypatch):
    file = exported("GCNConv", fixed_graph=True)
    monkeypatch.setattr(routing.Router, "fused", None)
    answer(load(file.path), file.example[0], by="onnx")


def test_an_engine_can_be_asked_for(exported):
    file, large = exported("GCNConv"), arrays("GCNConv", 20, 2001)
    assert load(file.path).engine_name == "fused"
    answer(pickle.loads(pickle.dumps(load(file.path, engine="onnx"))), *large, by="onnx")
    with pytest.raises(InputError, match="auto, onnx or fused, not 'fast'"):
        load(file.path, engine="fast")


def test_without_numba_the_operators_run_and_say_why(exported, monkeypatch):
    monkeypatch.setattr(routing, "find_spec", lambda name: name != "numba")
    session = load(exported("GCNConv").path)
    answer(session, *arrays("GCNConv", 20, 3000), by="onnx")
    assert session.engine_name == "onnx"
    assert ".[fast]" in session.engine_note
    with pytest.raises(MissingExtraError, match=r"\.\[fast\]"):
        load(exported("GCNConv").path, engine="fused")


ONE_CALL = """
import sys
from gcn_runtime.cli import main
main(["run", sys.argv[1], sys.argv[2], "-o", sys.argv[3]], standalone_mode=False)
print(any(name in sys.modules for name in ("numba", "onnx")))
"""


def test_the_commands_name_the_engine_and_one_run_waits_for_no_compiler(
    exported, folder, runtime_command
):
    path, (x, edges) = exported("GCNConv").path, arrays("GCNConv", 3000, 10_000)
    np.savez("graph.npz", x=x, edge_index=edges)
    assert run(ONE_CALL, path, "graph.npz", "out.npy")[-1] == "False"
    assert "Engine         fused" in runtime_command("info", path).stdout
    for options, name in (((), "fused"), (("--engine", "onnx"), "onnx")):
        timings = runtime_command("bench", path, "graph.npz", "--runs", 1, "--json", *options)
        assert json.loads(timings.stdout)["engine"] == name
    assert json.loads(runtime_command("check", path, "--json").stdout)["engines"] == [
        "onnx",
        "fused",
    ]


@pytest.mark.sweep(quick=2)
@pytest.mark.parametrize(
    "name", ["GCNConv weighted", "GATConv", "SAGEConv max", "pooling", "GINEConv"]
)
def test_the_bits_are_the_same_on_any_threads_and_for_a_graph_met_again(
    exported, name, monkeypatch
):
    monkeypatch.setattr(blocks, "SHARED_WORK", 2**16)
    file, inputs = exported(name), arrays(name, 20_000, 60_000)
    expected = answer(load(file.path, threads=1), *inputs, by="fused")
    assert_close(expected, file.eager(*inputs).numpy())
    session = load(file.path, threads=3)
    names = [spec.name for spec in session.contract.inputs]
    graph = Graph(*inputs[:2], extras=dict(zip(names[2:], inputs[2:], strict=True)))
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(lambda given: session(*given), [inputs, [graph]] * 3):
            assert_array_equal(result, expected)


def test_a_graph_is_prepared_once_and_again_when_its_weights_change(exported, monkeypatch):
    groupings = []
    monkeypatch.setitem(
        OPERATIONS, "Group", lambda *a, **k: groupings.append(1) or grouping.group(*a, **k)
    )
    file, graph = exported("GCNConv weighted"), Graph(*arrays("GCNConv weighted", 100, 2500))
    session = load(file.path)
    for change, expected in ((None, 1), ("x", 1), ("edge_weight", 2), (None, 2)):
        if change:
            getattr(graph, change)[::2] *= 3
        wanted = file.eager(graph.x, graph.edge_index, graph.edge_weight).numpy()
        assert_close(result := answer(session, graph, by="fused"), wanted)
        assert len(groupings) == expected
        result[:] = 0
    graph.edge_weight[5] = np.nan
    with pytest.raises(InputError, match=r"edge_weight\[5\] is nan"):
        session(graph)
    del session
    gc.collect()
    assert not graph.prepared


FAULTS = {
    "a source too large": (1, (0, 7), 100),
    "a negative target": (1, (1, 7), -1),
    "a loop beyond the nodes": (1, (slice(None), 7), 100),
    "an id beyond 32 bits": (1, (0, 7), 2**32),
    "a NaN": (0, (3, 2), np.nan),
    "an infinite weight": (2, 7, np.inf),
    "a negative degree": (2, 7, -1e6),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_both_engines_refuse_alike(exported, fault):
    path, inputs = exported("GCNConv weighted").path, arrays("GCNConv weighted", 100, 2500)
    number, place, value = FAULTS[fault]
    inputs[number][place] = value
    messages = set()
    for engine, given in (("onnx", inputs), ("fused", inputs), ("fused", [Graph(*inputs)])):
        with pytest.raises(InputError) as refusal:
            load(path, engine=engine)(*given)
        messages.add(str(refusal.value))
    assert len(messages) == 1


def test_sparse_features_stay_sparse(wide):
    (path, reference), random = wide, np.random.default_rng(0)
    x = sparse.random(20_000, WIDE, 0.005, "csr", np.float32, random)
    edges, session = random.integers(20_000, size=(2, 30_000)), load(path, threads=1)
    expected = reference(x.toarray(), edges)
    for form in (x.toarray(), x.tocoo(), x.astype(float).tocsc(), x):
        assert_close(answer(session, form, edges, by="fused"), expected)
    tracemalloc.start()
    session(x, edges)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * WIDE
    assert_close(session.predict_nodes(Graph(x, edges), range(900)), expected[:900])
    assert_close(answer(load(path, engine="onnx"), x, edges, by="onnx"), expected)


@pytest.mark.parametrize("form", [np.ones, np.zeros, lambda shape: sparse.lil_matrix(shape)])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_wide_features_are_checked_on_the_way(wide, form, value):
    x = form((600, WIDE))
    x[599, WIDE - 1] = value
    with pytest.raises(InputError, match=rf"x\[599, {WIDE - 1}\] is {value}"):
        load(wide[0])(x, [[0], [1]])


@pytest.mark.parametrize("engine", ["onnx", "fused"])
def test_faults_beside_huge_sparse_features_are_named(wide, engine):
    session, rows = load(wide[0], engine=engine), 2**23  # Too many to be made dense.
    x = sparse.csr_matrix(([1.0], ([7], [9])), (rows, WIDE), np.float32)
    with pytest.raises(InputError, match=f"names node {rows}"):
        session(x, [[0], [rows]])
    x = x[:600]
    x.indices[0] = 10**9
    with pytest.raises(InputError, match="x is a damaged sparse matrix"):
        session(x, [[0], [1]])


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array])
def test_a_damaged_matrix_never_reaches_scipy(kind):
    matrix = kind(np.eye(3))
    matrix.indices[0] = 10**9
    with pytest.raises(InputError, match="x is a damaged sparse matrix"):
        Graph(matrix, [])
    with pytest.raises(InputError, match="The matrix is a damaged sparse matrix"):
        Graph.from_matrix(np.ones((3, 1)), matrix)


def test_the_plan_holds_no_weights(wide):
    _, steps = plan.opened(wide[0].read_bytes())
    assert steps.ByteSize() < WIDE * 16


def test_an_edited_file_never_runs_its_old_plan(exported):
    file, inputs = exported("GCNConv"), arrays("GCNConv", 100, 2500)
    model = onnx.load(file.path)
    model.metadata_props.add(key="owner", value="another tool")
    assert Session(model.SerializeToString()).engine_name == "fused"
    result = model.graph.output[0].name
    model.graph.node[-1].output[0] = "before"
    model.graph.node.append(onnx.helper.make_node("Neg", ["before"], [result]))
    session = Session(model.SerializeToString(), engine="fused")
    assert_close(answer(session, *inputs, by="onnx"), -file.eager(*inputs).numpy())
    assert "changed after its export" in session.engine_note


def test_a_file_in_onnx_runtimes_own_format_runs_its_operators(exported, tmp_path):
    file, inputs, options = (
        exported("GCNConv"),
        arrays("GCNConv", 100, 2500),
        onnxruntime.SessionOptions(),
    )
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    onnxruntime.InferenceSession(file.path, options)
    assert_close(
        answer(load(tmp_path / "model.ort"), *inputs, by="onnx"), file.eager(*inputs).numpy()
    )


def with_other_plan(path, change):
    model, steps = plan.opened(path.read_bytes())
    change(steps)
    model.metadata_props.remove(next(p for p in model.metadata_props if p.key == PLAN_KEY))
    plan.attach(model, steps)
    return model.SerializeToString()


def test_ids_in_a_file_are_checked_even_under_a_sound_seal(exported):
    def with_huge_ids(steps):
        for tensor in steps.graph.initializer:
            if (ids := numpy_helper.to_array(tensor)).dtype == np.int64 and ids.size > 20:
                tensor.CopyFrom(numpy_helper.from_array(ids + 10**6, tensor.name))

    file = exported("GCNConv", fixed_graph=True)
    answer(load(file.path, engine="fused"), file.example[0], by="fused")
    session = Session(with_other_plan(file.path, with_huge_ids), engine="fused")
    assert_close(answer(session, file.example[0], by="onnx"), file.eager(*file.example).numpy())


def test_the_verifier_and_the_self_test_catch_a_wrong_plan(exported, tmp_path):
    def with_edges_reversed(steps):
        group = next(node for node in steps.graph.node if node.op_type == "Group")
        group.input[0], group.input[1] = group.input[1], group.input[0]

    file, path = exported("GCNConv"), tmp_path / "wrong.onnx"
    path.write_bytes(with_other_plan(file.path, with_edges_reversed))
    assert not load(path).self_test()
    assert load(path, engine="onnx").self_test()
    report = gcn_export.verify(file.model, file.example, path, save_failure=tmp_path / "f.npz")
    assert "the fused engine is not" in str(report)
