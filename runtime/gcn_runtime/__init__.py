"""Run exported graph networks with numpy and ONNX Runtime alone."""

from typing import TYPE_CHECKING, Any

from gcn_runtime.errors import InputError, MissingExtraError, ModelFileError, ProviderError
from gcn_runtime.graph import Graph
from gcn_runtime.serving.live.graph import LiveGraph
from gcn_runtime.session import Session, load
from gcn_runtime.version import __version__

if TYPE_CHECKING:
    from gcn_runtime.files.readers import read_graph

__all__ = [
    "Graph",
    "InputError",
    "LiveGraph",
    "MissingExtraError",
    "ModelFileError",
    "ProviderError",
    "Session",
    "__version__",
    "load",
    "read_graph",
]


def __getattr__(name: str) -> Any:
    """Import the readers on first use, to spare a device's start-up."""
    if name != "read_graph":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gcn_runtime.files.readers import read_graph

    return read_graph
