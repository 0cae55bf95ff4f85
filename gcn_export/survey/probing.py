"""Asking the eager model what a trace cannot tell: which sizes and graphs it rejects."""

from dataclasses import replace

from gcn_export.signature import ModelUnderTest
from gcn_export.signature.first_run import failure_of
from gcn_runtime.contract import SizeRange, find_axis

_SMALL = {"nodes": 37, "edges": 101}


def with_demands(subject: ModelUnderTest, steps: dict[str, int]) -> ModelUnderTest:
    """`steps` are the numbers of which the trace took axes to be multiples."""
    subject = _with_accepted_graphs(_with_steps(subject, steps))
    for axis, step in steps.items():
        if subject.varies(axis) and _takes(subject, axis, 2 * step + 1):  # It only branches.
            ranges = {a: span for a, span in subject.contract.size_ranges.items() if a != axis}
            subject = subject.amended(size_ranges=ranges)
    return subject


def without_needless_ties(subject: ModelUnderTest) -> ModelUnderTest:
    """A loop over the nodes fixes their number in a trace, though the model takes any.

    Such an axis is set free, so that an export is refused with the line. Only shorter lengths are
    tried, at which no id can be out of range.
    """
    for axis in ("nodes", "edges"):
        size = subject.contract.fixed_sizes.get(axis, 0)
        if size > 2 and find_axis(subject.inputs, axis) and _takes(subject, axis, size - 1):
            fixed = {a: n for a, n in subject.contract.fixed_sizes.items() if a != axis}
            subject = subject.amended(fixed_sizes=fixed)
    return subject


def _takes(subject: ModelUnderTest, axis: str, size: int) -> bool:
    other = subject.amended(fixed_sizes={**subject.contract.fixed_sizes, axis: size})
    return other.answer(other.draw(_SMALL["nodes"], _SMALL["edges"], seed=0)) is not None


def _with_steps(subject: ModelUnderTest, steps: dict[str, int]) -> ModelUnderTest:
    ranges = {axis: SizeRange(step=step) for axis, step in steps.items() if subject.varies(axis)}
    return subject.amended(size_ranges=ranges | subject.contract.size_ranges)


def _with_accepted_graphs(subject: ModelUnderTest) -> ModelUnderTest:
    """Generated graphs are tidied if the model takes no others."""
    own = {**_SMALL, **subject.example_sizes}
    reason = ""
    for tidy_by in (None, 0, 1):
        candidate = replace(subject, tidy_by=tidy_by)
        # The example's sizes are for a model that demands some least or greatest size.
        for sizes in (_SMALL, own) if max(own.values()) < 10**6 else (_SMALL,):
            try:
                for seed in range(2):
                    candidate.run(candidate.draw(seed=seed, **sizes))
            except Exception as error:  # Whatever the user's model raises is its answer.
                reason = reason or failure_of(error)
                continue
            if tidy_by is None:
                return subject
            remark = (
                f"The model rejects random graphs: {reason.rstrip('.')}. So the generated ones are "
                f"undirected, without loops or repeated edges, and sorted by their "
                f"{('sources', 'targets')[tidy_by]}. Other graphs were not tried."
            )
            return replace(candidate, remarks=(*subject.remarks, remark))
    remark = (
        f"The model rejects generated inputs: {reason.rstrip('.')}. "
        "So the cases that count are those made from the example."
    )
    return replace(subject, remarks=(*subject.remarks, remark))
