"""Inputs that the captured graph never reads: harmless if the model ignores them too."""

import numpy as np
import onnx_ir as ir

from gcn_export.errors import ExportError
from gcn_export.ir.reading import is_used
from gcn_export.signature import ModelUnderTest
from gcn_export.signature.conventions import MATRIX_NAME
from gcn_runtime.contract import STRUCTURE_ROLES, Argument


def without_unused_inputs(subject: ModelUnderTest, graph: ir.Graph) -> ModelUnderTest:
    """Drop them from the graph and the contract, or refuse if that would change the result."""
    # An input that alone says how many nodes there are stays, so that ids can be held to it.
    needed = {axis for spec in subject.inputs for ids in spec.ids for axis in ids.axes}
    needed -= {
        a for s, v in zip(subject.inputs, graph.inputs, strict=True) if is_used(v) for a in s.shape
    }
    specs = dict(zip(graph.inputs, subject.inputs, strict=True))
    unused = [v for v in graph.inputs if not is_used(v) and needed.isdisjoint(specs[v].shape)]
    feeds = subject.example
    usual = subject.run(feeds) if unused else []
    for value in unused:
        array = feeds[name := value.name or ""]
        other = np.zeros_like(array) if specs[value].ids or array.dtype == bool else 2 * array + 1
        pairs = zip(usual, subject.answer({**feeds, name: other}) or (), strict=False)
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
