"""Whether a model minds the order of its dicts, as one does that joins `x_dict.values()`."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from gcn_export.signature.first_run import first_run
from gcn_export.signature.results import flat_outputs
from gcn_export.signature.template import Template
from gcn_runtime.inputs.nesting import is_heterogeneous

Shuffle = Callable[[list[Any]], list[Any]]

# Between them, these make every order.
_SHUFFLES: list[Shuffle] = [lambda keys: keys[1:] + keys[:1], lambda keys: keys[1::-1] + keys[2:]]


def depends_on_key_order(model: nn.Module, template: Template, result: Any) -> bool:
    usual = dict(zip(*flat_outputs(result), strict=True))
    args, kwargs = template.example
    for shuffle in _SHUFFLES if template.is_nested else ():
        call = _shuffled(args, shuffle), {n: _shuffled(v, shuffle) for n, v in kwargs.items()}
        if [*(other := Template(model, call)).paths] == [*template.paths]:
            return False
        try:
            outputs = dict(zip(*flat_outputs(first_run(model, other)[0]), strict=True))
            torch.testing.assert_close(outputs, usual, rtol=1e-4, atol=1e-6, equal_nan=True)
        except Exception:  # It stops, or answers otherwise.
            return True
    return False


def _shuffled(value: Any, shuffle: Shuffle) -> Any:
    if isinstance(value, dict):
        return {key: _shuffled(value[key], shuffle) for key in shuffle([*value])}
    if type(value) in (tuple, list):
        return type(value)(_shuffled(item, shuffle) for item in value)
    if not is_heterogeneous(value):
        return value
    graph = copy.copy(value)
    for key in (*shuffle(value.node_types), *shuffle(value.edge_types)):
        del graph[key]
        graph[key].update(value[key])
    return graph
