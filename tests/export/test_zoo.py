"""Every model of the zoo, through export and onto graphs that it has not seen."""

import onnx
import onnx_ir as ir
import pytest
import torch

import gcn_export
import gcn_runtime
from tests.gpu.provider import assert_suits_a_gpu
from tests.steps import assert_like_eager
from tests.zoo import ZOO


def without_caches(model):
    for module in model.modules():
        if getattr(module, "cached", False):
            module.cached = False
            vars(module).update({name: None for name in vars(module) if name.startswith("_cached")})
    return model.eval()


def assert_no_mask_can_be_empty(model):
    """The CUDA provider fails if a `Compress` has no mask, or no data, to read the end of."""

    def has_a_last_element(value):
        node = value.producer()
        return node.op_type == "Concat" and node.inputs[-1].const_value.size == 1

    for node in (node for node in model.graph.all_nodes() if node.op_type == "Compress"):
        data, mask = node.inputs
        assert has_a_last_element(mask)
        assert data.producer().op_type == "Range" or has_a_last_element(data)


@pytest.mark.sweep(quick=2)
@pytest.mark.parametrize("name", ZOO)
def test_exports_and_matches_on_unseen_graphs(name, tmp_path):
    entry, path = ZOO[name], tmp_path / "model.onnx"
    torch.manual_seed(0)
    model = entry.model()

    report = gcn_export.export(model, entry.inputs(25, 80), path, **entry.options)

    assert {check.status for check in report.checks} == {"passed"}
    assert not report.rewrites
    assert model.training
    onnx.checker.check_model(path, full_check=True)
    session = gcn_runtime.load(path)
    assert session.self_test()
    assert not report.hazards
    assert ("Loop" in session.contract.operators) == entry.tiled
    assert not session.contract.size_ranges
    assert_no_mask_can_be_empty(ir.load(path))
    assert_suits_a_gpu(path.read_bytes())
    fused, operators = (gcn_runtime.load(path, engine=name) for name in ("fused", "onnx"))
    reference = without_caches(model)
    for nodes, edges in ((7, 12), (43, 8500), (701, 9000)):
        for each in (session, fused, operators):
            assert_like_eager(each, reference, entry.inputs(nodes, edges), entry.prepare)
        assert fused.router.last_engine == fused.engine_name
    assert fused.engine_name == "fused" or not entry.tiled
