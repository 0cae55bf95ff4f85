"""Why a report has its verdict, and what to do next."""

from typing import NamedTuple

from gcn_export.reports.results import Check, Compression, Results

_REPORT_IT = "Please report it, with this report and the smallest failing graph."


class Diagnosis(NamedTuple):
    reason: str
    next_step: str


def diagnose(report: Results) -> Diagnosis:
    if report.error:
        return Diagnosis("nothing was compared, because of an error", report.error)
    if report.failures:
        return _of_failures(report)
    if report.compression and not report.compression.passed:
        return Diagnosis(
            f"{report.compression.precision} MISSES the gate: {gate_summary(report.compression)}",
            'Use a wider precision. For classes, say output_kind="classes"; if the example has few '
            "rows, add real graphs, since errors are measured against each column's range.",
        )
    if not report.passed:
        return Diagnosis("nothing was compared", "Give an example that the model runs on.")
    if report.weights_differ:
        return Diagnosis(
            "the outputs are within the tolerance, but the file was made from other weights",
            "Check that this is the checkpoint that you mean to ship.",
        )
    return Diagnosis(
        "the file matches the model on every graph that was compared",
        "On the device, `gcn-runtime check` confirms it there."
        if report.abilities
        else "Add graphs from production to the verification, and keep it in CI.",
    )


def gate_summary(gate: Compression) -> str:
    return (
        f"the largest error is {gate.error:.2%} of the range of {gate.error_at or 'its column'} "
        f"({gate.max_error:.2%} allowed), and {gate.agreement:.2%} of the {gate.agreement_of} "
        f"are kept ({gate.required:.2%} required)"
    )


def _of_failures(report: Results) -> Diagnosis:
    failures, found = report.failures, report.counterexample
    onwards = f" from {found.first_module} on" if found and found.first_module else ""
    measured = [check for check in failures if check.difference is not None]
    if report.rewrites == "are at fault":
        return Diagnosis(
            f"this is a bug in gcn-export: one of its rewrites changes the result{onwards}",
            f"Your model is not at fault. {_REPORT_IT}",
        )
    if report.weights_differ:
        return Diagnosis(
            f"this is no rounding: the weights differ{onwards}",
            "The file was exported from other weights. Load the checkpoint that it was made from, "
            "or export it again.",
        )
    if report.passing_atol is not None:
        return Diagnosis(
            "the errors are float32 rounding, but exceed the tolerance that you set",
            f"Leave out rtol and atol, or use atol={report.passing_atol:.1e}.",
        )
    if all(check.case == Check.AS_GIVEN for check in failures):
        return Diagnosis(
            "the result needs float64, and a file computes in float32",
            "Centre or rescale the large values before the model, so that float32 can tell them "
            "apart. If the model is meant to see float32, convert the example and the model.",
        )
    if all(check.way in (Check.QUERIED, Check.PACKED) for check in failures):
        return Diagnosis(
            f"whole graphs are right, but answers {failures[0].way} are not",
            f"This is a bug in gcn-export. {_REPORT_IT}"
            if report.is_export
            else "The file claims a shortcut that this model does not allow. Export it again.",
        )
    if all(check.way == Check.FUSED for check in failures):
        return Diagnosis(
            "the file's own operators are right, but the fused engine is not",
            f'This is a bug in gcn-export. engine="onnx" avoids it. {_REPORT_IT}',
        )
    if all(check.way == Check.ROUTED for check in failures):
        return Diagnosis(
            "the file is right as it ran, but one of its routes for a GPU is not",
            f"This is a bug in gcn-export. {_REPORT_IT}",
        )
    if not measured:
        return Diagnosis(
            f"on {failures[0].case!r}, {failures[0].reason}", "Replay that graph, as given below."
        )
    is_example_right = not any(check.case == "the example" for check in failures)
    where = f"for {outputs_in(measured)}" + ", though not for the example" * is_example_right
    if report.is_export:
        step = (
            "If that module acts otherwise while it is traced, remove the difference. If not, this "
            f"is a bug in gcn-export. {_REPORT_IT}"
        )
    elif is_example_right:
        step = "Replay the smallest failing graph, which shows what the file handles otherwise."
    else:
        step = "Check the checkpoint, the constructor's arguments and the preprocessing."
    return Diagnosis(f"this is more than float32 rounding: outputs differ{onwards} {where}", step)


def outputs_in(checks: list[Check]) -> str:
    names = list(dict.fromkeys(repr(check.case) for check in checks))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
