"""The cases, in the form of `rule_cases.py`, of the rules that build the routes for a GPU."""

import onnx_ir as ir
import torch
from torch.nn import functional as F
from torch_geometric.utils import coalesce

from tests.export.rule_cases import (
    BIAS,
    MEAN,
    VARIANCE,
    Cases,
    degree,
    gated,
    nodes,
    ops,
    reduced,
    wide_messages,
)
from tests.steps import summed


def lacks(op_type):
    return lambda s: not ops(s.routes[0])[op_type]


def padded_masks(s):
    return all(n.inputs[1].producer().op_type == "Concat" for n in nodes(s.routes[0], "Compress"))


def casts(s, dtype):
    return [n for n in nodes(s.routes[0], "Cast") if n.attributes.get_int("to") == dtype]


def matrix(x, e, w):
    return torch.sparse_coo_tensor(e, w, (x.size(0), x.size(0)))


def with_diagonal(x, e, w):
    return (x[:5] @ x[:5].t()).diagonal(1)


RULES = {
    "lower_in_parts": Cases(
        lambda s: ops(s.routes[-1])["Loop"] > 0,
        fires={
            "a weighted sum with loops": lambda x, e, w: summed(x, e, w) + 2 * x,
            "a maximum": lambda x, e, w: reduced(x, e, "amax"),
            "a gate": lambda x, e, w: gated(x, e, wide_messages(x, e)),
        },
        refuses={"a degree": lambda x, e, w: (degree(x, e, w), reduced(x, e, "amax"))},
        other_rewrites=1,
    ),
    "gather_by_elements": Cases(
        lacks("Gather"),
        fires={
            "rows, by a vector and a matrix": lambda x, e, w: (x[e[0]], x[e], w[e[-1] % 5]),
            "columns": lambda x, e, w: (x[:, [2, 0, -1]], x.view(-1, 2, 2)[..., [1]], x[:, -1]),
        },
        refuses={"rows of 128": lambda x, e, w: x.repeat(1, 32)[e]},
    ),
    "filter_whole_blocks": Cases(
        padded_masks,
        fires={"a vector and columns": lambda x, e, w: (w[w > 0.5], e[:, w > 0.5].float())},
        ignores={"no mask": lambda x, e, w: x[e[0]]},
    ),
    "clip_by_extremes": Cases(
        lacks("Clip"),
        fires={"both bounds": lambda x, e, w: F.hardtanh(x, -0.3, 0.5)},
        ignores={"no bound": lambda x, e, w: x.tanh()},
    ),
    "sum_up_in_blocks": Cases(
        lambda s: bool(casts(s, ir.DataType.DOUBLE)),
        fires={"whole numbers": lambda x, e, w: e.view(-1).repeat(5).cumsum(0).float()},
        refuses={"along each row": lambda x, e, w: x.cumsum(1)},
    ),
    "normalize_by_arithmetic": Cases(
        lacks("BatchNormalization"),
        fires={"of edges": lambda x, e, w: F.batch_norm(x[e.t()].mT, MEAN, VARIANCE, BIAS, MEAN)},
        ignores={"a layer norm": lambda x, e, w: F.layer_norm(x, [4])},
    ),
    "reduce_then_squeeze": Cases(
        lambda s: all(n.attributes.get_int("keepdims", 1) for n in nodes(s.routes[0], "ReduceSum")),
        fires={"over the edges": lambda x, e, w: (x[e[0]].sum(0), w.sum())},
        refuses={"over the columns": lambda x, e, w: x.sum(1)},
    ),
    "compare_positions": Cases(
        lacks("EyeLike"),
        fires={"a diagonal": with_diagonal},
        ignores={"a product": lambda x, e, w: x.t() @ x},
    ),
    "spread_narrow_ids": Cases(
        lambda s: len(casts(s, ir.DataType.INT32)) == 2,
        fires={"a sum": summed},
        ignores={"a degree": degree},
    ),
    "scatter_in_float64": Cases(
        lambda s: bool(casts(s, ir.DataType.DOUBLE)),
        fires={
            "a merged matrix": lambda x, e, w: matrix(x, e, w).coalesce() @ x,
            "merged edges": lambda x, e, w: summed(x, *coalesce(e, w, x.size(0))),
        },
        ignores={"a matrix with repeated entries": lambda x, e, w: matrix(x, e, w) @ x},
    ),
    "join_in_groups": Cases(
        lambda s: max(len(n.inputs) for n in nodes(s.routes[0], "Concat")) <= 32,
        fires={"33 parts": lambda x, e, w: torch.cat([x, *[-x] * 32], 1)},
        ignores={"32 parts": lambda x, e, w: torch.cat([x, *[-x] * 31], 1)},
    ),
}
