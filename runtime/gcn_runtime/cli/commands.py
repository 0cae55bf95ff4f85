"""The commands: info, run, check, bench and diff."""

import sys
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from gcn_runtime.cli import benchmark
from gcn_runtime.cli.common import (
    FILE,
    OUTPUTS_DISAGREE,
    Commands,
    json_option,
    open_session,
    options,
    progress,
    request_options,
    session_options,
    show,
    wants_json,
)
from gcn_runtime.cli.diff.command import diff
from gcn_runtime.cli.requests import Request, require_no_input
from gcn_runtime.files import writers
from gcn_runtime.serving import description
from gcn_runtime.serving.routing import EngineName
from gcn_runtime.serving.self_tests import case_inputs
from gcn_runtime.session import load
from gcn_runtime.version import __version__

LARGE_FILE_BYTES = 2**24

model_options = options(click.argument("model", type=FILE), session_options)
nodes_option = click.option(
    "--nodes", multiple=True, help="Answer only for these ids, as in 35,1033."
)


@click.group(cls=Commands)
@click.version_option(__version__)
def main() -> None:
    """Run graph networks that gcn-export wrote, without torch."""


@main.command()
@click.argument("model", type=FILE)
@json_option
def info(model: Path) -> None:
    """Show what a file takes and gives, and how it was made."""
    session = load(model, threads=1)
    contract, engine = session.contract, session.engine_note
    facts = {**description.as_dict(contract), "engine": session.engine_name, "engine_note": engine}
    show(description.as_text(contract, engine), facts)


@main.command()
@model_options
@request_options
@nodes_option
@click.option(
    "-o", "--output", type=FILE, help="A .npy, .npz, .csv, .json or .parquet file; default: print."
)
def run(
    model: Path,
    device: str,
    threads: int | None,
    engine: EngineName,
    graph: Path | None,
    output: Path | None,
    **reading: Any,
) -> None:
    """Predict on a graph file."""
    session = open_session(model, device, threads, engine)
    session.router.expect_one_call()
    contract = session.contract
    sources = [
        path for path in (graph, reading["features"], reading["pairs"]) if path and path.exists()
    ]
    if output is not None:
        writers.require_destination(output, contract)
        require_no_input(output, [model, *sources])
    is_quick = sum(path.stat().st_size for path in sources) < LARGE_FILE_BYTES
    with click.progressbar(
        length=3, label="Read, compute, write", file=sys.stderr, hidden=is_quick, show_eta=False
    ) as bar:
        request = Request.read(contract, graph, **reading)
        bar.update(1)
        answers = request.answers(contract, request.run(session))
        bar.update(1)
        if output is not None:
            writers.write(answers, output)
        bar.update(1)
    if output is not None:
        shapes = {answer.name: answer.values.shape for answer in answers}
        show(
            f"Wrote {len(answers[0].ids):,} rows to {output}",
            {"output": str(output), "shapes": shapes},
        )
    else:
        write = writers.write_json if wants_json() or len(answers) > 1 else writers.write_csv
        with click.open_file("-", "w", encoding="utf-8") as stdout:
            write(answers, stdout)  # type: ignore[arg-type]


@main.command()
@model_options
def check(model: Path, device: str, threads: int | None, engine: EngineName) -> None:
    """Replay the cases that the exporter recorded from PyTorch, on this device."""
    result = open_session(model, device, threads, engine).self_test()
    show(result, {"passed": result.passed, **asdict(result)})
    if not result:
        raise click.exceptions.Exit(OUTPUTS_DISAGREE)


@main.command()
@model_options
@request_options
@nodes_option
@click.option("--runs", type=click.IntRange(1), default=50, show_default=True)
def bench(
    model: Path,
    device: str,
    threads: int | None,
    engine: EngineName,
    graph: Path | None,
    runs: int,
    **reading: Any,
) -> None:
    """Measure load time, latency and peak memory, on a graph file or on a generated graph."""
    start = time.perf_counter()
    session = open_session(model, device, threads, engine)
    load_seconds = time.perf_counter() - start
    if graph is None and reading["features"] is None and session.contract.self_tests:
        case = session.contract.self_tests[-1]
        progress(f"No graph was given, so timing generated inputs with {case.nodes} nodes.")
        call = partial(session, **case_inputs(session.contract, case))
    else:
        call = partial(Request.read(session.contract, graph, **reading).run, session)
    timings = benchmark.measure(call, runs, session, load_seconds=load_seconds)
    show(timings, asdict(timings))


main.add_command(diff)
