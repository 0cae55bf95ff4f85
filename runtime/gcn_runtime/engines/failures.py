"""Telling from ONNX Runtime's messages whose fault a failure is, and saying so plainly."""

import re

from gcn_runtime.errors import GcnError, InputError, OutOfMemoryError, ProviderError

REJECTED = "The model rejected these inputs"
TOO_LARGE = "too_large_for_a_gpu"
"""The scope of the node with which a graph for a GPU refuses what its kernels cannot count."""

_OF_THE_GPU = re.compile(r"(CUDA|CU(BLAS|DNN|RAND|SPARSE|FFT)\w*) (failure|error)[^;]*", re.I)
_OF_MEMORY = re.compile(r"bad.alloc|failed to allocate|out of memory|available memory", re.I)


class TooLargeError(InputError):
    """A route for a GPU has refused its inputs."""


def run_failure(error: Exception, device: str) -> GcnError:
    nodes = re.findall(r"while running (\w+) node\. Name:'([^']*)'", str(error))
    place = " in node {1} ({0})".format(*nodes[-1]) if nodes else ""
    if nodes and nodes[-1][1].startswith(f"{TOO_LARGE}/"):
        return TooLargeError(
            "These inputs are too large for the CUDA provider. Its kernels miscount beyond 2^31 "
            "numbers in a tensor, or 2^24 in a ranking, a padding or a slice assignment. "
            "Split the graph, or run a default file on the CPU."
        )
    if isinstance(error, MemoryError) or _OF_MEMORY.search(str(error)):
        kind = OutOfMemoryError if device == "cpu" else ProviderError
        return kind(f"Out of memory on {device}{place}: {cause_of(error)}. Try a smaller graph.")
    if type(error).__name__ == "EPFail" or _OF_THE_GPU.search(str(error)):
        return ProviderError(f"The device failed{place}: {cause_of(error)}")
    return InputError(f"{REJECTED}{place}: {cause_of(error)}")


def cause_of(error: Exception) -> str:
    """The last of ONNX Runtime's nested messages, without its status code and C++ locations."""
    text = " ".join(str(error).rpartition("Status Message:")[2].split())
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    on_gpu = _OF_THE_GPU.search(text)
    text = on_gpu[0] if on_gpu else re.sub(r"\S+\.(?:cc|h):\d+ .*?\)(?: const)? ", "", text)
    return text.strip(". ")
