"""One graph, on one device, against the model."""

from functools import partial

import numpy as np
import torch

from gcn_export.blame import first_line
from gcn_export.report import Check
from gcn_export.signature import Subject
from gcn_export.verification.candidate import Candidate
from gcn_export.verification.cases import Case
from gcn_export.verification.comparison import Mismatch, compare, errors
from gcn_export.verification.reference import Reference, Tolerance
from gcn_models.training.loop import repeatable


def check_case(
    subject: Subject, case: Case, candidates: list[Candidate], tolerance: Tolerance
) -> list[Check]:
    try:
        reference = Reference(subject, case.feeds)
    except Exception as error:  # Whatever the user's model raises is its answer.
        reason = f"the model rejects it: {first_line(error)}"
        return [_check(case, each.device, "skipped", reason=reason) for each in candidates]
    checks = [_against_cpu(subject, case, each, reference, tolerance) for each in candidates]
    on_gpus = [each for each in candidates if each.device != "cpu" and torch.cuda.is_available()]
    return checks + [_against_gpu(subject, case, each, reference, tolerance) for each in on_gpus]


def _against_cpu(
    subject: Subject, case: Case, candidate: Candidate, reference: Reference, tolerance: Tolerance
) -> Check:
    check, differences = partial(_check, case, candidate.device), []
    try:
        for way, outputs in candidate.runs(case.feeds, repeated=case.repeated):
            found = compare(subject.contract.outputs, outputs, reference, tolerance, case.degrees)
            if found.budget_used > 1:
                unbounded = (
                    "a NaN or an infinity on one side only" if found.absolute == np.inf else ""
                )
                return check(
                    "failed", difference=found, reason=", ".join(filter(None, (unbounded, way)))
                )
            differences.append(found)
    except Mismatch as mismatch:
        return check("failed", reason=str(mismatch))
    return check("passed", difference=max(differences, key=lambda each: each.budget_used))


def _against_gpu(
    subject: Subject, case: Case, candidate: Candidate, reference: Reference, tolerance: Tolerance
) -> Check:
    """Both sides round in their own way here, so each may use the tolerance once."""
    check = partial(_check, case, f"{candidate.device}, against torch on it")
    try:
        # Left to itself, a GPU lets any of several writes to one place win, not the last.
        in_order = repeatable(0, torch.device(candidate.device))
        with in_order, torch.backends.cudnn.flags(allow_tf32=False):
            wanted = subject.run(case.feeds, device=candidate.device)
    except Exception as error:  # Whatever the user's model raises is its answer.
        return check("skipped", reason=f"the model does not run there: {first_line(error)}")
    try:
        _, outputs = next(candidate.runs(case.feeds, repeated=False))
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
