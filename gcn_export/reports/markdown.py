"""A report for a pull request or a job summary."""

from gcn_export.reports import content
from gcn_export.reports.content import HEADINGS, NUMERIC_COLUMNS, Labelled
from gcn_export.reports.results import Results
from gcn_runtime.files.markdown import cell, code, table


def as_markdown(report: Results) -> str:
    rules = ["---:" if column in NUMERIC_COLUMNS else "---" for column in range(len(HEADINGS))]
    rows = [(cell(name), *cells) for name, *cells in map(content.row, content.checks_of(report))]
    sections = [
        [f"### Parity {code(content.tally(report))}"],
        _bullets(content.compared(report)),
        [f"**Verdict:** {code(content.verdict(report))}"],
        [f"**Next:** {code(content.next_step(report))}"],
        table([HEADINGS, rules, *rows]),
        _bullets(content.findings(report)),
    ]
    return "\n\n".join(map("\n".join, sections)) + "\n"


def _bullets(items: Labelled) -> list[str]:
    return [f"- **{label}:** {code(text)}" for label, text in items]
