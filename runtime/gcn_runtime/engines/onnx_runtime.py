"""Any ONNX file on exactly the device that was asked for, with no checks of its inputs."""

import ctypes
import os
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any
from weakref import WeakSet

from gcn_runtime.contract import Array
from gcn_runtime.engines.cores import usable_cores
from gcn_runtime.engines.failures import cause_of, run_failure
from gcn_runtime.engines.providers import (
    CPU,
    CUDA,
    cuda_failure,
    cuda_provider,
    gpu_number,
    onnxruntime,
)
from gcn_runtime.errors import InputError, ModelFileError

FATAL_ONLY = 4  # Errors reach the caller as exceptions; the log would only repeat them.
MOST_POOLED_INPUT_BYTES = 2**28

_ENGINES: WeakSet[Engine] = WeakSet()


class Engine:
    """A thin layer over `onnxruntime.InferenceSession` that never falls back to the CPU."""

    def __init__(
        self,
        model: bytes | os.PathLike[str],
        *,
        device: str = "cpu",
        threads: int | None = None,
        tf32: bool = False,
        optimize: bool = True,
        spin: bool = True,
        pooled: bool = True,
        captures: bool = False,
    ) -> None:
        """Threads that `spin` answer the next call sooner, but hold up other work between calls.

        A `pooled` engine keeps the memory of one call for the next. On a GPU, one that `captures`
        records its first call as a CUDA graph, and replays that whatever it is given later.
        """
        if threads is not None and threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}.")
        self.gpu = gpu_number(device)
        self.device = "cpu" if self.gpu is None else f"cuda:{self.gpu}"
        self._is_pooled = pooled
        provider = (
            CPU if self.gpu is None else cuda_provider(self.gpu, tf32=tf32, captures=captures)
        )
        self._open = partial(_open, onnxruntime(), model, provider, threads, optimize, spin)
        try:
            session = self.session
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            if self.gpu is None:
                raise ModelFileError(f"ONNX Runtime cannot load it: {cause_of(error)}") from None
            Engine(model)  # A damaged file is not the GPU's fault.
            raise cuda_failure(self.gpu, cause_of(error)) from None
        if self.gpu is not None and session.get_providers()[0] != CUDA:
            raise cuda_failure(self.gpu, "its libraries did not load")
        _ENGINES.add(self)
        try:
            self.input_ranks = {each.name: len(each.shape) for each in session.get_inputs()}
            self.output_names: list[str] = [output.name for output in session.get_outputs()]
            self.metadata: dict[str, str] = dict(session.get_modelmeta().custom_metadata_map)
        except UnicodeDecodeError:
            raise ModelFileError("It is damaged: its names or metadata are not text.") from None

    @cached_property
    def session(self) -> Any:
        return self._open(pooled=self._is_pooled)

    @cached_property
    def _unpooled(self) -> Any:
        """The memory pool is quicker, but on a huge graph it takes twice the memory, for good."""
        return self._open(pooled=False)

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        is_large = sum([array.nbytes for array in feeds.values()]) > MOST_POOLED_INPUT_BYTES
        session = (
            self._unpooled if is_large and self._is_pooled and self.gpu is None else self.session
        )
        try:
            outputs: list[Array] = session.run(self.output_names, feeds)
        except Exception as error:
            raise run_failure(error, self.device) from None
        return outputs

    def upload(self, value: Any) -> Any:
        """Copy an array or an `OrtValue` to the device, as an `OrtValue`."""
        values = onnxruntime().OrtValue
        if isinstance(value, values):
            own = values.ortvalue_from_shape_and_type(
                value.shape(), value.element_type(), *self.place
            )
            own.update_inplace(value)
            return own
        # On the CPU, an `OrtValue` is a view of the array that it was made from.
        is_copied = self.place[0] != "cpu" and value.flags.c_contiguous
        return values.ortvalue_from_numpy(value if is_copied else value.copy(), *self.place)

    def run_on_device(self, feeds: Mapping[str, Any]) -> list[Any]:
        """Run on `OrtValue`s, and leave the outputs on the device."""
        return self.run_bound(self.bind(feeds))

    def bind(self, feeds: Mapping[str, Any]) -> Any:
        binding = self.session.io_binding()
        try:
            for name, value in feeds.items():
                binding.bind_ortvalue_input(name, value)
        except Exception as error:
            raise run_failure(error, self.device) from None
        for name in self.output_names:
            binding.bind_output(name, *self.place)
        return binding

    def run_bound(self, binding: Any) -> list[Any]:
        try:
            self.session.run_with_iobinding(binding)
        except Exception as error:
            raise run_failure(error, self.device) from None
        return list(binding.get_outputs())

    def placement(self) -> list[tuple[str, str, str]]:
        """The name, operator and provider of each node of a CUDA session."""
        return [
            (node.name, node.op_type, part.ep_name)
            for part in self.session.get_provider_graph_assignment_info()
            for node in part.get_nodes()
        ]

    @property
    def place(self) -> tuple[str, int]:
        return ("cpu", 0) if self.gpu is None else ("cuda", self.gpu)


def _open(
    runtime: Any,
    model: bytes | os.PathLike[str],
    provider: Any,
    threads: int | None,
    optimize: bool,
    spin: bool,
    *,
    pooled: bool,
) -> Any:
    options = runtime.SessionOptions()
    options.log_severity_level = FATAL_ONLY
    options.intra_op_num_threads = threads or usable_cores() or 0
    options.enable_cpu_mem_arena = pooled
    # Patterns are stored by input shape, and nearly every graph has a new one.
    options.enable_mem_pattern = False
    if not optimize:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if not spin:
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if provider != CPU:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = runtime.InferenceSession(model, options, providers=[provider], enable_fallback=False)
    session.disable_fallback()
    return session


def _reopen_after_fork() -> None:
    """A child has none of a session's threads, and would wait for ever for them when it exits."""
    for engine in _ENGINES:
        for name in vars(engine).keys() & {"session", "_unpooled"}:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(vars(engine).pop(name)))  # Never freed.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reopen_after_fork)
