"""What `make test-gpu` runs on a GPU. Everywhere, each test is also rehearsed on the CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from click.testing import CliRunner

import gcn_export
import gcn_runtime
from benchmarks import gpu as benchmark
from benchmarks.common import Stack
from gcn_export.lowering.gpu import parts, routes
from gcn_runtime.engines.gpu import memory
from gcn_runtime.engines.gpu.replay import Replay
from gcn_runtime.serving import routing
from tests.gpu.traps import TRAPS
from tests.steps import assert_close, eager
from tests.zoo import WIDTH, ZOO, plain, weighted

SETTINGS = {"default": {}, "for CUDA": {"target": "cuda"}, "fixed": {"fixed_graph": True}}


def assert_verified(model, example, path, device, **options):
    report = gcn_export.export(model, example, path, devices=[device], **options)
    assert "placement of nodes" in {check.case for check in report.checks}
    session = gcn_runtime.load(path, device=device)
    assert (session.device, session.device_note) == ("cuda:0", "")
    assert session.self_test()


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("name", ZOO)
def test_the_zoo(name, target, tmp_path, real_gpu):
    """Its rehearsal is the next test, and `test_zoo.py`, which runs every route on the CPU."""
    entry = ZOO[name]
    example, options = entry.inputs(25, 80), {**entry.options, "target": target}
    assert_verified(entry.model(), example, tmp_path / "m.onnx", real_gpu, **options)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "options",
    [
        *SETTINGS.values(),
        {"precision": "int8", "max_error": 1, "min_agreement": 0},
        {"fixed_graph": True, "target": "cuda"},
    ],
    ids=[*SETTINGS, "int8", "fixed for CUDA"],
)
@pytest.mark.parametrize("name", ["GCNConv weighted", "SAGEConv max", "GATv2Conv"])
def test_each_kind_of_file(gpu, name, options, tmp_path):
    example = ZOO[name].inputs(400, 3000)
    assert_verified(ZOO[name].model(), example, tmp_path / "m.onnx", gpu, **options)


@pytest.mark.sweep(quick=0)
@pytest.mark.parametrize("trap", TRAPS)
def test_the_sizes_that_the_kernels_miscount(gpu, trap, tmp_path):
    model, example, inputs = TRAPS[trap]()
    gcn_export.export(model, example, tmp_path / "m.onnx")
    with torch.no_grad():
        assert_close(
            gcn_runtime.load(tmp_path / "m.onnx", device=gpu)(*inputs), model(*inputs).numpy()
        )


@pytest.mark.gpu
def test_more_messages_than_int32_counts(real_gpu, tmp_path):
    """2^32 numbers and some. Every node receives from one other, many times over."""
    model, nodes, copies = Stack(64, 64, normalize=False).eval(), 1025, 2**16
    x, ring = (
        torch.randn(nodes, 64),
        torch.stack([torch.arange(nodes), torch.arange(nodes).roll(1)]),
    )
    gcn_export.export(model, (x, ring), tmp_path / "m.onnx")
    got = gcn_runtime.load(tmp_path / "m.onnx", device=real_gpu)(x, ring.repeat(1, copies))
    expected = eager(model, x, ring, torch.full([nodes], float(copies)))
    np.testing.assert_allclose(got, expected, atol=copies * 2.0**-24 * np.abs(expected).max())


def test_large_inputs_pass_to_the_route_in_parts(gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(routes, "MOST_AT_ONCE", 2**13)
    monkeypatch.setattr(parts, "PART", 2**12)
    model = Stack(WIDTH, 9, 3).eval()
    gcn_export.export(model, plain(25, 80), tmp_path / "m.onnx")
    session = gcn_runtime.load(tmp_path / "m.onnx", device=gpu)
    for inputs, opened in ((plain(30, 90), 0), (plain(30, 5000), 1), (plain(9, 0), 1)):
        expected = eager(model, *inputs)
        assert_close(session(*inputs), expected)
        assert_close(session.run_on_device(session.to_device(*inputs)).numpy(), expected)
        assert session.engine._others[0].cache_info().currsize == opened


def test_a_fixed_graph_replays_and_each_result_stays(gpu, exported, monkeypatch):
    file = exported("GCNConv", fixed_graph=True)
    session, replays, replay = gcn_runtime.load(file.path, device=gpu), [], Replay.run_on_device
    monkeypatch.setattr(Replay, "run_on_device", lambda *args: replays.append(1) or replay(*args))
    features = [torch.randn(25, WIDTH) for _ in range(3)]
    on_host = [session(x) for x in features]
    on_device = [session.run_on_device(session.to_device(x)) for x in features]
    with ThreadPoolExecutor(2) as pool:
        on_threads = list(pool.map(session, features))
    assert len(replays) == 6
    for x, *results in zip(
        features, on_host, [each.numpy() for each in on_device], on_threads, strict=True
    ):
        for result in results:
            assert_close(result, file.eager(x, file.example[1]).numpy())


def test_another_batch_size_is_not_replayed(gpu, exported):
    file = exported("GCNConv [B,N,F]", fixed_graph=True)
    session, (x, edges) = gcn_runtime.load(file.path, device=gpu), file.example
    for given in (x, x[:1], -x):
        assert_close(session(given), file.eager(given, edges).numpy())


@pytest.fixture
def pinning_all(monkeypatch):
    """Inputs of any size go through pinned memory, in many blocks."""
    monkeypatch.setattr(routing, "PINNED_BYTES", range(1, 2**28))
    monkeypatch.setattr(memory, "BLOCK_BYTES", 64)


@pytest.mark.usefixtures("pinning_all")
def test_pinned_inputs_arrive_whole_in_any_layout(gpu, exported):
    file, (x, edges, weights) = exported("GCNConv weighted"), weighted(301, 2003)
    weights[0] = -1e-3  # The extremes then settle nothing, and the usual checks run.
    session, expected = gcn_runtime.load(file.path, device=gpu), file.eager(x, edges, weights)
    for layout in (np.ascontiguousarray, np.asfortranarray, lambda a: a.repeat(2, -1)[..., ::2]):
        given = [layout(each.numpy()) for each in (x, edges, weights)]
        assert_close(session(*given), expected.numpy())


@pytest.mark.usefixtures("pinning_all")
@pytest.mark.parametrize(
    ("position", "bad"),
    [(0, np.nan), (0, -np.inf), (1, -1), (1, 30), (2, np.nan), (2, np.inf), (2, -1e6)],
)
def test_pinned_inputs_are_refused_as_on_the_cpu(gpu, exported, position, bad):
    file = exported("GCNConv weighted")
    sessions = [gcn_runtime.load(file.path, device=device) for device in ("cpu", gpu)]
    for place in (0, 47, -1):
        inputs, messages = [each.numpy() for each in weighted(30, 90)], set()
        inputs[position].flat[place] = bad
        for session in sessions:
            with pytest.raises(gcn_runtime.InputError) as error:
                session(*inputs)
            messages.add(str(error.value))
        assert len(messages) == 1


def test_an_edited_file_runs_as_it_was_edited(gpu, exported, tmp_path):
    file = exported("GCNConv")
    model = onnx.load(file.path)
    (weight,) = (each for each in model.graph.initializer if sorted(each.dims) == [WIDTH, 16])
    weight.raw_data = bytes(len(weight.raw_data))
    onnx.save(model, tmp_path / "m.onnx")
    session = gcn_runtime.load(tmp_path / "m.onnx", device=gpu)
    assert "no routes for a GPU" in session.device_note
    assert_close(session(*file.example), gcn_runtime.load(tmp_path / "m.onnx")(*file.example))


@pytest.mark.slow
def test_the_benchmark(parity_device):
    words = ["--cases", "1", *["--rehearse"] * (parity_device == "cpu")]
    result = CliRunner().invoke(benchmark.main, words, catch_exceptions=False)
    assert result.output.count("Geometric mean") == 4
