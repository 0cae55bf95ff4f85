"""A report for a CI server: one test case a check."""

from xml.etree import ElementTree

from gcn_export.report import Check, Report
from gcn_export.reports.content import findings, printable


def as_junit(report: Report) -> str:
    checks = list(report.checks)
    if gate := report.compression:
        reason = f"{gate.agreement:.2%} of labels kept, {gate.required:.2%} required"
        checks.append(
            Check("agreement", "cpu", "passed" if gate.passed else "failed", reason=reason)
        )
    statuses = [check.status for check in checks]
    suite = ElementTree.Element(
        "testsuite",
        name=printable(report.path),
        tests=str(len(checks)),
        failures=str(statuses.count("failed")),
        skipped=str(statuses.count("skipped")),
        errors="0",
    )
    for check in checks:
        names = {"name": printable(check.case), "classname": f"parity.{check.device}"}
        case = ElementTree.SubElement(suite, "testcase", names)
        if check.status != "passed":
            kind = "failure" if check.status == "failed" else "skipped"
            ElementTree.SubElement(case, kind, message=printable(check.explanation))
    remarks = "\n".join(f"{label}: {text}" for label, text in findings(report))
    ElementTree.SubElement(suite, "system-out").text = remarks
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="unicode")
