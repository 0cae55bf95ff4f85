import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gcn_runtime
from gcn_export.testing import why_unavailable
from gcn_runtime import InputError, MissingExtraError, ModelFileError, ProviderError, Session
from gcn_runtime.contract import METADATA_KEY, Contract, SelfTestCase
from gcn_runtime.engines import providers
from gcn_runtime.serving.self_tests import record, replay
from tests.zoo import plain

without_gpu = pytest.mark.skipif(why_unavailable("cuda") is None, reason="this machine has a GPU")


def with_contract(path, text):
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {} if text is None else {METADATA_KEY: text})
    return model.SerializeToString()


def test_public_names():
    assert set(gcn_runtime.__all__) == {
        *("load", "Session", "Graph", "LiveGraph", "read_graph", "__version__"),
        *("InputError", "ModelFileError", "ProviderError", "MissingExtraError"),
    }


def test_damaged_and_foreign_files_are_refused(exported, tmp_path):
    file, path = exported("GCNConv"), tmp_path / "bad.onnx"
    whole, contract = file.path.read_bytes(), file.session.contract
    for contents, message in [
        (b"", "cannot load"),
        (whole[: len(whole) // 2], "cannot load"),
        (with_contract(file.path, None), "did not write it"),
        (with_contract(file.path, "{"), "damaged"),
        (whole.replace(b'"positions"', b'"\xf0ositions"'), "damaged"),
        (with_contract(file.path, replace(contract, format=3).to_json()), "format 3.*Upgrade"),
        (
            with_contract(file.path, replace(contract, inputs=contract.inputs[:1]).to_json()),
            "does not describe",
        ),
    ]:
        path.write_bytes(contents)
        with pytest.raises(ModelFileError, match=f"bad.onnx: .*{message}"):
            gcn_runtime.load(path)
    with pytest.raises(ModelFileError, match="No such file"):
        gcn_runtime.load(tmp_path / "absent.onnx")


def test_optional_fields_of_a_later_release_are_passed_over(exported):
    file = exported("GCNConv")
    stored = json.loads(file.session.contract.to_json())
    stored["novelty"] = stored["inputs"][0]["novelty"] = [1]
    assert Session(with_contract(file.path, json.dumps(stored))).contract == file.session.contract


@pytest.mark.parametrize(
    ("message", "kind", "words"),
    [
        ("Failed to allocate memory for requested buffer of size 9", MemoryError, "Out of memory"),
        ("std::bad_alloc", MemoryError, "Out of memory"),
        ("CUDA error cudaErrorIllegalAddress:an illegal access", ProviderError, "device failed"),
        ("CUBLAS failure 13: CUBLAS_STATUS_EXECUTION_FAILED ; GPU=0", ProviderError, "CUBLAS"),
        ("indices element out of data bounds", InputError, "rejected these inputs"),
    ],
)
def test_a_failed_run_is_named_for_what_it_is(exported, monkeypatch, message, kind, words):
    def failing(*_):
        raise RuntimeError(f"[ONNXRuntimeError] : 1 : FAIL : Status Message: {message}")

    file = exported("GCNConv")
    session = Session(file.path.read_bytes(), engine="onnx")
    monkeypatch.setattr(session.engine.session, "run", failing)
    with pytest.raises(kind, match=words):
        session(*file.example)


def test_the_self_test_holds_each_value_to_its_own_tolerance():
    expected = np.array([[-1e9, 1.0]] * 3)
    contract = Contract(
        (), (), (), self_tests=(SelfTestCase(0, 3, 0, (record(expected, 1e-5 * abs(expected)),)),)
    )
    for error, passes in ((1e-6, True), (1e-2, False)):
        engine = SimpleNamespace(device="cpu", run=lambda _, by=error: [expected + by])
        assert replay(contract, engine, None).passed == passes


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 3)
    | st.sampled_from([2**40, 0.5, "nodes", "edges", "batch", "int64", ""]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["nodes", "x"]), inner, max_size=1)
    ),
    max_leaves=3,
)


@settings(max_examples=300)
@given(st.data())
def test_no_contract_gives_an_error_that_is_not_ours(exported, data):
    file = exported("GCNConv weighted")
    holder = stored = json.loads(file.session.contract.to_json())
    while True:
        key = data.draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
        if not (isinstance(holder[key], dict | list) and holder[key]) or not data.draw(
            st.integers(0, 4)
        ):
            break
        holder = holder[key]
    holder[key] = data.draw(JSON)
    with suppress(ModelFileError, InputError):
        session = Session(with_contract(file.path, json.dumps(stored)), threads=1)
        assert Contract.from_json(session.contract.to_json()) == session.contract
        session.self_test()
        session(*file.example)


def test_the_self_test_notices_a_change_to_any_weight_tensor(exported):
    file = exported("GCNConv")
    weights = [t.name for t in onnx.load(file.path).graph.initializer if t.name.endswith(":weight")]
    assert len(weights) == 4
    for name in weights:
        model = onnx.load(file.path)
        (tensor,) = (t for t in model.graph.initializer if t.name == name)
        values = onnx.numpy_helper.to_array(tensor).copy()
        values.flat[-1] += 0.01
        tensor.CopyFrom(onnx.numpy_helper.from_array(values, name))
        assert not Session(model.SerializeToString()).self_test(), name


def test_threads_may_share_a_session_and_it_pickles(exported):
    session, graphs = exported("GCNConv").session, [plain(200 + n, 3000) for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda graph: session(*graph), graphs))
    copy = pickle.loads(pickle.dumps(session))
    for graph, result in zip(graphs, together, strict=True):
        assert_array_equal(result, copy(*graph))


def test_inputs_and_outputs_can_stay_on_the_device(exported, parity_device):
    file = exported("GCNConv")
    session, graph = gcn_runtime.load(file.path, device=parity_device), plain(300, 5000)
    result = session.run_on_device(session.to_device(*graph))
    assert result.device_name() == parity_device
    assert_allclose(result.numpy(), file.eager(*graph), atol=1e-5)
    assert session.self_test()


@without_gpu
def test_only_auto_may_choose_the_cpu(exported):
    path = exported("GCNConv").path
    for device in ("cuda", "cuda:1"):
        with pytest.raises(ProviderError, match="pip install"):
            gcn_runtime.load(path, device=device)
    session = gcn_runtime.load(path, device="auto")
    assert session.device == "cpu"
    assert "pip install" in session.device_note
    with pytest.raises(InputError, match="cuda:N"):
        gcn_runtime.load(path, device="gpu")


def test_both_wheels_at_once_get_the_repair(tmp_path, monkeypatch):
    for wheel in ("onnxruntime-1.32.0.dist-info", "onnxruntime_gpu-1.32.0.dist-info"):
        (tmp_path / wheel).mkdir()
    monkeypatch.setattr(
        providers.onnxruntime(), "__file__", str(tmp_path / "onnxruntime/__init__.py")
    )
    with pytest.raises(MissingExtraError, match="pip uninstall -y onnxruntime onnxruntime-gpu"):
        providers.onnxruntime.__wrapped__()


@pytest.mark.parametrize(
    ("module", "package", "words", "extra"),
    [
        ("torch", "gcn_export", ["demo"], "export"),
        ("onnxruntime", "gcn_runtime", ["info", __file__], "cpu"),
    ],
)
def test_a_missing_extra_is_one_line_and_exit_4(module, package, words, extra):
    script = f"import sys; sys.modules[{module!r}] = None; from {package}.cli import main; main()"
    assert (
        subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True).returncode
        == 0
    )
    result = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert result.returncode == 4
    assert result.stderr.endswith(f'pip install ".[{extra}]"\n')
    assert result.stderr.count("\n") == 1


def test_large_finite_features_are_not_taken_for_infinite(exported):
    x, edges = plain(5, 9)
    assert np.isfinite(exported("GCNConv").session(x * 1e25, edges)).all()
