"""The verification of a file, from its cases to its report."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx_ir as ir
from torch import nn

from gcn_export.precision import agreement, with_rounded_weights
from gcn_export.report import Check, Compression, Report
from gcn_export.signature import Subject, read_signature
from gcn_export.verification.candidate import Candidate
from gcn_export.verification.cases import Case, generated_cases, users_cases
from gcn_export.verification.checking import check_case
from gcn_export.verification.explaining import explain
from gcn_export.verification.hazards import hazards
from gcn_export.verification.placement import check_placement
from gcn_export.verification.reference import SQUASHING_ERROR, Tolerance
from gcn_runtime import InputError, ModelFileError
from gcn_runtime.atomic import require_writable
from gcn_runtime.contract import METADATA_KEY, Contract
from gcn_runtime.engine import Engine
from gcn_runtime.providers import require_device

MIN_AGREEMENT = 0.99


@dataclass(frozen=True)
class Settings:
    """The options that `verify` and `export` share, checked before any work is done."""

    graphs: Sequence[Any] = ()
    devices: Sequence[str] = ("cpu",)
    seed: int = 0
    rtol: float | None = None
    atol: float | None = None
    min_agreement: float = MIN_AGREEMENT
    save_failure: str | os.PathLike[str] | None = None
    progress: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.devices, str) or not self.devices:
            raise InputError('devices must list at least one device, as in ("cpu", "cuda").')
        if not isinstance(self.graphs, list | tuple):
            raise InputError("graphs must be a list of graphs.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"The seed must be between 0 and 2**32 - 1, not {self.seed}.")
        if not all(0 <= (value or 0) < np.inf for value in (self.rtol, self.atol)):
            raise InputError("rtol and atol must be finite and not negative.")
        if not 0 <= self.min_agreement <= 1:
            raise InputError(f"min_agreement is a share from 0 to 1, not {self.min_agreement}.")
        if self.save_failure is not None:
            require_writable(Path(self.save_failure))
        for device in self.devices:
            require_device(device)

    def say(self, message: str) -> None:
        if self.progress is not None:
            self.progress(message)


def verify(
    model: nn.Module,
    example: Any,
    path: str | os.PathLike[str],
    *,
    normalize: Literal["symmetric", "row"] | None = None,
    normalize_features: Literal["row"] | None = None,
    **settings: Any,
) -> Report:
    """Compare any ONNX file with `model`, and return the report, whether it passed or not.

    `settings` are `graphs`, `devices`, `seed`, `rtol`, `atol`, `min_agreement`, `save_failure` and
    `progress`. Our own files say which preprocessing they hold; name it only for other files.
    """
    options, path = Settings(**settings), Path(path)
    contract = contract_of(path)
    original = read_signature(
        model,
        example,
        normalize=normalize or contract.normalize,
        normalize_features=normalize_features or contract.normalize_features,
        fixed_graph=contract.fixed_graph,
    )
    return check_file(original, path, options, precision=contract.precision)


def check_file(
    original: Subject, path: Path, settings: Settings, *, precision: str, is_draft: bool = False
) -> Report:
    subject = with_rounded_weights(original, precision)
    model = ir.load(path)
    candidates = [
        Candidate(path, model, subject, device) for device in dict.fromkeys(settings.devices)
    ]
    matching = candidates[0].matching
    tolerance = Tolerance(settings.rtol, settings.atol, _floor(subject))
    given = [
        Case.of(subject, "the example", subject.example),
        *users_cases(subject, settings.graphs),
    ]
    checks: list[Check] = []
    failures = []
    for case in chain(given, generated_cases(subject, settings.seed)):
        settings.say(f"Verifying: {case.name}")
        results = check_case(subject, case, candidates, tolerance)
        checks += results
        pairs = zip(results, candidates, strict=False)
        failures += [(case, check, each) for check, each in pairs if check.status == "failed"]
    placement = {}
    for candidate in (each for each in candidates if each.device != "cpu"):
        check, placement[candidate.device] = check_placement(model, candidate.engine)
        checks.append(check)
    report = Report(
        path=str(path),
        inputs=tuple(map(str, subject.inputs)),
        outputs=tuple(map(str, subject.contract.outputs)),
        checks=tuple(checks),
        hazards=tuple(hazards(model, matching)),
        notes=tuple(matching.notes),
        placement=placement,
    )
    if failures:
        settings.say("Shrinking the failure")
        smallest = min(failures, key=_ease_of_reading)
        save_to = None if settings.save_failure is None else Path(settings.save_failure)
        found = explain(
            subject, model, smallest, tolerance, path=path, is_draft=is_draft, save_to=save_to
        )
        return replace(report, counterexample=found)
    if precision != "fp32":
        _, outputs = next(candidates[0].runs(subject.example, repeated=False))
        kept = agreement(outputs, original.run(subject.example))
        return replace(report, compression=Compression(precision, kept, settings.min_agreement))
    return report


def contract_of(path: Path) -> Contract:
    """The file's contract or, for a file from another tool, one that claims nothing."""
    if not path.is_file():
        raise ModelFileError(f"{path}: No such file.")
    try:
        text = Engine(path).metadata.get(METADATA_KEY)
        return Contract((), (), ()) if text is None else Contract.from_json(text)
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from None


def _floor(subject: Subject) -> float:
    """The absolute error that is always allowed, lowered for models whose outputs are all tiny."""
    outputs = [*subject.run(subject.example), *subject.run(subject.draw(37, 101, seed=0))]
    sizes = [np.abs(a[np.isfinite(a)]).max(initial=0) for a in outputs if a.dtype.kind == "f"]
    return min(SQUASHING_ERROR, 1e-4 * float(max(sizes, default=0)))


def _ease_of_reading(failure: tuple[Case, Check, Candidate]) -> tuple[bool, int]:
    """A wrong number says more than a refusal to run, and a small graph more than a large one."""
    case, check, _ = failure
    return check.difference is None, (case.nodes or 0) + (case.edge_count or 0)
