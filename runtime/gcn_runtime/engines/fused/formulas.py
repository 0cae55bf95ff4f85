"""Messages that are a short formula, such as `relu(x[j] + edge_attr @ W)`, computed in the cache.

A stage passes over a whole block for each operator. This kernel interprets the formula on a few
edges at a time, so one compilation serves all formulas.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, get_args

import numpy as np
from numba import types
from numba.extending import register_jitable

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import require
from gcn_runtime.engines.fused.blocks import NO_MATRIX
from gcn_runtime.engines.fused.compiling import Matrix, NewMatrix, Numbers, kernel
from gcn_runtime.engines.fused.grouping import Edges
from gcn_runtime.engines.fused.lanes import (
    LINE,
    at_least,
    exp,
    like,
    load,
    prefetch,
    splat,
    spread,
    store,
)
from gcn_runtime.engines.fused.plan import INSTRUCTIONS, MOST_TABLES
from gcn_runtime.engines.fused.reducing import PerEdge

GATHER, MATMUL, ADD, SUB, MUL, DIV, NEG, RECIPROCAL, RELU, EXP = range(len(INSTRUCTIONS))
LANES = 8
TILE_FLOATS = 1024

Tables = Annotated[tuple[Array, ...], types.UniTuple(get_args(Matrix)[1], MOST_TABLES)]
Registers = Annotated[Array, types.float32[:, ::1]]


class Formula(PerEdge):
    """`values` are so many `tables`, and then vectors of ids with an entry for each edge.

    `program` has three numbers for each instruction, and the last gives the message. Those of
    "Gather" are a table and which of its rows an edge takes: 0 for the first, 1 for the edge's own,
    and from 2 on a vector of ids. Those of "MatMul" are a table with a row for each edge, and a
    weight. Any other reads the results of earlier instructions.
    """

    def __init__(
        self, edges: Edges, *values: Array, program: Sequence[int], tables: int, row: Sequence[int]
    ) -> None:
        assert edges.positions is not None
        self.edges, self.row, self._positions = edges, tuple(row), edges.positions
        self.widest = width = math.prod(row)
        self._program = np.array(program, np.int64).reshape(-1, 3)
        self._ids = values[tables:]
        found = [
            np.ascontiguousarray(t).reshape(len(t), math.prod(t.shape[1:])) for t in values[:tables]
        ]
        require(width and width % LANES == 0 and len(self._program))
        require(all(ids.shape == (edges.count,) for ids in self._ids))
        for number, (kind, a, b) in enumerate(self._program.tolist()):
            require(0 <= kind <= EXP and min(a, b) >= 0)
            if kind == GATHER:
                require(found[a].shape[1] == width and b < 2 + len(self._ids))
                require(b != 1 or len(found[a]) == edges.count)
            elif kind == MATMUL:
                require(
                    len(found[a]) == edges.count and found[b].shape == (found[a].shape[1], width)
                )
            else:
                require(max(a, b) < number)
        self._tables = (*found, *[NO_MATRIX] * (MOST_TABLES - tables))

    def of(self, start: int, stop: int) -> Array:
        places = self._positions[self.edges.begins[start] : self.edges.begins[stop]]
        rows = np.zeros((2 + len(self._ids), len(places)), np.int64)
        rows[1] = places
        for number, ids in enumerate(self._ids):
            rows[2 + number] = ids.take(rows[1])
        tile = max(TILE_FLOATS // self.widest, 1)
        registers = np.empty((len(self._program), tile * self.widest), np.float32)
        out = np.empty((len(places), self.widest), np.float32)
        require(
            _interpret(32 if self.widest % 32 == 0 else LANES)(
                self._program, self._tables, rows, registers, out
            )
        )
        return out


@kernel
def _interpret(lanes: int) -> Any:
    def run(
        program: Numbers, tables: Tables, rows: Numbers, registers: Registers, out: NewMatrix
    ) -> bool:
        """Returns whether all ids were in range."""
        width = out.shape[1]
        tile = registers.shape[1] // width
        for first in range(0, len(out), tile):
            edges = min(tile, len(out) - first)
            for to in range(len(program)):
                kind, a, b = program[to, 0], program[to, 1], program[to, 2]
                if kind == GATHER:
                    table = tables[a]
                    for edge in range(edges):
                        row, later = (
                            rows[b, first + edge],
                            rows[b, min(first + edge + tile, len(out) - 1)],
                        )
                        if not 0 <= row < len(table):
                            return False
                        for at in range(0, width, lanes):
                            for line in range(0, lanes, LINE):
                                prefetch(table, later, at + line)
                            store(registers, to, edge * width + at, load(table, row, at, lanes))
                elif kind == MATMUL:
                    table, weight = tables[a], tables[b]
                    for edge in range(edges):
                        prefetch(table, rows[1, min(first + edge + tile, len(out) - 1)], 0)
                        for at in range(0, width, lanes):
                            total, row = splat(0.0, lanes), rows[1, first + edge]
                            for k in range(len(weight)):
                                total = total + spread(table, row, k, lanes) * load(
                                    weight, k, at, lanes
                                )
                            store(registers, to, edge * width + at, total)
                else:
                    for at in range(0, edges * width, lanes):
                        u, v = load(registers, a, at, lanes), load(registers, b, at, lanes)
                        store(registers, to, at, _apply(kind, u, v))
            for edge in range(edges):
                for at in range(0, width, lanes):
                    store(
                        out,
                        first + edge,
                        at,
                        load(registers, len(program) - 1, edge * width + at, lanes),
                    )
        return True

    return run


@register_jitable(forceinline=True)
def _apply(kind: int, u: Any, v: Any) -> Any:
    if kind == ADD:
        return u + v
    if kind == SUB:
        return u - v
    if kind == MUL:
        return u * v
    if kind == DIV:
        return u / v
    if kind == NEG:
        return like(u, -1.0) * u
    if kind == RECIPROCAL:
        return like(u, 1.0) / u
    return at_least(like(u, 0.0), u) if kind == RELU else exp(u)
