"""The report that `export` and `verify` return."""

from dataclasses import asdict
from typing import Any

from gcn_export.reports.diagnosis import diagnose
from gcn_export.reports.results import Results
from gcn_export.reports.text import as_text
from gcn_runtime.files.json_values import without_nan


class Report(Results):
    """How a file compared with its model. It is true if it `passed`, and prints as a table.

    Attributes:
        passed: Whether something was compared and nothing failed.
        checks: One result for each graph and device. `failures` are those that failed.
        counterexample: After a failure, the smallest failing graph and how to replay it.
        compression: For int8 and fp16, the size, time and error beside float32.
        hazards: Risks that were read off the file's graph, such as a thread race.
        notes: What else a user should know about the file, in sentences.
    """

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, which is what `--json` prints."""
        return {
            "passed": self.passed,
            **diagnose(self)._asdict(),
            "passing_atol": self.passing_atol,
            **without_nan(asdict(self)),
        }

    def __str__(self) -> str:
        return as_text(self)
