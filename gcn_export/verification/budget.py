"""How large the verifier's cases may be, judged by the tensors that the eager model makes."""

import math
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from gcn_export.signature import ModelUnderTest
from gcn_export.signature.working_copy import dense_parts
from gcn_runtime.contract import Feeds

LARGE_NODES, LARGE_EDGES = 10_000, 400_000
FEWEST_TILED_NODES = 1_100  # With fewer, a file may take its dense branch.
LARGE_BATCH, SMALLEST_LARGE_BATCH = 33, 3
PROBE_NODES = 128

LINEAR_MEMORY, QUADRATIC_MEMORY = 2**26, 2**22
"""The most elements in one tensor, if it grows as the graph does and if it grows faster."""
GRAPH_WORK, BATCH_WORK = 2**28, 2**25
"""The most elements in all the tensors of one run, which stands for its time."""


class Shares(NamedTuple):
    """How much of the large graph fits into memory, and how much of it is also quick enough."""

    in_memory: float
    in_time: float


def affordable_shares(subject: ModelUnderTest) -> Shares:
    probe = PROBE_NODES / LARGE_NODES
    try:
        small, double = (
            _tensor_sizes(subject, subject.draw(nodes, nodes * LARGE_EDGES // LARGE_NODES, seed=0))
            for nodes in (PROBE_NODES, 2 * PROBE_NODES)
        )
    except Exception:  # The model rejects such graphs, and will say so again in the case itself.
        return Shares(probe, probe)
    in_memory = 1.0
    for before, after in zip(small, double, strict=False):
        if after > 1.2 * before > 0:
            power = math.log2(after / before)
            budget = LINEAR_MEMORY if power < 1.5 else QUADRATIC_MEMORY
            in_memory = min(in_memory, probe * (budget / before) ** (1 / max(power, 1)))
    in_time = probe * GRAPH_WORK / max(sum(double) - sum(small), 1)
    return Shares(in_memory, min(in_memory, max(in_time, FEWEST_TILED_NODES / LARGE_NODES)))


def affordable_batch(subject: ModelUnderTest, single: Feeds) -> int:
    """The size of the largest case for a model that takes no graph. `single` has size 1."""
    try:
        work = sum(_tensor_sizes(subject, single))
    except Exception:  # The model rejects so small an input, which says nothing about its work.
        return LARGE_BATCH
    return max(min(BATCH_WORK // max(work, 1), LARGE_BATCH), SMALLEST_LARGE_BATCH)


def _tensor_sizes(subject: ModelUnderTest, feeds: Feeds) -> list[int]:
    sizes = []

    class Meter(TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = func(*args, **kwargs or {})
            if isinstance(result, torch.Tensor) and result.layout == torch.strided:
                sizes.append(result.numel())
            elif len(args) == 2 and all(map(_is_sparse, args)):
                sizes.append(_entries(args[0]) * _entries(args[1]) // max(args[1].size(0), 1))
                sizes.append(args[0].size(0) * args[1].size(1))  # One hub fills the product.
            return result

    subject.run(feeds, mode=Meter())
    return sizes


def _is_sparse(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout != torch.strided


def _entries(matrix: torch.Tensor) -> int:
    """For a product of two sparse matrices, a file holds each pair of entries that meet."""
    return dense_parts(matrix)[1].numel()
