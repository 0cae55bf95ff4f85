"""Whether float32 can carry an example, or a model, that came in float64."""

from dataclasses import replace

import numpy as np

from gcn_export.reports.results import Check
from gcn_export.signature import ModelUnderTest
from gcn_export.verification.cases import Case
from gcn_export.verification.comparison import measure
from gcn_export.verification.reference import Reference, Tolerance, run_exactly

# Rounding the inputs to float32 may cost this many times the derived tolerance. Where float32 is
# noisy that tolerance is wide, so the limit is also capped at a multiple of its part without noise.
WITH_NOISE, WITHOUT_NOISE = 10, 100


def check_narrowing(subject: ModelUnderTest, example: Case, tolerance: Tolerance) -> Check | None:
    """The model as it was given, against the float32 copy to which the file is held."""
    if subject.in_float64 is None:
        return None
    model, feeds = subject.in_float64
    wide = replace(subject, model=model, held={})
    reference = Reference(subject, example.feeds)
    given, narrowed = wide.answer(feeds), reference.single
    if given is None:  # A float32 layer rejects a float64 example.
        given, narrowed = run_exactly(wide, feeds), reference.exact
    check = Check(Check.AS_GIVEN, "cpu", "failed", example.nodes, example.edge_count)
    if [a.shape for a in given] != [a.shape for a in narrowed]:
        return replace(check, reason="an output changes its shape in float32")
    differences = []
    for n, spec in enumerate(subject.contract.outputs):
        allowed = reference.allowed(n, tolerance)
        if tolerance.is_derived and spec.dtype == "float32":
            quiet = reference.allowed(n, tolerance, with_noise=False)
            allowed = np.minimum(WITH_NOISE * allowed, WITHOUT_NOISE * quiet)
        differences.append(measure(spec, narrowed[n], given[n], given[n], allowed))
    worst = max(differences, key=lambda each: each.budget_used)
    return replace(check, status="failed" if worst.budget_used > 1 else "passed", difference=worst)
