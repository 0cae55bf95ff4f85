"""`gcn-runtime diff`, against what eager PyTorch says of the two models."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from gcn_runtime.cli.diff.answers import compare
from gcn_runtime.cli.diff.comparison import Comparison
from gcn_runtime.contract import METADATA_KEY
from gcn_runtime.files.writers import Answer
from tests.zoo import plain

CLASSES = ("a", "b", "c|@d", "`<e>\n# f")


def saved(file, name, *, columns=(0, 1, 2, 3), **changes):
    """The file with its output's columns in another order, and `changes` to its contract."""
    model = onnx.load(file.path)
    (last,) = (node for node in model.graph.node if "output" in node.output)
    last.output[0] = "unordered"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(columns), "columns"))
    model.graph.node.append(
        onnx.helper.make_node("Gather", ["unordered", "columns"], ["output"], axis=1)
    )
    contract = replace(file.session.contract, **changes)
    onnx.helper.set_model_props(model, {METADATA_KEY: contract.to_json()})
    onnx.save(model, name)
    return name


@pytest.fixture
def graph(folder):
    x, edges = plain(60, 200)
    np.savez("graph.npz", x=x, edge_index=edges)
    return x, edges


def test_another_model_differs_as_pytorch_says(exported, graph, runtime_command):
    old, new = exported("GCNConv"), exported("GCNConv reversed flow")
    words = ("diff", saved(old, "old.onnx", classes=CLASSES), new.path, "graph.npz")
    found = json.loads(runtime_command(*words, "--json", "--markdown", "d.md", code=1).stdout)

    before, after = old.eager(*graph), new.eager(*graph)
    labels = zip(before.argmax(1).tolist(), after.argmax(1).tolist(), strict=True)
    flips = Counter((CLASSES[a], CLASSES[b]) for a, b in labels if a != b)
    moves, (output,) = (after - before).abs().amax(1), found["outputs"]
    assert output["labels_changed"] == flips.total() / 60 > 0
    assert {(each["old"], each["new"]): each["rows"] for each in output["transitions"]} == flips
    assert output["largest_change"] == pytest.approx(float(moves.max()), rel=1e-4)
    assert output["median_change"] == pytest.approx(float(moves.median()), rel=1e-4)
    assert [each["id"] for each in output["moved_most"]] == moves.topk(10).indices.tolist()
    assert (found["agree"], found["new"]["bytes"]) == (False, new.path.stat().st_size)
    assert "Classes" in found["contract"]
    page = Path("d.md").read_text()
    assert r"` c\|@d `" in page
    assert "\n# f" not in page

    kept = 1 - flips.total() / 60
    runtime_command(*words, "--min-agreement", kept, code=1)
    runtime_command(*words, "--min-agreement", kept + 0.01, "--max-error", "inf", code=1)
    assert (
        "The files agree"
        in runtime_command(*words, "--min-agreement", kept, "--max-error", "inf").stdout
    )
    runtime_command(*words, "--min-agreement", 0, "--max-error", "nan", code=2)


def test_columns_are_matched_by_their_classes(exported, graph, runtime_command):
    file, order = exported("GCNConv"), (2, 0, 3, 1)
    old = saved(file, "old.onnx", classes=CLASSES)
    new = saved(file, "new.onnx", columns=order, classes=tuple(CLASSES[n] for n in order))
    runtime_command("diff", old, new, "graph.npz", "--max-error", 0)
    runtime_command("diff", old, saved(file, "new.onnx", columns=order), "graph.npz", code=1)
    renamed = saved(file, "new.onnx", classes=("z", *CLASSES[1:]))
    assert (
        "lacks the classes a" in runtime_command("diff", old, renamed, "graph.npz", code=1).stdout
    )


def test_an_error_replaces_an_earlier_page_and_no_input(exported, graph, runtime_command):
    old = saved(exported("GCNConv"), "old.onnx")
    runtime_command("diff", old, old, "graph.npz", "--markdown", "d.md")
    new = exported("GINEConv").path
    result = runtime_command("diff", old, new, "graph.npz", "--markdown", "d.md", code=2)
    assert "Inputs: " in result.stderr
    assert "agree" not in Path("d.md").read_text()
    assert (
        "is an input"
        in runtime_command("diff", old, old, "graph.npz", "--markdown", old, code=2).stderr
    )


def test_a_threshold_makes_labels_and_rows_are_matched_by_id():
    old = Answer(
        "y", np.float32([[1, -1], [1, 1], [np.nan, 0]]), np.array([*"abc"]), ("p", "q"), False
    )
    new = Answer("y", np.float32([[np.nan, 0], [-2, 1], [1, -1]]), np.array([*"cba"]), (), False)
    change = compare(old, new, threshold=0, top=5)
    assert [(each.old, each.new, each.rows) for each in change.transitions] == [("p, q", "q", 1)]
    assert [(each.id, each.change) for each in change.moved_most] == [("b", 3)]
    assert compare(old, new, threshold=None, top=5).labels_changed is None
    lost = replace(new, values=new.values * np.float32([1, np.nan]))
    changes = [compare(old, lost, threshold=None, top=5)]
    (failure,) = Comparison(None, None, {}, changes, [], min_agreement=0, max_error=np.inf).failures
    assert "finite in one file only" in failure


def test_whole_numbers_are_labels():
    old, new = (
        Answer("y", np.array(values), np.arange(4)) for values in ([2, 0, 1, 1], [2, 5, 1, 1])
    )
    change = compare(old, new, threshold=None, top=5)
    assert change.labels_changed == 0.25
    assert [(each.old, each.new) for each in change.transitions] == [("0", "5")]


def test_options_that_check_nothing_are_refused(exported, graph, runtime_command):
    old = saved(exported("GCNConv"), "old.onnx", output_kind="values")
    words = ("diff", old, old, "graph.npz", "--max-error", "inf")
    assert "nothing to check" in runtime_command(*words, code=2).stderr
    runtime_command(*words, "--threshold", 0)
