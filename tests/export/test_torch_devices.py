"""Models that were written for a GPU, or live on one, or are trained on one."""

import numpy as np
import onnx_ir as ir
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv

import gcn_export
import gcn_runtime
from gcn_export.cli.loading.user_code import build_model
from gcn_export.survey import read_signature
from gcn_export.verification.cases import generated_cases
from gcn_export.verification.checking import check_case
from gcn_export.verification.file_under_test import FileUnderTest
from gcn_export.verification.reference import Tolerance
from tests.devices import DEVICES, ON_GPU
from tests.models.test_training import communities
from tests.zoo import WIDTH, ZOO, plain

FAMILIES = [
    pytest.param(name, marks=ON_GPU)
    for name in (
        "GCNConv weighted",
        "GCNConv warm cache",
        "GCNConv on CSR",
        "GATConv",
        "SAGEConv max",
        "pooling",
        "spmm COO",
        "sparse buffer",
        "CSR attribute",
        "GCN + GRU",
        "ST-GCN",
        "pygcn symmetric",
    )
]


class NamesItsDevice(torch.nn.Module):
    def __init__(self, device):
        super().__init__()
        self.conv, self.device = GCNConv(WIDTH, 4), torch.device(device)

    def forward(self, data):
        data = data.to(self.device)
        h = self.conv(data.x, data.edge_index) + torch.ones(4, device=self.device)
        kind = torch.cuda.FloatTensor if self.device.type == "cuda" else torch.FloatTensor
        shift = torch.arange(4.0).to(self.device.type) + torch.arange(4).type(kind)
        return h @ (torch.eye(4).cuda() if self.device.type == "cuda" else torch.eye(4)) + shift


@pytest.mark.parametrize("device", DEVICES)
def test_code_that_names_a_gpu_exports_with_or_without_one(device, tmp_path):
    model, twin = NamesItsDevice("cuda"), NamesItsDevice("cpu")
    twin.load_state_dict(model.state_dict())
    gcn_export.export(model.to(device), Data(*plain(25, 80)).to(device), tmp_path / "m.onnx")
    unseen = Data(*plain(9, 30))
    got = gcn_runtime.load(tmp_path / "m.onnx")(unseen)
    np.testing.assert_allclose(got, twin(unseen).detach(), atol=1e-5)


def test_a_model_that_builds_itself_on_a_gpu_loads_without_one(folder):
    (folder / "net.py").write_text("import torch\nmodel = torch.nn.Linear(3, 2).to('cuda:7')")
    assert build_model("net.py:model", [])[0].weight.is_cpu


@pytest.mark.parametrize("name", FAMILIES)
def test_a_model_on_a_gpu_exports_and_stays_there(name, exported, tmp_path):
    torch.manual_seed(0)
    model, example = ZOO[name].model().cuda(), [t.cuda() for t in ZOO[name].inputs(25, 80)]
    gcn_export.export(model, tuple(example), tmp_path / "m.onnx", **ZOO[name].options)
    assert all(tensor.is_cuda for tensor in model.state_dict().values())
    from_cpu = exported(name)
    got = gcn_runtime.load(tmp_path / "m.onnx")(*example)
    np.testing.assert_array_equal(got, from_cpu.session(*from_cpu.example))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_sound_file_matches_torch_on_the_gpu(name, exported):
    """The file runs on the CPU, under a GPU's name, so this needs no CUDA provider."""
    file = exported(name)
    subject = read_signature(file.model, file.example, **ZOO[name].options)
    candidate = FileUnderTest(file.path, ir.load(file.path), subject, "cpu")
    candidate.device = "cuda:0"
    checks = [
        check
        for case in generated_cases(subject, 0)
        for check in check_case(subject, case, [candidate], Tolerance())
    ]
    assert any("against torch" in check.device for check in checks)
    assert [(c.case, c.device, c.reason) for c in checks if c.status != "passed"] == []


@pytest.mark.parametrize("task", [pytest.param(t, marks=ON_GPU) for t in ("node", "link")])
def test_training_on_a_gpu_from_the_command_line(task, export_command):
    x, edges, labels = communities()
    np.savez("graph.npz", x=x, edge_index=edges, y=labels)
    export_command(
        "train", "--task", task, "--graph", "graph.npz", "--device", "cuda", "-o", "m.onnx"
    )
    export_command("verify", "m.safetensors", "m.onnx", "--example", "graph.npz")
