"""What every form of a report says, before any markup."""

from collections import Counter
from collections.abc import Iterator

from gcn_export.report import Check, Report

HEADINGS = ("Graph", "Device", "Nodes", "Edges", "Largest error", "Tolerance used", "Result")
NUMERIC_COLUMNS = range(2, 6)


def printable(text: str) -> str:
    """`text` with control characters spelled out: they could steer a terminal or break XML."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def verdict(report: Report) -> str:
    counts = Counter(check.status for check in report.checks)
    tally = ", ".join(f"{counts[s]} {s}" for s in ("passed", "failed", "skipped") if counts[s])
    return printable(f"{'PASSED' if report.passed else 'FAILED'}: {report.path} ({tally})")


def row(check: Check) -> tuple[str, ...]:
    found = check.difference
    counts = ("" if count is None else f"{count:,}" for count in (check.nodes, check.edges))
    error, used = (f"{found.absolute:.1e}", _share(found.budget_used)) if found else ("", "")
    status = "FAILED" if check.status == "failed" else check.status
    return printable(check.case), check.device, *counts, error, used, status


def findings(report: Report) -> Iterator[tuple[str, str]]:
    """The report's remarks, each as a label and a sentence."""
    for label, text in _findings(report):
        yield label, printable(text)


def _findings(report: Report) -> Iterator[tuple[str, str]]:
    for check in report.checks:
        if check.status != "passed":
            yield check.status.title(), f"{check.case} on {check.device}: {check.explanation}"
    if report.passing_atol is not None:
        yield "Tolerance", f"atol={report.passing_atol:.1e} would pass every graph"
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
    if gate := report.compression:
        outcome = f"{'meets' if gate.passed else 'MISSES'} the gate of {gate.required:.2%}"
        yield "Agreement", f"{gate.agreement:.2%} of float32's labels on the example; {outcome}"
        for name, size in gate.file_bytes.items():
            weights, time = gate.weight_bytes[name], gate.milliseconds[name]
            yield name, f"{size:,} bytes, {weights:,} of them weights; {time:.2f} ms"
    for device, providers in report.placement.items():
        counts = Counter(providers.values())
        yield (
            f"Placement on {device}",
            ", ".join(f"{n} nodes on {name}" for name, n in counts.items()),
        )
    yield from (("Hazard", hazard) for hazard in report.hazards)
    yield from (("Note", note) for note in report.notes)


def _share(used: float) -> str:
    return f"{used:.0%}" if used < 10 else f"{used:,.0f}x" if used < 1e9 else "all"
