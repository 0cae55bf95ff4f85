"""Inputs that the captured graph never reads: harmless if the model ignores them too."""

import numpy as np
import onnx_ir as ir

from gcn_export.errors import ExportError
from gcn_export.ir.building import Ops
from gcn_export.ir.reading import dims, is_used, operands, same_shape
from gcn_export.ir.rules import Refused, rule
from gcn_export.signature import ModelUnderTest
from gcn_export.signature.conventions import MATRIX_NAME
from gcn_runtime.contract import STRUCTURE_ROLES, Argument, Role


def without_unused_inputs(subject: ModelUnderTest, graph: ir.Graph) -> ModelUnderTest:
    """Drop them from the graph and the contract, or refuse if that would change the result."""
    main = {
        spec.name
        for spec in subject.inputs
        if spec.role in {Role.FEATURES, Role.RELATION, *STRUCTURE_ROLES}
    }
    measure_a_main_input.apply(graph, main=main)
    # An input that alone says how many nodes there are stays, so that ids can be held to it.
    needed = {axis for spec in subject.inputs for ids in spec.ids for axis in ids.axes}
    needed -= {
        a for s, v in zip(subject.inputs, graph.inputs, strict=True) if is_used(v) for a in s.shape
    }
    specs = dict(zip(graph.inputs, subject.inputs, strict=True))
    unused = [v for v in graph.inputs if not is_used(v) and needed.isdisjoint(specs[v].shape)]
    feeds, other = (
        subject.accepted(41, 150, seed=1) if unused else {},
        subject.draw(41, 150, seed=2),
    )
    for value in unused:
        name = value.name or ""
        has_limits = any(spec.name == name and spec.ids for spec in subject.inputs)
        values = (
            feeds[name] if has_limits and other[name].shape != feeds[name].shape else other[name]
        )
        changed = subject.answer({**feeds, name: np.resize(values, feeds[name].shape)})
        pairs = zip(subject.run(feeds), changed or (), strict=False)
        if not all(np.array_equal(a, b, equal_nan=True) for a, b in pairs):
            raise ExportError(
                f"The file's output would ignore {name}, which the model uses: the trace lost it. "
                "That happens when its values leave torch or are kept outside the model. "
                "Keep every step from the input to the output in torch operations."
            )
        graph.inputs.remove(value)
    names = {value.name or "" for value in unused}
    arguments = (
        Argument(each.path, "ignored") if each.names and names >= {*each.names} else each
        for each in subject.contract.arguments
    )
    return subject.without(names).amended(arguments=tuple(arguments))


@rule("Shape")
def measure_a_main_input(node: ir.Node, ops: Ops, *, main: set[str]) -> ir.Value | None:
    """torch may read the node count off any input, even off labels that the model ignores."""
    (measured,) = operands(node)
    if not measured.is_graph_input() or measured.name in main:
        return None
    axes = dims(measured)[node.attributes.get_int("start") : node.attributes.get_int("end")]
    for other in (value for value in ops.graph.inputs if value.name in main):
        for axis, size in enumerate(dims(other)):
            if same_shape([size], axes):
                return ops.Shape(other, start=axis, end=axis + 1)
    raise Refused("neither the features nor the graph have that length")


def require_no_stale_graph(subject: ModelUnderTest) -> None:
    """Refuse a model that is handed a graph, but answers from one that it has kept."""
    offered = [
        name for name in subject.ignored if "edge_index" in name or MATRIX_NAME.fullmatch(name)
    ]
    takes_graph = any(spec.role in STRUCTURE_ROLES for spec in subject.inputs)
    is_tied = "nodes" in subject.contract.fixed_sizes and not subject.contract.fixed_graph
    if offered and is_tied and not takes_graph:
        raise ExportError(
            f"The model ignores {offered[0]} and accepts only the example's node count, so a layer "
            "seems to have cached an earlier graph. Clear that cache, or load the weights into a "
            "fresh model. To keep the graph on purpose, pass fixed_graph=True."
        )
