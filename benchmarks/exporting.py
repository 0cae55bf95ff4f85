"""How long an export takes, step by step: python -m benchmarks.exporting [NAME ...]"""

import sys
import time
from collections import Counter
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F
from torch_geometric.nn import ChebConv, GCNConv

import gcn_export
from benchmarks.common import Stack, print_header, print_row, scratch

STEPS = ("Reading", "Capturing", "Compiling", "Verifying")


class Recurrent(nn.Module):
    """A GRU whose gates are graph convolutions (Seo et al. 2018), on [nodes, features, steps]."""

    def __init__(self, conv, hidden=32):
        super().__init__()
        self.update, self.reset, self.candidate = (conv(2 + hidden, hidden) for _ in range(3))
        self.head = nn.Linear(hidden, 1)

    def forward(self, x, edge_index, edge_weight):
        h, graph = x.new_zeros(x.size(0), self.head.in_features), (edge_index, edge_weight)
        for step in x.unbind(2):
            both = torch.cat([step, h], dim=1)
            z, r = self.update(both, *graph).sigmoid(), self.reset(both, *graph).sigmoid()
            h = z * h + (1 - z) * self.candidate(torch.cat([step, r * h], dim=1), *graph).tanh()
        return self.head(h.relu())


class SkeletonBlock(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = (2 if after == 2 * before else 1, 1)
        self.importance = nn.Parameter(torch.ones(3, 18, 18))
        self.spatial = nn.Conv2d(before, 3 * after, 1)
        self.temporal = nn.Sequential(
            nn.BatchNorm2d(after),
            nn.ReLU(),
            nn.Conv2d(after, after, (9, 1), stride, (4, 0)),
            nn.BatchNorm2d(after),
        )
        self.skip = nn.Identity() if before == after else nn.Conv2d(before, after, 1, stride)

    def forward(self, x, adjacency):
        h = self.spatial(x)
        n, kc, t, v = h.size()
        h = torch.einsum(
            "nkctv,kvw->nctw", h.view(n, 3, kc // 3, t, v), adjacency * self.importance
        )
        return (self.temporal(h.contiguous()) + self.skip(x)).relu()


class Skeleton(nn.Module):
    """The ten blocks of ST-GCN (Yan et al. 2018), on [batch, channels, frames, joints]."""

    def __init__(self):
        super().__init__()
        self.register_buffer("adjacency", torch.rand(3, 18, 18) / 18)
        widths = [3, *[64] * 4, *[128] * 3, *[256] * 3]
        self.blocks = nn.ModuleList(SkeletonBlock(a, b) for a, b in pairwise(widths))
        self.head = nn.Linear(256, 400)

    def forward(self, x):
        for block in self.blocks:
            x = block(x, self.adjacency)
        return self.head(F.avg_pool2d(x, x.size()[2:]).flatten(1))


def windmills():
    return torch.randn(11, 2, 12), torch.randint(11, (2, 60)), torch.rand(60)


MODELS = {
    "GCN": lambda: (Stack(12, 16, 4), (torch.randn(25, 12), torch.randint(25, (2, 80)))),
    "GCNConv GRU": lambda: (Recurrent(GCNConv), windmills()),
    "ChebConv GRU": lambda: (Recurrent(lambda a, b: ChebConv(a, b, K=2)), windmills()),
    "ST-GCN": lambda: (Skeleton(), torch.randn(2, 3, 300, 18)),
}


def seconds_by_step(name):
    torch.manual_seed(0)
    model, example = MODELS[name]()
    marks, seconds = [], Counter()

    def mark(message):
        marks.append((message, time.perf_counter()))

    gcn_export.export(model, example, scratch() / "model.onnx", progress=mark)
    mark("")
    for (message, start), (_, end) in pairwise(marks):
        seconds[next(step for step in STEPS if message.startswith(step))] += end - start
    return seconds


if __name__ == "__main__":
    seconds_by_step("GCN")  # The first export of a process also imports and registers.
    print_header("Export, seconds", *STEPS, "In all")
    for name in sys.argv[1:] or MODELS:
        seconds = seconds_by_step(name)
        print_row(name, *(seconds[step] for step in STEPS), seconds.total())
