"""The runtime against every peer, on unmodified PyG models: python -m benchmarks.speed"""

import copy
import itertools
import json
import logging
import statistics
import warnings
from functools import partial

import click
import numpy as np
import torch
from torch_geometric.data import Batch
from torch_geometric.utils import to_torch_csr_tensor

import gcn_export
import gcn_runtime
from benchmarks.common import (
    Stack,
    dataset,
    edges_in,
    keep_memory,
    plain_export,
    print_header,
    print_row,
    race,
    scratch,
)

GRAPHS = {
    "molecule": lambda: dataset("MUTAG")[0].edge_index,
    "64 proteins": lambda: Batch.from_data_list(list(dataset("ENZYMES")[:64])).edge_index,
    "METR-LA": lambda: edges_in("metr_la_adj.npz"),
    "Cora": lambda: dataset("Cora")[0].edge_index,
    "CiteSeer": lambda: dataset("CiteSeer")[0].edge_index,
    "Bitcoin": lambda: edges_in("soc-sign-bitcoinalpha.csv"),
    "PubMed": lambda: dataset("PubMed")[0].edge_index,
    "BlogCatalog": lambda: edges_in("blogcatalog_edges.csv", undirected=True),
    "Slashdot": lambda: edges_in("soc-Slashdot0902.txt.gz"),
}
CASES = (
    ("molecule", (7, 16, 2), False),
    ("molecule", (16, 16, 16), True),
    ("molecule", (7, 64, 64, 64), False),
    ("64 proteins", (21, 128, 128, 6), False),
    ("METR-LA", (12, 64, 64, 3), True),
    ("Cora", (1433, 16, 7), False),
    ("Cora", (16, 16, 7), True),
    ("CiteSeer", (3703, 256, 6), False),
    ("Bitcoin", (32, 32, 32, 2), True),
    ("PubMed", (500, 16, 3), False),
    ("PubMed", (500, 128, 128, 3), False),
    ("BlogCatalog", (16, 16, 16), False),
    ("BlogCatalog", (128, 256, 39), True),
    ("Slashdot", (16, 16, 16), True),
    ("Slashdot", (64, 64, 64, 8), False),
)
OURS = ("ours", "same Graph", "operators")
"""The default engine; a default file on a `Graph` that it has met; and engine="onnx"."""
PEERS = ("PyG edges", "PyG CSR", "compiled edges", "compiled CSR", "plain export")


def contenders(model, inputs, files, fixed, threads, compiled):
    """Each starts from the same edge list; with a fixed graph, each may prepare as it likes."""
    x, edges, *weights = inputs
    arrays = [tensor.numpy() for tensor in inputs]

    def as_csr():
        return to_torch_csr_tensor(edges.flip(0), *weights, size=len(x))

    def prepared(*graph):
        private = copy.deepcopy(model)
        for conv in private.convs:
            conv.cached = fixed
        private(x, *graph)
        return private

    matrix = as_csr()
    on_edges, on_csr = prepared(edges, *weights), prepared(matrix)
    csr = (lambda: matrix) if fixed else as_csr
    load, given = partial(gcn_runtime.load, threads=threads), arrays[: 1 if fixed else None]
    calls = {
        "ours": partial(load(files[fixed]), *given),
        "operators": partial(load(files[fixed], engine="onnx"), *given),
        "PyG edges": partial(on_edges, *inputs),
        "PyG CSR": lambda: on_csr(x, csr()),
        "plain export": partial(plain_export(on_edges, inputs, threads), *arrays),
    }
    if fixed:
        calls["same Graph"] = partial(load(files[False]), gcn_runtime.Graph(*arrays))
    if threads > 1:
        calls["ours on one"] = partial(load(files[fixed], threads=1), *given)
    if compiled:
        torch.compiler.reset()
        torch._dynamo.config.suppress_errors = True  # It trips over CSR; such frames run eagerly.
        compiled_csr = torch.compile(on_csr)
        calls["compiled edges"] = partial(torch.compile(on_edges), *inputs)
        calls["compiled CSR"] = lambda: compiled_csr(x, csr())
    return calls


def dense_products(model, x, threads):
    """The floor: the same weights with no graph at all, in ONNX Runtime."""
    chain = torch.nn.Sequential(*(conv.lin for conv in model.convs))
    return partial(plain_export(chain, [x], threads), x.numpy())


def measure(graph, widths, weighted, settings, thread_counts, compiled):
    torch.manual_seed(0)
    edges, model = GRAPHS[graph](), Stack(*widths).eval()
    x = torch.randn(int(edges.max()) + 1, widths[0])
    inputs = [x, edges, *[torch.rand(edges.size(1)) + 0.1] * weighted]
    files = {fixed: scratch() / f"{fixed}.onnx" for fixed in {False, *settings}}
    for fixed, path in files.items():
        example = (
            inputs if fixed else [x[:9], torch.randint(9, (2, 30)), *[torch.rand(30)] * weighted]
        )
        gcn_export.export(model, tuple(example), path, fixed_graph=fixed)
    case, expected = f"{graph} {'-'.join(map(str, widths))}{' weighted' * weighted}", model(*inputs)
    for fixed, threads in itertools.product(settings, thread_counts):
        torch.set_num_threads(threads)
        calls = contenders(model, inputs, files, fixed, threads, compiled)
        for name, call in calls.items():
            np.testing.assert_allclose(call(), expected, rtol=1e-3, atol=1e-4, err_msg=name)
        calls["dense products"] = dense_products(model, x, threads)
        times = race(calls, rounds=7, pause=0.05 * (threads > 1))
        best = min(times[peer] for peer in PEERS if peer in times)
        ratios = {name: best / times[name] for name in OURS if name in times}
        click.echo(f"{case}, {fixed=}, {threads} thread(s): {ratios['ours']:.2f}x", err=True)
        yield {"case": case, "fixed": fixed, "threads": threads, "ratios": ratios, **times}


def show(rows):
    columns = [name for name in (*OURS, "ours on one", *PEERS, "dense products") if name in rows[0]]
    print_header("Milliseconds", *columns, "fastest peer / ours")
    for row in rows:
        print_row(row["case"], *(row[name] for name in columns), f"{row['ratios']['ours']:.2f}x")
    print()
    for name in rows[0]["ratios"]:
        ratios = [row["ratios"][name] for row in rows]
        mean = statistics.geometric_mean(ratios)
        print(f"{name}: geometric mean {mean:.2f}x, worst {min(ratios):.2f}x")


@click.command()
@click.option("--only", default="", help="Run only the graphs whose name holds this.")
@click.option(
    "--setting", type=click.Choice(["new", "fixed"]), multiple=True, default=["new", "fixed"]
)
@click.option("--threads", type=int, multiple=True, default=[1, 2])
@click.option("--compile/--no-compile", "compiled", default=True, help="Race torch.compile too.")
@click.option("--save", type=click.File("w"), help="Also write the rows as JSON, for the chart.")
@torch.no_grad()
def main(only, setting, threads, compiled, save):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    keep_memory()
    settings, cases = [name == "fixed" for name in setting], [c for c in CASES if only in c[0]]
    results = [row for case in cases for row in measure(*case, settings, threads, compiled)]
    for fixed, count in itertools.product(settings, threads):
        print(f"\n## {'Fixed graph' if fixed else 'New graph each call'}, {count} thread(s)")
        show([row for row in results if (row["fixed"], row["threads"]) == (fixed, count)])
    if save:
        json.dump(results, save)


if __name__ == "__main__":
    main()
