"""Fixed graphs and smaller precisions."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose
from torch_geometric.nn import GCNConv

import gcn_export
import gcn_runtime
from gcn_export import ParityError
from gcn_export.lowering import costs
from gcn_export.verification.compression import gate
from gcn_runtime import Graph, InputError
from gcn_runtime.contract import ROUTES_KEY, Contract, TensorSpec
from tests import zoo
from tests.zoo import ZOO, plain

BANNED = ("Scatter", "NonZero", "Compress", "TopK", "Einsum", "If", "Loop")
FAMILIES = [
    *(
        "GCNConv",
        "GCNConv weighted",
        "GCNConv [B,N,F]",
        "GCNConv on CSR",
        "GraphConvLayer dense",
        "ChebConv",
    ),
    *(
        "SAGEConv max",
        "GATConv",
        "RGCNConv",
        "pooling",
        "forward(Batch)",
        "sparse buffer",
        "ST-GCN",
        "pygcn symmetric",
    ),
]


@pytest.mark.sweep
@pytest.mark.parametrize("name", FAMILIES)
def test_a_fixed_graph_file_is_static_and_plain(exported, name):
    file = exported(name, fixed_graph=True)
    model = onnx.shape_inference.infer_shapes(onnx.load(file.path), data_prop=True)
    assert not [node.op_type for node in model.graph.node if node.op_type.startswith(BANNED)]
    (features,) = model.graph.input
    assert {size.dim_param for size in features.type.tensor_type.shape.dim} <= {"", "batch"}
    first, *graph = file.example
    if name != "forward(Batch)":
        x = torch.rand(7, *first.shape[1:]) if first.dim() > 2 else torch.rand_like(first)
        assert_allclose(
            file.session(x), file.eager(*ZOO[name].prepare(x, *graph)), rtol=1e-4, atol=1e-5
        )


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["GCNConv weighted", "SAGEConv max", "GATConv"])
def test_a_fixed_graph_of_many_tiles(name, tmp_path):
    model, (x, edges, *weights) = ZOO[name].model().eval(), ZOO[name].inputs(3000, 20_000)
    edges[1] = edges[1] ** 3 // 3000**2  # Hubs, and nodes without edges.
    gcn_export.export(model, (x, edges, *weights), tmp_path / "m.onnx", fixed_graph=True)
    x = torch.randn_like(x)
    expected = model(x, edges, *weights).detach()
    assert_allclose(gcn_runtime.load(tmp_path / "m.onnx")(x), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["GCNConv", "GCNConv weighted", "GCNConv [B,N,F]", "GINConv"])
def test_hubs_of_a_fixed_graph_share_dense_blocks(name, tmp_path):
    model, (x, edges, *weights) = ZOO[name].model().eval(), ZOO[name].inputs(1500, 20_000)
    edges = edges**4 // 1500**3  # Hubs at both ends, with edges repeated past what a byte counts.
    report = gcn_export.export(model, (x, edges, *weights), tmp_path / "m.onnx", fixed_graph=True)
    assert not report.rewrites
    shapes = [tuple(tensor.dims) for tensor in onnx.load(tmp_path / "m.onnx").graph.initializer]
    assert any(len(shape) == 2 and shape[0] == costs.BAND for shape in shapes)
    x = torch.randn_like(x)
    expected = model.double()(x.double(), edges, *(w.double() for w in weights)).detach()
    assert_allclose(gcn_runtime.load(tmp_path / "m.onnx")(x), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_a_weighted_fixed_graph_does_not_load_as_edges_times_width(tmp_path):
    example = torch.randn(30_000, 32), zoo.edges(30_000, 120_000), torch.rand(120_000)
    gcn_export.export(GCNConv(32, 32), example, tmp_path / "m.onnx", fixed_graph=True)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "loaded.onnx"), 3
    onnxruntime.InferenceSession(tmp_path / "m.onnx", options)
    routes = len(gcn_runtime.load(tmp_path / "m.onnx").engine.metadata[ROUTES_KEY])
    assert (tmp_path / "loaded.onnx").stat().st_size - routes < 120_000 * 32
    assert routes < 120_000 * 12


def test_a_nan_that_the_model_makes_of_finite_features_stays_local(tmp_path):
    class Normalising(GCNConv):
        def forward(self, x, edge_index):
            return super().forward(x / x.norm(dim=1, keepdim=True), edge_index).nan_to_num()

    model, (x, edges) = Normalising(zoo.WIDTH, 4), plain(34, 150)
    gcn_export.export(model, (x, edges), tmp_path / "m.onnx", fixed_graph=True)
    x[3] = 0
    assert_allclose(gcn_runtime.load(tmp_path / "m.onnx")(x), model(x, edges).detach(), atol=1e-5)


def test_another_graph_is_refused(exported, runtime_command):
    file = exported("GCNConv", fixed_graph=True)
    x, edges = file.example
    for arguments in ((x, edges), (Graph(x, edges),)):
        with pytest.raises(InputError, match="holds its own graph"):
            file.session(*arguments)
    with pytest.raises(InputError, match="24 nodes, but the model has 25"):
        file.session(x[1:])
    assert "inside the file (80 edges, 25 nodes)" in runtime_command("info", file.path).stdout
    assert gcn_export.verify(file.model, file.example, file.path)
    assert not gcn_export.verify(file.model, (x, edges.flip(0)), file.path)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("precision", "stored", "error"),
    [("fp16", onnx.TensorProto.FLOAT16, 2e-3), ("int8", onnx.TensorProto.INT8, 2e-2)],
)
def test_weights_are_stored_small(exported, precision, stored, error):
    file = exported("GCNConv", precision=precision, min_agreement=0.9)
    matrices = [
        t for t in onnx.load(file.path).graph.initializer if sorted(t.dims) in ([12, 16], [4, 16])
    ]
    assert [tensor.data_type for tensor in matrices] == [stored, stored]
    inputs = plain(500, 4000)
    assert 1e-5 < np.abs(file.session(*inputs) - file.eager(*inputs).numpy()).max() < error
    assert gcn_export.verify(file.model, file.example, file.path, min_agreement=0.9)
    assert file.session.self_test()


def test_changed_labels_count_only_where_the_output_is_classes(tmp_path):
    model = ZOO["GCNConv"].model()
    last = model.layers[1].lin.weight
    last.data = last.data[:1] + 1e-3 * torch.randn_like(
        last
    )  # The classes differ by less than a step.
    example, path = plain(300, 900), tmp_path / "m.onnx"
    with pytest.raises(ParityError, match=r"FAILED: int8 MISSES the gate.*of the labels") as error:
        gcn_export.export(model, example, path, precision="int8", output_kind="classes")
    report = error.value.report
    assert report.compression.file_bytes.keys() == {"fp32", "int8"}
    assert str(report).endswith("passed, 1 failed)")
    assert not list(tmp_path.iterdir())

    assert gcn_export.export(model, example, path, precision="int8").compression.error < 0.01
    assert gcn_runtime.load(path).contract.output_kind == "values"


@pytest.mark.sweep
@pytest.mark.parametrize("kind", [None, "values", "classes"])
def test_int8_is_judged_column_by_column(kind, tmp_path):
    """Large features meet small weights, which int8 rounds away. The first column always wins."""
    model, (x, edges) = GCNConv(32, 2), (torch.randn(300, 32), zoo.edges(300, 900))
    x[:, :8] *= 1000
    model.lin.weight.data[1, :8] /= 1000
    model.bias.data[0] = 1e6
    with pytest.raises(ParityError, match="of the range of column 1 of output") as error:
        gcn_export.export(
            model, (x, edges), tmp_path / "m.onnx", precision="int8", output_kind=kind
        )
    assert error.value.report.compression.labels_kept == 1


@pytest.mark.parametrize(("loud", "is_mask"), [(np.s_[:1], False), (np.s_[:80], True)])
def test_a_mask_or_an_outlier_does_not_widen_a_columns_range(loud, is_mask):
    full = np.random.default_rng(0).normal(size=(100, 1))
    small = full + 0.3
    full[loud] = -1e9
    small[loud] = -1e9 + (not is_mask)
    contract = Contract((), (TensorSpec("y", "float32", ("nodes", 1)),), ())
    result = gate(contract, [[small]], [[full]], min_agreement=0.99, max_error=0.03)
    assert result.error > result.max_error


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("kind", "header"),
    [(None, "id,label,"), ("values", "id,score_0,"), ("multilabel", "id,score_0,")],
)
def test_only_what_may_be_classes_gets_a_label(exported, runtime_command, kind, header):
    file = exported("GCNConv", **{"output_kind": kind} if kind else {})
    np.savez("graph.npz", x=file.example[0], edge_index=file.example[1])
    assert runtime_command("run", file.path, "graph.npz").stdout.startswith(header)
    assert file.session.contract.output_kind == kind
