"""Cora and CiteSeer with their real features, a new graph each call: python -m benchmarks.sparse"""

import itertools
import warnings
from functools import partial

import numpy as np
import scipy.sparse
import torch
from torch_geometric.utils import to_torch_csr_tensor

import gcn_export
import gcn_runtime
from benchmarks.common import Stack, dataset, keep_memory, print_header, print_row, race, scratch

CASES = itertools.product(["Cora", "CiteSeer"], [16, 256])


def contenders(model, x, edges):
    """PyG gets the features dense and sparse, each with an edge list and with CSR."""
    gcn_export.export(model, (x[:9], torch.randint(9, (2, 30))), scratch() / "model.onnx")
    session = gcn_runtime.load(scratch() / "model.onnx", threads=1)
    calls = {
        "ours, sparse": partial(session, scipy.sparse.csr_array(x.numpy()), edges.numpy()),
        "ours, dense": partial(session, x.numpy(), edges.numpy()),
    }
    for form, features in {"sparse": x.to_sparse_csr(), "dense": x}.items():
        calls[f"PyG edges, {form}"] = partial(model, features, edges)
        calls[f"PyG CSR, {form}"] = lambda h=features: model(
            h, to_torch_csr_tensor(edges.flip(0), size=len(x))
        )
    return calls


@torch.no_grad()
def main():
    for number, (name, hidden) in enumerate(CASES):
        data, widths = (
            dataset(name)[0],
            (dataset(name).num_features, hidden, dataset(name).num_classes),
        )
        calls = contenders(model := Stack(*widths).eval(), data.x, data.edge_index)
        for call in calls.values():
            np.testing.assert_allclose(call(), model(data.x, data.edge_index), atol=1e-4)
        times = race(calls)
        best = min(time for peer, time in times.items() if "PyG" in peer)
        if number == 0:
            print_header("Milliseconds", *times, "fastest peer / ours")
        ratio = f"{best / times['ours, sparse']:.2f}x"
        print_row(f"{name} {'-'.join(map(str, widths))}", *times.values(), ratio)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    keep_memory()
    main()
