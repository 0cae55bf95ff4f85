"""Each model family against PyG and the plain export: python -m benchmarks.families"""

import io
import logging
import sys
import warnings
from contextlib import redirect_stderr, suppress
from functools import partial

import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.utils._pytree import tree_map
from torch_geometric.utils import to_torch_csr_tensor

import gcn_export
import gcn_runtime
from benchmarks.common import (
    Pooled,
    dataset,
    keep_memory,
    plain_export,
    print_header,
    print_row,
    race,
    scratch,
)
from tests import zoo

WIDTHS = ((64, 64), (64, 8))
TYPES = ["even", "odd"]
METADATA = TYPES, [(source, "to", target) for source in TYPES for target in TYPES]


def layers(kind, **options):
    return lambda: zoo.Layers(*(kind(a, b, **options) for a, b in WIDTHS))


def hand_written(step):
    return lambda: pyg.Sequential(
        "x, edges", [(nn.Linear(64, 64), "x -> x"), (step, "x, edges -> x")]
    )


class TwoSageLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = (pyg.SAGEConv(*widths) for widths in WIDTHS)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


class Readout(nn.Module):
    def __init__(self, layer, read=lambda layer, h, edge_index, batch: layer(h, batch)):
        super().__init__()
        self.conv, self.layer, self.read = pyg.GCNConv(64, 64), layer, read

    def forward(self, x, edge_index, batch):
        return self.read(self.layer, self.conv(x, edge_index), edge_index, batch)


def coarsened(layer, h, edge_index, batch):
    h, _, _, batch, *_ = layer(h, edge_index, batch=batch)
    return pyg.global_mean_pool(h, batch)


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
    "h[src] / 100": hand_written(
        lambda h, e: torch.zeros_like(h).index_add(0, e[1], h[e[0]] / 100)
    ),
    "GATv2Conv": lambda: zoo.Layers(pyg.GATv2Conv(64, 8, heads=8), pyg.GATv2Conv(64, 8)),
    "TransformerConv": lambda: pyg.TransformerConv(64, 8, heads=8),
    "GINEConv": lambda: pyg.GINEConv(nn.Linear(64, 64), edge_dim=4),
    "CGConv": lambda: pyg.CGConv(64, 4, batch_norm=True),
    "PNAConv": lambda: pyg.PNAConv(
        64, 32, ["mean", "max"], ["identity"], torch.ones(3), edge_dim=4
    ),
    "EdgeConv": lambda: pyg.EdgeConv(pyg.MLP([128, 64, 64])),
    "ResGatedGraphConv": layers(pyg.ResGatedGraphConv),
    "to_hetero SAGEConv": lambda: pyg.to_hetero(TwoSageLayers(), METADATA),
    "HANConv": lambda: pyg.HANConv(64, 64, METADATA, heads=4),
    "HGTConv": lambda: pyg.HGTConv(64, 64, METADATA, heads=4),
    "LightGCN": lambda: pyg.LightGCN(19_717, 64, 3),
    "LightGCN, fixed graph": lambda: pyg.LightGCN(19_717, 64, 3),
    "TopKPooling": lambda: Readout(pyg.TopKPooling(64), coarsened),
    "SortAggregation": lambda: Readout(pyg.aggr.SortAggregation(20)),
    "MedianAggregation": lambda: Readout(pyg.aggr.MedianAggregation()),
    "GRUAggregation": lambda: Readout(pyg.aggr.GRUAggregation(64, 64)),
    "SetTransformerAggregation": lambda: Readout(pyg.aggr.SetTransformerAggregation(64)),
}


def inputs_for(name, model):
    edges = dataset("PubMed")[0].edge_index
    x = torch.randn(int(edges.max()) + 1, 64)
    batch, pairs = torch.arange(len(x)) // 30, edges[:, :20_000].flip(0)
    if "LightGCN" in name:
        return edges, pairs
    if "hetero" in name or isinstance(model, pyg.HANConv | pyg.HGTConv):
        kinds = 2 * (edges[0] % 2) + edges[1] % 2
        relations = {key: edges[:, kinds == n] // 2 for n, key in enumerate(METADATA[1])}
        return {key: x[n::2].clone() for n, key in enumerate(TYPES)}, relations
    third = {
        "RGCNConv": [torch.randint(4, edges.shape[1:])],
        **{kind: [torch.randn(edges.size(1), 4)] for kind in ("GINEConv", "CGConv", "PNAConv")},
        "pooling": [batch],
        "links": [pairs],
    }
    graph = to_torch_csr_tensor(edges.flip(0)) if "CSR" in name else edges
    return x, graph, *third.get(name, [batch] * isinstance(model, Readout))


def as_array(tensor):
    return (tensor.to_sparse_coo().indices().flip(0) if tensor.is_sparse_csr else tensor).numpy()


def assert_alike(got, expected):
    torch.testing.assert_close(tree_map(torch.tensor, got), expected, rtol=1e-3, atol=1e-3)


@torch.no_grad()
def main(*only):
    print_header(
        "Milliseconds, one thread",
        "ours",
        "operators",
        "PyG",
        "plain export",
        "fastest peer / ours",
    )
    for name in (name for name in FAMILIES if not only or any(part in name for part in only)):
        model, is_fixed = FAMILIES[name]().eval(), "fixed" in name
        inputs = inputs_for(name, model)
        gcn_export.export(model, inputs, scratch() / "model.onnx", fixed_graph=is_fixed)
        arrays = tree_map(as_array, inputs)
        calls = {"PyG": partial(model, *inputs)}
        for engine in ("auto", "onnx"):
            session = gcn_runtime.load(scratch() / "model.onnx", threads=1, engine=engine)
            calls[engine] = partial(session, *arrays[is_fixed:])
            assert_alike(calls[engine](), calls["PyG"]())
        if is_fixed:  # PyG may propagate beforehand too.
            rows, (users, items) = model.get_embedding(inputs[0]), inputs[1]
            calls["PyG"] = lambda: (rows[users] * rows[items]).sum(1)  # noqa: B023
        with suppress(Exception), redirect_stderr(io.StringIO()):  # It fails on some families.
            plain = partial(plain_export(model, inputs, threads=1), *arrays)
            assert_alike(plain(), calls["PyG"]())
            calls["plain"] = plain
        times = race(calls, rounds=3)
        ours, operators = times.pop("auto"), times.pop("onnx")
        ratio = f"{min(times.values()) / ours:.2f}x"
        print_row(name, ours, operators, times["PyG"], times.get("plain", "fails"), ratio)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    keep_memory()
    main(*sys.argv[1:])
