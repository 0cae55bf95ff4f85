"""A molecule GCN in the style of OGB's: integer features, bond features and a virtual node."""

import torch
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.data import Data
from torch_geometric.utils import degree

ATOM_COLUMNS, BOND_COLUMNS = (119, 5, 12, 12, 10, 6, 6, 2, 2), (5, 6, 2)


def with_categories(edge_index, nodes):
    def drawn(rows, columns):
        return torch.stack([torch.randint(count, (rows,)) for count in columns], 1)

    return Data(drawn(nodes, ATOM_COLUMNS), edge_index, drawn(edge_index.size(1), BOND_COLUMNS))


def molecule(atoms):
    bonds = torch.randint(atoms, (2, atoms - 1))
    return with_categories(torch.cat([bonds, bonds.flip(0)], 1), atoms)


class Encoder(nn.ModuleList):
    def __init__(self, columns, width):
        super().__init__(nn.Embedding(count, width) for count in columns)

    def forward(self, categories):
        return sum(self[n](categories[:, n]) for n in range(categories.shape[1]))


class BondConv(pyg.MessagePassing):
    def __init__(self, width):
        super().__init__("add")
        self.linear, self.root = nn.Linear(width, width), nn.Embedding(1, width)
        self.bonds = Encoder(BOND_COLUMNS, width)

    def forward(self, x, edge_index, edge_attr):
        x, (row, col) = self.linear(x), edge_index
        count = degree(row, x.size(0), x.dtype) + 1
        scale = count.pow(-0.5)
        scale[scale == float("inf")] = 0
        norm = scale[row] * scale[col]
        received = self.propagate(edge_index, x=x, bonds=self.bonds(edge_attr), norm=norm)
        return received + (x + self.root.weight).relu() / count.view(-1, 1)

    def message(self, x_j, bonds, norm):
        return norm.view(-1, 1) * (x_j + bonds).relu()


class VirtualNodeGCN(nn.Module):
    def __init__(self, width, layers):
        super().__init__()
        self.atoms, self.virtual = Encoder(ATOM_COLUMNS, width), nn.Embedding(1, width)
        self.convs = nn.ModuleList(BondConv(width) for _ in range(layers))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(layers))
        self.updates = nn.ModuleList(
            pyg.MLP([width, 2 * width, width], plain_last=False) for _ in range(layers - 1)
        )
        self.head = nn.Linear(width, 1)

    def forward(self, data):
        h, batch = self.atoms(data.x), data.batch
        virtual = self.virtual(torch.zeros(batch[-1].item() + 1).to(batch.dtype))
        for n, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            before = h + virtual[batch]
            h = norm(conv(before, data.edge_index, data.edge_attr))
            if n < len(self.updates):
                h, virtual = h.relu(), self.updates[n](pyg.global_add_pool(before, batch) + virtual)
        return self.head(pyg.global_mean_pool(h, batch))
