"""What `export` promises of its file, the caller's model and the example."""

import copy
import cProfile
import logging
import pstats
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch
import torch_geometric.nn as pyg
from numpy.testing import assert_allclose

import gcn_export
import gcn_models
import gcn_runtime
from gcn_export import ExportError
from gcn_export.ir.building import Ops
from tests import zoo
from tests.zoo import WIDTH, ZOO, plain

if TYPE_CHECKING:
    from torch import Tensor


def test_public_names():
    assert set(gcn_export.__all__) == {
        "export",
        "verify",
        "Report",
        "ExportError",
        "ParityError",
        "__version__",
    }
    assert {"GraphConvLayer", "GCNLayer", "GCNConv", "GCN", "normalize_adj"} <= set(
        gcn_models.__all__
    )


def test_the_file_is_one_clean_standard_file(exported):
    path = exported("GCNConv").path
    model, contents = onnx.load(path), path.read_bytes()
    assert [file.name for file in path.parent.iterdir()] == [path.name]
    assert (model.ir_version, [(o.domain, o.version) for o in model.opset_import]) == (
        10,
        [("", 18)],
    )
    assert not model.functions
    assert not any(
        trace in contents for trace in (b".py", b"site-packages", b"F.dropout", b"Dropout")
    )
    assert {"layers.0", "layers.1"} <= {
        n.name.partition("/")[0] for n in ir.load(path).graph.all_nodes()
    }


def test_nothing_of_the_example_is_in_the_file(exported, tmp_path):
    file = exported("GCNConv")
    gcn_export.export(file.model, plain(31, 77), tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == file.path.read_bytes()


def test_the_callers_model_and_random_state_are_untouched(tmp_path):
    model, example = ZOO["GCNConv warm cache"].model().double(), plain(9, 20)
    cache, weights, state = (
        model.layers[0]._cached_edge_index,
        copy.deepcopy(model.state_dict()),
        torch.get_rng_state(),
    )
    gcn_export.export(model, {"edge_index": example[1], "x": example[0]}, tmp_path / "m.onnx")
    assert model.training
    assert model.layers[0].cached
    assert model.layers[0]._cached_edge_index is cache
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), state)
    assert "int" not in vars(sys.modules["torch_geometric.utils._scatter"])


def test_an_example_of_one_node_and_one_graph_freezes_nothing(tmp_path):
    model, inputs = ZOO["pooling"].model().eval(), zoo.pooled(40, 120)
    gcn_export.export(
        model,
        (torch.ones(1, WIDTH), torch.zeros(2, 1).long(), torch.zeros(1).long()),
        tmp_path / "m.onnx",
    )
    assert_allclose(
        gcn_runtime.load(tmp_path / "m.onnx")(*inputs), model(*inputs).detach(), atol=1e-5
    )


class Counted(torch.nn.Module):
    def forward(self, x, edge_index, batch, num_nodes, num_graphs):
        sums = torch.zeros(num_nodes, WIDTH).index_add(0, edge_index[1], x[edge_index[0]])
        return pyg.global_add_pool(sums, batch, num_graphs)


def test_arguments_that_count_nodes_or_graphs_follow_the_input(tmp_path):
    def with_counts(x, edges, batch):
        return x, edges, batch, len(x), int(batch.max()) + 1

    gcn_export.export(Counted(), with_counts(*zoo.pooled(25, 80)), tmp_path / "m.onnx")
    inputs = zoo.pooled(42, 99)
    assert_allclose(
        gcn_runtime.load(tmp_path / "m.onnx")(*inputs), Counted()(*with_counts(*inputs)), atol=1e-5
    )


def test_a_lazy_layer_needs_its_weights(tmp_path):
    with pytest.raises(ExportError, match="weight is lazy"):
        gcn_export.export(pyg.GCNConv(-1, 3), plain(9, 20), tmp_path / "m.onnx")


def test_a_normalised_example_is_noted(tmp_path):
    x, adj = zoo.dense(9, 30)
    for matrix, noted in ((gcn_models.normalize_adj(adj * torch.rand(9, 9)), True), (adj, False)):
        report = gcn_export.export(zoo.PyGCN(), (x, matrix.to_sparse()), tmp_path / "m.onnx")
        assert gcn_runtime.load(tmp_path / "m.onnx").contract.expects_normalized == noted
        assert len(report.notes) == noted


def test_a_successful_export_prints_nothing(tmp_path):
    script = (
        "import gcn_export, gcn_models, torch; x = torch.eye(3);"
        "gcn_export.export(gcn_models.GCN(3, 4, 2), (x, x.to_sparse()), 'm.onnx')"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert (result.stdout, result.stderr) == (b"", b"")


class Passing(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.drop, self.conv = torch.nn.Dropout(), pyg.GCNConv(WIDTH, 4)

    def forward(self, new_x, _1):
        return self.conv(self.drop(new_x), _1)


def test_inputs_may_have_any_name(tmp_path):
    model, (x, edges) = Passing().eval(), plain(9, 20)
    gcn_export.export(model, (x, edges), tmp_path / "m.onnx")
    got = gcn_runtime.load(tmp_path / "m.onnx")(new_x=x, _1=edges)
    assert_allclose(got, model(x, edges).detach(), atol=1e-5)


def test_exports_on_two_threads_leave_the_process_as_it_was(tmp_path):
    def state():
        hooks = sys.stderr, sys.getprofile(), sys.gettrace(), torch.SymBool.__bool__
        return *hooks, logging.root.manager.disable, list(warnings.filters)

    def export(name):
        before = state() if name == "profiled" else None
        report = gcn_export.export(models[name], example, tmp_path / name)
        return report.passed and before in (None, state())

    models = {name: pyg.SAGEConv(WIDTH, 2) for name in ("a", "b", "profiled")}
    example = plain(9, 20)
    assert export("a")  # Its first imports add filters for warnings.
    before = state()
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(export, "ab"))
    assert state() == before
    with cProfile.Profile() as profile:
        assert export("profiled")
    assert "check_file" in pstats.Stats(profile).get_stats_profile().func_profiles


def test_constants_are_int64_where_numpy_would_choose_int32(monkeypatch):
    """As numpy 1 does on Windows."""
    asarray, ops = np.asarray, Ops(ir.Graph([], [], nodes=[]))
    narrow = lambda value: asarray(value, np.int32 if isinstance(value, int | list) else None)  # noqa: E731
    monkeypatch.setattr(np, "asarray", narrow)
    types = [ops.constant(value).dtype for value in (1, [0, -1], np.int32(1))]
    assert types == [ir.DataType.INT64, ir.DataType.INT64, ir.DataType.INT32]


def test_annotations_may_name_what_only_a_type_checker_imports(tmp_path):
    class Annotated(torch.nn.Module):
        def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
            return zoo.index_add(x, edge_index)

    assert gcn_export.export(Annotated(), zoo.plain(9, 20), tmp_path / "m.onnx").passed
