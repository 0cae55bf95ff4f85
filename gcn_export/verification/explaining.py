"""From a failed check to a small graph on disk, and the module at fault."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx_ir as ir

from gcn_export.report import Check, Counterexample
from gcn_export.signature import Subject
from gcn_export.verification.candidate import Candidate
from gcn_export.verification.cases import Case
from gcn_export.verification.checking import check_case
from gcn_export.verification.localising import first_diverging_module
from gcn_export.verification.reference import Tolerance
from gcn_export.verification.shrinking import shrink
from gcn_runtime.atomic import replacing

MOST_EDGES_LISTED = 200


def explain(
    subject: Subject,
    model: ir.Model,
    failure: tuple[Case, Check, Candidate],
    tolerance: Tolerance,
    *,
    path: Path,
    is_draft: bool,
    save_to: Path | None,
) -> Counterexample:
    """A draft is about to be deleted, so a copy of it is kept for the replay."""
    case, check, candidate = failure

    def still_fails(smaller: Case) -> bool:
        nonlocal check
        found = check_case(subject, smaller, [candidate], tolerance)[0]
        is_same_kind = (found.difference is None) == (check.difference is None)
        if found.status == "failed" and is_same_kind:
            check = found
        return check is found

    case = shrink(subject, case, still_fails)
    if save_to is None or is_draft:
        folder = Path(tempfile.mkdtemp(prefix="gcn-export-"))
        save_to = save_to or folder / "failure.npz"
        path = Path(shutil.copy(path, folder / "rejected.onnx")) if is_draft else path
    with replacing(save_to) as draft, draft.open("wb") as stream:
        np.savez_compressed(stream, **case.feeds)  # type: ignore[arg-type]
    module = None
    if candidate.is_ours and check.difference is not None:
        file_feeds = candidate.matching.inputs(case.feeds)
        module = first_diverging_module(subject, model, case.feeds, file_feeds, tolerance)
    edges = () if case.edges is None else case.edges.T[:MOST_EDGES_LISTED].tolist()
    return Counterexample(
        path=str(save_to),
        model_file=str(path),
        nodes=case.nodes,
        edge_count=case.edge_count,
        edges=tuple((source, target) for source, target in edges),
        worst_node=check.difference.worst_node if check.difference else None,
        replay=f"gcn_export.verify(model, example, {str(path)!r}, graphs=[{str(save_to)!r}])",
        first_module=module,
    )
