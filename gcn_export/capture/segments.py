"""CSR offsets, and the operations on segments for which torch has no linear-time ONNX form."""

from typing import Any

import torch
from torch import Tensor

from gcn_export.capture.diagnosis import Untraceable
from gcn_export.internals import assume

_OF_NOTHING = {"sum": 0.0, "prod": 1.0, "mean": torch.nan, "amax": -torch.inf, "amin": torch.inf}
_MARKS = {"detach": "offsets_of", "view": "offsets_of", "diff": "counts_of"}


def offsets_of(rows: Tensor, count: int, **_: Any) -> Tensor:
    """CSR offsets [count + 1]. They remember `rows`, so that expanding them again costs nothing."""
    offsets = rows.new_zeros(count + 1).index_add(0, rows + 1, torch.ones_like(rows)).cumsum(0)
    offsets.offsets_of = rows  # type: ignore[attr-defined]
    return offsets


def propagate_row_ids(name: str, args: Any, kwargs: dict[str, Any], result: Any) -> None:
    """Hand the row ids that `offsets_of` attached on to `detach()`, `view(-1)` and `diff()`."""
    if name in _MARKS and args and hasattr(args[0], "offsets_of") and result.dim() == 1:
        is_plain = name != "diff" or (len(args) == 1 and not kwargs)
        if is_plain and result.dtype == args[0].dtype:
            setattr(result, _MARKS[name], args[0].offsets_of)


def rows_of(offsets: Tensor, entries: int) -> Tensor:
    """The segment of each of `entries` positions."""
    rows: Tensor | None = getattr(offsets, "offsets_of", None)
    if rows is not None:
        return rows
    ends = offsets[1:].long()
    return ends.new_zeros(entries + 1).index_add(0, ends, torch.ones_like(ends)).cumsum(0)[:entries]


def repeat_interleave(
    values: Tensor, repeats: Any = None, dim: int | None = None, **_: Any
) -> Tensor:
    if repeats is None:
        values, repeats = torch.arange(values.size(0)), values
    if not isinstance(repeats, Tensor) or repeats.dim() == 0 or str(repeats.size(0)) == "1":
        return values.repeat_interleave(repeats, dim)
    rows = getattr(repeats, "counts_of", None)
    if rows is None:
        total: Any = repeats.sum().item()
        assume(total >= 0)
        rows = rows_of(torch.cat([repeats.new_zeros(1), repeats.cumsum(0)]), total)
    return values.flatten()[rows] if dim is None else values.index_select(dim, rows)


def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    offsets: Tensor | None = None,
    axis: int = 0,
    initial: Any = None,
    **_: Any,
) -> Tensor:
    if offsets is None or offsets.dim() != 1 or axis != 0 or initial not in (None, 0):
        raise Untraceable(
            "uses a form of segment_reduce that is not implemented", "Use scatter_reduce"
        )
    reduce = f"a{reduce}" if reduce in ("max", "min") else reduce
    index = rows_of(offsets, data.size(0)).view(-1, *[1] * (data.dim() - 1)).expand_as(data)
    start = data.new_full(
        (offsets.size(0) - 1, *data.shape[1:]), _OF_NOTHING[reduce] if initial is None else 0
    )
    return start.scatter_reduce(0, index, data, reduce, include_self=reduce != "mean")
