"""onnxruntime-web in headless Chromium."""

import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

from examples.browser.prepare import prepare
from gcn_export.cli.demo import karate_club
from tests.browser import open_page

EXAMPLE = Path(__file__).parents[2] / "examples/browser"
RUN = """async ([bytes, feeds]) => {
    const session = await ort.InferenceSession.create(Uint8Array.from(bytes));
    const tensors = Object.entries(feeds).map(([name, [type, values, shape]]) =>
        [name, new ort.Tensor(type, type === "int64" ? values.map(BigInt) : values, shape)]);
    const { output } = await session.run(Object.fromEntries(tensors));
    return [Array.from(output.data), output.dims];
}"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for name in ("index.html", "karate.js"):
        shutil.copy(EXAMPLE / name, folder)
    (folder / "node_modules").symlink_to(EXAMPLE / "node_modules")
    demo = prepare(folder)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with open_page(f"http://127.0.0.1:{server.server_port}/") as page:
            yield page, demo.model
        server.shutdown()


@pytest.fixture
def site(served):
    """The page, freshly loaded, and its model."""
    page, _ = served
    page.unroute_all()
    page.reload()
    expect(page.locator("#status")).to_contain_text("78 friendships", timeout=60_000)
    return served


def members(page):
    return page.locator("svg [role=button]").all()


def clubs(model, edges):
    return model(torch.tensor(karate_club()[0].x), torch.tensor(list(edges)).T).detach()


def test_files(site, trial):
    def run(feeds):
        tensors = {name: [a.dtype.name, a.ravel().tolist(), a.shape] for name, a in feeds.items()}
        return np.reshape(*site[0].evaluate(RUN, [list(trial.path.read_bytes()), tensors]))

    trial.check(run)


def test_the_page_follows_each_edit(site):
    (page, model), (graph, _) = site, karate_club()
    edges = set(map(tuple, graph.edge_index.T.tolist()))
    colours = [page.locator("#node-11 circle").get_attribute("fill")]
    for u, v in ((11, 33), (0, 11)):  # Member 11 gains a friend, then loses the old one.
        edges ^= {(u, v), (v, u)}
        page.click(f"#node-{u}")
        page.click(f"#node-{v}")
        expect(page.locator("#status")).to_contain_text(f"{len(edges) // 2} friendships")
        shown = [member.get_attribute("data-scores").split() for member in members(page)]
        expected = clubs(model, edges)
        np.testing.assert_allclose(np.array(shown, float), expected, atol=1e-5)
        colours.append(page.locator("#node-11 circle").get_attribute("fill"))
    assert (colours[0][:7], colours[-1][:7]) == ("hsl(210", "hsl(30 ")


def test_the_keyboard_reaches_everything_and_keeps_its_other_keys(site):
    page, visited = site[0], []
    for _ in range(36):
        page.keyboard.press("Tab")
        visited.append(page.evaluate("document.activeElement.id"))
    assert visited == ["suggest", "reset", *(f"node-{n}" for n in range(34))]

    page.evaluate("addEventListener('keydown', (e) => (window.cancelled = e.defaultPrevented))")
    for key in ("F5", "PageDown", "a"):
        page.keyboard.press(key)
        assert page.evaluate("window.cancelled") is False

    chosen = page.locator("[aria-pressed=true]")
    page.keyboard.press("Enter")
    expect(chosen).to_have_id("node-33")
    page.keyboard.press("Escape")
    expect(chosen).to_have_count(0)
    for key in ("Space", "Shift+Tab", "Enter"):  # Members 33 and 32 are friends.
        page.keyboard.press(key)
    expect(page.locator("#status")).to_contain_text("77 friendships")


def test_the_suggestion_moves_members_who_are_named_and_reset_undoes_it(site):
    (page, model), edges = site, karate_club()[0].edge_index.T.tolist()
    before, after = (clubs(model, each).argmax(1) for each in (edges, [*edges, [2, 33], [33, 2]]))
    moved = (before != after).nonzero().flatten().tolist()
    assert moved
    first = [member.get_attribute("data-scores") for member in members(page)]
    for button, count in (("#suggest", 79), ("#reset", 78)):
        page.click(button)
        expect(page.locator("#status")).to_contain_text(f"{count} friendships")
        assert list(map(int, re.findall(r"(\d+) moves", page.inner_text("#status")))) == moved
    assert [member.get_attribute("data-scores") for member in members(page)] == first


def test_members_can_be_told_apart_and_touched_on_a_phone(site):
    page = site[0]
    page.set_viewport_size({"width": 360, "height": 740})
    boxes = [member.bounding_box() for member in members(page)]
    assert min(box["width"] for box in boxes) >= 32
    assert all(0 <= box["x"] <= 360 - box["width"] for box in boxes)
    for a, b in combinations(boxes, 2):
        assert np.hypot(a["x"] - b["x"], a["y"] - b["y"]) > a["width"]


@pytest.mark.parametrize("response", [{"status": 404}, {"body": "@ damaged"}])
@pytest.mark.parametrize("name", ["karate.onnx", "karate.json", "ort.wasm.min.js", "*.wasm"])
def test_a_file_that_fails_to_load_is_reported(served, name, response):
    page = served[0]
    page.unroute_all()
    page.route(f"**/{name}", lambda route: route.fulfill(**response))
    page.reload()
    expect(page.locator("#status")).to_contain_text("could not run", timeout=30_000)
