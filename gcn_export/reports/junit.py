"""A report for a CI server: one test case a check."""

from xml.etree import ElementTree

from gcn_export.reports import content
from gcn_export.reports.content import printable
from gcn_export.reports.results import Results


def as_junit(report: Results) -> str:
    checks = content.checks_of(report)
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
    diagnosis = [("Verdict", content.verdict(report)), ("Next", content.next_step(report))]
    lines = [*content.compared(report), *diagnosis, *content.findings(report)]
    remarks = "\n".join(f"{label}: {text}" for label, text in lines)
    ElementTree.SubElement(suite, "system-out").text = remarks
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="unicode")
