"""Changes to a live graph, beside rebuilding a `Graph`: python -m benchmarks.live"""

import statistics
import time
import warnings
from functools import partial

import numpy as np
import torch

import gcn_export
import gcn_runtime
from benchmarks.common import Stack, edges_in, keep_memory, print_header, print_row, scratch

WIDTHS = (64, 64, 8)
RANDOM = np.random.default_rng(0)


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def one_edge(session, x, edges):
    """The time of `watch`, and those of a new edge with the scores of its ends, both ways."""
    start = time.perf_counter()
    live = session.watch(gcn_runtime.Graph(x, edges))
    watching, events = time.perf_counter() - start, RANDOM.integers(len(x), size=(300, 2, 1))

    def changing(edge):
        live.add_edges(edge)
        return live.predict(edge[:, 0])

    def rebuilding(edge):
        graph = gcn_runtime.Graph(x, np.concatenate([edges, edge], axis=1))
        return session.predict_nodes(graph, edge[:, 0])

    np.testing.assert_allclose(changing(events[0]), rebuilding(events[0]), atol=1e-4)
    quick = [seconds(partial(changing, edge)) for edge in events[1:]]
    slow = statistics.median(seconds(partial(rebuilding, edge)) for edge in events[:5])
    median, p95 = np.percentile(quick, [50, 95])
    return watching, 1000 * slow, 1000 * median, 1000 * p95, f"{slow / median:,.0f}x"


def changes_a_second(session, x, edges, batch, *, scored):
    """A third each of new edges, removals and new features. `scored` keeps all rows current."""
    live, scores = session.watch(gcn_runtime.Graph(x, edges)), session(x, edges)
    third, doomed = max(batch // 3, 1), RANDOM.permutation(edges, axis=1)
    done, spent = 0, 0.0
    while spent < 2 and done + third <= doomed.shape[1] // 4:
        ends, features = RANDOM.integers(len(x), size=(3, third)), x[:third] + 1
        start = time.perf_counter()
        live.add_edges(ends[:2])
        live.remove_edges(doomed[:, done : done + third])
        live.set_features(ends[2], features)
        if scored:
            rows = live.changed()
            scores[rows] = live.predict(rows)
        done, spent = done + third, spent + time.perf_counter() - start
    if scored:
        np.testing.assert_allclose(scores, session(live.snapshot()), atol=1e-3)
    return f"{3 * done / spent:,.0f}"


def main():
    example = (torch.randn(9, WIDTHS[0]), torch.randint(9, (2, 30)))
    gcn_export.export(Stack(*WIDTHS).eval(), example, scratch() / "model.onnx")
    session = gcn_runtime.load(scratch() / "model.onnx", threads=1)
    lists = {
        "1M nodes, 5M random edges": RANDOM.integers(10**6, size=(2, 5 * 10**6)),
        "Slashdot": edges_in("soc-Slashdot0902.txt.gz").numpy(),
    }
    graphs = {
        name: (RANDOM.standard_normal((edges.max() + 1, WIDTHS[0]), "f4"), edges)
        for name, edges in lists.items()
    }
    times = ("watch, s", "rebuilding, ms", "live, ms", "95th centile", "rebuilding / live")
    print_header("One new edge and its query", *times)
    for allocator in ("", ", warm allocator"):  # Rebuilding copies the features to fresh pages.
        for name, graph in graphs.items():
            print_row(name + allocator, *one_edge(session, *graph))
        keep_memory()
    batches = (3, 300, 3000, 30_000, 150_000)
    print_header("Changes a second, in batches of", *(f"{batch:,}" for batch in batches))
    for name, graph in graphs.items():
        for scored in (False, True):
            rates = (changes_a_second(session, *graph, batch, scored=scored) for batch in batches)
            print_row(name + ", every output current" * scored, *rates)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
