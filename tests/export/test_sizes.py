"""Each condition on a size holds everywhere, becomes a range, or is refused."""

import math
from contextlib import suppress

import pytest
import torch
from torch.nn import functional as F

import gcn_export
from gcn_export import ExportError
from gcn_runtime import Graph, InputError
from gcn_runtime.contract import SizeRange
from tests.steps import Step, assert_close, eager, session_of, summed
from tests.zoo import plain


def in_chunks(self, h, edge_index):
    return torch.cat([chunk - chunk.mean(0) for chunk in summed(h, edge_index).split(16384)])


def next_line_says_raise(self, h, edge_index):
    power = 2 if h.size(0) > 20000 else 1
    raised = summed(h, edge_index) ** power
    return raised + h


def commented_check(self, h, edge_index):
    if h.size(0) > 5000:
        # Too many for the device.
        raise ValueError("too many nodes")
    return summed(h, edge_index)


def special_without_edges(self, h, edge_index):
    return summed(h, edge_index) if edge_index.numel() else h


def clamped_but_for_the_shortcut(self, h, edge_index):
    return (h + summed(h, edge_index)).clamp(-1e4, 1e4) if edge_index.numel() else h


def special_for_one_edge(self, h, edge_index):
    return summed(h, edge_index) * (2 if edge_index.size(1) == 1 else 1)


def large_and_without_edges(self, h, edge_index):
    return summed(h, edge_index) + (1 if edge_index.size(1) == 0 and len(h) > 1000 else 0)


def needs_a_hundred(self, h, edge_index):
    return summed(h, edge_index) - h.topk(100, dim=0).values[-1]


RANGES = {
    "split, small example": (in_chunks, 25, {"nodes": SizeRange(1, 16384)}, (19717, 50)),
    "split, large example": (in_chunks, 19717, {"nodes": SizeRange(16385, 32768)}, (16384, 50)),
    "branch": (next_line_says_raise, 25, {"nodes": SizeRange(1, 20000)}, (20001, 50)),
    "other branch": (next_line_says_raise, 30000, {"nodes": SizeRange(20001)}, (20000, 50)),
    "check": (commented_check, 25, {"nodes": SizeRange(1, 5000)}, (5001, 50)),
    "no edges": (special_without_edges, 25, {"edges": SizeRange(1)}, (5, 0)),
    "no shortcut": (clamped_but_for_the_shortcut, 25, {"edges": SizeRange(1)}, (5, 0)),
    "one edge": (special_for_one_edge, 25, {"edges": SizeRange(2)}, (5, 1)),
    "nested": (large_and_without_edges, 25, {"edges": SizeRange(1)}, (2000, 0)),
    "least size": (needs_a_hundred, 150, {"nodes": SizeRange(100)}, (99, 50)),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", RANGES)
def test_a_condition_becomes_a_range_that_the_runtime_enforces(name, tmp_path):
    step, nodes, ranges, outside = RANGES[name]
    model = Step(step)
    session = session_of(model, tmp_path, plain(nodes, 80))
    assert session.contract.size_ranges == ranges
    ((axis, span),) = ranges.items()
    for size in (span.least, span.most or 40_000):
        inputs = plain(size, 60) if axis == "nodes" else plain(30, size)
        assert_close(session(*inputs), eager(model, *inputs))
    graph, fitting = Graph(*plain(*outside)), Graph(*plain(nodes, 80))
    for call in (
        lambda: session(graph),
        lambda: session.predict_nodes(graph, [0]),
        lambda: list(session.predict_many([fitting, graph, fitting])),
    ):
        with pytest.raises(InputError, match=f"{axis}, but the file is for {span}"):
            call()
    assert session.self_test()


def test_the_range_is_told_and_verify_keeps_to_it(runtime_command):
    model, example = Step(next_line_says_raise), plain(25, 80)
    assert "Sizes: 1 to 20,000 nodes" in str(gcn_export.export(model, example, "m.onnx"))
    assert "1 to 20,000 nodes" in runtime_command("info", "m.onnx").stdout
    cases = [check.case for check in gcn_export.verify(model, example, "m.onnx").checks]
    assert "the most nodes allowed" in cases


def shortcut_without_edges(self, h, edge_index):
    return h + summed(h, edge_index) if edge_index.size(1) > 0 else h


def skips_empty_selections(self, h, edge_index):
    out = h
    for column in range(2):
        chosen = edge_index[:, h[edge_index[0], column] > 0]
        if chosen.size(1) == 0:
            continue
        out = out + summed(h, chosen)
    return out


def at_least_one(self, h, edge_index):
    return summed(h, edge_index) / max(edge_index.size(1), 1)


def first_message(self, h, edge_index):
    messages = h[edge_index[0]]
    return h.index_add(0, edge_index[1], messages - messages[:1])


def first_hundred(self, h, edge_index):
    return summed(h, edge_index)[:100]


@pytest.mark.sweep
@pytest.mark.parametrize(
    "step",
    [shortcut_without_edges, skips_empty_selections, at_least_one, first_message, first_hundred],
)
def test_what_holds_at_every_size_needs_no_range(step, tmp_path):
    model = Step(step)
    session = session_of(model, tmp_path)
    assert not session.contract.size_ranges
    assert (session.contract.outputs[0].shape[0] == "nodes") == (step is not first_hundred)
    for size in ((1, 0), (1, 1), (7, 0), (300, 900)):
        inputs = plain(*size)
        assert_close(session(*inputs), eager(model, *inputs))


def top_half(self, h, edge_index):
    return summed(h, edge_index) + h.topk(max(1, len(h) // 2), dim=0).values.mean(0)


def padded(self, h, edge_index):
    blocks = F.pad(h, (0, 0, 0, -len(h) % 8)).view(-1, 8, 4)
    return summed(h, edge_index) + blocks.amax(1).mean(0)


def python_numbers(self, h, edge_index):
    n = len(h)
    counts = int(0.7 * n), math.ceil(0.3 * n), math.floor((40 - n) / 3), -(-n // 100), (99 - n) // 7
    return summed(h, edge_index) + sum(counts) + (50 - n) % 9 + int(-(0.7 * n))


@pytest.mark.sweep
@pytest.mark.parametrize("step", [top_half, padded, python_numbers])
def test_arithmetic_on_sizes_is_pythons_and_narrows_nothing(step, tmp_path):
    model = Step(step)
    session = session_of(model, tmp_path)
    assert not session.contract.size_ranges
    for nodes in (1, 8, 10, 90, 101, 170, 330):
        inputs = plain(nodes, 40)
        assert_close(session(*inputs), eager(model, *inputs))


def by_parity(self, h, edge_index):
    return summed(h, edge_index) * (1 if len(h) % 2 else 2)


def by_density(self, h, edge_index):
    return summed(h, edge_index) * (2 if edge_index.size(1) > 500 * len(h) else 1)


def falls_back_when_none_is_chosen(self, h, edge_index):
    chosen = edge_index[:, h[edge_index[0], 0] > -1e12]
    return summed(h, edge_index if chosen.numel() == 0 else chosen)


def stops_at_an_empty_selection(self, h, edge_index):
    out = h
    for column in range(2):
        chosen = edge_index[:, h[edge_index[0], column] > -1e12]
        if chosen.size(1) == 0:
            break
        out = out + summed(h, chosen)
    return out


def second_turn_is_no_shortcut(self, h, edge_index):
    for shift in (0, 1):
        chosen = h[h[:, shift] > -1e12]
        if chosen.numel() > 0:
            h = h + chosen.sum(0) / 100 + shift
    return summed(h, edge_index)


def swallows_a_branch(self, h, edge_index):
    try:
        if h.abs().max() > 1e12:
            h = h / h.abs().max()
    except Exception:
        pass
    return summed(h, edge_index)


def swallows_everything(self, h, edge_index):
    try:
        scale = 1 + (math.log(h.size(0)) > 20)
    except BaseException:
        scale = 1
    return summed(h, edge_index) * scale


def swallows_in_a_callback(self, h, edge_index):
    def distance(a, b):
        with suppress(Exception):
            a = a / 2 if a.max() > 1e12 else a
        return (a - b).abs().sum(1)

    sums = summed(h, edge_index)
    return F.triplet_margin_with_distance_loss(
        h, sums, -h, distance_function=distance, reduction="none"
    )


def swallows_numpy(self, h, edge_index):
    with suppress(RuntimeError, TypeError):
        h = torch.from_numpy(h.numpy().clip(-1e12, 1e12))
    return summed(h, edge_index)


REFUSED = {
    by_parity: "len.h. % 2.*branches on the size",
    by_density: "500 . len.*branches on the size",
    falls_back_when_none_is_chosen: "chosen.numel.*selection is empty",
    stops_at_an_empty_selection: "chosen.size.*selection is empty",
    second_turn_is_no_shortcut: "chosen.numel.*selection is empty",
    swallows_a_branch: "if h.abs.*torch.where",
    swallows_everything: "math.log.*plain Python number",
    swallows_in_a_callback: "a.max.*torch.where",
    swallows_numpy: "h.numpy.*detour through numpy",
}


@pytest.mark.parametrize("step", REFUSED, ids=lambda step: step.__name__)
def test_any_other_condition_is_refused_by_its_line(step, tmp_path):
    with pytest.raises(ExportError, match=f"(?s){REFUSED[step]}"):
        session_of(Step(step), tmp_path)


def test_an_error_that_the_model_always_catches_is_no_refusal(tmp_path):
    def optional_library(self, h, edge_index):
        try:
            import a_library_that_is_absent  # noqa: F401
        except ImportError:
            return summed(h, edge_index)

    assert session_of(Step(optional_library), tmp_path).self_test()
