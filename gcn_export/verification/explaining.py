"""From failed checks to a small graph on disk, the module at fault, and the kind of fault."""

import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from gcn_export.internals import TorchDispatchMode, pytree
from gcn_export.reports.results import Check, Counterexample
from gcn_export.signature import ModelUnderTest
from gcn_export.verification.cases import Case
from gcn_export.verification.checking import check_case
from gcn_export.verification.file_under_test import FileUnderTest
from gcn_export.verification.localising import first_diverging_module
from gcn_export.verification.reference import Tolerance
from gcn_export.verification.shrinking import shrink
from gcn_runtime.files.atomic import replacing

MOST_EDGES_LISTED = 200


class Failure(NamedTuple):
    case: Case
    check: Check
    candidate: FileUnderTest


def explain(
    subject: ModelUnderTest,
    failures: list[Failure],
    tolerance: Tolerance,
    save_to: str | os.PathLike[str] | None,
) -> Counterexample:
    case, check, candidate = min(failures, key=_ease_of_reading)

    def still_fails(smaller: Case) -> bool:
        nonlocal check
        found = check_case(subject, smaller, [candidate], tolerance)[0]
        is_same_kind = (found.difference is None, found.way) == (
            check.difference is None,
            check.way,
        )
        if found.status == "failed" and is_same_kind:
            check = found
        return check is found

    case = shrink(subject, case, still_fails)
    saved = Path(save_to or Path(tempfile.mkdtemp(prefix="gcn-export-"), "failure.npz"))
    with replacing(saved) as draft, draft.open("wb") as stream:
        np.savez_compressed(stream, **case.feeds)  # type: ignore[arg-type]
    module = None
    if candidate.is_ours and check.difference is not None and not check.way:
        file_feeds = candidate.matching.inputs(case.feeds)
        module = first_diverging_module(subject, candidate.model, case.feeds, file_feeds, tolerance)
    edges = () if case.edges is None else case.edges.T[:MOST_EDGES_LISTED].tolist()
    file = str(candidate.path)
    return Counterexample(
        path=str(saved),
        model_file=file,
        nodes=case.nodes,
        edge_count=case.edge_count,
        edges=tuple((source, target) for source, target in edges),
        worst_node=check.difference.worst_node if check.difference else None,
        replay=f"gcn_export.verify(model, example, {file!r}, graphs=[{str(saved)!r}])",
        first_module=module,
    )


def is_moved_nan(subject: ModelUnderTest, failure: Failure) -> bool:
    """Whether the model makes a NaN on that case or, if only one side is finite, an infinity."""
    if (difference := failure.check.difference) is None:
        return False
    is_culprit = torch.isnan if difference.absolute < np.inf else lambda each: ~each.isfinite()
    found = False

    class Watcher(TorchDispatchMode):
        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            nonlocal found
            result = func(*args, **kwargs or {})
            for each in () if "empty" in func.__name__ else pytree.tree_leaves(result):
                if isinstance(each, torch.Tensor) and each.layout == torch.strided:
                    found = found or bool(is_culprit(each).any())
            return result

    subject.run(failure.case.feeds, mode=Watcher())  # type: ignore[no-untyped-call]
    return found


def _ease_of_reading(failure: Failure) -> tuple[int, ...]:
    """A wrong number says more than a refusal to run, and a small, ordinary graph the most."""
    case, check, _ = failure
    size = (case.nodes or 0) + (case.edge_count or 0)
    return check.difference is None, bool(check.way), case.is_extreme, size
