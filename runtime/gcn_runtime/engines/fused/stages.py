"""The stretches of standard operators between the kernels, each a session of ONNX Runtime."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import require
from gcn_runtime.engines.fused.blocks import (
    Rows,
    aligned,
    rows_in_block,
    threads_for,
)
from gcn_runtime.engines.fused.grouping import Edges
from gcn_runtime.engines.fused.reducing import PerEdge
from gcn_runtime.engines.onnx_runtime import Engine
from gcn_runtime.engines.threads import even_blocks, share

LEAST_THREADED_SIZE = 2**18
MOST_HELD_BYTES = 2**24
"""A session holds a copy of a constant up to this size, in the form that suits it."""


class Stage:
    """`body` as a function of the values `names`.

    The first `by_rows` of them go row by row into the results, so it can run on blocks. No value on
    the way has rows wider than `widest`, and a row takes about `work` multiplications.
    """

    def __init__(
        self,
        body: onnx.GraphProto,
        names: Sequence[str],
        constants: Mapping[str, Any],
        plan: onnx.ModelProto,
        threads: int,
        *,
        by_rows: int = 0,
        widest: int = 0,
        work: int = 0,
    ) -> None:
        self.threads, self.by_rows, self.widest, self._work = threads, by_rows, widest, work
        self._body, self._names, self._plan = body, names, plan
        held = {name for name in names[by_rows:] if name in constants}
        held = {name for name in held if constants[name].nbytes <= MOST_HELD_BYTES}
        self._fed = [(n, name) for n, name in enumerate(names) if name not in held]
        self._engines: dict[int, Engine] = {}

    def __call__(self, *values: Any) -> list[Array]:
        if not self.by_rows:
            is_large = self.threads > 1 and any(
                values[n].size > LEAST_THREADED_SIZE for n, _ in self._fed
            )
            return self.run(values, self.threads if is_large else 1)
        rows, others = values[: self.by_rows], values[self.by_rows :]
        count = len(rows[0])
        require(all(len(each) == count for each in rows))

        def on(block: slice) -> list[Array]:
            return self.run([*(each[block] for each in rows), *others])

        blocks = even_blocks(count, rows_in_block(self.widest))
        if len(blocks) == 1:
            return on(blocks[0])
        outputs: dict[int, Array] = {}

        def fill(block: slice) -> None:
            for n, part in enumerate(on(block)):
                if n not in outputs:
                    shape = (count, *part.shape[1:])
                    is_float = part.dtype == np.float32
                    outputs.setdefault(
                        n, aligned(shape) if is_float else np.empty(shape, part.dtype)
                    )
                outputs[n][block] = part

        work = count * self._work + sum(each.work for each in rows if isinstance(each, Rows))
        share(fill, blocks, threads_for(work, self.threads))
        return [outputs[n] for n in range(len(outputs))]

    def run(self, values: Sequence[Array], threads: int = 1) -> list[Array]:
        if threads not in self._engines:
            self._engines[threads] = Engine(
                self._model(values), threads=threads, spin=False, pooled=False
            )
        return self._engines[threads].run({name: values[n] for n, name in self._fed})

    def _model(self, values: Sequence[Array]) -> bytes:
        """The plan has no types, so the first values give them."""
        model = helper.make_model(
            self._body, opset_imports=self._plan.opset_import, ir_version=self._plan.ir_version
        )
        for n, (name, value) in enumerate(zip(self._names, values, strict=True)):
            if (n, name) in self._fed:
                kind = helper.np_dtype_to_tensor_dtype(value.dtype)
                model.graph.input.append(
                    helper.make_tensor_value_info(name, kind, [None] * value.ndim)
                )
            else:
                model.graph.initializer.append(numpy_helper.from_array(value, name))
        return bytes(model.SerializeToString())


class Messages(PerEdge):
    """The result of a `stage` that goes row by row over the edges. It never exists for all."""

    def __init__(self, edges: Edges, *values: Array, stage: Stage, row: Sequence[int]) -> None:
        assert edges.positions is not None
        self.edges, self.widest, self.row = edges, stage.widest, tuple(row)
        self._positions, self._stage = edges.positions, stage
        self._rows, self._others = values[: stage.by_rows], values[stage.by_rows :]
        require(all(len(each) == edges.count for each in self._rows))

    def of(self, start: int, stop: int) -> Array:
        places = self._positions[self.edges.begins[start] : self.edges.begins[stop]].astype(np.intp)
        return self._stage.run([*(each.take(places, 0) for each in self._rows), *self._others])[0]
