"""For each rewrite rule: what it achieves, where it fires, and where it must not.

A case is a function of features `x` [N, 4], edges `e` [2, E] and weights `w` [E].
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import onnx_ir as ir
import torch
from torch.nn import functional as F

from gcn_export.ir.aggregate import Aggregate
from tests.steps import summed

_random = torch.Generator().manual_seed(0)
NARROW, SQUARE, WIDE = (torch.randn(4, width, generator=_random) for width in (2, 4, 80))
FOR_JOINED = {width: WIDE[:, :width].clone() for width in (8, 20, 32, 37)}
TRUE = torch.tensor(True)
GATES = WIDE[:, :12].t().contiguous()
BIAS, MEAN, VARIANCE = torch.rand(3, 4, generator=_random) + 0.5


@dataclass(frozen=True)
class Cases:
    effect: Callable
    """True of the `Stages` of a case in which the rule has fired, and false without the rule."""
    fires: dict
    refuses: dict = field(default_factory=dict)
    """The pattern matches, and the rule says why it leaves it alone."""
    ignores: dict = field(default_factory=dict)
    """Near misses of the pattern."""
    fixed_graph: bool = False
    width: int = 4
    other_rewrites: int = 0
    """How many other nodes the rule does rewrite in each case that it `refuses`."""


@dataclass(frozen=True)
class Stages:
    canonical: ir.Model
    aggregates: ir.Model
    lowered: ir.Model
    plan: list
    """The nodes of the fused engine's plan."""
    routes: list

    @property
    def last(self):
        """The last aggregation."""
        return Aggregate.all_in(self.aggregates.graph)[-1]

    def steps(self, op_type, **attributes):
        found = [node for node in self.plan if node.op_type == op_type]
        return [node for node in found if attributes.keys() <= {a.name for a in node.attribute}]

    @property
    def staged(self):
        """The standard operators of the plan."""
        return Counter(n.op_type for step in self.plan for a in step.attribute for n in a.g.node)

    def branch(self, name):
        return ops(*(graph for graph in self.lowered.graphs() if graph.name == name))

    def outside_loops(self, name):
        graphs = (graph for graph in self.lowered.graphs() if graph.name == name)
        return Counter(node.op_type for graph in graphs for node in graph)


def ops(*models):
    graphs = (getattr(model, "graph", model) for model in models)
    return Counter(node.op_type for graph in graphs for node in graph.all_nodes())


def nodes(model, op_type):
    return [node for node in model.graph.all_nodes() if node.op_type == op_type]


def degree(x, e, weight=None):
    return x.new_zeros(len(x)).index_add(
        0, e[1], torch.ones(e.size(1)) if weight is None else weight
    )


def count(x, e):
    return (degree(x, e) + 1)[:, None]


def reduced(x, e, reduce, start=-9.0, **options):
    index = e[1][:, None].expand(-1, x.size(1))
    return torch.full_like(x, start).scatter_reduce(0, index, x[e[0]], reduce, **options)


def largest(x, e):
    return reduced(x, e, "amax", -torch.inf)


def wide(x):
    return (x @ WIDE[:, :16]).tanh()


def towers(x, e):
    h = (x @ WIDE[:, :32]).tanh().view(-1, 2, 16)
    return torch.cat([h[e[0]], h[e[1]]], dim=-1)


def of_joined(width, *parts):
    return F.linear(torch.cat(parts, dim=1), FOR_JOINED[width], BIAS).tanh()


def with_loops(x, e):
    return torch.cat([e, torch.arange(len(x)).repeat(2, 1)], dim=1)


def merged(x, e, w):
    matrix = torch.sparse_coo_tensor(e, w, (len(x), len(x))).coalesce()
    return matrix.indices(), matrix.values()


def batch_norm(h):
    return F.batch_norm(h, MEAN, VARIANCE, BIAS, MEAN)


def twice(value, change):
    """Uses `value` both as it is and changed."""
    return change(value), value.tanh()


def heads(x, e, w):
    """A sum with a weight for each edge and column, which is no product with a matrix."""
    return torch.zeros_like(x).index_add(0, e[1], x[e[0]] * (w[:, None] * BIAS).tanh())


def sent(x, e, messages):
    return torch.zeros_like(x).index_add(0, e[1], messages)


def wide_messages(x, e):
    return ((x @ WIDE)[e[0]] - (x @ WIDE)[e[1]]).tanh()


def gated(x, e, gate):
    return torch.zeros_like(x @ WIDE).index_add(0, e[1], gate * (x @ WIDE).sin()[e[0]])


def assigned(x, count):
    out = x.tanh()
    for n in range(count):
        out[n : n + 2] = x[n : n + 2] * (n + 2)
    return out


def recurrent(sequences):
    state = sequences.new_zeros(1, sequences.size(1), 4)
    return torch.gru(sequences, state, [GATES, GATES], False, 1, 0.0, False, False, False)[0]


def wrapped(ids):
    return torch.where(ids % 3 == 0, -1, ids)


CANONICAL = {
    "choose_flags_by_logic": Cases(
        lambda s: not ops(s.canonical)["Where"],
        fires={
            "where": lambda x, e, w: x * torch.where(x > 1, x < 2, x < 0),
            "masked_fill": lambda x, e, w: x * (x > 0).masked_fill(x > 1, False),
            "rows under a mask": lambda x, e, w: x * (x > 0).index_put((x[:, 0] > 1,), TRUE),
        },
        ignores={
            "numbers under a mask": lambda x, e, w: x.index_put((x[:, 0] > 1,), BIAS[0]),
            "added under a mask": lambda x, e, w: x.index_put((x[:, 0] > 1,), BIAS[0], True),
        },
    ),
    "skip_double_negation": Cases(
        lambda s: not ops(s.canonical)["Not"],
        fires={"not unequal": lambda x, e, w: w * ~(e[0] != e[1])},
        ignores={"one negation": lambda x, e, w: w * (e[0] != e[1])},
    ),
    "skip_idle_reshape": Cases(
        lambda s: not ops(s.canonical).keys() & {"Reshape", "Expand"},
        fires={
            "view": lambda x, e, w: x.view(-1, 4).tanh(),
            "expand": lambda x, e, w: x.expand(-1, 4).tanh(),
        },
        ignores={
            "other rows": lambda x, e, w: x.view(-1, 2).tanh(),
            "a stretched column": lambda x, e, w: x[:, :1].expand(-1, 4).tanh(),
        },
    ),
    "collapse_slice": Cases(
        lambda s: not ops(s.canonical)["Slice"],
        fires={"a column of weights": lambda x, e, w: x[e[0]] * w[:, None]},
        ignores={"all but the first": lambda x, e, w: x[1:], "every other": lambda x, e, w: x[::2]},
    ),
    "squeeze_reshape": Cases(
        lambda s: not ops(s.canonical)["Squeeze"],
        fires={"a length in a shape": lambda x, e, w: torch.cat([x, x.new_ones(len(x), 3)], 1)},
        ignores={"a squeezed column": lambda x, e, w: x[:, :1].squeeze(1).tanh()},
    ),
    "expand_late": Cases(
        lambda s: all(n.inputs[0].shape[1] == 1 for n in nodes(s.canonical, "Max")),
        fires={"clamp": lambda x, e, w: x[:, :1].expand_as(x).clamp(min=0.5).tanh()},
        refuses={"a bound for each column": lambda x, e, w: x[:, :1].expand_as(x).maximum(BIAS)},
    ),
    "broadcast_implicitly": Cases(
        lambda s: not ops(s.canonical)["Expand"],
        fires={
            "a column": lambda x, e, w: x * x[:, :1].expand_as(x),
            "a condition": lambda x, e, w: torch.where((x[:, :1] > 0).expand_as(x), x, -x),
        },
        refuses={"the only wide operand": lambda x, e, w: x[:, :1].expand_as(x) * x[:, 1:2]},
    ),
}

PASSES = {
    "compute_before_gathering": Cases(
        lambda s: s.last.source is not None,
        fires={
            "a constant divisor": lambda x, e, w: sent(x, e, x[e[0]] / 100),
            "a layer and a weight": lambda x, e, w: sent(
                x, e, (x[e[0]] @ SQUARE).relu() * w[:, None]
            ),
        },
        refuses={
            "rows that are returned": lambda x, e, w: x[e[0]].tanh(),
            "rows that are used twice": lambda x, e, w: sent(x, e, x[e[0]].tanh() + x[e[0]]),
        },
        ignores={"both ends": lambda x, e, w: sent(x, e, x[e[0]] - x[e[1]])},
    ),
    "multiply_before_joining": Cases(
        lambda s: (
            len(nodes(s.aggregates, "Gather")) > ops(s.canonical)["Gather"]
            or not ops(s.aggregates)["Concat"]
        ),
        fires={
            "both ends": lambda x, e, w: sent(x, e, of_joined(32, wide(x)[e[0]], wide(-x)[e[1]])),
            "among other parts": lambda x, e, w: sent(
                x, e, of_joined(37, w[:, None], (h := wide(x))[e[1]], h[e[0]] - h[e[1]], x[e[0]])
            ),
        },
        refuses={
            "narrow parts": lambda x, e, w: sent(x, e, of_joined(8, x[e[0]], x[e[1]])),
            "scores of pairs": lambda x, e, w: of_joined(32, wide(x)[e[0]], wide(x)[e[1]]),
        },
        ignores={"rows of nodes": lambda x, e, w: of_joined(20, wide(x), summed(x, e))},
    ),
    "select_before_joining": Cases(
        lambda s: not ops(s.aggregates)["Concat"],
        fires={"a tower": lambda x, e, w: sent(x, e, of_joined(32, towers(x, e)[:, 1]))},
        refuses={"rows that are returned": lambda x, e, w: towers(x, e)[:, 1]},
        ignores={"a column": lambda x, e, w: towers(x, e)[:, :, 1]},
    ),
    "select_rows_early": Cases(
        lambda s: all(len(v.shape) == 1 for n in s.aggregates.graph for v in n.outputs if v.shape),
        fires={
            "a masked list": lambda x, e, w: e[:, w > 0.5][0].sum(0, keepdim=True),
            "appended loops": lambda x, e, w: with_loops(x, e)[1].sum(0, keepdim=True),
        },
        refuses={"negative ids": lambda x, e, w: torch.arange(len(x))[wrapped(e[0])]},
        ignores={"a row of an input": lambda x, e, w: x[e[0]]},
    ),
    "recognise_aggregate": Cases(
        lambda s: not ops(s.aggregates)["ScatterElements"] and s.last.source is not None,
        fires={
            "a sum": lambda x, e, w: summed(x, e),
            "a weighted sum": summed,
            "weights for each column": heads,
            "onto the features": lambda x, e, w: x.index_add(0, e[1], x[e[0]]),
            "a minimum": lambda x, e, w: reduced(x, e, "amin"),
            "along the last axis": lambda x, e, w: x.T.index_add(1, e[1], x.T[:, e[0]]),
        },
        refuses={
            "a product": lambda x, e, w: reduced(x.sigmoid(), e, "prod"),
            "integers": lambda x, e, w: summed((x > 0).long(), e),
            "a target for each element": lambda x, e, w: x[:, :2].scatter_add(0, e.T, x[e[0], :2]),
            "some columns": lambda x, e, w: x.scatter_add(0, e[1][:, None], w[:, None]),
        },
    ),
    "widen_long_sum": Cases(
        lambda s: any(
            n.attributes["to"].value == ir.DataType.DOUBLE for n in nodes(s.aggregates, "Cast")
        ),
        fires={
            "a mean over nodes": lambda x, e, w: x - x.mean(0),
            "a running sum": lambda x, e, w: x.cumsum(0),
        },
        refuses={"a sum of each row": lambda x, e, w: x.sum(1)},
    ),
    "factor_edge_weight": Cases(
        lambda s: s.last.weight is None,
        fires={
            "roots of degrees": lambda x, e, w: summed(
                x, e, (d := count(x, e)[:, 0].rsqrt())[e[0]] * d[e[1]]
            ),
            "1 / 0 where no edge arrives": lambda x, e, w: summed(x, e, (1 / degree(x, e))[e[1]]),
        },
        refuses={
            "the caller's weights": summed,
            "a factor of any size": lambda x, e, w: summed(x, e, x[:, 0][e[0]]),
        },
    ),
    "skip_coalesce": Cases(
        lambda s: not ops(s.aggregates)["Coalesce"],
        fires={
            "a product": lambda x, e, w: summed(x, *merged(x, e, w)),
            "a degree": lambda x, e, w: degree(x, *merged(x, e, w)),
        },
        refuses={
            "a count of entries": lambda x, e, w: summed(x, merged(x, e, w)[0]),
            "squared values": lambda x, e, w: summed(x, (m := merged(x, e, w))[0], m[1] ** 2),
            "a maximum": lambda x, e, w: reduced(x, merged(x, e, w)[0], "amax"),
        },
    ),
    "split_off_self_loops": Cases(
        lambda s: s.last.target.producer().op_type != "Concat",
        fires={
            "a sum": lambda x, e, w: summed(x, with_loops(x, e)),
            "weighted loops": lambda x, e, w: summed(x, with_loops(x, e), torch.cat([w, x[:, 0]])),
            "a degree": lambda x, e, w: degree(x, with_loops(x, e)),
        },
        refuses={
            "a maximum": lambda x, e, w: largest(x, with_loops(x, e)),
            "edges from node 0 to all": lambda x, e, w: summed(
                x, (torch.cat([e[0], e.new_zeros(len(x))]), with_loops(x, e)[1])
            ),
        },
    ),
    "absorb_row_scale": Cases(
        lambda s: s.last.target_scale is not None,
        fires={
            "a mean": lambda x, e, w: summed(x, e) / count(x, e),
            "a gate": lambda x, e, w: x[:, :1] * summed(x, e),
        },
        refuses={
            "a divisor of any size": lambda x, e, w: summed(x, e) / x[:, :1],
            "a maximum": lambda x, e, w: (largest(x, e) * x[:, :1]).tanh(),
            "a sum that is used twice": lambda x, e, w: twice(summed(x, e), lambda h: h * x[:, :1]),
        },
        ignores={"a scale for each column": lambda x, e, w: summed(x, e) * BIAS},
    ),
    "absorb_row_mask": Cases(
        lambda s: all(len(n.outputs[0].shape) == 1 for n in nodes(s.aggregates, "Where")),
        fires={
            "a sum": lambda x, e, w: torch.where(x[:, :1] > 0, summed(x, e), 0.0),
            "a maximum": lambda x, e, w: reduced(x, e, "amax", include_self=False),
        },
        refuses={
            "a mask of elements": lambda x, e, w: torch.where(x > 0, summed(x, e), 0.0),
            "another fill": lambda x, e, w: torch.where(x[:, :1] > 0, summed(x, e), 2.0),
            "a sum that is used twice": lambda x, e, w: twice(
                summed(x, e), lambda h: torch.where(x[:, :1] > 0, h, 0.0)
            ),
        },
    ),
    "absorb_own_features": Cases(
        lambda s: s.last.self_weight is not None,
        fires={
            "GIN": lambda x, e, w: summed(x, e) + 1.3 * x,
            "a skip connection": lambda x, e, w: x + summed(x, e, w),
        },
        refuses={
            "a mean": lambda x, e, w: summed(x, e) / count(x, e) + x,
            "a maximum": lambda x, e, w: (largest(x, e) + x).tanh(),
            "a sum that is used twice": lambda x, e, w: twice(summed(x, e), lambda h: h + x),
        },
        ignores={"other features": lambda x, e, w: summed(x, e) + x.tanh()},
    ),
    "narrow_before_aggregating": Cases(
        lambda s: s.last.width == 2,
        fires={
            "a product": lambda x, e, w: summed(x, e) @ NARROW,
            "with a bias": lambda x, e, w: F.linear(summed(x, e, w), NARROW.T, BIAS[:2]),
        },
        refuses={
            "equal widths": lambda x, e, w: summed(x, e) @ SQUARE,
            "weights for each column": lambda x, e, w: heads(x, e, w) @ NARROW,
            "pooling": lambda x, e, w: x.new_zeros(3, 4).index_add(0, e[1] % 3, x[e[0]]) @ NARROW,
            "a sum that is used twice": lambda x, e, w: twice(summed(x, e), lambda h: h @ NARROW),
        },
    ),
    "aggregate_before_widening": Cases(
        lambda s: s.last.width == 4,
        fires={"a product": lambda x, e, w: summed(x @ WIDE, e, w)},
        refuses={
            "a narrowing product": lambda x, e, w: summed(x @ NARROW, e),
            "a bias": lambda x, e, w: summed(F.linear(x, SQUARE, BIAS), e),
            "a maximum": lambda x, e, w: largest(x @ WIDE, e).tanh(),
            "a product that is used twice": lambda x, e, w: twice(x @ WIDE, lambda h: summed(h, e)),
        },
    ),
    "fuse_bias": Cases(
        lambda s: not ops(s.aggregates)["Add"],
        fires={
            "after": lambda x, e, w: x @ SQUARE + BIAS,
            "before": lambda x, e, w: BIAS + F.linear(x, SQUARE),
        },
        refuses={
            "a second bias": lambda x, e, w: F.linear(x, SQUARE, BIAS) + MEAN,
            "a product that is used twice": lambda x, e, w: twice(x @ SQUARE, lambda h: h + BIAS),
        },
        ignores={"a value for each row": lambda x, e, w: x @ SQUARE + x[:, :1]},
    ),
    "fold_batch_norm": Cases(
        lambda s: not ops(s.aggregates)["BatchNormalization"],
        fires={
            "into a linear layer": lambda x, e, w: batch_norm(F.linear(x, SQUARE, BIAS)),
            "across a sum with a bias": lambda x, e, w: batch_norm(
                summed(F.linear(x, SQUARE, BIAS), e)
            ),
            "into two branches": lambda x, e, w: batch_norm(summed(x, e) @ SQUARE + x @ SQUARE.T),
            "without weights": lambda x, e, w: batch_norm(x),
        },
        refuses={
            "three axes": lambda x, e, w: batch_norm(x[:, :, None]),
            "statistics of the input": lambda x, e, w: F.batch_norm(x, x[0], VARIANCE, BIAS, MEAN),
        },
    ),
}

LOWERINGS = {
    "count_ids_from_front": Cases(
        lambda s: s.branch("tiled")["Where"] > s.branch("plain")["Where"],
        fires={
            "sources": lambda x, e, w: summed(x, (wrapped(e[0]), e[1])),
            "targets": lambda x, e, w: torch.zeros_like(x).index_put(
                (wrapped(e[1]),), x[e[0]], accumulate=True
            ),
        },
        ignores={"the caller's ids": lambda x, e, w: summed(x, e)},
    ),
    "add_bias_by_product": Cases(
        lambda s: ops(s.lowered)["Gemm"] == 1,
        fires={"narrow rows": lambda x, e, w: summed(x, e).repeat(8, 1) + BIAS},
        refuses={"wide rows": lambda x, e, w: (x @ WIDE).tanh().repeat(8, 1) + WIDE[0]},
        fixed_graph=True,
    ),
    "lower_to_matrix": Cases(
        lambda s: s.branch("dense")["MatMul"] > 0,
        fires={"a sum": lambda x, e, w: summed(x, e), "a weighted sum": summed},
        refuses={
            "a maximum": lambda x, e, w: reduced(x, e, "amax"),
            "weights for each column": heads,
        },
    ),
    "lower_to_tiles": Cases(
        lambda s: s.branch("tiled")["Loop"] == 1,
        fires={
            "a weighted sum with loops": lambda x, e, w: summed(x, e, w) + 2 * x,
            "a maximum": lambda x, e, w: reduced(x, e, "amax"),
            "weights for each column": heads,
        },
        refuses={
            "a weighted degree": lambda x, e, w: (degree(x, e, w), reduced(x, e, "amax")),
        },
        other_rewrites=1,
    ),
    "multiply_out_wide_weights": Cases(
        lambda s: not s.outside_loops("tiled")["Tanh"],
        fires={"a gate": lambda x, e, w: gated(x, e, wide_messages(x, e))},
        refuses={"a gate over all edges": lambda x, e, w: gated(x, e, (x @ WIDE)[e[1]].softmax(0))},
    ),
    "narrow_in_chunks": Cases(
        lambda s: not s.outside_loops("tiled")["Tanh"],
        fires={"scores": lambda x, e, w: summed(x, e, wide_messages(x, e).sum(1))},
        ignores={"messages that are returned": lambda x, e, w: (summed(x, e), wide_messages(x, e))},
    ),
    "gather_assigned_rows": Cases(
        lambda s: not ops(s.lowered)["ScatterND"],
        fires={"overlapping slices": lambda x, e, w: assigned(x, 5)},
        refuses={"one slice": lambda x, e, w: assigned(x, 1)},
    ),
    "gather_from_last_writer": Cases(
        lambda s: all(
            n.attributes.get_string("reduction", "none") != "none"
            for n in nodes(s.lowered, "ScatterElements") + nodes(s.lowered, "ScatterND")
        ),
        fires={
            "a vector and rows": lambda x, e, w: (
                x[:, 0].index_put([e[1]], w),
                x.index_copy(0, e[1], x[e[0]]),
            ),
            "elements": lambda x, e, w: (
                x.index_put([e[1], e[0] % 4], w),
                x.scatter(0, e.t(), w[:, None] * x[e[0], :2]),
            ),
        },
        refuses={"a mask": lambda x, e, w: x.index_put([x[:, 0] > 0], -x[x[:, 0] > 0])},
    ),
    "fill_empty_batch": Cases(
        lambda s: ops(s.lowered)["Max"] > 0,
        fires={"a sequence for each edge": lambda x, e, w: recurrent(x[e])},
        refuses={"one sequence": lambda x, e, w: recurrent(x[:, None])},
    ),
    "lower_to_scatter": Cases(
        lambda s: not ops(s.lowered)["Aggregate"],
        fires={"a weighted sum": summed, "a degree": degree},
        ignores={"no aggregation": lambda x, e, w: x[e[0]]},
    ),
    "scatter_onto_addend": Cases(
        lambda s: not ops(s.lowered)["Add"],
        fires={
            "a constant": lambda x, e, w: degree(x, e, w) + 1,
            "a vector": lambda x, e, w: degree(x, e, w) + x[:, 0],
        },
        refuses={
            "a computed number": lambda x, e, w: degree(x, e, w) + x[0, 0],
            "sums that are used twice": lambda x, e, w: twice(degree(x, e, w), lambda d: d + 1),
        },
    ),
    "lower_coalesce": Cases(
        lambda s: not ops(s.lowered)["Coalesce"],
        fires={
            "all of its results": merged,
            "only the values": lambda x, e, w: merged(x, e, w)[1],
        },
        ignores={"a coalesce that is skipped": lambda x, e, w: summed(x, *merged(x, e, w))},
    ),
    "lower_known_graph": Cases(
        lambda s: not ops(s.lowered)["ScatterElements"],
        fires={"a weighted sum": summed, "a maximum": lambda x, e, w: reduced(x, e, "amax")},
        ignores={"a graph that is an input": summed},
        fixed_graph=True,
    ),
}

RULES = CANONICAL | PASSES | LOWERINGS
