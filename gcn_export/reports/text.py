"""A report for a terminal."""

from gcn_export.reports import content
from gcn_export.reports.content import HEADINGS, NUMERIC_COLUMNS
from gcn_export.reports.results import Results


def as_text(report: Results) -> str:
    rows = [HEADINGS, *map(content.row, content.checks_of(report))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join(
            cell.rjust(width) if column in NUMERIC_COLUMNS else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ).rstrip()
        for cells in rows
    ]
    sections = [
        [f"{label:12}{text}" for label, text in content.compared(report)],
        [content.verdict(report), f"Next: {content.next_step(report)}"],
        table,
        [*(f"{label}: {text}" for label, text in content.findings(report)), content.tally(report)],
    ]
    return "\n\n".join(map("\n".join, sections))
