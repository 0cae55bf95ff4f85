import hashlib
import json
import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from markdown_it import MarkdownIt

from tests.browser import CHROMIUM, open_page
from tests.export.faults import Net, write_file
from tests.export.test_verifier import EXAMPLES

HOSTILE = "<img src=x onerror=alert(1)>`|[a](b)&\x1b.npz"
MODEL = ("tests.export.faults:Net", "-w", "w.pt", "--example", "example.npz")


@pytest.fixture
def failed(export_command):
    model, example = Net(), EXAMPLES["zeros on a ring"]
    torch.save(model.state_dict(), "w.pt")
    np.savez("example.npz", x=example[0], edge_index=example[1], batch=example[2])
    np.savez(HOSTILE, x=np.ones((2, 4)), edge_index=[[0], [1]], batch=[0, 0])
    write_file("bad one.onnx", model, example, "reversed direction")
    write_file("good.onnx", model, example)
    files = (
        "--junit",
        "r.xml",
        "--markdown",
        "r.md",
        "--html",
        "r.html",
        "--save-failure",
        "small.npz",
    )
    return json.loads(
        export_command(
            "verify", *MODEL, "bad one.onnx", "--graph", HOSTILE, "--json", *files, code=1
        ).stdout
    )


def test_every_form_tells_of_the_failure_and_keeps_names_as_text(failed, folder, export_command):
    count = sum(check["status"] == "failed" for check in failed["checks"])
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert int(suite.get("failures")) == len(suite.findall("*/failure")) == count > 0
    assert suite[1].get("name") == HOSTILE.replace("\x1b", r"\x1b")
    rendered = MarkdownIt().enable("table").render((folder / "r.md").read_text())
    assert rendered.count("<td") == 7 * len(failed["checks"])
    assert "<img" not in rendered
    assert "<a " not in rendered
    replay = export_command(*shlex.split(failed["counterexample"]["replay"])[1:], code=1).stdout
    assert "Failed: small.npz on cpu: largest error" in replay
    assert "PASSED" in export_command("verify", *MODEL, "good.onnx").stdout


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")
def test_the_page_in_a_browser(failed, folder):
    with open_page((folder / "r.html").as_uri()) as page:
        assert page.locator("img, script, link, a").count() == 0
        assert page.get_by_role("cell", name="<img src=x").is_visible()
        assert page.locator("#drawing circle").count() == failed["counterexample"]["nodes"]
        assert page.locator("#chart circle").count() > 20
        assert page.locator("#chart").is_visible()
        for width in (390, 700):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(LINES_IN_A_CELL) == 1


LINES_IN_A_CELL = """Math.max(...[...document.querySelectorAll("td + td")].map(cell => {
    const text = document.createRange();
    text.selectNodeContents(cell);
    return text.getClientRects().length;
}))"""


def test_every_form_leads_with_what_was_compared_then_the_verdict(failed, folder):
    sources = failed["sources"]
    checkpoint = hashlib.sha256((folder / "w.pt").read_bytes()).hexdigest()
    assert (
        sources["file_hash"] == hashlib.sha256((folder / "bad one.onnx").read_bytes()).hexdigest()
    )
    for name in ("r.md", "r.html", "r.xml"):
        text = (
            (folder / name).read_text().partition("<system-out>" * (name == "r.xml") or "Model")[2]
        )
        parts = (MODEL[0], checkpoint, "example.npz", "derived", "onnxruntime", sources["date"])
        places = [text.index(part) for part in (*parts, "more than float32 rounding", "Next")]
        assert places == sorted(places)


def test_an_error_replaces_old_reports(failed, folder, export_command):
    reports = ("--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
    export_command("verify", *MODEL, "good.onnx", *reports)
    export_command("verify", *MODEL, "absent.onnx", *reports, code=2)
    for name in reports[1::2]:
        text = (folder / name).read_text()
        assert "absent.onnx: No such file" in text
        assert "PASSED" not in text
    assert ElementTree.parse("r.xml").find("testsuite").get("failures") == "1"


def test_random_weights_are_remarked_and_graphs_of_one_name_told_apart(folder, export_command):
    x, edges, batch = EXAMPLES["zeros on a ring"]
    for name in ("a", "b"):
        (folder / name).mkdir()
        np.savez(f"{name}/g.npz", x=x, edge_index=edges, batch=batch)
    graphs = ("--example", "a/g.npz", "--graph", "a/g.npz", "--graph", "b/g.npz")
    result = export_command("export", MODEL[0], *graphs, "--junit", "r.xml")
    assert "no checkpoint was loaded" in result.stdout
    names = [case.get("name") for case in ElementTree.parse("r.xml").iter("testcase")]
    assert len(set(names)) == len(names)


USERS_TESTS = """
import sys

def test_without_the_fixture():
    assert "torch" not in sys.modules

def test_with_it(parity_device):
    assert parity_device in ("cpu", "cuda")
"""


def test_the_plugin_skips_an_absent_gpu_unless_it_is_demanded(folder):
    (folder / "test_mine.py").write_text(USERS_TESTS)
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    for options, summary in (
        ([], "2 passed, 1 skipped"),
        (["--gcn-require-gpu"], "2 passed, 1 error"),
    ):
        run = subprocess.run(
            [sys.executable, "-m", "pytest", "-ra", *options],
            capture_output=True,
            text=True,
            env=hidden,
        )
        assert summary in run.stdout
        assert "CUDA provider" in run.stdout


def test_assert_parity(exported):
    from gcn_export.testing import assert_parity

    file = exported("GCNConv")
    assert assert_parity(file.model, file.example).passed
    with pytest.raises(AssertionError, match="labels changed"):
        assert_parity(exported("SAGEConv mean").model, file.example, file.path)
