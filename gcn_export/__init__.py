"""Export graph networks from PyTorch to ONNX files that are right, or refuse."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gcn_export.errors import ExportError, ParityError
from gcn_export.reports.report import Report
from gcn_runtime import __version__
from gcn_runtime.extras import optional_imports

if TYPE_CHECKING:
    from gcn_export.pipeline import export
    from gcn_export.verification import verify

__all__ = ["ExportError", "ParityError", "Report", "__version__", "export", "verify"]

_NEED_TORCH = {"export": "gcn_export.pipeline", "verify": "gcn_export.verification"}


def __getattr__(name: str) -> Any:
    """Import torch on first use, so that `--help` and the pytest plugin stay light."""
    if name not in _NEED_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with optional_imports():
        return getattr(import_module(_NEED_TORCH[name]), name)
