"""Handing a report to a terminal and to CI, with the exit code that goes with it."""

import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click

from gcn_export.reports.report import Report
from gcn_runtime.cli.common import OUTPUTS_DISAGREE, show
from gcn_runtime.files.atomic import replacing

Destinations = Mapping[str, Path | None]
"""A file, or None, for each of "junit", "markdown" and "html"."""

_NOT_REPLAYED = ("model", "file", "graphs", "save_failure", "junit", "markdown", "html", "json")


@contextmanager
def replacing_old_reports(destinations: Destinations, file: Path) -> Iterator[None]:
    """However the block ends, even by a kill, no earlier green report is left to be believed."""
    unfinished = Report(str(file), (), (), (), error="The command did not finish.")
    _write(unfinished, destinations)
    try:
        yield
    except Exception as error:
        _write(replace(unfinished, error=str(error) or repr(error)), destinations)
        raise


def publish(report: Report, destinations: Destinations, **sources: str) -> None:
    """`sources` say where the model, its weights and the example came from."""
    assert report.sources is not None
    sources["example"] += f" ({report.sources.example})"
    report = report.with_sources(**sources)
    if found := report.counterexample:
        command = shlex.join([*_same_command(), "--graph", found.path])
        report = replace(report, counterexample=replace(found, replay=command))
    _write(report, destinations)
    show(report, report.to_dict())
    if not report.passed:
        sys.exit(OUTPUTS_DISAGREE)


def _write(report: Report, destinations: Destinations) -> None:
    from gcn_export.reports import html, junit, markdown

    forms = {"junit": junit.as_junit, "markdown": markdown.as_markdown, "html": html.as_html}
    for form, path in destinations.items():
        if path is not None:
            with replacing(path) as draft:
                draft.write_text(forms[form](report), encoding="utf-8")


def _same_command() -> Sequence[str]:
    """The running command, without its further graphs and its reports."""
    context = click.get_current_context()
    named = [str(context.params[name]) for name in ("model", "file") if name in context.params]
    words = ["gcn-export", context.command.name or "", *named]
    for option in context.command.params:
        value = context.params.get(option.name or "")
        source = context.get_parameter_source(option.name or "")
        if option.name in _NOT_REPLAYED or source is click.core.ParameterSource.DEFAULT:
            continue
        if isinstance(value, bool):
            words.append(option.opts[-1] if value else option.secondary_opts[-1])
        else:
            for each in value if isinstance(value, tuple) else [value]:
                words += [option.opts[-1], str(each)]
    return words
