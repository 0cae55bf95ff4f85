"""One GCN layer written by hand as another tool might export it, and ways of getting it wrong."""

import numpy as np
import onnx
import torch
from torch_geometric.nn import global_add_pool

from gcn_models import GraphConvLayer

SOUND = """
<ir_version: 10, opset_import: ["": 18]>
gcn (float[n, 4] features, int32[2, e] links, int64[n] batch) => (float[g, 3] pooled, float[n, 3] y, float[n, 4] hidden)
<int64 zero = {0}, int64 one = {1}, int64[1] column = {1}, int64[1] three = {3}, float half = {-0.5}, float c0 = {0}, float c1 = {1}, float many = {1000}>
{
    edges = Cast<to = 7>(links)
    given_source = Gather(edges, zero)
    given_target = Gather(edges, one)
    count = Shape<end = 1>(features)
    size = Squeeze(count)
    loops = Range(zero, size, one)
    source = Concat<axis = 0>(given_source, loops)
    target = Concat<axis = 0>(given_target, loops)
    length = Shape(source)
    ones = Expand(c1, length)
    zeros = Expand(c0, count)
    degree = ScatterElements<reduction = "add">(zeros, target, ones)
    scale = Pow(degree, half)
    scales = Unsqueeze(scale, column)
    scaled = Mul(features, scales)
    messages = Gather(scaled, source)
    targets = Unsqueeze(target, column)
    shape = Shape(messages)
    index = Expand(targets, shape)
    start = Mul(features, c0)
    sums = ScatterElements<reduction = "add">(start, index, messages)
    hidden = Mul(sums, scales)
    y = Gemm<transB = 1>(hidden, W, b)
    last = ReduceMax(batch)
    graphs = Add(last, one)
    pool_shape = Concat<axis = 0>(graphs, three)
    empty = Expand(c0, pool_shape)
    owners = Unsqueeze(batch, column)
    y_shape = Shape(y)
    owner_index = Expand(owners, y_shape)
    pooled = ScatterElements<reduction = "add">(empty, owner_index, y)
}
"""

_EDGES, _SUMS = (
    "edges = Cast<to = 7>(links)",
    'sums = ScatterElements<reduction = "add">(start, index, messages)',
)
_SCALE = "scale = Pow(degree, half)"
FAULTS = {
    "reversed direction": {
        "source = Gather(edges, zero)": "source = Gather(edges, one)",
        "target = Gather(edges, one)": "target = Gather(edges, zero)",
    },
    "self-loops missing": {
        "Range(zero, size, one)": "Range(zero, zero, one)",
        _SCALE: "safe = Max(degree, c1)\n scale = Pow(safe, half)",
    },
    "self-loops doubled": {", loops)": ", loops, loops)"},
    "repeated edges merged": {
        _EDGES: "wide = Cast<to = 7>(links)\n edges = Unique<axis = 1>(wide)"
    },
    "degree at the wrong end": {"(zeros, target, ones)": "(zeros, source, ones)"},
    "overwrite for sum": {_SUMS: "sums = ScatterElements(start, index, messages)"},
    "NaN on isolated nodes": {
        _SCALE: "others = Sub(degree, c1)\n unit = Div(others, others)\n root = Pow(degree, half)\n scale = Mul(root, unit)"
    },
    "wrong at high degree": {_SCALE: "capped = Min(degree, many)\n scale = Pow(capped, half)"},
    "an edge dropped on large graphs": {
        _EDGES: "wide = Cast<to = 7>(links)\n end = Constant<value_ints = [7498]>()\n begin = Constant<value_ints = [0]>()\n edges = Slice(wide, begin, end, column)"
    },
    "frozen graph": {_EDGES: "edges = Identity(example_edges)"},
    "frozen graph count": {"graphs = Add(last, one)": "graphs = Identity(example_graphs)"},
    "frozen size": {"float[n, 4] features": "float[NODES, 4] features"},
    "thread race": {_SUMS: 'sums = ScatterND<reduction = "add">(start, targets, messages)'},
    "dropout left in": {
        "hidden = Mul(sums, scales)": "kept = Mul(sums, scales)\n on = Cast<to = 9>(c1)\n ratio = Neg(half)\n hidden = Dropout(kept, ratio, on)"
    },
    "one changed weight": {},
}


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = GraphConvLayer(4, 3)

    def forward(self, x, edge_index, batch):
        y = self.conv(x, edge_index)
        return y, global_add_pool(y, batch)


def write_file(path, model, example, fault=None):
    x, edges, batch = example
    changes = {old: new.replace("NODES", str(len(x))) for old, new in FAULTS.get(fault, {}).items()}
    weight, bias = (parameter.detach().numpy().copy() for parameter in model.parameters())
    weight[1, 2] += 1e-3 * (fault == "one changed weight")
    constants = {
        "W": weight,
        "b": bias,
        "example_edges": edges.numpy(),
        "example_graphs": np.array([batch.max() + 1]),
    }
    return _written(path, SOUND, changes, constants)


# A weighted sum that guards against odd values, then four columns: masked, plain, plain and tiny.
CAREFUL = """
<ir_version: 10, opset_import: ["": 18]>
careful (float[n, 4] x, int64[2, e] edge_index, float[e] edge_weight) => (float[n, 4] y)
<int64 zero = {0}, int64 one = {1}, int64[1] column = {1}, float c0 = {0}, float c1 = {1}, float cap = {1000}, float least = {0.000001}, float mask = {-1000000000}, float[4] units = {1, 1, 1, 0.00000001}, float[4] limits = {-9000000000, 0.1, 9000000000, 9000000000}>
{
    source = Gather(edge_index, zero)
    target = Gather(edge_index, one)
    unsigned = Abs(edge_weight)
    is_absent = Equal(unsigned, c0)
    present = Where(is_absent, c1, unsigned)
    weight = Unsqueeze(present, column)
    positive = Relu(x)
    capped = Min(positive, cap)
    largest = ReduceMax(capped, column)
    divisor = Max(largest, least)
    relative = Div(capped, divisor)
    features = Add(capped, relative)
    rows = Gather(features, source)
    messages = Mul(rows, weight)
    targets = Unsqueeze(target, column)
    shape = Shape(messages)
    index = Expand(targets, shape)
    sums = ScatterElements<reduction = "add">(features, index, messages)
    scores = Gemm<transB = 1>(sums, W, b)
    scaled = Mul(scores, units)
    is_masked = Greater(capped, limits)
    y = Where(is_masked, mask, scaled)
}
"""
VALUE_FAULTS = {
    "abs missing": {"Abs(edge_weight)": "Identity(edge_weight)"},
    "zero weights mishandled": {"Where(is_absent, c1, unsigned)": "Identity(unsigned)"},
    "negative features let through": {"Relu(x)": "Identity(x)"},
    "large features not capped": {"Min(positive, cap)": "Identity(positive)"},
    "another epsilon": {"least = {0.000001}": "least = {0.00000001}"},
    "wrong beside a masked column": {"{1, 1, 1, 0.00000001}": "{1, 1, 1.001, 0.00000001}"},
    "wrong in a mostly masked column": {"{1, 1, 1, 0.00000001}": "{1, 1.001, 1, 0.00000001}"},
    "wrong in a tiny column": {"{1, 1, 1, 0.00000001}": "{1, 1, 1, 0.0000000101}"},
}


class Careful(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, x, edge_index, edge_weight):
        weight = torch.where(edge_weight == 0, 1, edge_weight.abs())
        x = x.clamp(0, 1000)
        h = x + x / x.amax(1, keepdim=True).clamp(min=1e-6)
        h = h.index_add(0, edge_index[1], h[edge_index[0]] * weight[:, None])
        scores = self.linear(h) * torch.tensor([1, 1, 1, 1e-8])
        return scores.masked_fill(x > torch.tensor([-9e9, 0.1, 9e9, 9e9]), -1e9)


def write_careful_file(path, model, fault=None):
    weight, bias = (parameter.detach().numpy() for parameter in model.parameters())
    return _written(path, CAREFUL, VALUE_FAULTS.get(fault, {}), {"W": weight, "b": bias})


def _written(path, text, changes, constants):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    file = onnx.parser.parse_model(text)
    file.graph.initializer.extend(
        onnx.numpy_helper.from_array(a, name) for name, a in constants.items() if name in text
    )
    onnx.save(file, path)
    return path
