"""The public data, the PyG model and the timer that the benchmarks and the tests share."""

import atexit
import ctypes
import os
import platform
import shutil
import statistics
import tempfile
import time
from functools import cache
from itertools import pairwise
from pathlib import Path

import torch
from torch_geometric.datasets import Planetoid, TUDataset
from torch_geometric.nn import GCNConv, global_mean_pool
from torch_geometric.utils import coalesce, remove_self_loops

import gcn_runtime

SLOW_SECONDS = 0.7  # A contender this slow gets two rounds only.
DATA = Path(os.environ.get("GCN_DATA", Path(__file__).parents[2] / "shared" / "data"))


def keep_memory():
    """Have glibc keep what is freed. Page faults on fresh tensors can double PyG's time."""
    trim_threshold, mmap_threshold = -1, -3
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((trim_threshold, 2**31 - 1), (mmap_threshold, 2**30)):
            ctypes.CDLL(None).mallopt(option, size)


@cache
def scratch():
    folder = Path(tempfile.mkdtemp(prefix="gcn-export-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@cache
def pyg_root(name):
    """A writable copy of a data set's folder: PyG's loaders write beside the raw files."""
    kind = "planetoid" if (DATA / "planetoid" / name).exists() else "tu"
    (scratch() / kind / name / "raw").mkdir(parents=True)
    for file in (DATA / kind / name / "raw").iterdir():
        shutil.copyfile(file, scratch() / kind / name / "raw" / file.name)
    return scratch() / kind


@cache
def dataset(name):
    root = pyg_root(name)
    return (Planetoid if root.name == "planetoid" else TUDataset)(str(root), name)


def edges_in(file, **options):
    """A file's edges without loops or repeats, on which PyG's edge list and CSR routes agree."""
    graph = gcn_runtime.read_graph(DATA / "files" / file, ignore_weights=True, **options)
    return coalesce(remove_self_loops(torch.tensor(graph.edge_index))[0])


class Stack(torch.nn.Module):
    """PyG's `GCNConv` layers with ReLU between them."""

    def __init__(self, *widths, **options):
        super().__init__()
        self.convs = torch.nn.ModuleList(GCNConv(a, b, **options) for a, b in pairwise(widths))
        for conv in self.convs:
            torch.nn.init.normal_(conv.bias, std=0.1)

    def forward(self, x, edge_index, edge_weight=None):
        for conv in self.convs[:-1]:
            x = conv(x, edge_index, edge_weight).relu()
        return self.convs[-1](x, edge_index, edge_weight)


class Pooled(torch.nn.Module):
    def __init__(self, *widths, classes=2):
        super().__init__()
        self.stack, self.head = Stack(*widths), torch.nn.Linear(widths[-1], classes)

    def forward(self, x, edge_index, batch):
        return self.head(global_mean_pool(self.stack(x, edge_index).relu(), batch))


def race(calls, rounds=7, seconds=0.02, pause=0):
    """The median time of each call in milliseconds. The contenders take turns, round by round."""
    samples = {name: [] for name in calls}
    for name, call in [*calls.items()] * rounds:
        if len(samples[name]) >= 2 and min(samples[name]) > SLOW_SECONDS:
            continue
        time.sleep(pause)  # Idle threads spin for a while, and would slow the next contender.
        times, deadline = [], time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        samples[name].append(statistics.median(times))
    return {name: 1000 * statistics.median(times) for name, times in samples.items()}


def plain_file(model, inputs):
    """`torch.onnx.export` with dynamic sizes."""
    sizes = torch.export.ShapesCollection()
    for tensor in inputs:
        is_edge_list = tensor.dtype == torch.int64 and tensor.dim() == 2
        sizes[tensor] = {1 if is_edge_list else 0: torch.export.Dim.DYNAMIC}
    shapes = sizes.dynamic_shapes(model, tuple(inputs))
    program = torch.onnx.export(model, tuple(inputs), dynamic_shapes=shapes, verbose=False)
    return program.model_proto.SerializeToString()


def plain_export(model, inputs, threads):
    """That file as a function of numpy arrays."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(plain_file(model, inputs), options)
    names = [each.name for each in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))[0]


def print_row(*cells):
    texts = (
        f"{cell:.3g}"
        if isinstance(cell, float) and cell < 1000
        else f"{cell:,.0f}"
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    )
    print(f"| {' | '.join(texts)} |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row("---", *["---:"] * (len(names) - 1))
