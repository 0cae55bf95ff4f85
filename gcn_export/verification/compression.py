"""The gate for int8 and fp16: how far the smaller file's outputs are from the float32 model's."""

from collections.abc import Sequence

import numpy as np

from gcn_export.reports.results import Compression
from gcn_runtime.contract import Array, Contract
from gcn_runtime.serving.ranges import shares_of_range

CLOSE_SHARE_OF_RANGE = 0.01

Outputs = Sequence[Sequence[Array]]
"""For each graph, the outputs."""


def gate(
    contract: Contract, got: Outputs, wanted: Outputs, *, min_agreement: float, max_error: float
) -> Compression:
    """Each column is measured against its own range, so that a loud one hides no other."""
    agreements, errors, labels = [(1.0, "values")], [(0.0, "")], None
    for n, spec in enumerate(contract.outputs):
        width = spec.shape[-1] if len(spec.shape) > 1 and isinstance(spec.shape[-1], int) else 1
        small, full = (
            np.concatenate([outputs[n].reshape(-1, width) for outputs in graphs]).astype(float)
            for graphs in (got, wanted)
        )
        if not full.size:
            continue
        if spec.dtype != "float32":
            agreements.append((float((small == full).mean()), f"values of {spec.name}"))
            continue
        shares = shares_of_range(small, full)
        column = int(shares.max(0).argmax())
        errors.append((float(shares.max()), f"column {column} of {spec.name}"))
        kept = (shares <= CLOSE_SHARE_OF_RANGE).mean(0)
        agreement = float(kept.min()), f"values in column {kept.argmin()} of {spec.name}"
        if n == 0 and width > 1:
            labels = float((small.argmax(1) == full.argmax(1)).mean())
            # Where nobody has said what the output is, either reading of it may pass.
            may_pass = contract.output_kind is None and labels >= min_agreement
            if contract.output_kind == "classes" or may_pass:
                agreement = labels, "labels"
        agreements.append(agreement)
    share, of = min(reversed(agreements), key=lambda pair: pair[0])
    error, at = max(errors)
    return Compression(contract.precision, share, min_agreement, of, error, max_error, at, labels)
