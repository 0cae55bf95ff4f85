"""Rewrite rules: match a node, guard the match, and build what replaces it.

    @rule("Not")
    def skip_double_negation(node: ir.Node, ops: Ops) -> ir.Value | None:
        inner = made_by(node.inputs[0], "Not")
        return inner and inner.inputs[0]

A rule returns None where its pattern does not match, and raises `Refused` where it matches but the
rewrite would be wrong or slower. Each rewrite and each refusal goes to the log.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import onnx_ir as ir

from gcn_export.ir.building import Ops, fresh_name
from gcn_export.ir.marks import LABEL
from gcn_export.ir.reading import is_used

log = logging.getLogger("gcn_export.rules")

Rewrite = Callable[..., ir.Value | Sequence[ir.Value] | None]

_REFUSALS = "gcn_export.refusals"


class Refused(Exception):
    """The reason why a rule leaves alone a node that it matches."""


@dataclass(frozen=True)
class Rule:
    op_types: tuple[str, ...]
    rewrite: Rewrite

    @property
    def name(self) -> str:
        return self.rewrite.__name__

    def apply(self, graph: ir.Graph, **context: Any) -> bool:
        """Try the rule on each node, and say whether it changed any. It receives `context` too."""
        changed = False
        for node in [node for node in graph if node.op_type in self.op_types]:
            if not any(map(is_used, node.outputs)):
                continue
            try:
                new = self.rewrite(node, Ops(graph, node), **context)
            except Refused as reason:
                self._log_refusal(node, str(reason))
                continue
            if new is not None:
                log_rewrite(self.name, node.name)
                values = [new] if isinstance(new, ir.Value) else new
                for old, value in zip(list(node.outputs), values, strict=True):
                    if is_used(old):
                        substitute(old, value)
                changed = True
        return changed

    def _log_refusal(self, node: ir.Node, reason: str) -> None:
        """Only once, though the node meets the same rule again in every round."""
        if (self.name, reason) not in (earlier := node.meta.get(_REFUSALS, ())):
            node.meta[_REFUSALS] = (*earlier, (self.name, reason))
            extra = {"rule": self.name, "refusal": reason}
            log.debug("%s refused %s: %s", self.name, node.name, reason, extra=extra)


def log_rewrite(name: str, place: str | None) -> None:
    log.debug("%s rewrote %s", name, place, extra={"rule": name, "refusal": None})


def rule(*op_types: str) -> Callable[[Rewrite], Rule]:
    """Make a function of a node and an `Ops` into a rule for the nodes of these `op_types`."""
    return partial(Rule, op_types)


def substitute(old: ir.Value, new: ir.Value) -> None:
    """Put `new` in the place of `old`, whose shape, type and label it inherits."""
    new.shape, new.type = old.shape or new.shape, old.type or new.type
    producer = old.producer()
    assert producer is not None
    assert producer.graph is not None
    if old.is_graph_output():
        new = Ops(producer.graph, producer).Identity(new)
        new.shape, new.type = old.shape, old.type
        old.name, new.name = fresh_name(), old.name
    elif LABEL in old.meta and new.producer() is not None:
        new.meta.setdefault(LABEL, old.meta[LABEL])
    old.replace_all_uses_with(new, replace_graph_outputs=True)
    _remove_if_unused(producer)


def _remove_if_unused(node: ir.Node) -> None:
    pending = [node]
    while pending:
        node = pending.pop()
        if node.graph is not None and not any(map(is_used, node.outputs)):
            pending += filter(None, (value.producer() for value in node.inputs if value))
            node.graph.remove(node, safe=True)
