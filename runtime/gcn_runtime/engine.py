"""Any ONNX file on exactly the device that was asked for, with no checks of its inputs."""

import os
import re
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError, ModelFileError, ProviderError
from gcn_runtime.providers import CPU, CUDA, cuda_failure, cuda_provider, gpu_number, onnxruntime

FATAL_ONLY = 4  # Errors reach the caller as exceptions; the log would only repeat them.
MOST_POOLED_INPUT_BYTES = 2**28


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
    ) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}.")
        self.gpu = gpu_number(device)
        self.device = "cpu" if self.gpu is None else f"cuda:{self.gpu}"
        provider = CPU if self.gpu is None else cuda_provider(self.gpu, tf32=tf32)
        self._open = partial(_open, onnxruntime(), model, provider, threads, optimize)
        try:
            self.session = self._open(pooled=True)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            if self.gpu is None:
                raise ModelFileError(f"ONNX Runtime cannot load it: {_cause(error)}") from None
            Engine(model)  # A damaged file is not the GPU's fault.
            raise cuda_failure(self.gpu, _cause(error)) from None
        if self.gpu is not None and self.session.get_providers()[0] != CUDA:
            raise cuda_failure(self.gpu, "its libraries did not load")
        self.output_names: list[str] = [output.name for output in self.session.get_outputs()]

    @cached_property
    def _unpooled(self) -> Any:
        """The memory pool is quicker, but on a huge graph it takes twice the memory, for good."""
        return self._open(pooled=False)

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self.session.get_modelmeta().custom_metadata_map)

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        is_large = sum([array.nbytes for array in feeds.values()]) > MOST_POOLED_INPUT_BYTES
        session = self._unpooled if is_large and self.gpu is None else self.session
        try:
            outputs: list[Array] = session.run(self.output_names, feeds)
        except Exception as error:
            raise _run_failure(error) from None
        return outputs

    def upload(self, array: Array) -> Any:
        """Copy an array to the device, as an `OrtValue`."""
        return onnxruntime().OrtValue.ortvalue_from_numpy(array, *self._place)

    def run_on_device(self, feeds: Mapping[str, Any]) -> list[Any]:
        """Run on `OrtValue`s, and leave the outputs on the device."""
        binding = self.session.io_binding()
        try:
            for name, value in feeds.items():
                binding.bind_ortvalue_input(name, value)
            for name in self.output_names:
                binding.bind_output(name, *self._place)
            self.session.run_with_iobinding(binding)
        except Exception as error:
            raise _run_failure(error) from None
        return list(binding.get_outputs())

    def placement(self) -> list[tuple[str, str, str]]:
        """The name, operator and provider of each node of a CUDA session."""
        return [
            (node.name, node.op_type, part.ep_name)
            for part in self.session.get_provider_graph_assignment_info()
            for node in part.get_nodes()
        ]

    @property
    def _place(self) -> tuple[str, int]:
        return ("cpu", 0) if self.gpu is None else ("cuda", self.gpu)


def _open(
    runtime: Any,
    model: bytes | os.PathLike[str],
    provider: Any,
    threads: int | None,
    optimize: bool,
    *,
    pooled: bool,
) -> Any:
    options = runtime.SessionOptions()
    options.log_severity_level = FATAL_ONLY
    options.intra_op_num_threads = threads or 0
    options.enable_cpu_mem_arena = pooled
    # Patterns are stored by input shape, and nearly every graph has a new one.
    options.enable_mem_pattern = False
    if not optimize:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if provider != CPU:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = runtime.InferenceSession(model, options, providers=[provider], enable_fallback=False)
    session.disable_fallback()
    return session


def _run_failure(error: Exception) -> InputError | ProviderError:
    if type(error).__name__ == "EPFail" or "CUDA failure" in str(error):
        return ProviderError(f"The device failed: {_cause(error)}")
    return InputError(f"The model rejected these inputs: {_cause(error)}")


def _cause(error: Exception) -> str:
    """The last of ONNX Runtime's nested messages, without its status code and C++ locations."""
    text = " ".join(str(error).rpartition("Status Message:")[2].split())
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    cuda = re.search(r"CUDA failure [^;]*", text)
    return (cuda[0] if cuda else re.sub(r"\S+\.(?:cc|h):\d+ .*?\)(?: const)? ", "", text)).strip(
        ". "
    )
