"""The file under test, and the ways of running it on one device."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx_ir as ir

from gcn_export.signature import Subject
from gcn_export.verification.comparison import Mismatch
from gcn_export.verification.matching import Matching
from gcn_export.verification.races import racing_node
from gcn_runtime import InputError, Session
from gcn_runtime.contract import METADATA_KEY, Array, Feeds
from gcn_runtime.engine import Engine

THREADS = 4
REPEATS = 4


class Candidate:
    def __init__(self, path: Path, model: ir.Model, subject: Subject, device: str) -> None:
        self._path, self._model, self._device = path, model, device
        self.engine = Engine(path, device=device, threads=THREADS)
        self.device = self.engine.device
        self.is_ours = METADATA_KEY in self.engine.metadata
        self.matching = Matching(subject, self.engine)

    def runs(self, feeds: Feeds, *, repeated: bool) -> Iterator[tuple[str, list[Array]]]:
        """The outputs under each way of running, with the words that name it."""
        on_threads = repeated and self.device == "cpu"
        if on_threads and (node := racing_node(self._model, self.matching.inputs(feeds))):
            raise Mismatch(f"{node} sends several updates to one row, and threads will lose some")
        yield "", (first := self._bare(self.engine, feeds))
        yield "with ONNX Runtime's optimisations off", self._bare(self._unoptimized, feeds)
        if self.is_ours:
            yield "through gcn_runtime", _attempt(lambda: self._through_session(feeds))
        for _ in range(REPEATS if repeated else 0):
            again = self._bare(self.engine, feeds)
            if all(np.array_equal(a, b, equal_nan=True) for a, b in zip(first, again, strict=True)):
                continue
            yield f"on a repeated run with {THREADS} threads", again
            if self.is_ours and self.device == "cpu":  # A GPU's atomics add in any order.
                raise Mismatch("two runs on the same input gave different bits")

    @cached_property
    def _unoptimized(self) -> Engine:
        return Engine(self._path, device=self._device, threads=1, optimize=False)

    @cached_property
    def _session(self) -> Session:
        return Session(self._path.read_bytes(), device=self._device, threads=1)

    def _bare(self, engine: Engine, feeds: Feeds) -> list[Array]:
        return _attempt(lambda: self.matching.outputs(engine.run(self.matching.inputs(feeds))))

    def _through_session(self, feeds: Feeds) -> list[Array]:
        result = self._session(**self.matching.inputs(feeds))
        if isinstance(result, dict):
            result = tuple(result.values())
        return self.matching.outputs(list(result) if isinstance(result, tuple) else [result])


def _attempt(run: Callable[[], list[Array]]) -> list[Array]:
    try:
        return run()
    except InputError as error:
        cause = str(error).removeprefix("The model rejected these inputs: ")
        raise Mismatch(f"the file cannot run this graph: {cause}") from None
