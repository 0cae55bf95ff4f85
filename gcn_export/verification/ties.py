"""Whether a result turns on the order of scores that are equal but for rounding.

A model that keeps its best-scored nodes jumps there, so neither of two answers is the wrong one.
"""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gcn_export.signature import ModelUnderTest
from gcn_export.verification.comparison import errors
from gcn_export.verification.reference import Reference, Tolerance
from gcn_runtime.contract import Feeds

NUDGE = 1e-6  # About eight steps of float32.
ROUNDS = 3
_RANKINGS = (torch.sort, Tensor.sort, torch.argsort, Tensor.argsort, torch.topk, Tensor.topk)


def turns_on_a_tie(subject: ModelUnderTest, feeds: Feeds, reference: Reference) -> bool:
    """Each nudge is made both ways, so that two equal scores change places in one of the two."""
    for nudged in (_Nudged(seed, way * NUDGE) for seed in range(ROUNDS) for way in (1, -1)):
        outputs = subject.run(feeds, mode=nudged)
        if not nudged.has_ranked:
            break
        for n, (got, usual) in enumerate(zip(outputs, reference.single, strict=True)):
            if got.shape != usual.shape:
                return True
            if (errors(got, usual, usual) > reference.allowed(n, Tolerance())).any():
                return True
    return False


class _Nudged(TorchFunctionMode):
    def __init__(self, seed: int, amount: float) -> None:
        super().__init__()
        self._random, self._amount = torch.Generator().manual_seed(seed), amount
        self.has_ranked = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in _RANKINGS or not (args and args[0].is_floating_point()):
            return func(*args, **kwargs)
        self.has_ranked, (scores, *options) = True, args
        # Zeros are exact, so their order is open only where torch promises none.
        sizes = scores if kwargs.get("stable") else scores.where(scores != 0, NUDGE)
        shares = self._amount * (2 * torch.rand(scores.shape, generator=self._random) - 1)
        result = func(scores + (sizes * shares).nan_to_num(0, 0, 0), *options, **kwargs)
        if isinstance(result, Tensor):
            return result
        return type(result)((func(*args, **kwargs).values, result.indices))
