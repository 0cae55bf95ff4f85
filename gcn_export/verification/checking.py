"""One graph, on one device, against the model."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from gcn_export.reports.results import Check, Difference
from gcn_export.signature import ModelUnderTest
from gcn_export.signature.blame import first_line
from gcn_export.verification.cases import Case
from gcn_export.verification.comparison import Mismatch, compare, errors
from gcn_export.verification.file_under_test import FileUnderTest
from gcn_export.verification.reference import Reference, Tolerance
from gcn_export.verification.ties import turns_on_a_tie
from gcn_models.determinism import repeatable
from gcn_runtime import InputError
from gcn_runtime.contract import Array
from gcn_runtime.inputs.shapes import conformed


def check_case(
    subject: ModelUnderTest, case: Case, candidates: list[FileUnderTest], tolerance: Tolerance
) -> list[Check]:
    try:
        reference = Reference(subject, case.feeds)
    except Exception as error:  # Whatever the user's model raises is its answer.
        reason = f"the model rejects it: {first_line(error)}"
        return [_check(case, each.device, "skipped", reason=reason) for each in candidates]
    try:
        conformed(subject.contract, case.feeds)
    except InputError as outside_its_sizes:
        reason = str(outside_its_sizes)
        return [_check(case, each.device, "skipped", reason=reason) for each in candidates]
    checks = [_against_cpu(subject, case, each, reference, tolerance) for each in candidates]
    if any(c.status == "failed" for c in checks) and turns_on_a_tie(subject, case.feeds, reference):
        reason = (
            "the model ranks scores that are equal but for rounding, and its result turns on it"
        )
        return [_check(case, each.device, "skipped", reason=reason) for each in candidates]
    on_gpus = [each for each in candidates if each.device != "cpu" and torch.cuda.is_available()]
    return checks + [_against_gpu(subject, case, each, reference, tolerance) for each in on_gpus]


def _against_cpu(
    subject: ModelUnderTest,
    case: Case,
    candidate: FileUnderTest,
    reference: Reference,
    tolerance: Tolerance,
) -> Check:
    check, differences = partial(_check, case, candidate.device), []

    def difference(outputs: list[Array], tolerance: Tolerance) -> Difference:
        found = compare(subject.contract.outputs, outputs, reference, tolerance, case.degrees)
        has_labels = subject.contract.output_kind in (None, "classes")
        return found if has_labels else replace(found, labels_changed=None)

    try:
        for way, outputs in candidate.runs(case):
            found = difference(outputs, tolerance)
            is_rounding = False
            if found.budget_used > 1 and not tolerance.is_derived:
                derived = difference(outputs, tolerance.derived)
                is_rounding = derived.budget_used <= 1
                if is_rounding and case.is_extreme:  # The user's tolerance is for usual sizes.
                    found = derived
            if found.budget_used > 1 and not is_rounding:
                unbounded = "a NaN or an infinity on one side only" * (found.absolute == np.inf)
                return check("failed", difference=found, reason=unbounded, way=way)
            differences.append(found)
    except Mismatch as mismatch:
        return check("failed", reason=str(mismatch))
    worst = max(differences, key=lambda each: each.budget_used)
    if worst.budget_used <= 1:
        return check("passed", difference=worst)
    largest = max(each.absolute for each in differences)
    return check("failed", difference=replace(worst, absolute=largest), is_rounding=True)


def _against_gpu(
    subject: ModelUnderTest,
    case: Case,
    candidate: FileUnderTest,
    reference: Reference,
    tolerance: Tolerance,
) -> Check:
    """The reference is float32 here and rounds too, so the tolerance is doubled."""
    check = partial(_check, case, f"{candidate.device}, against torch on it")
    try:
        # Left to itself, a GPU lets any of several writes to one place win, not the last.
        in_order = repeatable(0, torch.device(candidate.device))
        with in_order, torch.backends.cudnn.flags(allow_tf32=False):
            wanted = subject.run(case.feeds, device=candidate.device)
    except Exception as error:  # Whatever the user's model raises is its answer.
        return check("skipped", reason=f"the model does not run there: {first_line(error)}")
    try:
        outputs = candidate.run(case.feeds)
    except Mismatch as mismatch:
        return check("failed", reason=str(mismatch))
    reference.refine()
    for n, (got, expected) in enumerate(zip(outputs, wanted, strict=False)):
        allowed = 2 * reference.allowed(n, tolerance)
        if got.shape != expected.shape or (errors(got, expected, expected) > allowed).any():
            return check("failed", reason=f"{subject.contract.outputs[n].name} differs")
    return check("passed")


def _check(case: Case, device: str, status: str, **details: object) -> Check:
    return Check(case.name, device, status, case.nodes, case.edge_count, **details)  # type: ignore[arg-type]
