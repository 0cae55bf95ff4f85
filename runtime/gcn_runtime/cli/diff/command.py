"""Running both files on one graph, and handing the comparison to a terminal and to CI."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from math import isnan
from pathlib import Path
from typing import Any

import click
import numpy as np

from gcn_runtime.cli import benchmark
from gcn_runtime.cli.common import (
    FILE,
    OUTPUTS_DISAGREE,
    open_session,
    request_options,
    session_options,
    show,
)
from gcn_runtime.cli.diff import answers, contracts
from gcn_runtime.cli.diff.comparison import Comparison, Release
from gcn_runtime.cli.requests import Request, require_no_input
from gcn_runtime.errors import InputError
from gcn_runtime.files import markdown
from gcn_runtime.files.atomic import replacing
from gcn_runtime.files.writers import Answer
from gcn_runtime.graph import Graph
from gcn_runtime.serving.routing import EngineName
from gcn_runtime.session import Session


@click.command()
@click.argument("old", type=FILE)
@click.argument("new", type=FILE)
@session_options
@request_options
@click.option(
    "--min-agreement",
    type=click.FloatRange(0, 1),
    default=0.99,
    show_default=True,
    help="The share of labels that must stay.",
)
@click.option(
    "--max-error",
    type=click.FloatRange(0),
    default=0.03,
    show_default=True,
    help="How far a score may move, as a share of its column's range; inf for any.",
)
@click.option(
    "--threshold",
    type=float,
    help="Take each score above this for a label, and not a row's largest.",
)
@click.option("--top", type=click.IntRange(0), default=10, show_default=True, help="Rows to list.")
@click.option("--runs", type=click.IntRange(1), default=5, show_default=True, help="Calls to time.")
@click.option("--markdown", "page", type=FILE, help="Also write the comparison to this file.")
def diff(
    old: Path,
    new: Path,
    device: str,
    threads: int | None,
    engine: EngineName,
    graph: Path | None,
    min_agreement: float,
    max_error: float,
    threshold: float | None,
    top: int,
    runs: int,
    page: Path | None,
    **reading: Any,
) -> None:
    """Compare a new file with an old one on a graph. Exits 1 if their answers disagree."""
    if page is not None:
        require_no_input(page, [old, new, graph, reading["features"], reading["pairs"]])
    with _replacing_old_page(page):
        if any(map(isnan, (min_agreement, max_error, threshold or 0))):
            raise InputError("A limit or a threshold must be a number, not nan.")
        sessions = [open_session(path, device, threads, engine) for path in (old, new)]
        differences = contracts.differences(*(session.contract for session in sessions))
        run = partial(_run, graph=graph, reading=reading, runs=runs, differences=differences)
        (was, before), (now, after) = map(run, (old, new), sessions, strict=True)
        changes = answers.compare_all(before, after, threshold=threshold, top=top)
        found = Comparison(was, now, differences, *changes, min_agreement, max_error)
        found.require_a_check()
    _write(page, found.as_markdown(top))
    show(
        found.as_text(top),
        {"agree": not found.failures, "failures": found.failures, **asdict(found)},
    )
    if found.failures:
        raise click.exceptions.Exit(OUTPUTS_DISAGREE)


def _run(
    path: Path,
    session: Session,
    graph: Path | None,
    reading: dict[str, Any],
    runs: int,
    differences: dict[str, tuple[str, str]],
) -> tuple[Release, dict[str, Answer]]:
    contract = session.contract
    try:
        request = Request.read(contract, graph, **reading)
        given = request.answers(contract, request.run(session))
    except InputError as error:
        hints = [
            f"\n{label}: {old or 'none'} in the old file, {new or 'none'} in the new one."
            for label, (old, new) in differences.items()
            if label in ("Inputs", "Columns", "Node ids")
        ]
        raise InputError(f"{path}: {error}{''.join(hints)}") from None
    timings = benchmark.measure(partial(request.run, session), runs, session, load_seconds=0)
    for number, spec in enumerate(contract.outputs):
        if "nodes" in spec.shape[1:] and isinstance(request.graph, Graph):  # As in [B, N, C].
            by_node = np.moveaxis(given[number].values, spec.shape.index("nodes"), 0)
            given[number] = replace(
                given[number],
                values=by_node,
                ids=request.node_ids,
                classes=(),
                may_be_classes=False,
            )
    release = Release(str(path), path.stat().st_size, timings.median_ms, timings.engine)
    return release, {answer.name: answer for answer in given}


@contextmanager
def _replacing_old_page(page: Path | None) -> Iterator[None]:
    """However the block ends, even by a kill, no earlier page is left to be believed."""
    _write(page, "### The comparison did not finish.\n")
    try:
        yield
    except Exception as error:
        _write(page, f"### The comparison did not finish.\n\n{markdown.code(str(error))}\n")
        raise


def _write(page: Path | None, text: str) -> None:
    if page is not None:
        with replacing(page) as draft:
            draft.write_text(text, encoding="utf-8")
