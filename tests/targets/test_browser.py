"""onnxruntime-web in headless Chromium."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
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
def site(tmp_path_factory):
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
            expect(page.locator("#status")).to_contain_text("78 friendships", timeout=60_000)
            yield page, demo.model
        server.shutdown()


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
        shown = [
            member.get_attribute("data-scores").split()
            for member in page.get_by_role("button").all()
        ]
        expected = model(torch.tensor(graph.x), torch.tensor(list(edges)).T).detach()
        np.testing.assert_allclose(np.array(shown, float), expected, atol=1e-5)
        colours.append(page.locator("#node-11 circle").get_attribute("fill"))
    assert (colours[0][:7], colours[-1][:7]) == ("hsl(210", "hsl(30 ")
