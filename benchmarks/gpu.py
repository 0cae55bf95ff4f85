"""The runtime beside PyG and a plain export on one GPU: python -m benchmarks.gpu"""

import copy
import logging
import statistics
import warnings
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from unittest.mock import patch

import click
import numpy as np
import torch
from torch_geometric.utils import coalesce, remove_self_loops, to_torch_csr_tensor

import gcn_export
import gcn_runtime
from benchmarks.common import Stack, plain_file, print_header, print_row, race, scratch
from gcn_export.testing import why_unavailable
from gcn_runtime.engines.gpu import memory
from gcn_runtime.engines.onnx_runtime import Engine
from gcn_runtime.engines.providers import CPU

CASES = (
    (62, 318, (9, 48, 48, 2)),
    (3_000, 16_000, (2879, 32, 7)),
    (7_000, 71_000, (128, 256, 256, 2)),
    (22_000, 342_000, (128, 32, 4)),
    (12_000, 1_000_000, (10, 96, 96, 2)),
    (82_000, 870_000, (64, 64, 64, 8)),
)
PEERS = ("PyG edges", "PyG CSR", "plain export")


@contextmanager
def pretended_gpu():
    """Let the CPU provider answer as "cuda", so that all of our code for a GPU runs."""
    with ExitStack() as stack:
        for module in ("engines.providers", "engines.onnx_runtime"):
            stack.enter_context(patch(f"gcn_runtime.{module}.CUDA", CPU))
        stack.enter_context(patch("gcn_export.verification.placement.CUDA", CPU))
        stack.enter_context(patch.object(Engine, "place", ("cpu", 0)))
        stack.enter_context(patch.object(memory, "PINNED", memory.ON_DEVICE))
        yield


def skewed_edges(nodes, count):
    """Random edges with a few hubs. Without loops and repeats, PyG's two routes agree."""
    ends = torch.randperm(nodes)[(torch.rand(2, count) ** 2 * nodes).long()]
    edges = coalesce(remove_self_loops(ends)[0])
    return edges[:, torch.randperm(edges.size(1))]


def pyg_calls(model, x, edges, fixed, resident, device):
    """Inputs that are `resident` stay on the device with the result. Others make both trips."""
    x_there, edges_there = x.to(device), edges.to(device)

    def as_csr(edges):
        return to_torch_csr_tensor(edges.flip(0), size=len(x))

    def call(private, form, kept):
        graph = kept if fixed else form(edges_there if resident else edges.to(device))
        result = private(x_there if resident else x.to(device), graph)
        if device == "cuda":
            torch.cuda.synchronize()
        return result if resident else result.cpu()

    calls = {}
    for name, form in (("PyG edges", lambda edges: edges), ("PyG CSR", as_csr)):
        private = copy.deepcopy(model).to(device)
        for conv in private.convs:
            conv.cached = fixed
        calls[name] = partial(call, private, form, form(edges_there))
    return calls


def onnx_calls(session, plain, x, edges, resident):
    feeds = dict(zip(plain.input_ranks, (x.numpy(), edges.numpy()), strict=True))
    given = list(feeds.values())[: len(session.contract.inputs)]
    if not resident:
        return {"ours": partial(session, *given), "plain export": lambda: plain.run(feeds)[0]}
    there = {name: plain.upload(array) for name, array in feeds.items()}
    return {
        "ours": partial(session.run_on_device, session.to_device(*given)),
        "plain export": lambda: plain.run_on_device(there)[0],
    }


def on_host(result):
    result = result.cpu() if isinstance(result, torch.Tensor) else result
    return result if isinstance(result, np.ndarray) else result.numpy()


def measure(nodes, count, widths, device):
    """The times of each contender, by whether the graph is fixed and the data resident."""
    torch.manual_seed(0)
    model, x = Stack(*widths).eval(), torch.randn(nodes, widths[0])
    edges, small = skewed_edges(nodes, count), (x[:9], torch.randint(9, (2, 30)))
    plain = Engine(plain_file(model, small), device="cuda")
    expected, path = model(x, edges), scratch() / "model.onnx"
    for fixed in (False, True):
        gcn_export.export(model, (x, edges) if fixed else small, path, fixed_graph=fixed)
        session = gcn_runtime.load(path, device="cuda")
        for resident in (True, False):
            calls = onnx_calls(session, plain, x, edges, resident)
            calls |= pyg_calls(model, x, edges, fixed, resident, device)
            for name, call in [*calls.items()] * 2:  # The second time, caches are warm.
                got = on_host(call())
                np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-4, err_msg=name)
            case = f"{nodes:,}, {edges.size(1):,}, {'-'.join(map(str, widths))}"
            yield (fixed, resident), case, race(calls)


def show(rows):
    print_header("Nodes, edges, widths; milliseconds", "ours", *PEERS, "fastest peer / ours")
    ratios = [min(times[peer] for peer in PEERS) / times["ours"] for _, times in rows]
    for (case, times), ratio in zip(rows, ratios, strict=True):
        print_row(case, *(times[name] for name in ("ours", *PEERS)), f"{ratio:.2f}x")
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")


@click.command()
@click.option("--rehearse", is_flag=True, help="Run on the CPU. The times then mean nothing.")
@click.option("--cases", default=len(CASES), help="Run only this many, from the smallest.")
@torch.no_grad()
def main(rehearse, cases):
    if not rehearse and (reason := why_unavailable("cuda")):
        raise click.ClickException(reason)
    if not (rehearse or torch.cuda.is_available()):
        raise click.ClickException("torch sees no GPU. Install a CUDA build of it.")
    print("A rehearsal on the CPU" if rehearse else torch.cuda.get_device_name())
    tables = {}
    with pretended_gpu() if rehearse else nullcontext():
        for case in CASES[:cases]:
            for setting, name, times in measure(*case, "cpu" if rehearse else "cuda"):
                tables.setdefault(setting, []).append((name, times))
    for (fixed, resident), rows in tables.items():
        graph = "Fixed graph" if fixed else "New graph each call"
        print(f"\n## {graph}, data {'on the device' if resident else 'from the host'}")
        show(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    main()
