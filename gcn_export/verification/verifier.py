"""The verification of a file, from its cases to its report."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import onnx_ir as ir
from torch import nn

from gcn_export.reports.report import Report
from gcn_export.reports.results import Check, Sources
from gcn_export.signature import ModelUnderTest
from gcn_export.signature.rounding import with_rounded_weights
from gcn_export.survey import read_signature
from gcn_export.verification.cases import Case, generated_cases, users_cases
from gcn_export.verification.checking import check_case
from gcn_export.verification.compression import gate
from gcn_export.verification.exclusion import exclusively
from gcn_export.verification.explaining import Failure, explain, is_moved_nan
from gcn_export.verification.file_under_test import FileUnderTest
from gcn_export.verification.hazards import hazards
from gcn_export.verification.narrowing import check_narrowing
from gcn_export.verification.placement import check_placement
from gcn_export.verification.rearranging import length_of
from gcn_export.verification.reference import Tolerance, derived_tolerance
from gcn_export.verification.settings import Settings
from gcn_runtime import ModelFileError, __version__
from gcn_runtime.contract import METADATA_KEY, Contract
from gcn_runtime.engines.onnx_runtime import Engine
from gcn_runtime.engines.providers import onnxruntime
from gcn_runtime.serving import description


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

    Args:
        model: The reference. It runs eagerly, on a copy.
        example: Inputs that the model runs on, in any form that `export` takes.
        path: The ONNX file, from this kit or any other tool.
        normalize: For a file from another tool, the normalisation that it computes and the model
            expects: "symmetric" or "row". Our own files record theirs.
        normalize_features: The same for "row" scaling of the features.
        **settings: Any of the following.

    Keyword Args:
        graphs: Further graphs to compare on: paths, or anything that a `Session` takes.
        devices: The providers to check, as in ("cpu", "cuda"). By default, the CPU.
        seed: The seed of the generated graphs, 0 by default.
        rtol, atol: Allow `atol + rtol * abs(expected)`. By default, the tolerance is derived from
            the model's own rounding on each graph.
        min_agreement: For int8 and fp16, the share of labels or values to keep, 0.99 by default.
        max_error: For those, the largest error as a share of its column's range, 0.03 by default.
        save_failure: Where the smallest failing graph is saved. By default, a temporary folder.
        progress: A function such as `print`, which is told of each step.

    Raises:
        InputError: An option is wrong, or the example fits neither the model nor the file.
        ModelFileError: The file is missing or damaged.
        ProviderError: One of the `devices` is absent.
    """
    options, path = Settings(**settings), Path(path)
    contract = contract_of(path)
    with exclusively():
        original = read_signature(
            model,
            example,
            normalize=normalize or contract.normalize,
            normalize_features=normalize_features or contract.normalize_features,
            fixed_graph=contract.fixed_graph,
            file=contract,
        )
        return check_file(original, path, options).explained()


@dataclass(frozen=True)
class Verification:
    """A report, and what it takes to look into its failures while the file is still there."""

    report: Report
    subject: ModelUnderTest
    failures: list[Failure]
    tolerance: Tolerance
    settings: Settings

    @property
    def has_only_moved_nans(self) -> bool:
        return bool(self.failures) and all(is_moved_nan(self.subject, f) for f in self.failures)

    def explained(self) -> Report:
        if not self.failures:
            return self.report
        self.settings.say("Shrinking the failure")
        found = explain(self.subject, self.failures, self.tolerance, self.settings.save_failure)
        return replace(self.report, counterexample=found)


def check_file(original: ModelUnderTest, path: Path, settings: Settings) -> Verification:
    stated = contract_of(path)
    kind = stated.output_kind or ("classes" if stated.classes else None)
    subject = with_rounded_weights(original, stated.precision).amended(output_kind=kind)
    model = ir.load(path)
    candidates = [
        FileUnderTest(path, model, subject, device) for device in dict.fromkeys(settings.devices)
    ]
    first = candidates[0]
    tolerance = replace(derived_tolerance(subject, model), rtol=settings.rtol, atol=settings.atol)
    example = Case.of(subject, "the example", subject.example)
    given = [example, *users_cases(subject, settings.graphs)]
    checks: list[Check] = []
    failures, varied = [], []
    for case in chain(given, generated_cases(subject, settings.seed)):
        settings.say(f"Verifying: {case.name}")
        results = check_case(subject, case, candidates, tolerance)
        checks += results
        varied += [case] * (results[0].status != "skipped")
        pairs = zip(results, candidates, strict=False)
        failures += [Failure(case, check, on) for check, on in pairs if check.status == "failed"]
    if not (failures or first.matching.takes_float64):
        checks += filter(None, [check_narrowing(original, example, tolerance)])
    placement = {}
    for candidate in (each for each in candidates if each.device != "cpu"):
        check, placement[candidate.device] = check_placement(candidate.running, candidate.engine)
        checks.append(check)
    report = Report(
        path=str(path),
        inputs=tuple(map(str, subject.inputs)),
        outputs=tuple(map(str, subject.contract.outputs)),
        checks=tuple(checks),
        sources=_sources(original, example, path, stated, tolerance),
        hazards=tuple(hazards(model, first.matching)),
        notes=(
            *subject.remarks,
            *_unvaried(subject.without(first.matching.missing), varied),
            *first.matching.notes,
        ),
        placement=placement,
        abilities=_abilities(stated) if first.is_ours else {},
    )
    if stated.precision != "fp32" and not failures:
        answered = [(case, found) for case in given if (found := original.answer(case.feeds))]
        compression = gate(
            subject.contract,
            [first.run(case.feeds) for case, _ in answered],
            [outputs for _, outputs in answered],
            min_agreement=settings.min_agreement,
            max_error=settings.max_error,
        )
        report = replace(report, compression=compression)
    return Verification(report, subject, failures, tolerance, settings)


def contract_of(path: Path) -> Contract:
    """The file's contract or, for a file from another tool, one that claims nothing."""
    if not path.is_file():
        raise ModelFileError(f"{path}: No such file.")
    try:
        text = Engine(path, threads=1, optimize=False).metadata.get(METADATA_KEY)
        return Contract((), (), ()) if text is None else Contract.from_json(text)
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from None


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _sources(
    subject: ModelUnderTest, example: Case, path: Path, stated: Contract, tolerance: Tolerance
) -> Sources:
    kind = type(subject.model)
    return Sources(
        model=f"{kind.__module__}.{kind.__qualname__}",
        checkpoint="none named: the model came with its weights",
        weights_hash=subject.contract.weights_hash,
        file_hash=file_hash(path),
        file_weights_hash=stated.weights_hash,
        example=example.sizes or "as given",
        tolerance=str(tolerance),
        versions={
            "gcn-export": __version__,
            "torch": version("torch"),
            "onnxruntime": onnxruntime().__version__,
        },
        date=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
    )


def _unvaried(subject: ModelUnderTest, cases: list[Case]) -> Iterator[str]:
    """What the cases that the model took leave untried."""
    same = [
        axis
        for axis in filter(subject.varies, subject.example_sizes)
        if len({length_of(subject.inputs, case.feeds, axis) for case in cases}) == 1
    ]
    if same:
        yield f"The number of {' and of '.join(same)} could not be varied: the model took no other."
    for spec in subject.inputs:
        if spans := [f"{ids.least} to {ids.plus - 1}" for ids in spec.ids if not ids.enforced]:
            yield (
                f"The model sets no limit that could be found for {spec.name}, so the runtime "
                f"checks none. Values from {', '.join(dict.fromkeys(spans))} were tried."
            )


def _abilities(stated: Contract) -> dict[str, str]:
    found = {"Queries": description.queries(stated), "Packs": description.packs(stated)}
    if stated.size_ranges:
        reason = "at other sizes the model takes another path or stops, so the runtime refuses them"
        found["Sizes"] = f"{description.sizes(stated)}; {reason}"
    return found
