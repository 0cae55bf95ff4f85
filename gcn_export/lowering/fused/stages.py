"""Gathering the standard operators between the steps into stages.

A stage holds operators that are needed equally often: once, once for each graph, or on each call.
If all of them go row by row, the engine runs the stage on blocks of rows. *Deferred* values, the
wide ones of each edge, belong to no stage: each that reads one computes it anew.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import onnx
import onnx_ir as ir
from onnx import helper

from gcn_export.ir.reading import dims, operands, reads, same_size
from gcn_export.ir.row_steps import row_inputs, row_width
from gcn_export.lowering.fused.steps import is_step
from gcn_export.lowering.tiled.messages import Deferred
from gcn_runtime.engines.fused.plan import DOMAIN

ELEMENT_WORK = 8  # What writing a number costs, in the multiplications of a matrix product.
GIVE_ROWS = ("Reduce", "Linear", "Product", "Dots")


class When(IntEnum):
    ONCE = 0
    FOR_A_GRAPH = 1
    ON_EACH_CALL = 2


@dataclass
class Stage:
    nodes: dict[ir.Node, None] = field(default_factory=dict)
    made: set[ir.Value] = field(default_factory=set)
    rows: dict[ir.Value, None] = field(default_factory=dict)
    """The values from outside that go row by row into the results, if every operator does that."""
    others: dict[ir.Value, None] = field(default_factory=dict)

    @classmethod
    def of(cls, node: ir.Node, deferred: Deferred) -> Stage:
        """The node, after those that compute the deferred values which it reads."""
        stage = cls()
        for value in operands(node):
            if value in deferred and (producer := value.producer()):
                stage.add(cls.of(producer, deferred))
        rows = [] if is_step(node) else row_inputs(node)
        outer = [value for value in reads(node) if value.graph is node.graph]
        others = dict.fromkeys(value for value in outer if value not in rows)
        stage.add(cls({node: None}, set(node.outputs), dict.fromkeys(rows), others))
        return stage

    @property
    def last(self) -> ir.Node:
        return next(reversed(self.nodes))

    @property
    def inputs(self) -> dict[ir.Value, None]:
        return self.rows | self.others

    @property
    def widest(self) -> int:
        return max(map(row_width, [*self.rows, *self.made]))

    @property
    def is_by_rows(self) -> bool:
        return bool(self.rows) and self.widest > 1 and self.rows.keys().isdisjoint(self.others)

    def add(self, other: Stage) -> None:
        self.rows |= {value: None for value in other.rows if value not in self.made}
        self.others |= {value: None for value in other.others if value not in self.made}
        self.nodes |= other.nodes
        self.made |= other.made

    def suits(self, other: Stage, *, by_rows: bool) -> bool:
        continues = not self.made.isdisjoint(other.rows)
        if not by_rows:  # Operators that ONNX Runtime may fuse stay together.
            return not other.is_by_rows or (continues and len(other.nodes) == 1)
        if not other.rows or any(v in self.made or v in self.rows for v in other.others):
            return False
        lengths = (dims(each.last.outputs[0])[0] for each in (self, other))
        is_mixed = any(v in self.others or v in other.others for v in other.rows)
        return not is_mixed and (continues or same_size(*lengths))


def in_stages(
    graph: ir.Graph, of_the_graph: Collection[str], deferred: Deferred
) -> list[onnx.NodeProto]:
    """The graph's nodes as the plan holds them."""
    when = _frequencies(graph, of_the_graph)
    units = [Stage.of(node, deferred) for node in graph if node.outputs[0] not in deferred]
    known = {*graph.inputs, *graph.initializers.values()}
    stages = [
        stage
        for level in When
        for stage in _scheduled([u for u in units if when[u.last.outputs[0]] == level], known)
    ]
    readers: dict[ir.Value, list[Stage]] = {}
    for stage in stages:
        for value in stage.inputs:
            readers.setdefault(value, []).append(stage)

    def is_read_in_blocks(value: ir.Value) -> bool:
        first, *others = readers.get(value) or [Stage()]
        if others or value.is_graph_output() or not first.nodes:
            return False
        reader = first.last
        if reader.op_type == "Linear":
            takes_blocks = (
                value is not (*reader.inputs, None)[2] and reader.inputs.count(value) == 1
            )
        else:
            takes_blocks = value in first.rows and not is_step(reader)
        return takes_blocks and when[reader.outputs[0]] == when[value]

    nodes = []
    for stage in stages:
        if is_step(node := stage.last):
            nodes.append(_step(node, deferred, is_read_in_blocks(node.outputs[0])))
            continue
        made = (value for node in stage.nodes for value in node.outputs if value not in deferred)
        results = [value for value in made if value in readers or value.is_graph_output()]
        nodes.append(_with_body("Stage", [], stage, results, results))
    return nodes


def _frequencies(graph: ir.Graph, of_the_graph: Collection[str]) -> dict[ir.Value, When]:
    when = {
        v: When.FOR_A_GRAPH if v.name in of_the_graph else When.ON_EACH_CALL for v in graph.inputs
    }
    for node in graph:
        level = max((when.get(value, When.ONCE) for value in reads(node)), default=When.ONCE)
        measures_input = node.op_type == "Shape" and operands(node)[0].is_graph_input()
        when |= dict.fromkeys(node.outputs, When.FOR_A_GRAPH if measures_input else level)
    return when


def _scheduled(pending: list[Stage], known: set[ir.Value]) -> Iterator[Stage]:
    """Every step that can run, then the largest stage that can, and so on."""
    while pending:
        waiting = []
        for unit in pending:
            if is_step(unit.last) and known.issuperset(unit.inputs):
                known.update(unit.last.outputs)
                yield unit
            else:
                waiting.append(unit)
        if not waiting:
            return
        stage, pending = waiting[0], []
        by_rows = stage.is_by_rows
        known.update(stage.last.outputs)
        for unit in waiting[1:]:
            is_ready = not is_step(unit.last) and known.issuperset(unit.inputs)
            if is_ready and stage.suits(unit, by_rows=by_rows):
                stage.add(unit)
                known.update(unit.last.outputs)
            else:
                pending.append(unit)
        yield stage if by_rows else Stage(stage.nodes, stage.made, {}, stage.inputs)


def _step(node: ir.Node, deferred: Deferred, in_blocks: bool) -> onnx.NodeProto:
    if node.op_type == "Messages":
        edges, x = operands(node)
        stage = Stage.of(x.producer(), deferred)  # type: ignore[arg-type]
        proto = _with_body("Messages", [edges], stage, [x], node.outputs)
        proto.attribute.append(helper.make_attribute("row", dims(x)[1:]))
        return proto
    proto = ir.serde.serialize_node(node)
    proto.domain = DOMAIN
    for name in ("name", "doc_string", "metadata_props"):
        proto.ClearField(name)
    if in_blocks and node.op_type in GIVE_ROWS:
        proto.attribute.append(helper.make_attribute("in_blocks", 1))
    return proto


def _with_body(
    op_type: str,
    leading: list[ir.Value],
    stage: Stage,
    results: list[ir.Value],
    outputs: Iterable[ir.Value],
) -> onnx.NodeProto:
    body = _graph([ir.serde.serialize_node(node) for node in stage.nodes], results)
    sizes: dict[str, Any] = {
        "by_rows": len(stage.rows),
        "widest": stage.widest,
        "work": sum(map(_work, stage.nodes)),
    }
    inputs = _names([*leading, *stage.inputs])
    return helper.make_node(
        op_type, inputs, _names(outputs), domain=DOMAIN, body=body, **sizes if stage.rows else {}
    )


def _graph(nodes: list[onnx.NodeProto], results: Iterable[ir.Value]) -> onnx.GraphProto:
    return helper.make_graph(
        nodes, "stage", [], list(map(helper.make_empty_tensor_value_info, _names(results)))
    )


def _work(node: ir.Node) -> int:
    inner = dims(node.inputs[0])[-1:] if node.op_type in ("Gemm", "MatMul") else ()
    depth = math.prod(size for size in inner if isinstance(size, int))
    return row_width(node.outputs[0]) * (depth + ELEMENT_WORK)


def _names(values: Iterable[ir.Value]) -> list[str]:
    return [value.name or "" for value in values]
