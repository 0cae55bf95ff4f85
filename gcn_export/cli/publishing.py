"""Handing a report to a terminal and to CI, with the exit code that goes with it."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import click

from gcn_export.report import Report
from gcn_runtime.atomic import replacing
from gcn_runtime.command import OUTPUTS_DISAGREE, show

# The options that a replay needs, if they were given.
_REPLAYED = (
    *("arguments", "weights", "weights_key", "example", "dense", "normalize", "normalize_features"),
    *("features", "undirected", "rows", "weight_column", "first_id", "ignore_weights"),
    *("devices", "seed", "rtol", "atol"),
)


def publish(report: Report, destinations: Mapping[str, Path | None]) -> None:
    """`destinations` names a file, or None, for each of "junit", "markdown" and "html"."""
    from gcn_export.reports import html, junit, markdown

    if found := report.counterexample:
        command = ["gcn-export", "verify", *_same_model(found.model_file), "--graph", found.path]
        report = replace(report, counterexample=replace(found, replay=shlex.join(command)))
    forms = {"junit": junit.as_junit, "markdown": markdown.as_markdown, "html": html.as_html}
    show(report, report.to_dict())
    for form, path in destinations.items():
        if path is not None:
            with replacing(path) as draft:
                draft.write_text(forms[form](report), encoding="utf-8")
    if not report.passed:
        sys.exit(OUTPUTS_DISAGREE)


def _same_model(file: str) -> Sequence[str]:
    """The words of the running command that say which model is meant."""
    context = click.get_current_context()
    words = [context.params["model"], file]
    for option in context.command.params:
        value = context.params.get(option.name or "")
        source = context.get_parameter_source(option.name or "")
        if option.name not in _REPLAYED or source is click.core.ParameterSource.DEFAULT:
            continue
        if isinstance(value, bool):
            words.append(option.opts[-1] if value else option.secondary_opts[-1])
        else:
            for each in value if isinstance(value, tuple) else [value]:
                words += [option.opts[-1], str(each)]
    return words
