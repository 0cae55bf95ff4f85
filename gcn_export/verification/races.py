"""Finding a race without waiting for it. On one core, or a busy machine, threads may never meet."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from gcn_export.ir.reading import operands
from gcn_export.ir.serializing import serialized
from gcn_runtime import InputError
from gcn_runtime.contract import Feeds
from gcn_runtime.engines.onnx_runtime import Engine


def can_race(node: ir.Node) -> bool:
    """ONNX Runtime splits the updates of a `ScatterND` among threads, with no lock on a row."""
    return node.op_type == "ScatterND" and node.attributes.get_string("reduction", "none") != "none"


def racing_node(model: ir.Model, feeds: Feeds) -> str | None:
    """The first such node that, on these inputs, sends two updates to one place."""
    opened = model.clone()
    common.InlinePass()(opened)
    suspects = [node for node in opened.graph if can_race(node)]
    if not suspects:
        return None
    ir.external_data.load_to_model(opened)
    indices = list(dict.fromkeys(operands(node)[1] for node in suspects))
    opened.graph.outputs[:] = indices
    try:
        values = dict(zip(indices, Engine(serialized(opened), threads=1).run(feeds), strict=True))
    except InputError:  # The file cannot run this graph, which its own check reports.
        return None
    for node in suspects:
        places = values[operands(node)[1]]
        places = places.reshape(-1, places.shape[-1])
        if len(np.unique(places, axis=0)) < len(places):
            return node.name or node.op_type
    return None
