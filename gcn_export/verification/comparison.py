"""Measuring a file's outputs against the reference."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gcn_export.reports.results import Difference
from gcn_export.verification.reference import Reference, Tolerance
from gcn_runtime.contract import Array, TensorSpec

TINY = np.finfo(np.float64).tiny


class Mismatch(Exception):
    """The file gave nothing that could be measured."""


def compare(
    specs: Sequence[TensorSpec],
    outputs: Sequence[Array],
    reference: Reference,
    tolerance: Tolerance,
    degrees: Array | None = None,
) -> Difference:
    """The difference of the output that is furthest out of tolerance."""
    if len(outputs) != len(specs):
        raise Mismatch(f"the file gives {len(outputs)} outputs, the model {len(specs)}")
    for spec, got, wanted in zip(specs, outputs, reference.single, strict=True):
        if got.shape != wanted.shape:
            raise Mismatch(f"{spec.name} has shape {list(got.shape)}, not {list(wanted.shape)}")
    while True:
        differences = [
            measure(spec, got, single, exact, reference.allowed(n, tolerance), degrees)
            for n, (spec, got, single, exact) in enumerate(
                zip(specs, outputs, reference.single, reference.exact, strict=True)
            )
        ]
        worst = max(differences, key=lambda each: each.budget_used)
        if worst.budget_used <= 1 or not (tolerance.is_derived and reference.refine()):
            return replace(worst, absolute=max(each.absolute for each in differences))


def errors(got: Array, single: Array, exact: Array) -> Array:
    """The error of each element. A NaN or an infinity on one side only is an infinite error."""
    got = got.astype(np.float64)
    with np.errstate(invalid="ignore"):
        error = np.abs(got - np.where(np.isfinite(exact), exact, single))
    error = np.where(np.isnan(error), np.inf, error)
    if not np.isfinite(single).all():
        same = (got == single) | (np.isnan(got) & np.isnan(single))
        overflowed = np.isfinite(exact) & ~np.isfinite(single) & ~np.isfinite(got)
        error = np.where(same | overflowed, 0, error)
    return error


def measure(
    spec: TensorSpec,
    got: Array,
    single: Array,
    exact: Array,
    allowed: Array,
    degrees: Array | None = None,
) -> Difference:
    error = errors(got, single, exact)
    with np.errstate(over="ignore"):
        used = error / np.maximum(allowed, TINY)
    largest = float(error.max(initial=0))
    size = float(np.abs(exact[np.isfinite(exact)].astype(np.float64)).max(initial=0))
    has_labels = got.ndim > 1 and got.shape[-1] > 1 and got.size > 0 and got.dtype.kind == "f"
    node = degree = None
    by_degree: tuple[tuple[int, float], ...] = ()
    if "nodes" in spec.shape and used.size:
        axis = spec.shape.index("nodes")
        by_node = np.moveaxis(used, axis, 0).reshape(used.shape[axis], -1).max(1)
        node = int(by_node.argmax())
        if degrees is not None and len(degrees) == len(by_node):
            degree, by_degree = int(degrees[node]), _by_degree(by_node, degrees)
    return Difference(
        absolute=largest,
        relative=largest / size if size else largest,
        budget_used=float(used.max(initial=0)),
        output=spec.name,
        worst_node=node,
        worst_degree=degree,
        labels_changed=float((got.argmax(-1) != single.argmax(-1)).mean()) if has_labels else None,
        by_degree=by_degree,
    )


def _by_degree(used: Array, degrees: Array) -> tuple[tuple[int, float], ...]:
    """The worst node in each band of degrees. Each band starts at 1.4 times the last."""
    bands = np.floor(2 * np.log2(degrees + 1))
    members = [np.flatnonzero(bands == band) for band in np.unique(bands)]
    worst = [nodes[used[nodes].argmax()] for nodes in members]
    return tuple((int(degrees[node]), float(used[node])) for node in worst)
