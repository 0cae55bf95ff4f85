"""Queries, packs, large graphs, start-up and int8: python -m benchmarks.runtime [PART...]"""

import compileall
import itertools
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch_geometric.nn as pyg
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

import gcn_export
import gcn_runtime
from benchmarks.common import (
    Pooled,
    Stack,
    dataset,
    edges_in,
    keep_memory,
    print_header,
    print_row,
    pyg_root,
    race,
    scratch,
)
from gcn_export.cli.training import datasets, deployment, tasks
from tests.molecules import VirtualNodeGCN, with_categories

ENGINES = ("auto", "onnx")
RANDOM = np.random.default_rng(0)


def exported(model, example=None):
    example = example or (torch.randn(9, model.convs[0].in_channels), torch.randint(9, (2, 30)))
    gcn_export.export(model.eval(), example, scratch() / "model.onnx")
    return {
        name: gcn_runtime.load(scratch() / "model.onnx", threads=1, engine=name) for name in ENGINES
    }


def queries():
    sessions = exported(Stack(64, 64, 8))
    print_header(
        "Queries, 64-64-8, ms",
        "whole pass",
        "first query",
        "median query",
        "95th centile",
        "whole / median",
    )
    graphs = {
        "1M nodes, 5M random edges": RANDOM.integers(10**6, size=(2, 5 * 10**6)),
        "Slashdot": edges_in("soc-Slashdot0902.txt.gz"),
    }
    for (name, edges), (engine, session) in itertools.product(graphs.items(), sessions.items()):
        graph = gcn_runtime.Graph(RANDOM.standard_normal((int(edges.max()) + 1, 64), "f4"), edges)
        whole, times = session(graph), []
        for node in np.random.default_rng(1).integers(graph.num_nodes, size=200):
            start = time.perf_counter()
            answer = session.predict_nodes(graph, [node])
            times.append(1000 * (time.perf_counter() - start))
            np.testing.assert_allclose(answer[0], whole[node], atol=1e-4)
        full, (median, slow) = (
            race({"": partial(session, graph)}, rounds=3)[""],
            np.percentile(times[1:], [50, 95]),
        )
        print_row(f"{name}, {engine}", full, times[0], median, slow, f"{full / median:,.0f}x")


def packs():
    graphs = list(dataset("NCI1"))
    model = Pooled(graphs[0].num_features, 64, 64, 64).eval()
    race_packs("37-64-64-64", model, graphs, lambda b: model(b.x, b.edge_index, b.batch))
    model = VirtualNodeGCN(width=128, layers=3).eval()
    molecules = [with_categories(graph.edge_index, graph.num_nodes) for graph in graphs]
    race_packs("a virtual node", model, molecules, model)


def race_packs(title, model, graphs, on_batch):
    session, operators = exported(model, Batch.from_data_list(graphs[:8])).values()

    def in_pyg(size):
        return torch.cat([on_batch(batch) for batch in DataLoader(graphs, size)])

    ours = [
        gcn_runtime.Graph(g.x, g.edge_index, extras={k: g[k] for k in ["edge_attr"] if k in g})
        for g in graphs
    ]
    calls = {
        "ours, from Graph": lambda: np.concatenate(list(session.predict_many(ours))),
        "ours, from Data": lambda: np.concatenate(list(session.predict_many(graphs))),
        "ours, from Graph, onnx": lambda: np.concatenate(list(operators.predict_many(ours))),
        **{f"PyG, batches of {size}": partial(in_pyg, size) for size in (32, 128, 512, 4110)},
    }
    expected = in_pyg(512)
    for call in calls.values():
        np.testing.assert_allclose(call(), expected, atol=1e-5 * float(expected.abs().max()))
    times = race(calls, rounds=5)
    best = min(time for name, time in times.items() if "PyG" in name)
    print_header(f"All of NCI1, {title}", "ms", "best PyG / this")
    for name, milliseconds in times.items():
        print_row(name, milliseconds, f"{best / milliseconds:.2f}x")


def in_new_process(script, *arguments):
    """The seconds and the peak MiB of a Python script."""
    script += (
        "\nprint(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1])"
    )
    environment, start = {**os.environ, "OMP_NUM_THREADS": "1"}, time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        cwd=scratch(),
        env=environment,
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - start, int(done.stdout.split()[-1]) / 1024


def large():
    exported(Stack(128, 128, 16))
    print_header("gcn-runtime run, 128-128-16", "seconds", "peak MiB")
    for nodes in (10**5, 10**6):
        np.save(scratch() / "x.npy", RANDOM.standard_normal((nodes, 128), "f4"))
        np.savez(scratch() / "edges.npz", edge_index=RANDOM.integers(nodes, size=(2, 20 * nodes)))
        script = "from gcn_runtime.cli import main; main(standalone_mode=False)"
        words = "run model.onnx edges.npz --features x.npy -o scores.npy --threads 1"
        for engine in ENGINES:
            figures = in_new_process(script, *words.split(), "--engine", engine)
            print_row(f"{nodes:,} nodes, {20 * nodes:,} edges, {engine}", *figures)


def messages():
    layers = {
        "GCNConv": pyg.GCNConv(128, 128),
        "GATv2Conv": pyg.GATv2Conv(128, 32, heads=4),
        "EdgeConv": pyg.EdgeConv(torch.nn.Linear(256, 128)),
    }
    print_header("50,000 nodes, width 128, peak MiB", "500,000 edges", "2,000,000 edges")
    script = (
        "import numpy as np, gcn_runtime; random = np.random.default_rng(0)\n"
        "x, edges = random.random((50_000, 128), 'f4'), random.integers(50_000, size=(2, {}))\n"
        "gcn_runtime.load('model.onnx', threads=1, engine={!r})(x, edges)"
    )
    for name, layer in layers.items():
        exported(layer, (torch.randn(9, 128), torch.randint(9, (2, 30))))
        for engine in ENGINES:
            peaks = (in_new_process(script.format(n, engine))[1] for n in (500_000, 2_000_000))
            print_row(f"{name}, {engine}", *peaks)


LOAD = "import numpy as np; x, edges = np.load('cora.npz').values()\n"
FIRST_ANSWERS = {
    **{
        f"gcn_runtime, {name}": LOAD
        + f"from gcn_runtime import load; load('model.onnx', threads=1, engine={name!r})(x, edges)"
        for name in ENGINES
    },
    "PyG": LOAD
    + """import torch; from torch_geometric.nn import GCNConv
convs = torch.nn.ModuleList([GCNConv(1433, 16), GCNConv(16, 7)])
convs.load_state_dict(torch.load('w.pt'))
x, edges = torch.from_numpy(x), torch.from_numpy(edges)
with torch.no_grad(): convs[1](convs[0](x, edges).relu(), edges)""",
    "import gcn_runtime": "import gcn_runtime",
    "gcn-export --help": "from gcn_export.cli import main; main(['--help'], standalone_mode=False)",
}


def startup():
    cora, model = dataset("Cora")[0], Stack(1433, 16, 7)
    start = time.perf_counter()
    exported(model, (cora.x, cora.edge_index))
    print(f"\nExport and verification on Cora: {time.perf_counter() - start:.1f} s")
    torch.save(model.convs.state_dict(), scratch() / "w.pt")
    np.savez(scratch() / "cora.npz", x=cora.x, edge_index=cora.edge_index)
    compileall.compile_dir(Path(gcn_runtime.__file__).parent, quiet=1)  # As pip does for PyG.
    runs = [[in_new_process(script) for script in FIRST_ANSWERS.values()] for _ in range(7)]
    print_header("Process start to first Cora answer", "seconds", "peak MiB")
    for name, medians in zip(FIRST_ANSWERS, np.median(runs, axis=0), strict=True):
        print_row(name, *medians)


def precision():
    print_header("int8 beside float32", "weight bytes", "file bytes", "labels kept", "time")
    for name in datasets.PLANETOID:
        data = datasets.named_dataset(name, pyg_root(name), "node")
        with torch.enable_grad():
            outcome = tasks.TASKS["node"].train(
                data, recipe=deployment.recipe_for("node", data), seed=0
            )
        calls = {}
        for form in ("fp32", "int8"):
            path = scratch() / f"{form}.onnx"
            report = gcn_export.export(
                outcome.trained.model,
                outcome.example,
                path,
                normalize_features="row",
                precision=form,
            )
            calls[form] = partial(gcn_runtime.load(path, threads=1), outcome.example)
        gate = report.compression
        shares = [
            f"{each['int8'] / each['fp32']:.0%}"
            for each in (gate.weight_bytes, gate.file_bytes, race(calls, rounds=21))
        ]
        print_row(name, *shares[:2], f"{gate.agreement:.2%}", shares[2])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    keep_memory()
    every = queries, packs, large, messages, startup, precision
    parts = {part.__name__: part for part in every}
    with torch.no_grad():
        for name in sys.argv[1:] or parts:
            parts[name]()
