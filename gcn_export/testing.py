"""Parity as an assertion, for users' own test suites."""

import os
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import gcn_export
from gcn_export.reports.report import Report
from gcn_runtime import ProviderError
from gcn_runtime.engines.onnx_runtime import Engine

_ONE_NODE = (
    '<ir_version: 10, opset_import: ["": 18]> probe (float[1] x) => (float[1] y) { y = Relu(x) }'
)


def assert_parity(
    model: Any, example: Any, path: str | os.PathLike[str] | None = None, **options: Any
) -> Report:
    """Fail with the report unless the file at `path` matches `model`.

    Args:
        model: The reference, as for `verify`.
        example: Inputs that the model runs on.
        path: The ONNX file. Without one, the model is exported to a file that is then discarded.
        **options: Those of `verify` or, without a path, of `export`.
    """
    __tracebackhide__ = True
    if path is not None:
        report = gcn_export.verify(model, example, path, **options)
    else:
        with tempfile.TemporaryDirectory() as folder:
            try:
                report = gcn_export.export(model, example, Path(folder, "model.onnx"), **options)
            except gcn_export.ParityError as error:
                report = error.report
    if not report.passed:
        raise AssertionError(f"The ONNX file does not match the model.\n{report}")
    return report


@cache
def why_unavailable(device: str) -> str | None:
    """Why ONNX Runtime cannot start on `device`, or None if it can."""
    import onnx.parser

    try:
        Engine(onnx.parser.parse_model(_ONE_NODE).SerializeToString(), device=device)
    except ProviderError as error:
        return str(error)
    return None
