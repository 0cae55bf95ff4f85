"""A default, a fixed-graph and an int8 file, each with inputs and what PyTorch gives for them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

import gcn_export
from benchmarks.common import Stack
from gcn_export.signature.rounding import with_rounded_weights
from gcn_export.survey import read_signature

FORMS = {
    "default": {},
    "fixed graph": {"fixed_graph": True},
    "int8": {"precision": "int8", "min_agreement": 0.97},
}


@dataclass(frozen=True)
class Trial:
    path: Path
    cases: list

    def check(self, run):
        for feeds, expected in self.cases:
            np.testing.assert_allclose(run(feeds), expected, rtol=1e-4, atol=1e-5)


def graph(nodes, edges):
    """Skewed degrees, so that large graphs have hubs and isolated nodes."""
    return torch.randn(nodes, 24), (torch.rand(2, edges) ** torch.tensor([[2], [3]]) * nodes).long()


@pytest.fixture(scope="session", params=FORMS)
def trial(request, tmp_path_factory):
    torch.manual_seed(0)
    options, path = FORMS[request.param], tmp_path_factory.mktemp("trial") / "model.onnx"
    model, example = Stack(24, 32, 5).eval(), graph(1500, 12_000)
    gcn_export.export(model, example, path, **options)
    if "precision" in options:
        model = with_rounded_weights(read_signature(model, example), "int8").model
    graphs = (
        [example]
        if "fixed_graph" in options
        else [example, graph(9, 20), graph(1, 0), graph(3000, 3000), graph(70, 3000)]
    )
    names = ["x"] if "fixed_graph" in options else ["x", "edge_index"]
    feeds = [
        {name: tensor.numpy() for name, tensor in zip(names, each, strict=False)} for each in graphs
    ]
    return Trial(
        path, [(f, model(*each).detach().numpy()) for f, each in zip(feeds, graphs, strict=True)]
    )
