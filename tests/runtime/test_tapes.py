"""Tapes against the steps that they stand for, and against lengths that do not fit."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gcn_runtime import Graph, load
from gcn_runtime.engines.fused import Unfit
from gcn_runtime.engines.fused.linear import Weight
from gcn_runtime.engines.fused.steps import OPERATIONS, Step
from gcn_runtime.engines.fused.tapes.tape import Tape
from tests.steps import assert_close
from tests.zoo import ZOO


@pytest.mark.parametrize("name", ["GCNConv weighted", "GATConv", "SAGEConv max", "pooling"])
@given(nodes=st.integers(1, 40), edges=st.integers(0, 90))
def test_tapes_give_the_bits_of_their_steps(exported, name, nodes, edges):
    session = exported(name).session
    arrays = (tensor.numpy() for tensor in ZOO[name].inputs(nodes, edges))
    feeds = {spec.name: a for spec, a in zip(session.contract.inputs, arrays, strict=True)}
    fused = session.router.fused()
    prepared = fused.prepare(feeds)
    expected, tapes = fused.run(feeds, prepared), fused.tapes_for(prepared)
    assert "Tape" in {step.kind for step in tapes}
    assert_array_equal(fused.run_small(feeds), expected, strict=True)
    assert_array_equal(fused.run(feeds, prepared, tapes), expected, strict=True)


@pytest.mark.parametrize("name", ["GCNConv weighted", "GATConv"])
def test_a_graph_of_middle_size_gives_the_same_bits_each_time(exported, name):
    """It runs as arrays on one tape, then step by step, and then on a tape of its own."""
    file, inputs = exported(name), ZOO[name].inputs(1500, 9000)
    session, graph = load(file.path), Graph(*inputs)
    expected = session(*inputs)
    assert_close(expected, file.eager(*inputs).numpy())
    for _ in range(3):
        assert_array_equal(session(graph), expected)
    assert next(iter(graph.prepared.values())).tapes
    graph.x[:] *= -1
    assert_close(session(graph), file.eager(graph.x, *inputs[1:]).numpy())


def test_a_later_call_changes_no_earlier_result(exported):
    session = load(exported("GCNConv").path)
    first = session(*ZOO["GCNConv"].inputs(9, 20))
    kept = first.copy()
    session(*ZOO["GCNConv"].inputs(9, 20))
    assert_array_equal(first, kept)


def step(kind, inputs, output, /, **options):
    return Step(kind, options, partial(OPERATIONS[kind], **options), inputs.split(), [output])


STEPS = [
    step("LoopWeights", "loop_ends loop_ends loop_rows loop_weights", "loops", fill=1.0),
    step("Group", "targets sources rows weights", "edges"),
    step("Degrees", "edges summed", "degrees"),
    step("Arithmetic", "degrees term", "sum", kind="Add"),
    step("AtSources", "edges of_nodes factors", "taken"),
    step("EdgeSoftmax", "edges scores of_targets", "softmax"),
    step("Reduce", "edges x softmax", "attended"),
    step("Reduce", "edges rows_of_x of_edges own scale bias addend", "reduced"),
    step("Linear", "reduced weight linear_bias linear_addend", "product"),
]
RESULTS = ["loops", "sum", "taken", "attended", "product"]


def sound_inputs():
    ids = {name: np.arange(3) for name in ("loop_ends", "targets", "sources")}
    counts = {name: np.array([3]) for name in ("loop_rows", "rows")}
    shapes = {"x": (3, 2), "rows_of_x": (3, 3), "addend": (3, 3), "linear_addend": (3, 3)}
    made = {"weight", *(each.outputs[0] for each in STEPS)}
    names = {name for each in STEPS for name in each.inputs} - made
    return {name: np.ones(shapes.get(name, 3), np.float32) for name in names} | ids | counts


FAULTS = {
    **{
        f"short {name}": (name, value[:2])
        for name, value in sorted(sound_inputs().items())
        if len(value) > 1
    },
    **{
        f"{name} with {id}": (name, np.array([0, 1, id]))
        for name in ("loop_ends", "targets", "sources")
        for id in (-1, 3, 2**32)
    },
    **{
        f"{name} of {count}": (name, np.array(count))
        for name in ("loop_rows", "rows")
        for count in ([-1], [2**31], [3, 3])
    },
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_tape_that_has_run_still_refuses_what_would_read_out_of_bounds(fault):
    (name, value), constants = FAULTS[fault], sound_inputs()
    sound = constants.pop(name)
    constants |= {"weight": Weight(np.ones((3, 3), np.float32)), "": None}
    tape = Tape(STEPS, RESULTS, constants)
    assert len(tape(*[(constants | {name: sound})[key] for key in tape.inputs])) == len(RESULTS)
    with pytest.raises(Unfit):
        tape(*[(constants | {name: value})[key] for key in tape.inputs])


def test_a_tape_on_known_edges_refuses_too_few_rows():
    edges = OPERATIONS["Group"](np.arange(3), np.arange(3)[::-1], np.array([3]))
    tape = Tape([step("Reduce", "edges x", "sums")], ["sums"], {"edges": edges, "": None})
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    assert_array_equal(tape(x), [x[::-1]])
    with pytest.raises(Unfit):
        tape(x[:2])
