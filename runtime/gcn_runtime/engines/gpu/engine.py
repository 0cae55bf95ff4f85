"""An engine that runs a file's routes in place of its own operators."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from threading import Lock, get_ident
from typing import Any

from gcn_runtime.contract import Array
from gcn_runtime.engines.failures import TooLargeError
from gcn_runtime.engines.gpu.memory import device_copy
from gcn_runtime.engines.gpu.replay import Replay
from gcn_runtime.engines.gpu.routes import Routes, routes_in
from gcn_runtime.engines.onnx_runtime import Engine
from gcn_runtime.engines.providers import gpu_number, require_device
from gcn_runtime.errors import GcnError


def engine_for(model: bytes | Path, *, device: str = "cpu", **options: Any) -> Engine:
    """On a GPU, the file's routes if it has any. `options` are those of `Engine`."""
    if gpu_number(device) is not None:
        require_device(device)
        metadata = Engine(model, threads=1, optimize=False).metadata
        file = model if isinstance(model, bytes) else model.read_bytes()
        if routes := routes_in(file, metadata):
            return RoutedEngine(routes, metadata, device=device, **options)
    return Engine(model, device=device, **options)


class RoutedEngine(Engine):
    """It is the engine of the first route, and opens the others when an input needs them."""

    def __init__(self, routes: Routes, metadata: dict[str, str], **options: Any) -> None:
        first, *others = routes.models
        super().__init__(first, **options)
        self.metadata = metadata
        self._others = [cache(partial(Engine, model, **options)) for model in others]
        self._capturing = partial(Engine, first, **options, captures=True)
        self._is_replayable, self._first_call = routes.replayable, Lock()
        self._replays: dict[int, Replay] = {}

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        if replay := self._replay_for(feeds):
            return replay.run(feeds)
        return self._on_the_first_that_fits(Engine.run, feeds)

    def run_on_device(self, feeds: Mapping[str, Any]) -> list[Any]:
        if replay := self._replay_for(feeds):
            return [device_copy(self, output) for output in replay.run_on_device(feeds)]
        return self._on_the_first_that_fits(Engine.run_on_device, feeds)

    def _on_the_first_that_fits(
        self, run: Callable[[Engine, Any], list[Any]], feeds: Mapping[str, Any]
    ) -> list[Any]:
        engine: Engine = self
        for next_engine in self._others:
            with suppress(TooLargeError):
                return run(engine, feeds)
            engine = next_engine()
        return run(engine, feeds)

    def _replay_for(self, feeds: Mapping[str, Any]) -> Replay | None:
        """ONNX Runtime captures for each thread anew, so only that of the first call replays."""
        if self._is_replayable and self._first_call.acquire(blocking=False):
            with suppress(GcnError):  # An ordinary run then works, or says what is wrong.
                self._replays[get_ident()] = Replay(self._capturing(), feeds)
        replay = self._replays.get(get_ident())
        return replay if replay and replay.fits(feeds) else None
