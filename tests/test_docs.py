"""The manual's examples, run as they are written."""

import inspect
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from distributed import Client
from fastapi.testclient import TestClient
from numpy.testing import assert_array_equal

import gcn_export
import gcn_models
import gcn_runtime
from gcn_export.testing import assert_parity
from gcn_models import Trained
from tests.pages import run_examples
from tests.steps import assert_close
from tests.zoo import WIDTH, plain

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FOR_OUR_LOOPS = {"configure", "scaled", "prepared", "class_weights"}
STORED = ROOT / "tests/stored"


def test_examples(folder):
    assert sum(map(run_examples, PAGES)) >= 6
    assert (folder / "scores.csv").read_text().count("\n") == 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.M)
        slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
        assert not anchor or anchor in slugs


def public_callables():
    for package in (gcn_export, gcn_runtime, gcn_models):
        for each in (getattr(package, name) for name in package.__all__):
            is_error = isinstance(each, type) and issubclass(each, Exception)
            if callable(each) and not is_error and each is not gcn_export.Report:
                yield each
    yield assert_parity


@pytest.mark.parametrize("public", public_callables(), ids=lambda each: each.__name__)
def test_each_option_is_documented(public):
    names = vars(public).keys() - FOR_OUR_LOOPS if isinstance(public, type) else ()
    methods = [getattr(public, name) for name in names if not name.startswith("_")]
    for each in (public, *filter(callable, methods)):
        options = inspect.signature(each).parameters.keys() - {"self", "args", "kwargs"}
        assert options <= set(re.findall(r"\w+", each.__doc__ or "")), each


def test_the_demo(export_command):
    output = export_command("demo").stdout
    shown = re.search(r"```text\n(.*?)```", PAGES[0].read_text(), re.S)[1]
    for line in shown.splitlines():  # The errors, which follow the sizes, depend on the processor.
        assert line[:52] in output
    assert int(re.search(r"places (\d+)%", output)[1]) >= 90


def test_the_dask_example(exported, folder):
    file, paths = exported("GCNConv"), [str(folder / f"{n}.npz") for n in range(3)]
    graphs = [plain(20 + n, 60) for n in range(3)]
    for path, (x, edges) in zip(paths, graphs, strict=True):
        np.savez(path, x=x, edge_index=edges)
    sys.path.insert(0, str(ROOT))
    from examples.dask_shards import score_shards

    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
        results = score_shards(client, file.path, paths)
    for result, graph in zip(results, graphs, strict=True):
        assert_array_equal(result, file.session(*graph))


def test_the_scoring_service(exported, folder):
    file, x = exported("GCNConv"), torch.randn(4, WIDTH)
    rows = [
        ["id", *(f"f{n}" for n in range(WIDTH))],
        *([n, *x[k].tolist()] for k, n in enumerate("abc")),
    ]
    Path("accounts.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    Path("payments.csv").write_text("source,target\na,b\nb,c\n")
    sys.path.insert(0, str(ROOT))
    from examples.scoring_service import service

    client = TestClient(service(file.path, "payments.csv", "accounts.csv"))
    assert client.post("/accounts", json={"id": "d", "features": x[3].tolist()}).is_success
    for path, edges in (("/payments", [[0, 1, 3], [1, 2, 1]]), ("/refunds", [[0, 1], [1, 2]])):
        scores = client.post(path, json={"payer": "d", "payee": "b"}).json()
        expected = file.eager(x, torch.tensor(edges))[[3, 1]]
        assert_close(np.array([scores["d"], scores["b"]]), expected.numpy())
    refusal = client.post("/payments", json={"payer": "d", "payee": "nobody"})
    assert refusal.status_code == 422
    assert "nobody" in refusal.json()["detail"]


@pytest.mark.parametrize("path", sorted(STORED.glob("*.onnx")), ids=lambda path: path.stem)
def test_files_of_each_released_format_still_open(path, export_command):
    """These files are never regenerated. A new format adds its own beside them."""
    checkpoint = path.with_suffix(".safetensors")
    session = gcn_runtime.load(path)
    assert session.self_test()
    assert session.contract.classes == Trained.load(checkpoint).config.classes == ("a", "b")
    export_command("verify", checkpoint, path)
