"""A report for a terminal."""

from gcn_export.report import Report
from gcn_export.reports.content import HEADINGS, NUMERIC_COLUMNS, findings, printable, row, verdict


def as_text(report: Report) -> str:
    rows = [HEADINGS, *map(row, report.checks)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join(
            cell.rjust(width) if column in NUMERIC_COLUMNS else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ).rstrip()
        for cells in rows
    ]
    interface = printable(f"({', '.join(report.inputs)}) -> {', '.join(report.outputs)}")
    remarks = [f"{label}: {text}" for label, text in findings(report)]
    return "\n".join([interface, "", *table, "", *remarks, verdict(report)])
