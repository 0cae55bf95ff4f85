"""The cases, in the form of `rule_cases.py`, of the rules that build the fused engine's plan."""

import torch
from torch.nn import functional as F
from torch_geometric.utils import scatter, softmax

from tests.export.rule_cases import (
    BIAS,
    NARROW,
    WIDE,
    Cases,
    degree,
    gated,
    sent,
    wide_messages,
    with_loops,
)
from tests.steps import summed

TALL = WIDE.t().contiguous()


def in_heads(x):
    return x.view(-1, 2, 2)


def attended(x, e, scores, over=1):
    weights = softmax(scores, e[over], num_nodes=len(x))
    return scatter(in_heads(x)[e[0]] * weights[..., None], e[1], dim_size=len(x))


def additive(x, e, slope=0.2):
    return F.leaky_relu(x[:, :2][e[0]] + x[:, 2:][e[1]], slope)


def one_head(x, e, w):
    e = with_loops(x, e)
    scores = F.leaky_relu(x[:, :1][e[0]] + x[:, 1:2][e[1]])
    return scatter(x[e[0]] * softmax(scores, e[1], num_nodes=len(x)), e[1], dim_size=len(x))


def joined(x, e, messages):
    return sent(x, e, messages.view(-1, 4))


def extreme(x, e, reduce):
    return scatter(x[e[0]], e[1], dim_size=len(x), reduce=reduce)


def without_loops(x, e, w):
    kept = e[0] != e[1]
    return summed(x, e[:, kept], w[kept]) + degree(x, e[:, kept], w[kept])[:, None]


def loop_weights(x, e, w, moved=False):
    loops, is_loop = x.new_full((len(x),), 2.0), e[0] == e[1]
    loops[e[0][is_loop] // 2 if moved else e[0][is_loop]] = w[is_loop]
    return summed(x, e) * loops[:, None]


def scaled(x, e, function):
    return summed(x, e) * function(degree(x, e))[:, None]


RULES = {
    "lower_to_kernel": Cases(
        lambda s: s.steps("Reduce"),
        fires={
            "weights, without loops": without_loops,
            "a row for each edge": lambda x, e, w: sent(x, e, w[:, None] * BIAS),
        },
        ignores={"no aggregation": lambda x, e, w: x[e[0]]},
    ),
    "lower_extreme": Cases(
        lambda s: s.steps("Reduce", zero_if_empty=1),
        fires={"a minimum": lambda x, e, w: extreme(x, e, "min")},
        ignores={"other bounds": lambda x, e, w: summed(x, e).maximum(-BIAS).minimum(BIAS)},
    ),
    "lower_attention": Cases(
        lambda s: s.steps("EdgeSoftmax"),
        fires={
            "scores of both ends": lambda x, e, w: attended(x, e, additive(x, e)),
            "a slope above 1": lambda x, e, w: attended(x, e, additive(x, e, 1.5)),
            "one head, with loops": one_head,
            "a score for each edge": lambda x, e, w: summed(
                x, e, softmax(w, e[1], num_nodes=len(x))
            ),
        },
        refuses={"a softmax over the sources": lambda x, e, w: attended(x, e, additive(x, e), 0)},
    ),
    "join_heads_late": Cases(
        lambda s: "Mul" not in s.staged or s.steps("EdgeSoftmax"),
        fires={
            "attention": lambda x, e, w: joined(
                x, e, in_heads(x)[e[0]] * softmax(additive(x, e), e[1], num_nodes=len(x))[..., None]
            )
        },
        ignores={
            "a weight for each column": lambda x, e, w: joined(
                x, e, in_heads(x)[e[0]] * in_heads(x)[e[1]]
            )
        },
    ),
    "lower_dot_products": Cases(
        lambda s: s.steps("Dots"),
        fires={
            "heads": lambda x, e, w: (in_heads(x)[e[0]] * in_heads(x.sin())[e[1]]).sum(-1, True)
        },
        ignores={"over the heads": lambda x, e, w: (in_heads(x)[e[0]] * in_heads(x)[e[1]]).sum(1)},
    ),
    "sum_heads_by_product": Cases(
        lambda s: "ReduceSum" not in s.staged,
        fires={"GAT's": lambda x, e, w: (in_heads(summed(x, e)) * BIAS.view(1, 2, 2)).sum(-1)},
        ignores={"one vector for all heads": lambda x, e, w: (in_heads(x) * BIAS[:2]).sum(-1)},
    ),
    "lower_linear": Cases(
        lambda s: s.steps("Linear"),
        fires={"on nodes": lambda x, e, w: summed(x, e).tanh() @ NARROW},
        refuses={"on edges": lambda x, e, w: (x[e[0]] - x[e[1]]) @ NARROW},
    ),
    "lower_row_sums": Cases(
        lambda s: s.steps("RowSums"),
        fires={"a normalisation": lambda x, e, w: x / (x.sum(1, True).abs() + 1) @ TALL},
        ignores={"of columns": lambda x, e, w: x @ TALL + x.sum(0)[:4]},
        width=80,
    ),
    "absorb_joining_of_heads": Cases(
        lambda s: s.steps("Reduce", flatten=1),
        fires={"to one row": lambda x, e, w: attended(x, e, additive(x, e)).view(-1, 4)},
        ignores={"to more rows": lambda x, e, w: summed(x, e).view(-1, 2)},
    ),
    "absorb_factor": Cases(
        lambda s: "Mul" not in s.staged,
        fires={"a number": lambda x, e, w: 0.9 * summed(x, e)},
        ignores={"a huge one": lambda x, e, w: 1e9 * summed(x, e)},
    ),
    "absorb_term": Cases(
        lambda s: "Add" not in s.staged,
        fires={"a bias and rows": lambda x, e, w: summed(x, e) + BIAS + x.sin()},
        ignores={
            "after ReLU": lambda x, e, w: summed(x, e).relu() + BIAS,
            "a column": lambda x, e, w: summed(x, e) + x[:, :1],
        },
    ),
    "absorb_relu": Cases(
        lambda s: "Relu" not in s.staged,
        fires={"after a sum and a product": lambda x, e, w: (summed(x, e).relu() @ WIDE).relu()},
        ignores={"a sum that is used twice": lambda x, e, w: (h := summed(x, e)).relu() * h},
    ),
    "invert_root": Cases(
        lambda s: "Pow" not in s.staged,
        fires={"of a degree": lambda x, e, w: summed(x, e) * (degree(x, e)[:, None] + 1) ** -0.5},
        ignores={"another power": lambda x, e, w: summed(x, e).abs() ** 1.5},
    ),
    "lower_loop_weights": Cases(
        lambda s: s.steps("LoopWeights"),
        fires={"as PyG keeps them": loop_weights},
        ignores={"written to other rows": lambda x, e, w: loop_weights(x, e, w, moved=True)},
    ),
    "carry_weights": Cases(
        lambda s: s.steps("Carried"),
        fires={"as given": summed, "without loops": without_loops},
        ignores={"computed ones": lambda x, e, w: summed(x, e, w.sin())},
    ),
    "lower_arithmetic": Cases(
        lambda s: s.steps("Arithmetic") and not s.staged.keys() & {"Where", "Pow", "Max"},
        fires={
            "a root": lambda x, e, w: scaled(
                x, e, lambda d: (r := d**-0.5).masked_fill(r == torch.inf, 0)
            ),
            "a power": lambda x, e, w: scaled(
                x, e, lambda d: torch.where(d > 2, d**0.3, 3 / (d + 1))
            ),
            "a floor": lambda x, e, w: scaled(x, e, lambda d: d.clamp(min=2) * d),
        },
        ignores={"of columns": lambda x, e, w: summed(x, e) * (x[:, 0] + 1)[:, None]},
    ),
    "view_row": Cases(
        lambda s: s.steps("Row"),
        fires={"of the edges": lambda x, e, w: summed(x, e)},
        ignores={"of floats": lambda x, e, w: x.tanh() @ NARROW + x[0, :2]},
    ),
    "reshape_any_rows": Cases(
        lambda s: s.steps("View"),
        fires={"after a step": lambda x, e, w: summed(x, e).view(len(x), 2, 2).softmax(2)},
        ignores={"to more rows": lambda x, e, w: summed(x, e).view(-1, 2)},
    ),
    "compute_messages_in_blocks": Cases(
        lambda s: s.steps("Messages"),
        fires={"wide ones": lambda x, e, w: sent(x @ WIDE, e, wide_messages(x, e))},
        ignores={"narrow ones": lambda x, e, w: sent(x, e, (x[e[0]] - x[e[1]]).tanh())},
    ),
    "lower_formula": Cases(
        lambda s: s.steps("Formula"),
        fires={
            "a gate": lambda x, e, w: gated(
                x, e, ((x @ WIDE)[e[0]] - (x @ WIDE)[e[1]] * WIDE[0]).sigmoid()
            ),
            "a weight": lambda x, e, w: sent(
                x @ WIDE, e, w[:, None] * ((x @ WIDE)[e[0]] - (x @ WIDE)[e[1]])
            ),
            "features of edges": lambda x, e, w: sent(
                x @ WIDE,
                e,
                ((x @ WIDE)[e[0]] / 3 + F.linear(w[:, None] * BIAS, TALL, WIDE[1])).relu(),
            ),
        },
        refuses={"another function": lambda x, e, w: sent(x @ WIDE, e, wide_messages(x, e))},
    ),
    "measure_inputs": Cases(
        lambda s: all(step.input[0] in "xew" for step in s.steps("Shape")),
        fires={"of a result": lambda x, e, w: summed(x, e).sort(0)[0]},
        ignores={"of an input": lambda x, e, w: summed(x, e)},
    ),
}
