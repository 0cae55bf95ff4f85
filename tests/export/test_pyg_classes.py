"""Every class of PyG that runs here, through export and onto inputs of other sizes."""

from pathlib import Path

import pytest

import gcn_export
import gcn_runtime
from tests.pyg_classes import FOLDERS, NOT_RUN, USES, classes_in, listing
from tests.steps import assert_like_eager


def test_no_class_is_left_out():
    everything = [name for folder in FOLDERS for name in classes_in(folder)]
    assert sorted(everything) == sorted([*USES, *" ".join(NOT_RUN.values()).split()])


def test_the_manual_lists_what_the_sweep_finds():
    assert listing() in (Path(__file__).parents[2] / "docs/supported.md").read_text()


@pytest.mark.sweep(quick=1)
@pytest.mark.parametrize("name", USES)
def test_is_right_at_other_sizes_or_refused_by_name(name, tmp_path):
    use, path = USES[name], tmp_path / "model.onnx"
    model, example = use.make(), use.inputs(25, 80)
    if use.refusal:
        with pytest.raises(gcn_export.ExportError, match=use.refusal):
            gcn_export.export(model, example, path)
        return
    gcn_export.export(model, example, path)
    session = gcn_runtime.load(path)
    assert session.self_test()
    for sizes in ((11, 30), (302, 9001)):
        assert_like_eager(session, model, use.inputs(*sizes))
