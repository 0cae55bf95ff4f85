"""Each private name of torch, PyG and onnxscript still does what the exporter takes it to do."""

import ast
import inspect
import io
import math
import pickle
import re
from contextlib import suppress
from pathlib import Path

import onnx_ir as ir
import pytest
import sympy
import torch
import torch_geometric
from onnxscript import opset18
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import ChebConv, GCNConv

import gcn_export
import gcn_models
from gcn_export import internals
from gcn_runtime.engines.onnx_runtime import Engine

aten = torch.ops.aten
ONES, len_of = torch.ones(5), lambda tensor: tensor.size(0)
EDGES = torch.tensor([[0, 1, 2], [1, 2, 0]])
# Of Python itself, of named tuples, and of our own stand-in for a sparse tensor.
NOT_THEIRS = {"_getframe", "_asdict", "_fields", "_make", "_replace"}
NOT_THEIRS |= {"_summable", "_times_sparse"}


def traced(function, *inputs):
    """The program of `function`, for inputs whose first axes vary."""

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Tanh()

        def forward(self, *tensors):
            return self.layer(function(*tensors))

    inputs = inputs or (torch.ones(5),)
    shapes = (tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs),)
    return torch.export.export(Model(), inputs, dynamic_shapes=shapes, strict=False)


def while_tracing(question):
    """What `question` answers about a traced vector of length 5."""
    answers = []
    traced(lambda x: (answers.append(question(x)), x)[1])
    return answers[0]


def translated(function, *inputs, translations=(), decomposed=()):
    return internals.translator(18, dict(translations), decomposed)(traced(function, *inputs))


def results(model, *inputs):
    feeds = {v.name: each.numpy() for v, each in zip(model.graph.inputs, inputs, strict=True)}
    return torch.tensor(Engine(ir.to_proto(model).SerializeToString()).run(feeds)[0])


def private_names_in(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module != "__future__":
            dotted = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from (n for n in dotted if re.search(r"\._[a-z]|function_libs", n))
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            if re.match(r"_[a-z]|(shape_env|hint)$", node.attr) and node.attr not in NOT_THEIRS:
                yield node.attr
        elif isinstance(node, ast.Call) and re.match(
            r"(get|has)attr|patch", ast.unparse(node.func)
        ):
            texts = [each.value for each in node.args if isinstance(each, ast.Constant)]
            yield from (
                t for t in texts if re.search(r"(^|\.)_[a-z]", str(t)) and t not in NOT_THEIRS
            )


def test_no_other_module_uses_a_private_name():
    folders = (Path(package.__file__).parent for package in (gcn_export, gcn_models))
    paths = (path for folder in folders for path in folder.rglob("*.py"))
    assert [p.name for p in paths if [*private_names_in(p.read_text())]] == ["internals.py"]


def test_each_name_has_a_test():
    body = ast.parse(Path(internals.__file__).read_text()).body
    functions = [node.name for node in body if isinstance(node, ast.FunctionDef)]
    stored = [n for node in body if not isinstance(node, ast.FunctionDef) for n in ast.walk(node)]
    constants = [n.id for n in stored if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    tested = set(re.findall(r"internals\.(\w+)", Path(__file__).read_text()))
    assert {*functions, *constants, *internals.__all__} - tested == {"kind"}


def test_minima_and_maxima_of_sizes():
    sizes = []
    traced(lambda x: (sizes.append(torch.sym_max(3, torch.sym_min(len_of(x), 9))), x)[1], ONES)
    assert internals.expression_of(sizes[0]).has(internals.Max)
    assert internals.expression_of(sizes[0]).has(internals.Min)


def test_conditions_of_a_trace():
    sizes = []
    traced(lambda x: (sizes.append(len_of(x)), x * (2 if len_of(x) > 3 else 1))[1], ONES)
    assert internals.expression_of(sizes[0] > 3) in internals.conditions_of(sizes[0])


def test_open_guards_can_be_answered():
    def branching(x):
        return x if len_of(x[x > 0]) > 3 else -x

    with internals.answering_open_guards(lambda condition, is_flag: is_flag):
        assert aten.neg.default in {node.target for node in traced(branching, ONES).graph.nodes}


def test_assertions_on_fractions_are_left_out():
    def halved(x):
        count = math.floor(len_of(x[x > 0]) / 2)
        internals.assume(count != 7)
        return x.new_ones(count)

    with internals.without_assertions_on_fractions():
        assert traced(halved, ONES).module()(ONES).shape == (2,)


def test_a_trace_goes_on_after_unwinding():
    class Stops(nn.Module):
        def forward(self, x):
            raise KeyboardInterrupt

    class Model(nn.Sequential):
        def forward(self, x):
            with internals.unwinding(), suppress(KeyboardInterrupt):
                self[0](x)
            return -x

    assert torch.export.export(Model(Stops()), (ONES,), strict=False).module()(ONES)[0] == -1


def test_assert_true():
    with pytest.raises(AssertionError, match="No"):
        internals.assert_true(torch.tensor(False), "No")


def test_recurrences_take_what_torchs_operators_do():
    for ours, theirs in ((internals.aten_lstm, aten.lstm), (internals.aten_gru, aten.gru)):
        names = [argument.name for argument in theirs.input._schema.arguments]
        assert list(inspect.signature(ours.func).parameters) == names


def test_pytree():
    assert internals.pytree.tree_leaves({"a": (1, [2])}) == [1, 2]
    assert internals.pytree.tree_map_only(int, str, [1, None]) == ["1", None]


def test_a_dispatch_mode_sees_each_operator():
    seen = []

    class Mode(internals.TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **kwargs or {})

    with Mode():
        EDGES.neg()
    assert seen == [aten.neg.default]


def test_the_tables_of_a_module():
    module = nn.BatchNorm1d(2)
    module.inner = nn.ReLU()
    assert "weight" in vars(module)[internals.PARAMETERS]
    assert "running_mean" in vars(module)[internals.BUFFERS]
    assert "inner" in vars(module)[internals.SUBMODULES]
    assert len(internals.MODULE_TABLES) == 3


def test_the_functions_that_pyg_calls_on_segments():
    assert internals.coo_to_csr(torch.tensor([0, 0, 2]), 3).tolist() == [0, 2, 2, 3]
    sums = internals.segment_reduce(torch.ones(3), "sum", offsets=torch.tensor([0, 2, 3]))
    assert sums.tolist() == [2, 1]


def test_write_count():
    def counts(x):
        before = internals.write_count(x := x.clone())
        x[:1].mul_(1)
        return internals.write_count(x) - before

    assert counts(torch.ones(2)) == while_tracing(counts) == 1


def test_stored_entries():
    indices, values = internals.stored_entries(torch.sparse_coo_tensor([[1, 1]], [2, 3]))
    assert (indices.tolist(), values.tolist()) == ([[1, 1]], [2, 3])


def test_without_storage():
    class Empty(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *args, **kwargs):
            raise NotImplementedError

    assert type(internals.without_storage(Empty)) is Empty


def test_uncompiled():
    model = nn.ReLU()
    assert internals.uncompiled(torch.compile(model, backend="eager")) is model
    assert internals.uncompiled(model) is model


def test_symbols_and_their_values():
    def facts(x):
        size = x.size(0)
        return internals.expression_of(size + 1) - internals.expression_of(
            size
        ), internals.example_value_of(size)

    assert while_tracing(facts) == (1, 5)
    assert while_tracing(lambda x: internals.example_value_of(x[x > 0].size(0))) is None


def test_lengths_are_told_from_numbers():
    assert while_tracing(lambda x: internals.is_about_lengths(x[x > 0].size(0) == 0))
    assert not while_tracing(lambda x: internals.is_about_lengths(x.long().sum().item() == 0))


def test_guards_are_collected_for_sizes_of_0_and_1_too():
    def guards_of(x):
        internals.collect_guards(x.size(0), guards := [])
        bool(x.size(0) > 0)
        return [guard.expr.subs(internals.expression_of(x.size(0)), 0) for guard in guards]

    with internals.guarding_all_sizes():
        assert while_tracing(guards_of) == [False]


def test_assumptions_become_deferred_assertions():
    def asserted(x):
        length = x[x > 0].size(0)
        internals.assume(length != 7)
        symbol = internals.expression_of(length)
        return [each.expr.subs(symbol, 7) for each in internals.deferred_assertions(length)]

    assert False in while_tracing(asserted)


def test_lengths_made_by():
    nodes = traced(lambda x: x[x > 0]).graph.nodes
    assert [node.target for node in nodes if internals.lengths_made_by(node)] == [aten.index.Tensor]


def test_divisions_and_their_bounds():
    def expressions(x):
        size = x.size(0)
        return [
            internals.expression_of(each) for each in (size, size // 3, size % 3, (2 - size) % 3)
        ]

    symbol, quotient, *remainders = while_tracing(expressions)
    assert isinstance(quotient, internals.FloorDiv)
    assert list(map(type, remainders)) == [internals.Mod, internals.PythonMod]
    assert internals.bounds_of(quotient, {symbol: (7, 20)}) == (2, 6)
    assert internals.bounds_of(symbol > 6, {symbol: (7, 20)}) == (sympy.true, sympy.true)


def test_translations_are_ours_and_know_their_tensors_and_modules():
    seen = []

    def tanh(self):
        seen.append(internals.traced_tensor_of(self))
        return opset18.Relu(self)

    model = translated(lambda x: x.repeat(3, 1), translations={aten.tanh.default: tanh})
    assert seen[0].shape[0] == 3
    assert model.graph[-1].op_type == "Relu"
    assert internals.module_paths_of(model.graph[-1])[-1] == "layer"


def test_an_operator_without_a_translation_is_decomposed():
    model = translated(lambda x: torch.einsum("n,n->", x, x), decomposed=[aten.einsum.default])
    assert "Einsum" not in [node.op_type for node in model.graph]


def test_the_stock_translations():
    def index(self, indices):
        return internals.aten_index(self, indices)

    def divide(self, other, rounding_mode=None):
        return internals.aten_div_mode(self, other, rounding_mode)

    def function(x, ids):
        return x[ids, ids].div(x[0, 0], rounding_mode="trunc")

    inputs = torch.randn(4, 4), torch.tensor([3, 1, 2])
    translations = {aten.index.Tensor: index, aten.div.Tensor_mode: divide}
    model = translated(function, *inputs, translations=translations)
    torch.testing.assert_close(results(model, *inputs), function(*inputs).tanh())


def test_a_checkpoint_needs_only_the_rebuilders_and_takes_our_unpickler():
    asked = set()

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            asked.add(path := f"{module}.{name}")
            return internals.TENSOR_REBUILDERS.get(path) or super().find_class(module, name)

    tensors = [nn.Parameter(torch.ones(2)), torch.eye(2).to_sparse()]
    torch.save(tensors, stream := io.BytesIO())
    with internals.unpickling_with(Unpickler):
        loaded = torch.load(io.BytesIO(stream.getvalue()), weights_only=True)
    torch.testing.assert_close(loaded, tensors)
    assert {name for name in asked if "._" in name} <= internals.TENSOR_REBUILDERS.keys()
    assert "torch._utils._rebuild_parameter" in asked


def test_pygs_data_objects():
    batch = Batch.from_data_list([data := Data(torch.ones(3, 1), EDGES)] * 2)
    assert [internals.is_pyg_data(each) for each in (data, batch, EDGES)] == [True, True, False]
    assert getattr(batch, internals.GRAPH_COUNT) == 2


def test_which_code_skips_hooks_in_a_trace():
    layer = GCNConv(2, 2)
    assert internals.skips_hooks_in_a_trace(layer.propagate.__code__)
    assert not internals.skips_hooks_in_a_trace(layer.forward.__code__)


def test_turn_off_cache():
    layer, x = GCNConv(2, 2, cached=True), torch.randn(3, 2)
    fresh = GCNConv(2, 2)
    fresh.load_state_dict(layer.state_dict())
    layer(x, EDGES)
    internals.turn_off_cache(layer)
    for edges in (EDGES[:, :1], EDGES[:, 1:]):
        torch.testing.assert_close(layer(x, edges), fresh(x, edges))


def test_without_segment_matmul():
    assert torch_geometric.backend.use_segment_matmul is None
    with internals.without_segment_matmul():
        assert torch_geometric.backend.use_segment_matmul is False


@pytest.mark.parametrize("normalization", ["sym", "rw"])
def test_cheb_norm_can_be_wrapped_and_needs_no_layer(normalization):
    layer, x, calls = ChebConv(2, 2, 2, normalization), torch.randn(3, 2), []

    def wrap(function):
        return lambda *args, **kwargs: (calls.append(args), function(*args, **kwargs))[1]

    with internals.wrapping_cheb_norm(wrap):
        wrapped = layer(x, EDGES)
    assert len(calls) == 1
    torch.testing.assert_close(wrapped, layer(x, EDGES))
