"""Each model family against PyG and the plain export: python -m benchmarks.families"""

import io
import logging
import sys
import warnings
from contextlib import redirect_stderr, suppress
from functools import partial

import numpy as np
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.utils import to_torch_csr_tensor

import gcn_export
import gcn_runtime
from benchmarks.common import Pooled, dataset, plain_export, print_header, print_row, race, scratch
from tests import zoo

WIDTHS = ((64, 64), (64, 8))


def layers(kind, **options):
    return lambda: zoo.Layers(*(kind(a, b, **options) for a, b in WIDTHS))


def hand_written(step):
    return lambda: pyg.Sequential(
        "x, edges", [(nn.Linear(64, 64), "x -> x"), (step, "x, edges -> x")]
    )


FAMILIES = {
    "models.GCN, batch norm, JK": lambda: pyg.models.GCN(64, 64, 3, 8, norm="batch_norm", jk="cat"),
    "GCNConv on CSR": layers(pyg.GCNConv),
    "SGConv": lambda: pyg.SGConv(64, 8, K=2),
    "APPNP": lambda: pyg.Sequential(
        "x, e", [(nn.Linear(64, 8), "x -> x"), (pyg.APPNP(10, 0.1), "x, e -> x")]
    ),
    "ChebConv": layers(pyg.ChebConv, K=3),
    "TAGConv": layers(pyg.TAGConv),
    "GraphConv": layers(pyg.GraphConv),
    "SAGEConv mean": layers(pyg.SAGEConv),
    "SAGEConv mean on CSR": layers(pyg.SAGEConv),
    "SAGEConv max": layers(pyg.SAGEConv, aggr="max"),
    "GINConv": layers(
        lambda a, b: pyg.GINConv(nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Linear(b, b)))
    ),
    "GATConv": lambda: zoo.Layers(pyg.GATConv(64, 8, heads=8), pyg.GATConv(64, 8)),
    "RGCNConv": layers(pyg.RGCNConv, num_relations=4),
    "pooling": lambda: Pooled(64, 64, 64),
    "links": lambda: zoo.Links(layers(pyg.GCNConv)()),
    "index_add": hand_written(zoo.index_add),
}


def inputs_for(name):
    edges = dataset("PubMed")[0].edge_index
    nodes = int(edges.max()) + 1
    third = {
        "RGCNConv": torch.randint(4, edges.shape[1:]),
        "pooling": torch.arange(nodes) // 30,
        "links": edges[:, :20_000].flip(0),
    }
    graph = to_torch_csr_tensor(edges.flip(0)) if "CSR" in name else edges
    return [torch.randn(nodes, 64), graph, *([third[name]] if name in third else [])], edges


@torch.no_grad()
def main(only=""):
    print_header("Milliseconds, one thread", "ours", "PyG", "plain export", "fastest peer / ours")
    for name in (name for name in FAMILIES if only in name):
        model, (inputs, edges) = FAMILIES[name]().eval(), inputs_for(name)
        gcn_export.export(model, tuple(inputs), scratch() / "model.onnx")
        arrays = [tensor.numpy() for tensor in (inputs[0], edges, *inputs[2:])]
        session = gcn_runtime.load(scratch() / "model.onnx", threads=1)
        calls = {"ours": partial(session, *arrays), "PyG": partial(model, *inputs)}
        np.testing.assert_allclose(calls["ours"](), calls["PyG"](), rtol=1e-3, atol=1e-3)
        with suppress(Exception), redirect_stderr(io.StringIO()):  # It fails on some families.
            plain = partial(plain_export(model, inputs, threads=1), *arrays)
            np.testing.assert_allclose(plain(), calls["PyG"](), rtol=1e-3, atol=1e-3)
            calls["plain"] = plain
        times = race(calls, rounds=3)
        ours = times.pop("ours")
        print_row(
            name,
            ours,
            times["PyG"],
            times.get("plain", "fails"),
            f"{min(times.values()) / ours:.2f}x",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    main(*sys.argv[1:])
