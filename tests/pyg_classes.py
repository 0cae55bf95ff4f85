"""Each class of PyG's `conv`, `aggr`, `pool`, `norm`, `dense` and `models`, with a call to it.

`python -m tests.pyg_classes` prints the list that ends `docs/supported.md`.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import aggr, conv, dense, models, norm, pool

W = 8
FOLDERS = (conv, aggr, pool, norm, dense, models)
TYPES = ["user", "item"]
RELATIONS = [("user", "rates", "item"), ("item", "by", "user"), ("user", "knows", "user")]
DEGREES = torch.tensor([1, 4, 6, 3, 1])


def graph(n, e):
    """Every kind of argument for `n` nodes and `e` edges, by the name that PyG gives it."""
    graphs = 2 + n % 3
    batch = torch.cat([torch.arange(graphs), torch.randint(graphs, (n - graphs,))]).sort().values
    counts = {"user": n, "item": n // 2 + 3}
    small = 3 + n % 17
    return {
        **{name: torch.randn(n, W) for name in ("x", "x_0", "z", "msg", "pos_enc")},
        **{name: torch.randn(n, 3) for name in ("pos", "normal")},
        "edge_index": torch.randint(n, (2, e)),
        "pos_edge_index": torch.randint(n, (2, e)),
        "neg_edge_index": torch.randint(n, (2, e // 2)),
        "edge_label_index": torch.randint(n, (2, e // 3)),
        "hyperedge_index": torch.stack([torch.randint(n, (e,)), torch.arange(e) % (n + 5)]),
        "edge_weight": torch.rand(e) + 0.1,
        "edge_attr": torch.randn(e, W),
        "edge_type": torch.arange(e) % 3,
        **{name: torch.arange(n) % 3 for name in ("node_type", "type_vec", "y")},
        "batch": batch,
        "index": batch,
        "u": torch.randn(graphs, W),
        "mask": torch.rand(n) < 0.7,
        "xs": [torch.randn(n, W) for _ in range(3)],
        "xs_dict": {kind: [torch.randn(c, W) for _ in range(2)] for kind, c in counts.items()},
        "x_dict": {kind: torch.randn(count, W) for kind, count in counts.items()},
        "edge_index_dict": {
            (a, name, b): torch.stack([torch.randint(counts[end], (e - k,)) for end in (a, b)])
            for k, (a, name, b) in enumerate(RELATIONS)
        },
        "dense_x": torch.randn(graphs, small, W),
        "dense_adj": (torch.rand(graphs, small, small) < 0.4).float(),
        "dense_mask": torch.rand(graphs, small) < 0.9,
    }


@dataclass(frozen=True)
class Use:
    make: Callable
    takes: str | Callable = "x edge_index"
    """The names of its arguments in `graph`, or a function of the sizes that gives them."""
    refusal: str = ""
    """If it cannot be exported: what the error says."""

    def inputs(self, n, e):
        if callable(self.takes):
            return self.takes(n, e)
        return tuple(map(graph(n, e).get, self.takes.split()))


class Calling(nn.Module):
    """For a class whose result is no tensor, or whose work is not in `forward`."""

    def __init__(self, call, make):
        super().__init__()
        self.call, self.layer = call, make()

    def forward(self, *inputs):
        return self.call(self.layer, *inputs)


def calling(call, make):
    return partial(Calling, call, make)


def mlp(*widths):
    return pyg.MLP([widths[0], W, *widths[1:]], norm=None)


def use(kind, *args, takes="x edge_index", refusal="", **options):
    def make():
        return kind(*(a() if inspect.isfunction(a) else a for a in args), **options)

    return {kind.__name__: Use(make, takes, refusal)}


def each(kinds, *args, **options):
    return {name: found for kind in kinds for name, found in use(kind, *args, **options).items()}


def coarsened(layer, x, edge_index, batch):
    x, edge_index, _, batch, *_ = layer(x, edge_index, batch=batch)
    return pyg.global_add_pool(x, batch), pyg.global_add_pool(
        x[edge_index[0]], batch[edge_index[1]], batch.max() + 1
    )


def on_nodes(count, names):
    return lambda n, e: tuple(map(graph(count, e).get, names.split()))


def mesh(n, e):
    targets = torch.arange(n).repeat_interleave(4)
    return torch.randn(n, W), torch.stack([torch.randint(n, (4 * n,)), targets])


def events(n, e):
    count, history = 3 + n % 5, e // 4
    data = Data(
        sub=torch.randint(20, (count,)),
        obj=torch.randint(20, (count,)),
        rel=torch.randint(4, (count,)),
    )
    for side in ("h_sub", "h_obj"):
        data[side] = torch.randint(20, (history,))
        data[f"{side}_t"] = torch.arange(history) % 3
        data[f"{side}_batch"] = torch.arange(history) % count
    return (data,)


def encodable(n, e):
    parts = graph(n, e)
    labels = {"y": torch.zeros(n, 2), "y_graph": torch.zeros(len(parts["u"]), 2)}
    return (Data(parts["x"], parts["edge_index"], batch=parts["batch"], **labels),)


def ranked_pairs(n, e):
    ranks = (torch.rand(n, n) * (torch.rand(n, n) < 0.2)).to_sparse()
    return torch.randint(n, (2, 7)), torch.randn(n, W), torch.randint(n, (2, e)), ranks


class Encoder(nn.Module):
    def __init__(self, results=1):
        super().__init__()
        self.convs = nn.ModuleList(pyg.GCNConv(W, 4) for _ in range(results))

    def forward(self, x, edge_index):
        results = tuple(layer(x, edge_index) for layer in self.convs)
        return results if len(results) > 1 else results[0]


class Update(nn.Module):
    """The edge, node or global model of a `MetaLayer`."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.mlp = kind, mlp(2 * W, W)

    def forward(self, a, b, edge_attr, u, batch):
        if self.kind == "edge":
            return self.mlp(torch.cat([a - b + edge_attr, u[batch]], 1))
        if self.kind == "node":
            return self.mlp(
                torch.cat([a + pyg.global_mean_pool(edge_attr, b[1], len(a)), u[batch]], 1)
            )
        return self.mlp(torch.cat([u, pyg.global_mean_pool(a, batch)], 1))


def encoded(layer, x, edge_index, pairs):
    return layer.decode(layer.encode(x, edge_index), pairs)


WEIGHTED, ATTRIBUTED = "x edge_index edge_weight", "x edge_index edge_attr"
TYPED, BATCHED = "x edge_index edge_type", "x edge_index batch"
HETERO, DENSE = "x_dict edge_index_dict", "dense_x dense_adj dense_mask"
LINKS = "x edge_index edge_label_index"
PNA = {
    "aggregators": ["mean", "max", "std"],
    "scalers": ["identity", "amplification"],
    "deg": DEGREES,
}

USES = {
    **use(conv.SimpleConv, "mean", "self_loop"),
    **each(
        [conv.GCNConv, conv.GraphConv, conv.TAGConv, conv.SGConv, conv.LEConv], W, 4, takes=WEIGHTED
    ),
    **each([conv.ARMAConv, conv.MixHopConv], W, 4, takes=WEIGHTED),
    **each([conv.SAGEConv, conv.ResGatedGraphConv, conv.MFConv, conv.ClusterGCNConv], W, 4),
    **each(
        [conv.GATConv, conv.GATv2Conv, conv.TransformerConv],
        W,
        4,
        heads=2,
        edge_dim=W,
        takes=ATTRIBUTED,
    ),
    **each([conv.FeaStConv, conv.SuperGATConv, conv.GeneralConv], W, 4, heads=2),
    **use(conv.ChebConv, W, 4, 3, takes=WEIGHTED),
    **use(conv.GatedGraphConv, W, 2),
    **each([conv.AGNNConv, conv.LGConv, conv.WLConvContinuous]),
    **use(conv.GINConv, lambda: mlp(W, 4)),
    **use(conv.GINEConv, lambda: mlp(W, 4), takes=ATTRIBUTED),
    **use(conv.SSGConv, W, 4, 0.1, 2),
    **use(conv.APPNP, 3, 0.1),
    **each([conv.RGCNConv, conv.FastRGCNConv, conv.RGATConv, conv.FiLMConv], W, 4, 3, takes=TYPED),
    **use(conv.SignedConv, W, 4, True, takes="x pos_edge_index neg_edge_index"),
    **use(conv.DNAConv, W, 2, takes=lambda n, e: (torch.randn(n, 3, W), torch.randint(n, (2, e)))),
    **use(conv.PointNetConv, lambda: mlp(W + 3, 4), takes="x pos edge_index"),
    **use(conv.PPFConv, lambda: mlp(W + 4, 4), takes="x pos normal edge_index"),
    **use(conv.PointTransformerConv, W, 4, takes="x pos edge_index"),
    **use(
        conv.PointGNNConv,
        lambda: mlp(W, 3),
        lambda: mlp(W + 3, 4),
        lambda: mlp(4, W),
        takes="x pos edge_index",
    ),
    **use(conv.GMMConv, W, 4, W, 3, takes=ATTRIBUTED),
    **use(conv.NNConv, W, 4, lambda: mlp(W, 4 * W), takes=ATTRIBUTED),
    **use(conv.CGConv, W, W, takes=ATTRIBUTED),
    **use(conv.EdgeConv, lambda: mlp(2 * W, 4)),
    **use(conv.HypergraphConv, W, 4, takes="x hyperedge_index"),
    **use(conv.PNAConv, W, 4, **PNA),
    **use(conv.GENConv, W, W, takes=ATTRIBUTED),
    **use(conv.GCN2Conv, W, 0.1, takes="x x_0 edge_index"),
    **use(conv.FAConv, W, takes="x x_0 edge_index"),
    **use(conv.WLConv, takes="y edge_index", refusal="plain number"),
    **use(conv.EGConv, W, 8, ["symnorm", "max"], 2),
    **use(conv.PDNConv, W, 4, W, 4, takes=ATTRIBUTED),
    **each([conv.HGTConv, conv.HANConv], W, 4, (TYPES, RELATIONS), heads=2, takes=HETERO),
    **use(conv.HeteroConv, lambda: {r: pyg.SAGEConv(W, 4) for r in RELATIONS}, takes=HETERO),
    **use(conv.HEATConv, W, 4, 3, 3, 4, W, 4, takes="x edge_index node_type edge_type edge_attr"),
    **use(conv.GPSConv, W, lambda: pyg.GCNConv(W, W), 2, takes=BATCHED),
    **use(conv.AntiSymmetricConv, W),
    **use(conv.DirGNNConv, lambda: pyg.SAGEConv(W, 4)),
    **use(conv.MeshCNNConv, W, 4, takes=mesh),
    **each(
        [aggr.SumAggregation, aggr.MeanAggregation, aggr.MaxAggregation, aggr.MinAggregation],
        takes="x index",
    ),
    **each([aggr.MulAggregation, aggr.VarAggregation, aggr.StdAggregation], takes="x index"),
    **each([aggr.MedianAggregation, aggr.VariancePreservingAggregation], takes="x index"),
    **each([aggr.SoftmaxAggregation, aggr.PowerMeanAggregation], 2.0, True, takes="x index"),
    **use(aggr.MultiAggregation, ["mean", "max", "std"], takes="x index"),
    **use(aggr.QuantileAggregation, [0.25, 0.75], takes="x index"),
    **each([aggr.LSTMAggregation, aggr.GRUAggregation], W, 4, takes="x index"),
    **each([aggr.Set2Set, aggr.GraphMultisetTransformer], W, 2, takes="x index"),
    **use(
        aggr.DegreeScalerAggregation,
        ["mean"],
        ["identity", "attenuation"],
        DEGREES,
        takes="x index",
    ),
    **use(aggr.LCMAggregation, W, 4, takes="x index", refusal="plain Python number"),
    **use(aggr.SortAggregation, 5, takes="x index"),
    **use(aggr.AttentionalAggregation, lambda: mlp(W, 1), takes="x index"),
    **use(aggr.EquilibriumAggregation, W, 4, [8], takes="x index", refusal="autograd"),
    **use(aggr.MLPAggregation, W, 4, 6, num_layers=1, takes="x index"),
    **use(aggr.DeepSetsAggregation, lambda: mlp(W, W), lambda: mlp(W, 4), takes="x index"),
    **use(aggr.SetTransformerAggregation, W, heads=2, takes="x index"),
    **use(aggr.PatchTransformerAggregation, W, 4, 2, 8, takes="x index"),
    "TopKPooling": Use(calling(coarsened, partial(pool.TopKPooling, W)), BATCHED),
    "SAGPooling": Use(calling(coarsened, partial(pool.SAGPooling, W)), BATCHED),
    "ASAPooling": Use(calling(coarsened, partial(pool.ASAPooling, W)), BATCHED),
    "EdgePooling": Use(
        calling(lambda f, *a: f(*a)[0], partial(pool.EdgePooling, W)), BATCHED, refusal="Python"
    ),
    "ClusterPooling": Use(
        calling(lambda f, *a: f(*a)[0], partial(pool.ClusterPooling, W)), BATCHED, refusal="numpy"
    ),
    **use(pool.MemPooling, W, 4, 2, 3, takes="x batch"),
    **use(norm.BatchNorm, W, takes="x"),
    **each([norm.InstanceNorm, norm.LayerNorm, norm.GraphNorm], W, takes="x batch"),
    **each([norm.GraphSizeNorm, norm.PairNorm, norm.MeanSubtractionNorm], takes="x batch"),
    **each([norm.HeteroBatchNorm, norm.HeteroLayerNorm], W, 3, takes="x type_vec"),
    **use(norm.MessageNorm, takes="x msg"),
    **use(norm.DiffGroupNorm, W, 3, takes="x"),
    **use(dense.Linear, W, 4, takes="x"),
    **use(dense.HeteroLinear, W, 4, 3, takes="x type_vec"),
    **use(dense.HeteroDictLinear, W, 4, TYPES, takes="x_dict"),
    **each(
        [dense.DenseGCNConv, dense.DenseGraphConv, dense.DenseSAGEConv, dense.DenseGATConv],
        W,
        4,
        takes=DENSE,
    ),
    **use(dense.DenseGINConv, lambda: mlp(W, 4), takes=DENSE),
    **use(dense.DMoNPooling, W, 3, takes=DENSE),
    **use(models.MLP, [W, 6, 4], takes="x"),
    **each([models.GCN, models.GraphSAGE, models.GIN, models.GAT, models.EdgeCNN], W, 6, 2),
    **use(models.PNA, W, 6, 2, **PNA),
    **use(models.PMLP, W, 6, 4, 2),
    **use(models.JumpingKnowledge, "lstm", W, 3, takes="xs"),
    **use(models.HeteroJumpingKnowledge, TYPES, "max", takes="xs_dict"),
    **use(
        models.MetaLayer,
        *(lambda k=k: Update(k) for k in ("edge", "node", "global")),
        takes="x edge_index edge_attr u batch",
    ),
    **use(
        models.DeepGraphInfomax,
        4,
        lambda: Encoder(),
        partial(lambda z, *_: z.mean(0).sigmoid()),
        partial(lambda x, edges: (x.flip(0), edges)),
    ),
    **use(models.InnerProductDecoder, takes="z edge_index"),
    "GAE": Use(calling(encoded, lambda: models.GAE(Encoder())), LINKS),
    "VGAE": Use(calling(encoded, lambda: models.VGAE(Encoder(2))), LINKS),
    "ARGA": Use(calling(encoded, lambda: models.ARGA(Encoder(), mlp(4, 1))), LINKS),
    "ARGVA": Use(calling(encoded, lambda: models.ARGVA(Encoder(2), mlp(4, 1))), LINKS),
    **use(models.SignedGCN, W, 6, 2, takes="x pos_edge_index neg_edge_index"),
    **use(models.RENet, 20, 4, 6, 3, takes=events),
    **use(models.GraphUNet, W, 6, 4, 2),
    **use(models.GPSENodeEncoder, 12, W, 4, W, True, takes="x pos_enc"),
    **use(
        models.DeepGCNLayer, lambda: pyg.GENConv(W, W), lambda: nn.LayerNorm(W), lambda: nn.ReLU()
    ),
    **use(
        models.TGNMemory,
        30,
        4,
        6,
        5,
        lambda: models.tgn.IdentityMessage(4, 6, 5),
        lambda: models.tgn.LastAggregator(),
        takes=lambda n, e: (torch.randint(30, (n,)),),
    ),
    **use(
        models.LabelPropagation,
        3,
        0.9,
        takes=lambda n, e: (torch.rand(n, 3), torch.randint(n, (2, e)), torch.rand(n) < 0.6),
    ),
    "CorrectAndSmooth": Use(
        calling(
            lambda f, y, mask, e: f.smooth(y.softmax(1), y[mask].abs(), mask, e),
            partial(models.CorrectAndSmooth, 2, 0.5, 2, 0.5),
        ),
        "x mask edge_index",
    ),
    **use(models.AttentiveFP, W, 6, 2, W, 2, 2, takes="x edge_index edge_attr batch"),
    **use(models.RECT_L, W, 6),
    **use(models.LINKX, 30, W, 6, 4, 2, takes=on_nodes(30, "x edge_index")),
    **use(models.LightGCN, 30, 6, 2, takes=on_nodes(30, "edge_index edge_label_index")),
    **use(models.MaskLabel, 3, W, takes="x y mask"),
    **use(models.GroupAddRev, lambda: pyg.GCNConv(W // 2, W // 2), num_groups=2),
    **use(models.NeuralFingerprint, W, 6, 4, 2, takes=BATCHED),
    **each([models.SGFormer, models.Polynormer], W, 6, 4, takes=BATCHED),
    **use(models.ARLinkPredictor, W, 6),
    **use(
        models.MetaPath2Vec,
        lambda: graph(30, 90)["edge_index_dict"],
        W,
        RELATIONS[:2],
        2,
        2,
        num_nodes_dict={"user": 30, "item": 18},
        takes=lambda n, e: ("user", torch.randint(30, (n,))),
    ),
    **use(
        models.GPSE, W, 4, 8, "resgatedgcnconv", 1, 2, 2, 2, 2, virtual_node=False, takes=encodable
    ),
    **use(models.LPFormer, W, 4, takes=ranked_pairs, refusal="sparse"),
}

NOT_RUN = {
    "need a further native package": """
        CuGraphSAGEConv CuGraphGATConv CuGraphRGCNConv FusedGATConv GravNetConv SplineConv XConv
        DynamicEdgeConv PANConv PANPooling Node2Vec SchNet DimeNet DimeNetPlusPlus
        GNNFF ViSNet
    """,
    "are base classes": "MessagePassing Aggregation",
}


def classes_in(folder):
    found = (getattr(folder, name) for name in folder.__all__)
    return [
        each.__name__ for each in found if inspect.isclass(each) and issubclass(each, nn.Module)
    ]


def listing():
    lines = ["| Folder | Right | Refused |", "| --- | --- | --- |"]
    for folder in FOLDERS:
        names = [name for name in classes_in(folder) if name in USES]
        cells = [
            ", ".join(f"`{name}`" for name in sorted(names) if bool(USES[name].refusal) == refused)
            for refused in (False, True)
        ]
        lines.append(f"| `{folder.__name__.rpartition('.')[2]}` | {' | '.join(cells)} |")
    right = sum(not each.refusal for each in USES.values())
    lines += ["", f"That is {right} of {len(USES)}. The sweep leaves out these:", ""]
    for reason, names in NOT_RUN.items():
        lines.append(
            f"- {', '.join(f'`{name}`' for name in sorted(names.split()))}, which {reason}."
        )
    return "\n".join(lines)


if __name__ == "__main__":
    print(listing())
