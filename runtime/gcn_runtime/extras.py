"""Optional dependencies, and the command that installs each."""

from collections.abc import Iterator
from contextlib import contextmanager

from gcn_runtime.errors import MissingExtraError

EXTRA_OF_MODULE = {
    "onnxruntime": "cpu",
    **dict.fromkeys(["torch", "onnx", "onnx_ir", "onnxscript", "safetensors", "jinja2"], "export"),
    **dict.fromkeys(["scipy", "networkx", "pyarrow"], "files"),
    "torch_geometric": "datasets",
}


@contextmanager
def optional_imports() -> Iterator[None]:
    """Turn the absence of an optional dependency into the command that repairs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if module not in EXTRA_OF_MODULE:
            raise
        raise MissingExtraError(
            f"{module} is not installed. In your gcn-export checkout, run: "
            f'pip install ".[{EXTRA_OF_MODULE[module]}]"'
        ) from None
