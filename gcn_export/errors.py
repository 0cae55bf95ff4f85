"""The two ways in which an export can be refused."""

from typing import Any

from gcn_export.reports.report import Report
from gcn_runtime.errors import GcnError


class ExportError(GcnError):
    """The model cannot be exported."""

    exit_code = 3


class ParityError(GcnError):
    """The file and the model disagree. `report` says where."""

    exit_code = 1

    def __init__(self, report: Report) -> None:
        super().__init__(str(report))
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        return ParityError, (self.report,)
