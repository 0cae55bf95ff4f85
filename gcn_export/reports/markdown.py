"""A report for a pull request or a job summary."""

import re

from gcn_export.report import Report
from gcn_export.reports.content import HEADINGS, NUMERIC_COLUMNS, findings, row, verdict


def as_markdown(report: Report) -> str:
    rules = ["---:" if column in NUMERIC_COLUMNS else "---" for column in range(len(HEADINGS))]
    rows = [(_code(name).replace("|", r"\|"), *cells) for name, *cells in map(row, report.checks)]
    table = [f"| {' | '.join(cells)} |" for cells in (HEADINGS, rules, *rows)]
    remarks = [f"- **{label}:** {_code(text)}" for label, text in findings(report)]
    return "\n".join([f"### Parity {_code(verdict(report))}", "", *table, "", *remarks, ""])


def _code(text: str) -> str:
    """A code span: the one place where links, mentions and HTML are all inert."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"
