"""Models as users write them, each with a way to make inputs of any size."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.nn import functional as F
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_dense_adj, to_dense_batch, to_undirected

import gcn_models

WIDTH = 12


def edges(n, e):
    return torch.randint(n, (2, e))


def plain(n, e):
    return torch.randn(n, WIDTH), edges(n, e)


def weighted(n, e):
    return *plain(n, e), torch.rand(e) + 0.1


def positive(n, e):
    return torch.rand(n, WIDTH), sparse(n, e, ones=True)[1]


def sparse(n, e, *, ones=False):
    matrix = torch.sparse_coo_tensor(edges(n, e), torch.rand(e) + 0.1, (n, n)).coalesce()
    if ones:
        matrix.values().fill_(1)
    return torch.randn(n, WIDTH), matrix


def csr(n, e, **options):
    x, matrix = sparse(n, e, **options)
    return x, matrix.to_sparse_csr()


def dense(n, e):
    x, matrix = sparse(n, e, ones=True)
    return x, matrix.to_dense()


def stacked(n, e):
    xs, matrices = zip(*(dense(n, e) for _ in range(2 + n % 3)), strict=True)
    return torch.stack(xs), torch.stack(matrices)


def molecules(n, e):
    parts = [plain(max(n // 6, 1) + k, e // 6) for k in range(3 + n % 4)]
    return (Batch.from_data_list([Data(x, ei, y=torch.tensor([1])) for x, ei in parts]),)


def pooled(n, e):
    (batch,) = molecules(n, e)
    return batch.x, batch.edge_index, batch.batch


class Layers(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x, edge_index, edge_weight=None):
        extra = () if edge_weight is None else (edge_weight,)
        for layer in self.layers[:-1]:
            x = F.dropout(layer(x, edge_index, *extra).relu(), 0.5, self.training)
        return self.layers[-1](x, edge_index, *extra)


def two(kind, **options):
    return lambda: Layers(kind(WIDTH, 16, **options), kind(16, 4, **options))


class Around(nn.Module):
    """`step(h, *graph)` between two linear layers."""

    def __init__(self, step, **modules):
        super().__init__()
        self.step, self.before, self.after = step, nn.Linear(WIDTH, 8), nn.Linear(8, 3)
        self.parts = nn.ModuleDict(modules)

    def forward(self, x, adj, other=None):
        graph = (adj,) if other is None else (adj, other)
        return self.after(self.step(self.before(x), *graph, **self.parts).tanh())


def around(step, **factories):
    return lambda: Around(step, **{name: make() for name, make in factories.items()})


class Doubled(pyg.GCNConv):
    def message(self, x_j, edge_weight):
        return 2 * super().message(x_j, edge_weight).tanh()


def hooked():
    model = two(pyg.GCNConv)()
    model.layers[0].register_forward_hook(lambda module, args, out: out * 3 + 1)
    model.layers[1].register_forward_pre_hook(lambda module, args: (args[0] - 1, *args[1:]))
    return model


def warm(make):
    def warmed():
        model = make()
        model(*plain(9, 30))
        return model

    return warmed


def with_statistics(make):
    def trained():
        model = make()
        for module in model.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.running_mean.normal_()
                module.running_var.uniform_(0.5, 2)
                nn.init.normal_(module.weight)
                nn.init.normal_(module.bias)
        return model

    return trained


class OnData(nn.Module):
    def __init__(self, pool=None):
        super().__init__()
        self.conv, self.head, self.pool = pyg.GCNConv(WIDTH, 16), nn.Linear(16, 3), pool

    def forward(self, data):
        data = data.to("cpu")
        h = self.conv(data.x, data.edge_index).relu()
        return F.log_softmax(self.head(self.pool(h, data) if self.pool else h), dim=-1)


class Pooling(nn.Module):
    def __init__(self, *pools):
        super().__init__()
        self.conv, self.head, self.pools = (
            pyg.GCNConv(WIDTH, 8),
            nn.Linear(8 * len(pools), 2),
            pools,
        )

    def forward(self, x, edge_index, batch):
        h = self.conv(x, edge_index)
        return self.head(torch.cat([pool(h, batch) for pool in self.pools], dim=1))


class Returning(nn.Module):
    def __init__(self, pack):
        super().__init__()
        self.conv, self.head, self.pack = pyg.GCNConv(WIDTH, 8), nn.Linear(8, 3), pack

    def forward(self, x, edge_index):
        h = self.conv(x, edge_index)
        return self.pack(self.head(h), h)


class Links(nn.Module):
    def __init__(self, encoder=None):
        super().__init__()
        self.encoder = encoder or two(pyg.GCNConv)()

    def forward(self, x, edge_index, edge_label_index):
        z = self.encoder(x, edge_index)
        return (z[edge_label_index[0]] * z[edge_label_index[1]]).sum(-1)


class TwoVectors(nn.Module):
    def forward(self, x, src, dst):
        return torch.zeros_like(x).index_add_(0, dst, x[src])


class Atoms(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.conv = nn.Embedding(9, 8), pyg.GCNConv(8, 4)

    def forward(self, x, edge_index):
        return self.conv(self.embed(x), edge_index)


class Featureless(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.conv = nn.Embedding(50, 8), pyg.GCNConv(8, 4)

    def forward(self, edge_index):
        return self.conv(self.embed.weight, edge_index)


class HeldSparse(nn.Module):
    def __init__(self, make, register):
        super().__init__()
        self.linear, matrix = nn.Linear(WIDTH, 4), make(50, 300)[1]
        if register:
            self.register_buffer("adj", matrix)
        else:
            self.adj = matrix

    def forward(self, x):
        return torch.sparse.mm(self.adj, self.linear(x))


class Skeleton(nn.Module):
    """ST-GCN: [batch, channels, frames, joints]."""

    def __init__(self):
        super().__init__()
        self.register_buffer("A", torch.rand(3, 18, 18))
        self.importance = nn.Parameter(torch.rand(3, 18, 18))
        self.spatial = nn.Conv2d(3, 3 * 8, 1)
        self.temporal = nn.Sequential(
            nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, (9, 1), padding=(4, 0))
        )
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        x = self.spatial(x)
        n, kc, t, v = x.size()
        x = torch.einsum("nkctv,kvw->nctw", (x.view(n, 3, kc // 3, t, v), self.A * self.importance))
        x = self.temporal(x.contiguous())
        return self.head(F.avg_pool2d(x, x.size()[2:]).view(n, -1))


class Traffic(nn.Module):
    """A GCN, then a GRU over time: [batch, steps, sensors]."""

    def __init__(self, adjacency=None):
        super().__init__()
        adjacency = dense(20, 80)[1] if adjacency is None else adjacency
        self.register_buffer("laplacian", gcn_models.normalize_adj(adjacency))
        self.lift, self.gru, self.head = (
            nn.Linear(1, 8),
            nn.GRU(8, 16, batch_first=True),
            nn.Linear(16, 3),
        )

    def forward(self, speeds):
        batch, steps, sensors = speeds.shape
        h = self.lift(self.laplacian @ speeds.unsqueeze(-1)).relu()
        states, _ = self.gru(h.transpose(1, 2).reshape(batch * sensors, steps, -1))
        return self.head(states[:, -1]).view(batch, sensors, -1)


class PyGCN(nn.Module):
    """Expects a normalised matrix and row-scaled features."""

    def __init__(self):
        super().__init__()
        self.w1, self.w2 = nn.Parameter(torch.randn(WIDTH, 16)), nn.Parameter(torch.randn(16, 3))

    def forward(self, x, adj):
        x = torch.spmm(adj, torch.mm(x, self.w1)).relu()
        return F.log_softmax(torch.spmm(adj, torch.mm(x, self.w2)), dim=1)


def masked_infinities(h, adj):
    adj = adj + torch.eye(adj.size(0))
    scale = adj.sum(1).pow(-0.5)
    scale[torch.isinf(scale)] = 0.0
    return torch.diag(scale) @ adj @ torch.diag(scale) @ h


def tiny_epsilon(h, adj):
    scale = (adj.sum(1) + 1e-10) ** -0.5
    return (scale[:, None] * adj * scale[None, :]) @ h


def index_add(h, edge_index):
    source, target = edge_index
    degree = torch.zeros(len(h)).index_add_(0, target, torch.ones(len(target))).clamp(min=1)
    weight = degree[source].rsqrt() * degree[target].rsqrt()
    return torch.zeros_like(h).index_add_(0, target, h[source] * weight[:, None])


def unmasked_scale(h, edge_index):
    source, target = edge_index
    scale = 1 / torch.bincount(target, minlength=h.size(0)).float()
    return h.index_add(0, target, scale[target].unsqueeze(1) * h[source], alpha=0.5)


def index_put(h, edge_index):
    out = h.new_zeros(int(h.shape[0]), h.shape[1])
    return out.index_put_((edge_index[1],), h[edge_index[0]], accumulate=True)


def scatter_add(h, edge_index):
    index = edge_index[1].unsqueeze(1).repeat(1, h.size(1))
    return h.scatter_add(0, index, h.index_select(0, edge_index[0]))


def scatter_reduce(reduce, include_self):
    def step(h, edge_index):
        index = edge_index[1][:, None].expand(-1, h.size(1))
        return h.scatter_reduce(0, index, h[edge_index[0]], reduce, include_self=include_self)

    return around(step)


def masked_rows(h, edge_index):
    source, target = edge_index
    count = torch.bincount(target, minlength=h.size(0))[:, None]
    mean = torch.zeros_like(h).index_add(0, target, h[source]) / count
    index = target[:, None].expand(-1, h.size(1))
    top = torch.full_like(h, -2).scatter_reduce(0, index, h[source], "amax", include_self=False)
    return torch.where(count > 0, mean, 0) + top


def dense_from_edges(h, edge_index):
    adj = torch.zeros(len(h), len(h))
    adj[edge_index[1], edge_index[0]] = 1
    return adj @ h


def filled_diagonal(h, adj):
    adj = adj.clone().fill_diagonal_(1)
    adj.diagonal().add_(1)
    root = torch.inverse(torch.diag(adj.sum(1)).sqrt())
    return root @ adj @ root @ h


def legacy_sparse(h, edge_index, weight):
    return torch.spmm(torch.sparse.FloatTensor(edge_index, weight, torch.Size([len(h)] * 2)), h)


class Densified(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = pyg.DenseGCNConv(WIDTH, 4)

    def forward(self, x, edge_index, batch):
        dense_x, mask = to_dense_batch(x, batch)
        return self.conv(dense_x, to_dense_adj(edge_index, batch), mask).sum(1)


class TimeFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.gru = pyg.GCNConv(WIDTH, 8), nn.GRU(8, 4)

    def forward(self, x, edge_index):
        return self.gru(torch.stack([self.conv(step, edge_index) for step in x]))[0][-1]


def built_sparse(h, edge_index, weight):
    n = h.size(0)
    loops = torch.arange(n).repeat(2, 1)
    adj = torch.sparse_coo_tensor(edge_index, weight, (n, n))
    adj = adj + torch.sparse_coo_tensor(loops, torch.ones(n), (n, n))
    scale = torch.sparse.sum(adj, dim=1).to_dense().rsqrt()
    return (adj * scale[:, None] * scale[None, :]) @ h


def squared_values(h, adj):
    squared = torch.sparse_coo_tensor(adj.indices(), adj.values() ** 2, adj.shape)
    return torch.sparse.mm(squared, h)


@dataclass(frozen=True)
class Entry:
    model: Callable
    inputs: Callable = plain
    tiled: bool = True
    """Whether the aggregation must reach the tuned lowering."""
    options: dict = field(default_factory=dict)
    prepare: Callable = lambda *args: args
    """The preprocessing that the file must do for the model."""


def _normalised(power_left, power_right):
    def prepare(x, adj):
        looped = adj.to_dense() + torch.eye(len(x))
        degree = looped.sum(1)
        matrix = torch.diag(degree**power_left) @ looped @ torch.diag(degree**power_right)
        return x / x.sum(1, keepdim=True), matrix

    return prepare


def _mlp():
    return nn.Sequential(nn.Linear(WIDTH, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 4))


ZOO = {
    "GraphConvLayer dense": Entry(
        lambda: gcn_models.GraphConvLayer(WIDTH, 4, F.relu), dense, False
    ),
    "GraphConvLayer edges": Entry(lambda: gcn_models.GraphConvLayer(WIDTH, 4, F.relu)),
    "GCNLayer dense": Entry(lambda: gcn_models.GCNLayer(WIDTH, 4), stacked, False),
    "GCNLayer edges": Entry(lambda: gcn_models.GCNLayer(WIDTH, 4)),
    "our GCNConv": Entry(two(gcn_models.GCNConv)),
    "our GCNConv weighted, warm": Entry(warm(two(gcn_models.GCNConv, cached=True)), weighted),
    "our GCN": Entry(lambda: gcn_models.GCN(WIDTH, 16, 3, 3)),
    "our GCN mean, root": Entry(
        lambda: gcn_models.GCN(WIDTH, 8, 3, normalization="mean", root_weight=True), weighted
    ),
    "GCNConv": Entry(two(pyg.GCNConv)),
    "GCNConv weighted": Entry(two(pyg.GCNConv), weighted),
    "GCNConv improved": Entry(two(pyg.GCNConv, improved=True, bias=False), weighted),
    "GCNConv without loops": Entry(two(pyg.GCNConv, add_self_loops=False)),
    "GCNConv unnormalised": Entry(two(pyg.GCNConv, normalize=False), weighted),
    "GCNConv reversed flow": Entry(two(pyg.GCNConv, flow="target_to_source")),
    "GCNConv max": Entry(two(pyg.GCNConv, aggr="max")),
    "GCNConv mean": Entry(two(pyg.GCNConv, aggr="mean")),
    "GCNConv warm cache": Entry(warm(two(pyg.GCNConv, cached=True))),
    "GCNConv subclass": Entry(two(Doubled)),
    "GCNConv hooks": Entry(hooked),
    "GCNConv [B,N,F]": Entry(
        two(pyg.GCNConv), lambda n, e: (torch.randn(2 + n % 3, n, WIDTH), edges(n, e))
    ),
    "models.GCN": Entry(
        with_statistics(lambda: pyg.models.GCN(WIDTH, 16, 3, 4, norm="batch_norm", jk="cat"))
    ),
    "models.GCN jk max": Entry(lambda: pyg.models.GCN(WIDTH, 16, 2, 4, jk="max")),
    "DenseGCNConv": Entry(
        lambda: pyg.DenseGCNConv(WIDTH, 4),
        lambda n, e: (*stacked(n, e), torch.rand(2 + n % 3, n) < 0.8),
        False,
    ),
    "SGConv": Entry(warm(lambda: pyg.SGConv(WIDTH, 4, K=2, cached=True))),
    "APPNP": Entry(
        around(lambda h, ei, hop: hop(h, ei), hop=lambda: pyg.APPNP(10, 0.1, dropout=0.2))
    ),
    "GCN2Conv": Entry(
        around(lambda h, ei, conv: conv(h.relu(), h, ei), conv=lambda: pyg.GCN2Conv(8, 0.1, 0.5, 1))
    ),
    "ChebConv": Entry(two(pyg.ChebConv, K=3)),
    "TAGConv": Entry(two(pyg.TAGConv)),
    "GraphConv": Entry(two(pyg.GraphConv), weighted),
    "SAGEConv mean": Entry(two(pyg.SAGEConv)),
    "SAGEConv max": Entry(two(pyg.SAGEConv, aggr="max", normalize=True)),
    "GINConv": Entry(with_statistics(lambda: pyg.GINConv(_mlp(), eps=0.3, train_eps=True))),
    "GATConv": Entry(lambda: Layers(pyg.GATConv(WIDTH, 4, heads=4), pyg.GATConv(16, 3))),
    "GATv2Conv": Entry(lambda: pyg.GATv2Conv(WIDTH, 4, heads=2)),
    "GINEConv": Entry(
        lambda: pyg.GINEConv(_mlp(), edge_dim=3), lambda n, e: (*plain(n, e), torch.randn(e, 3))
    ),
    "RGCNConv": Entry(
        lambda: pyg.RGCNConv(WIDTH, 4, 3), lambda n, e: (*plain(n, e), torch.arange(e) % 3)
    ),
    "RGCNConv bases": Entry(
        lambda: pyg.RGCNConv(WIDTH, 4, 3, num_bases=2),
        lambda n, e: (*plain(n, e), torch.arange(e) % 3),
    ),
    "Sequential": Entry(
        lambda: pyg.Sequential(
            "x, edge_index",
            [(pyg.GCNConv(WIDTH, 8), "x, edge_index -> x"), nn.ReLU(inplace=True), nn.Linear(8, 3)],
        )
    ),
    "forward(Data)": Entry(
        OnData, lambda n, e: (Data(*plain(n, e), y=torch.ones(n), num_nodes=n),)
    ),
    "forward(Batch)": Entry(
        lambda: OnData(lambda h, data: pyg.global_mean_pool(h, data.batch)), molecules
    ),
    "forward(Batch) num_graphs": Entry(
        lambda: OnData(lambda h, d: pyg.global_add_pool(h, d.batch, d.num_graphs)), molecules
    ),
    "tuple": Entry(lambda: Returning(lambda y, h: (y, h))),
    "dict": Entry(lambda: Returning(lambda y, h: {"labels": y.argmax(1), "x": h})),
    "pooling": Entry(
        lambda: Pooling(pyg.global_add_pool, pyg.global_mean_pool, pyg.global_max_pool), pooled
    ),
    "links": Entry(Links, lambda n, e: (*plain(n, e), edges(n, n // 2))),
    "two vectors": Entry(TwoVectors, lambda n, e: (torch.randn(n, WIDTH), *edges(n, e))),
    "integer features": Entry(Atoms, lambda n, e: (torch.arange(n) % 9, edges(n, e))),
    "featureless": Entry(Featureless, lambda n, e: (edges(50, e),)),
    "to_undirected": Entry(
        around(
            lambda h, ei, conv: conv(h, to_undirected(ei, num_nodes=len(h))),
            conv=lambda: pyg.GCNConv(8, 8),
        )
    ),
    "spmm COO": Entry(around(lambda h, adj: torch.spmm(adj, h)), sparse),
    "sparse.mm CSR": Entry(around(lambda h, adj: torch.sparse.mm(adj, h)), csr),
    "sparse transposed, scaled": Entry(
        around(lambda h, adj: (2 * adj.t() / 3) @ h - adj @ h), sparse
    ),
    "sparse on the right": Entry(around(lambda h, adj: (h.t() @ adj).t()), sparse),
    "sparse row sums": Entry(
        around(lambda h, adj: adj @ h / (adj.sum(1).to_dense()[:, None] + 1)), sparse
    ),
    "sparse values": Entry(around(squared_values), sparse),
    "sparse built inside": Entry(around(built_sparse), weighted),
    "sparse from dense": Entry(around(lambda h, adj: adj.to_sparse() @ h), dense),
    "sparse buffer": Entry(
        lambda: HeldSparse(sparse, True), lambda n, e: (torch.randn(50, WIDTH),), False
    ),
    "CSR attribute": Entry(
        lambda: HeldSparse(csr, False), lambda n, e: (torch.randn(50, WIDTH),), False
    ),
    "GCNConv on CSR": Entry(two(pyg.GCNConv), lambda n, e: csr(n, e, ones=True)),
    "GCNConv on COO": Entry(two(pyg.GCNConv), sparse),
    "SAGEConv on CSR": Entry(two(pyg.SAGEConv), csr),
    "GATConv on CSR": Entry(two(pyg.GATConv), lambda n, e: csr(n, e, ones=True)),
    "masked infinities": Entry(around(masked_infinities), dense, False),
    "centred": Entry(around(lambda h, edge_index: index_add(h - h.mean(0), edge_index))),
    "diagonal idioms": Entry(around(filled_diagonal), dense, False),
    "sparse.FloatTensor": Entry(around(legacy_sparse), weighted),
    "to_dense_adj": Entry(
        around(lambda h, ei: to_dense_adj(ei, max_num_nodes=len(h))[0] @ h), plain, False
    ),
    "to_dense_batch": Entry(Densified, pooled, False),
    "time first": Entry(TimeFirst, lambda n, e: (torch.randn(3, n, WIDTH), edges(n, e))),
    "tiny epsilon": Entry(around(tiny_epsilon), dense, False),
    "index_add": Entry(around(index_add)),
    "unmasked scale": Entry(around(unmasked_scale)),
    "masked rows": Entry(around(masked_rows)),
    "index_put": Entry(around(index_put)),
    "scatter_add": Entry(around(scatter_add)),
    "dense from edges": Entry(around(dense_from_edges), plain, False),
    **{
        f"scatter_reduce {reduce}{' with self' * own}": Entry(scatter_reduce(reduce, own))
        for reduce in ("sum", "mean", "amax", "amin")
        for own in (False, True)
    },
    "ST-GCN": Entry(
        with_statistics(Skeleton), lambda n, e: (torch.randn(1 + n % 5, 3, 20, 18),), False
    ),
    "GCN + GRU": Entry(Traffic, lambda n, e: (torch.rand(1 + n % 5, 12, 20),), False),
    "pygcn symmetric": Entry(
        PyGCN,
        positive,
        True,
        {"normalize": "symmetric", "normalize_features": "row"},
        _normalised(-0.5, -0.5),
    ),
    "pygcn row, dense": Entry(
        PyGCN,
        lambda n, e: (torch.rand(n, WIDTH), dense(n, e)[1]),
        False,
        {"normalize": "row", "normalize_features": "row"},
        _normalised(-1, 0),
    ),
}
