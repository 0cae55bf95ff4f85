"""A report for a pull request or a job summary."""

import re

from gcn_export.reports import content
from gcn_export.reports.content import HEADINGS, NUMERIC_COLUMNS, Labelled
from gcn_export.reports.results import Results


def as_markdown(report: Results) -> str:
    rules = ["---:" if column in NUMERIC_COLUMNS else "---" for column in range(len(HEADINGS))]
    rows = [
        (_code(name).replace("|", r"\|"), *cells)
        for name, *cells in map(content.row, content.checks_of(report))
    ]
    sections = [
        [f"### Parity {_code(content.tally(report))}"],
        _bullets(content.compared(report)),
        [f"**Verdict:** {_code(content.verdict(report))}"],
        [f"**Next:** {_code(content.next_step(report))}"],
        [f"| {' | '.join(cells)} |" for cells in (HEADINGS, rules, *rows)],
        _bullets(content.findings(report)),
    ]
    return "\n\n".join(map("\n".join, sections)) + "\n"


def _bullets(items: Labelled) -> list[str]:
    return [f"- **{label}:** {_code(text)}" for label, text in items]


def _code(text: str) -> str:
    """A code span: the one place where links, mentions and HTML are all inert."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"
