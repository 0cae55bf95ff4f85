"""Whether float32 can carry an example, or a model, that came in float64."""

from dataclasses import replace

import numpy as np

from gcn_export.report import Check
from gcn_export.signature import Subject
from gcn_export.signature.working_copy import duplicate
from gcn_export.verification.cases import Case
from gcn_export.verification.comparison import measure
from gcn_export.verification.reference import Reference, Tolerance, run_exactly

# The noise is not measured again here, since moving the inputs' last bit is the very effect sought.
LUCK = 10


def check_narrowing(subject: Subject, example: Case, tolerance: Tolerance) -> Check | None:
    """The model as it was given, against the float32 copy to which the file is held."""
    if subject.in_float64 is None:
        return None
    model, feeds = subject.in_float64
    wide = replace(subject, model=model, held={})
    given = (
        wide.run(feeds, model=duplicate(model)) if wide.takes(feeds) else run_exactly(wide, feeds)
    )
    reference = Reference(subject, example.feeds)
    check = Check(Check.AS_GIVEN, "cpu", "failed", example.nodes, example.edge_count)
    if [a.shape for a in given] != [a.shape for a in reference.exact]:
        return replace(check, reason="an output changes its shape in float32")
    differences = []
    for n, spec in enumerate(subject.contract.outputs):
        allowed = reference.allowed(n, tolerance) * (LUCK if tolerance.is_derived else 1)
        found = measure(spec, reference.exact[n], given[n], given[n], np.asarray(allowed))
        differences.append(found)
    worst = max(differences, key=lambda each: each.budget_used)
    return replace(check, status="failed" if worst.budget_used > 1 else "passed", difference=worst)
