"""The file under test, and the ways of running it on one device."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from gcn_export.reports.results import Check
from gcn_export.signature import ModelUnderTest
from gcn_export.verification.cases import Case
from gcn_export.verification.comparison import Mismatch
from gcn_export.verification.matching import Matching
from gcn_export.verification.races import racing_node
from gcn_runtime import Graph, InputError, ProviderError, Session
from gcn_runtime.contract import METADATA_KEY, PLAN_KEY, Array, Feeds, Role, find_role
from gcn_runtime.engines.failures import REJECTED, TooLargeError
from gcn_runtime.engines.gpu.engine import engine_for
from gcn_runtime.engines.gpu.routes import routes_in
from gcn_runtime.engines.onnx_runtime import Engine
from gcn_runtime.errors import OutOfMemoryError
from gcn_runtime.inputs.intake import Intake
from gcn_runtime.session import outputs_in

THREADS = 4
REPEATS = 4
QUERIES = 5
MOST_REHEARSED_EDGES = 2000  # On the CPU, the routes for a GPU are slow on more.


class FileUnderTest:
    def __init__(self, path: Path, model: ir.Model, subject: ModelUnderTest, device: str) -> None:
        self.path, self.model, self._subject, self._device = path, model, subject, device
        self.engine = engine_for(path, device=device, threads=THREADS, spin=False)
        self.device = self.engine.device
        self.is_ours = METADATA_KEY in self.engine.metadata
        self.matching = Matching(subject, self.engine)

    def run(self, feeds: Feeds, engine: Engine | None = None) -> list[Array]:
        with _as_mismatch():
            return self.matching.outputs((engine or self.engine).run(self.matching.inputs(feeds)))

    def runs(self, case: Case) -> Iterator[tuple[str, list[Array]]]:
        """The outputs under each way of running, with the words that name it."""
        feeds = case.feeds
        on_threads = case.repeated and self.device == "cpu"
        if on_threads and (node := racing_node(self.model, self.matching.inputs(feeds))):
            raise Mismatch(f"{node} sends several updates to one row, and threads will lose some")
        yield "", (first := self.run(feeds))
        with _as_mismatch():
            yield "with ONNX Runtime's optimisations off", self.run(feeds, self._unoptimized)
            if self.is_ours:
                yield from self._through_the_runtime(case)
            if self.device != "cpu" or (case.edge_count or 0) <= MOST_REHEARSED_EDGES:
                yield from self._on_other_routes(feeds)
        for _ in range(REPEATS if case.repeated else 0):
            again = self.run(feeds)
            if all(np.array_equal(a, b, equal_nan=True) for a, b in zip(first, again, strict=True)):
                continue
            yield f"on a repeated run with {THREADS} threads", again
            if self.is_ours and self.device == "cpu":  # A GPU's atomics add in any order.
                raise Mismatch("two runs on the same input gave different bits")

    def _on_other_routes(self, feeds: Feeds) -> Iterator[tuple[str, list[Array]]]:
        for engine in self._other_routes:
            with suppress(TooLargeError):  # The runtime takes the next route, or refuses too.
                yield Check.ROUTED, self.matching.outputs(engine.run(self.matching.inputs(feeds)))

    def _through_the_runtime(self, case: Case) -> Iterator[tuple[str, list[Array]]]:
        session, feeds = self._session, self.matching.inputs(case.feeds)
        if case.is_extreme and not self._accepts(feeds):
            return  # It may refuse, as it does weights that make a degree negative.
        whole = outputs_in(session(**feeds))
        yield "through gcn_runtime", self.matching.outputs(whole)
        for fused in self._fused:
            yield Check.FUSED, self.matching.outputs(outputs_in(fused(**feeds)))
        if session.contract.reach is not None:
            yield Check.QUERIED, self.matching.outputs(self._queried(feeds, whole, case.nodes or 1))
        if session.contract.packable and not case.repeated and self._companions:
            before, after = self._companions
            _, packed, _ = session.predict_many([before, feeds, after])
            yield Check.PACKED, self.matching.outputs(outputs_in(packed))

    def _queried(self, feeds: Feeds, whole: list[Array], nodes: int) -> list[Array]:
        """`whole`, with some rows replaced by what a query for each alone gives."""
        contract = self._session.contract
        x, edges = (find_role(contract.inputs, role) for role in (Role.FEATURES, Role.EDGES))
        assert edges is not None
        graph = Graph(x and feeds[x.name], feeds[edges.name], extras=feeds, copy=False)
        outputs = [output.copy() for output in whole]
        for node in {*np.linspace(0, nodes - 1, QUERIES).astype(int)}:
            answers = outputs_in(self._session.predict_nodes(graph, [node]))
            for spec, output, rows in zip(contract.outputs, outputs, answers, strict=True):
                axis = spec.shape.index("nodes")
                np.moveaxis(output, axis, 0)[node] = rows.take(0, axis)
        return outputs

    @cached_property
    def _companions(self) -> list[Feeds]:
        """Two graphs to pack a case between, one of them louder than any generated one."""
        with suppress(InputError):
            quiet, loud = (self.matching.inputs(self._subject.draw(n, 3 * n, n)) for n in (7, 23))
            plain = {s.name for s in self._subject.inputs if s.dtype == "float32" and not s.ids}
            loud = {name: a * 9 if name in plain else a for name, a in loud.items()}
            self._session(**quiet), self._session(**loud)
            return [quiet, loud]
        return []

    def _accepts(self, feeds: Feeds) -> bool:
        with suppress(InputError):
            return bool(Intake(self._session.contract).feeds(feeds))
        return False

    @cached_property
    def running(self) -> ir.Model:
        """The graph that `engine` runs."""
        if self.device == "cpu" or not self._routes:
            return self.model
        return ir.from_proto(onnx.load_model_from_string(self._routes[0]))

    @cached_property
    def _routes(self) -> list[bytes]:
        routes = self.is_ours and routes_in(self.path.read_bytes(), self.engine.metadata)
        return routes.models if routes else []

    @cached_property
    def _other_routes(self) -> list[Engine]:
        """Those for a GPU that `engine` would take for larger inputs or, on the CPU, never."""
        models = self._routes[self.device != "cpu" :]
        return [Engine(model, device=self._device, threads=1) for model in models]

    @cached_property
    def _unoptimized(self) -> Engine:
        return engine_for(self.path, device=self._device, threads=1, optimize=False)

    @cached_property
    def _session(self) -> Session:
        return Session(self.path.read_bytes(), device=self._device, threads=1, engine="onnx")

    @cached_property
    def _fused(self) -> list[Session]:
        """For cases of any size, with and without tapes, if the file's plan can run here."""
        if self.device != "cpu" or PLAN_KEY not in self.engine.metadata or not find_spec("numba"):
            return []
        usual = Session(self.path.read_bytes(), threads=THREADS, engine="fused")
        if usual.engine_name != "fused":
            return []
        stepwise = copy(usual)
        return [usual, stepwise] if stepwise.router.leave_out_tapes() else [usual]


@contextmanager
def _as_mismatch() -> Iterator[None]:
    """One case that the file or the device cannot run fails its check, and no other."""
    try:
        yield
    except InputError as error:
        cause = str(error).removeprefix(REJECTED) if REJECTED in str(error) else f": {error}"
        raise Mismatch(f"the file cannot run this graph{cause}") from None
    except (ProviderError, OutOfMemoryError) as error:
        raise Mismatch(str(error)) from None
