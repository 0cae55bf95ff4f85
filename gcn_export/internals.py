"""Every private or undocumented name of torch, PyG and onnxscript that the exporter relies on.

No other module may use one. `tests/export/test_internals.py` checks that, and holds a test for each
name here, so a release that drops or changes one is noticed by that name.
"""

import ast
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from types import CodeType
from typing import Any
from unittest.mock import patch

import onnx_ir as ir
import torch
from onnxscript.function_libs.torch_lib.ops.core import (
    aten_div_mode,
    aten_gru,
    aten_index,
    aten_lstm,
)
from torch import Tensor, nn
from torch._export import utils as export_utils
from torch.fx.experimental import _config, symbolic_shapes
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.onnx._internal.exporter._registration import ONNXRegistry
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._sympy.functions import FloorDiv, IntTrueDiv, Max, Min, Mod, PythonMod
from torch.utils._sympy.symbol import make_symbol
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

__all__ = [
    "FloorDiv",
    "Max",
    "Min",
    "Mod",
    "PythonMod",
    "TorchDispatchMode",
    "aten_div_mode",
    "aten_gru",
    "aten_index",
    "aten_lstm",
    "pytree",
]


# Tensors and modules

MODULE_TABLES = PARAMETERS, BUFFERS, SUBMODULES = "_parameters", "_buffers", "_modules"
"""The attributes under which a module keeps its parts."""

coo_to_csr = torch._convert_indices_from_coo_to_csr
segment_reduce = torch._segment_reduce
assert_true = torch._assert


def write_count(tensor: Tensor) -> int | None:
    """torch counts the writes to a tensor, even those that leave it as it was."""
    return None if tensor.is_inference() else tensor._version


def stored_entries(coo: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and values of a sparse tensor, coalesced or not."""
    return coo._indices(), coo._values()


def without_storage[Proxy: Tensor](kind: type[Proxy]) -> Proxy:
    return Tensor._make_wrapper_subclass(kind, (0,))


def uncompiled(model: nn.Module) -> nn.Module:
    """The module that `torch.compile` was given."""
    return getattr(model, "_orig_mod", model)


# Symbolic sizes

assume: Callable[[Any], None] = torch._check


@contextmanager
def guarding_all_sizes() -> Iterator[None]:
    """Left to itself, torch assumes that no size is 0 or 1, and keeps no guard for that."""

    def symbol(*name: Any, positive: bool | None = None, **assumptions: Any) -> Any:
        return make_symbol(*name, nonnegative=positive or None, **assumptions)

    with (
        _config.patch(backed_size_oblivious=True),  # type: ignore[attr-defined]
        patch("torch.fx.experimental.symbolic_shapes.make_symbol", symbol),
    ):
        yield


def expression_of(traced: Any) -> Any:
    """A traced size or condition as a sympy expression."""
    return traced.node.expr


def example_value_of(traced: Any) -> Any:
    """What a traced size or condition is in this trace, or None if it depends on values."""
    return traced.node.hint


def is_about_lengths(traced: Any) -> bool:
    """Whether each symbol in it is the length of a tensor, and not a number read from one."""
    return bool(traced.node.expr.free_symbols <= traced.node.shape_env.size_like)


def collect_guards(size: Any, guards: list[Any]) -> None:
    """Have torch append to `guards` each further guard of the trace that `size` belongs to."""
    guards.extend(size.node.shape_env.guards)
    size.node.shape_env.guards = guards


def deferred_assertions(size: Any) -> list[Any]:
    """The conditions of that trace which torch means to check when the program runs."""
    groups = size.node.shape_env.deferred_runtime_asserts.values()
    return [assertion for group in groups for assertion in group]


def conditions_of(size: Any) -> list[Any]:
    """All guards and assertions of that trace, with the symbols that it has equated as one."""
    conditions = (*size.node.shape_env.guards, *deferred_assertions(size))
    return [size.node.shape_env.replace(each.expr) for each in conditions]


def answering_open_guards(
    answer: Callable[[Any, bool], bool | None],
) -> AbstractContextManager[Any]:
    """Ask `answer` where torch cannot decide a condition, since it depends on values.

    It gets the condition, and whether any of its symbols stands for a truth value.
    """
    original = SymNode.guard_bool

    def guard_bool(node: Any, *place: Any) -> bool:
        try:
            return original(node, *place)
        except GuardOnDataDependentSymNode:
            ranges = (node.shape_env.var_to_range[symbol] for symbol in node.expr.free_symbols)
            found = answer(node.expr, any(span.upper == 1 for span in ranges))
            if found is None:
                raise
            return found

    return patch.object(SymNode, "guard_bool", guard_bool)


def without_assertions_on_fractions() -> AbstractContextManager[Any]:
    """torch fails to write down a condition on `n / 2`, if `n` depends on values."""
    original = symbolic_shapes._has_uninterpretable_sympy_function
    return patch.object(
        symbolic_shapes, original.__name__, lambda each: each.has(IntTrueDiv) or original(each)
    )


@contextmanager
def unwinding() -> Iterator[None]:
    """Let a trace go on after an exception has left some modules."""
    entered = get_proxy_mode().tracer.module_stack  # type: ignore[union-attr]
    depth = len(entered)
    yield
    while len(entered) > depth:
        entered.popitem()


def lengths_made_by(node: torch.fx.Node) -> Mapping[Any, Any]:
    """The symbols of the value-dependent lengths that first appear in the node's result."""
    return node.meta.get("unbacked_bindings") or {}


def bounds_of(expression: Any, bounds: Mapping[Any, tuple[int, int]]) -> tuple[Any, Any]:
    """The least and the greatest value, by interval arithmetic over the `bounds` of its symbols."""
    found = bound_sympy(expression, {symbol: ValueRanges(*ends) for symbol, ends in bounds.items()})
    return found.lower, found.upper


# Translation to ONNX


def translator(
    opset: int, translations: Mapping[Any, Callable[..., Any]], decomposed: list[Any]
) -> Callable[[torch.export.ExportedProgram], ir.Model]:
    """`torch.onnx.export` with further `translations`, and none for the `decomposed` operators.

    The table is made once here. torch would spend a tenth of each export on making it again, and
    as much on looking up all composite operators anew for each of their namespaces.
    """
    registry = ONNXRegistry.from_torchlib(opset)
    for operator, translation in translations.items():
        registry.register_op(operator, translation)
    for operator in decomposed:
        del registry.functions[operator.name()]

    def translate(program: torch.export.ExportedProgram) -> ir.Model:
        look_up_once = cache(export_utils._materialize_cpp_cia_ops)
        with (
            patch.object(ONNXRegistry, "from_torchlib", return_value=registry),
            patch.object(export_utils, "_materialize_cpp_cia_ops", look_up_once),
        ):
            result = torch.onnx.export(program, opset_version=opset, optimize=False, verbose=False)
        assert result is not None
        return result.model

    return translate


def traced_tensor_of(value: ir.Value) -> Any:
    """The tensor of the trace that a translation's argument stands for, if it is one."""
    source = (value.producer() or value).meta.get("node")
    traced = source and source.meta.get("val")
    return traced[value.index()] if isinstance(traced, tuple | list) else traced  # type: ignore[index]


def module_paths_of(node: ir.Node) -> list[str]:
    """The paths of the modules in whose `forward` the node was made, outermost first."""
    return list(ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))[:-1])


# Checkpoints

TENSOR_REBUILDERS: dict[str, Callable[..., Any]] = {
    **{
        f"torch._utils._rebuild_{kind}": getattr(torch._utils, f"_rebuild_{kind}")
        for kind in ("tensor", "tensor_v2", "tensor_v3", "sparse_tensor")
    },
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch._tensor._rebuild_from_type_v2": lambda rebuild, kind, args, _: rebuild(*args),
    "torch.serialization._get_layout": torch.serialization._get_layout,
}
"""For each function that `torch.save` names, one that gives a plain tensor or a layout."""


def unpickling_with(unpickler: type) -> AbstractContextManager[Any]:
    """Have `torch.load(weights_only=True)` parse with another `unpickler` than its own."""
    return patch("torch._weights_only_unpickler.Unpickler", unpickler)


# PyG

GRAPH_COUNT = "_num_graphs"
"""The attribute in which a `Batch` remembers how many graphs it was made of."""


def is_pyg_data(value: Any) -> bool:
    return hasattr(value, "_store") or hasattr(value, "_global_store")


def skips_hooks_in_a_trace(code: CodeType) -> bool:
    """The `propagate` that PyG generates for a layer runs its hooks only if not `is_compiling`."""
    hooks = {"_message_forward_hooks", "_edge_update_forward_hooks"}
    return "is_compiling" in code.co_names and not hooks.isdisjoint(code.co_names)


def turn_off_cache(layer: nn.Module) -> None:
    """For a layer made with `cached=True`. Any other module stays as it is."""
    attributes = vars(layer)
    if attributes.get("cached") is True:
        attributes.update({name: None for name in attributes if name.startswith("_cached")})
        attributes["cached"] = False


def without_segment_matmul() -> AbstractContextManager[Any]:
    """Otherwise PyG picks between two equivalent kernels by looking at the data."""
    backend = sys.modules.get("torch_geometric.backend")
    return patch.object(backend, "use_segment_matmul", False) if backend else nullcontext()


def wrapping_cheb_norm(wrap: Callable[[Any], Any]) -> AbstractContextManager[Any]:
    """Wrap the method in which `ChebConv` scales the Laplacian. It reads nothing of its layer."""
    module = sys.modules.get("torch_geometric.nn.conv.cheb_conv")
    if module is None:
        return nullcontext()
    original = module.ChebConv.__norm__
    wrapped = wrap(lambda *args, **kwargs: original(None, *args, **kwargs))
    return patch.object(module.ChebConv, "__norm__", lambda _, *args, **kw: wrapped(*args, **kw))
