"""Runtimes that the Makefile sets up under build/."""

import io
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from tests import zoo
from tests.zoo import ZOO

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build"
ARM = BUILD / "aarch64"
SYSROOT = ARM / "qemu/aarch64-conda-linux-gnu/sysroot"
PYTHONS = {
    "oldest": [BUILD / "oldest-runtime/bin/python"],
    "aarch64": [
        ARM / "qemu/bin/qemu-execve-aarch64",
        "-L",
        SYSROOT,
        "-E",
        f"PYTHONPATH={ROOT / 'runtime'}:{ARM / 'site'}",
        ARM / "python/bin/python3.14",
    ],
}
OPENVINO = """
import sys, numpy, openvino
# On processors with bfloat16, OpenVINO computes in it unless told otherwise.
model = openvino.Core().compile_model(sys.argv[1], "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
numpy.save("out.npy", model(dict(numpy.load("graph.npz")))[0])
"""


def call(*command):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "runtime")}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def through_files(*command):
    def run(feeds):
        np.savez("graph.npz", **feeds)
        call(*command)
        return np.load("out.npy")

    return run


def test_openvino(trial, folder):
    trial.check(through_files(BUILD / "openvino/bin/python", "-c", OPENVINO, trial.path))


@pytest.mark.parametrize("name", ["ChebConv", "SAGEConv max", "GCNConv weighted"])
def test_openvino_on_other_layers(exported, name, folder):
    file, inputs = exported(name), ZOO[name].inputs(700, 9000)
    names = [spec.name for spec in file.session.contract.inputs]
    run = through_files(BUILD / "openvino/bin/python", "-c", OPENVINO, file.path)
    got = run(dict(zip(names, inputs, strict=True)))
    np.testing.assert_allclose(got, file.eager(*inputs), rtol=1e-4, atol=1e-5)


def test_c_api(trial, folder):
    def run(feeds):
        for name, array in feeds.items():
            array.tofile(name)
        return np.loadtxt(io.StringIO(call(BUILD / "predict", trial.path, "24", *feeds)), ndmin=2)

    trial.check(run)


@pytest.mark.parametrize("python", PYTHONS)
def test_gcn_runtime(python, trial, folder):
    command = [*PYTHONS[python], "-c", "from gcn_runtime.cli import main; main()"]
    assert "Self-test passed" in call(*command, "check", trial.path)
    trial.check(through_files(*command, "run", trial.path, "graph.npz", "-o", "out.npy"))


@pytest.mark.parametrize("name", ["GCNConv weighted", "GATConv"])
def test_the_fused_engine_on_aarch64(exported, name):
    command = [*PYTHONS["aarch64"], "-c", "from gcn_runtime.cli import main; main()"]
    assert "(fused)" in call(*command, "check", exported(name).path, "--engine", "fused")


def test_openvino_merges_entries_whose_places_exceed_32_bits(exported, folder):
    file, nodes = exported("SAGEConv on CSR"), 70_000
    x, edges, weights = zoo.weighted(nodes, 200_000)
    edges[:, ::2] = edges[:, 1::2]
    edges[:, :3] = torch.tensor([[0, 2**32 % nodes, nodes - 1], [0, 2**32 // nodes, 0]])
    matrix = torch.sparse_coo_tensor(edges.flip(0), weights, (nodes, nodes)).to_sparse_csr()
    run = through_files(BUILD / "openvino/bin/python", "-c", OPENVINO, file.path)
    got = run({"x": x, "edge_index": edges, "edge_weight": weights})
    np.testing.assert_allclose(got, file.eager(x, matrix), rtol=1e-4, atol=1e-5)
