"""What every form of a report says, before any markup."""

from collections import Counter
from collections.abc import Iterator

from gcn_export.reports.diagnosis import diagnose, gate_summary
from gcn_export.reports.results import Check, Results

HEADINGS = ("Graph", "Device", "Nodes", "Edges", "Largest error", "Tolerance used", "Result")
NUMERIC_COLUMNS = range(2, 6)
SHORT_HASH = 16

Labelled = list[tuple[str, str]]


def printable(text: str) -> str:
    """`text` with control characters spelled out: they could steer a terminal or break XML."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def compared(report: Results) -> Labelled:
    """What was compared with what."""
    if (sources := report.sources) is None:
        return [("File", printable(report.path))]
    file = f"{report.path}, SHA-256 {sources.file_hash[:SHORT_HASH]}"
    weights = f"SHA-256 {sources.weights_hash[:SHORT_HASH]}"
    if report.weights_differ:
        weights += f", but the file's are {sources.file_weights_hash[:SHORT_HASH]}"
    elif sources.file_weights_hash:
        weights += ", as recorded in the file"
    lines = {
        "Model": f"{sources.model}({', '.join(report.inputs)}) -> {', '.join(report.outputs)}",
        "Checkpoint": sources.checkpoint,
        "Weights": weights,
        "File": f"{report.path}, not written" if report.is_export and not report.passed else file,
        "Example": sources.example,
        "Tolerance": sources.tolerance,
        "Versions": ", ".join(map(" ".join, sources.versions.items())),
        "Date": sources.date,
    }
    return [(label, printable(text)) for label, text in lines.items()]


def verdict(report: Results) -> str:
    return printable(f"{_word(report)}: {diagnose(report).reason.rstrip('.')}.")


def next_step(report: Results) -> str:
    return printable(" ".join(diagnose(report).next_step.splitlines()))


def tally(report: Results) -> str:
    counts = Counter(check.status for check in checks_of(report))
    parts = ", ".join(f"{counts[s]} {s}" for s in ("passed", "failed", "skipped") if counts[s])
    return printable(f"{_word(report)}: {report.path} ({parts})")


def checks_of(report: Results) -> list[Check]:
    """The graphs' checks, and one for each other thing that decides the verdict."""
    checks = list(report.checks)
    if gate := report.compression:
        status = "passed" if gate.passed else "failed"
        checks.append(Check("agreement", "cpu", status, reason=gate_summary(gate)))  # type: ignore[arg-type]
    if report.error:
        checks.append(Check("verification", "cpu", "failed", reason=report.error))
    return checks


def row(check: Check) -> tuple[str, ...]:
    found = check.difference
    counts = ("" if count is None else f"{count:,}" for count in (check.nodes, check.edges))
    error, used = (f"{found.absolute:.1e}", _share(found.budget_used)) if found else ("", "")
    status = "FAILED" if check.status == "failed" else check.status
    return printable(check.case), check.device, *counts, error, used, status


def findings(report: Results) -> Labelled:
    """The report's remarks, each as a label and a sentence."""
    return [(label, printable(text)) for label, text in _findings(report)]


def _findings(report: Results) -> Iterator[tuple[str, str]]:
    if found := report.counterexample:
        sizes = [
            f"{n} {what}"
            for n, what in ((found.nodes, "nodes"), (found.edge_count, "edges"))
            if n is not None
        ]
        yield "Smallest failing graph", f"{', '.join(sizes)} in {found.path}".removeprefix(" in ")
        if found.first_module:
            yield "First module to diverge", found.first_module
        yield "Replay", found.replay
    for check in report.checks:
        if check.status != "passed":
            yield check.status.title(), f"{check.case} on {check.device}: {check.explanation}"
    if gate := report.compression:
        yield "Agreement", gate_summary(gate)
        for name, size in gate.file_bytes.items():
            weights, time = gate.weight_bytes[name], gate.milliseconds[name]
            yield name, f"{size:,} bytes, {weights:,} of them weights; {time:.2f} ms"
    for device, providers in report.placement.items():
        counts = Counter(providers.values())
        yield (
            f"Placement on {device}",
            ", ".join(f"{n} nodes on {name}" for name, n in counts.items()),
        )
    yield from report.abilities.items()
    yield from (("Hazard", hazard) for hazard in report.hazards)
    yield from (("Note", note) for note in report.notes)


def _word(report: Results) -> str:
    return "PASSED" if report.passed else "FAILED"


def _share(used: float) -> str:
    return f"{used:.0%}" if used < 10 else f"{used:,.0f}x" if used < 1e9 else "all"
