"""A call as a CUDA graph, which launches all its kernels at once, always on the same memory."""

from collections.abc import Mapping
from typing import Any

from gcn_runtime.contract import Array
from gcn_runtime.engines.failures import run_failure
from gcn_runtime.engines.onnx_runtime import Engine


class Replay:
    """Captures a call on `feeds`, which are arrays or `OrtValue`s, for one thread to repeat.

    Nothing else may use the `engine`, because it would hand out the memory that a replay writes to.
    """

    def __init__(self, engine: Engine, feeds: Mapping[str, Any]) -> None:
        self._engine, self._layout = engine, _layout(feeds)
        self._inputs = {name: engine.upload(value) for name, value in feeds.items()}
        self._binding = engine.bind(self._inputs)
        engine.run_bound(self._binding)

    def fits(self, feeds: Mapping[str, Any]) -> bool:
        return _layout(feeds) == self._layout

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        self.run_on_device(feeds)
        return list(self._binding.copy_outputs_to_cpu())

    def run_on_device(self, feeds: Mapping[str, Any]) -> list[Any]:
        """The next call overwrites the results."""
        try:
            for name, value in feeds.items():
                self._inputs[name].update_inplace(value)
        except RuntimeError as error:  # A caller's own `OrtValue` may be of another type.
            raise run_failure(error, self._engine.device) from None
        return self._engine.run_bound(self._binding)


def _layout(feeds: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {
        name: tuple(value.shape() if callable(value.shape) else value.shape)
        for name, value in feeds.items()
    }
