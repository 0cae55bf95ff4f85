"""Writing each stage of an export to a folder, with the log of the rules that led to it."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, get_args

import onnx_ir as ir
from onnx_ir.passes import common

from gcn_export.ir.rules import log
from gcn_runtime import InputError

Stage = Literal[
    "1-captured",
    "2-canonical",
    "3-aggregates",
    "4-lowered",
    "4-gpu",
    "4-steps",
    "5-aggregates-without-rewrites",
    "6-lowered-without-rewrites",
    "6-gpu-without-rewrites",
]
Dump = Callable[[Stage, ir.Model], None]

LOG_FILE = "rules.log"
FILE_NAMES = [
    LOG_FILE,
    *(f"{stage}.{kind}" for stage in get_args(Stage) for kind in ("onnx", "txt")),
]


def log_only(stage: Stage, model: ir.Model) -> None:
    log.debug("== The graph is now %s, with %d nodes", stage, len(list(model.graph.all_nodes())))


@contextmanager
def dumping(folder: str | os.PathLike[str] | None) -> Iterator[Dump]:
    """A function that writes a stage to `folder`, in place of what an earlier export left there."""
    if not folder:
        yield log_only
        return
    root = Path(folder)
    try:
        root.mkdir(parents=True, exist_ok=True)
        for name in FILE_NAMES:
            (root / name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot dump to {error.filename}: {error.strerror}.") from None

    def write(stage: Stage, model: ir.Model) -> None:
        log_only(stage, model)
        model = common.NameFixPass()(model.clone()).model
        ir.save(model, root / f"{stage}.onnx")
        (root / f"{stage}.txt").write_text(str(model.graph), encoding="utf-8")

    with _logging_to(root / LOG_FILE):
        yield write


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    handler = logging.FileHandler(path, encoding="utf-8")
    level, propagate = log.level, log.propagate
    log.propagate &= log.isEnabledFor(logging.DEBUG)  # The caller's own handlers get no more lines.
    log.setLevel(logging.DEBUG)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
        handler.close()
