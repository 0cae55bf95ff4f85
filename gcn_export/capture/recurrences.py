"""`LSTM` and `GRU` as single operations. torch's own step through the sequence to find a shape."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from gcn_export.internals import aten_gru, aten_lstm

_OPTIONS = "bool biased, int layers, float dropout, bool train, bool both_ways, bool batch_first"


def _like_results(sequence: Tensor, state: Any, weights: Any, *options: Any) -> tuple[Tensor, ...]:
    states, both_ways = [state] if isinstance(state, Tensor) else state, options[4]
    outputs = sequence.new_empty(*sequence.shape[:2], states[0].size(2) * (1 + both_ways))
    return outputs, *(each.new_empty(each.shape) for each in states)


def _single(original: Any, state: str, results: str) -> Any:
    name = f"gcn_export::{original.__name__}"
    torch.library.define(
        name, f"(Tensor x, {state} state, Tensor[] weights, {_OPTIONS}) -> {results}"
    )
    torch.library.impl(name, "default", original)
    torch.library.register_fake(name, _like_results)
    return getattr(torch.ops.gcn_export, original.__name__).default


def _call(original: Any, single: Any, sequence: Tensor, state: Any, *others: Any) -> Any:
    is_packed = sequence.dim() == 2
    is_projected = not isinstance(state, Tensor) and state[0].size(2) != state[1].size(2)
    return (original if is_packed or is_projected else single)(sequence, state, *others)


_LSTM = _single(torch.lstm, "Tensor[]", "(Tensor, Tensor, Tensor)")
_GRU = _single(torch.gru, "Tensor", "(Tensor, Tensor)")

SUBSTITUTES = {
    torch.lstm: partial(_call, torch.lstm, _LSTM),
    torch.gru: partial(_call, torch.gru, _GRU),
}
RECURRENCES = {_LSTM: aten_lstm, _GRU: aten_gru}
