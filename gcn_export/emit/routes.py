"""Putting the routes for a GPU into a finished file."""

import onnx
import onnx_ir as ir

from gcn_export.emit.shared_weights import drop_shared
from gcn_export.emit.stamp import finish
from gcn_export.ir.serializing import serialized
from gcn_runtime.contract import ROUTES_KEY, Contract
from gcn_runtime.engines.gpu.routes import stored_form


def with_routes(
    file: bytes, routes: list[ir.Model], contract: Contract, *, replayable: bool
) -> bytes:
    model = onnx.load_model_from_string(file)
    weights = onnx.GraphProto(initializer=model.graph.initializer)
    inner = weights.SerializeToString()
    # What must stand between a route and the file's weights to make them part of its graph.
    joint = onnx.ModelProto(graph=weights).SerializeToString().removesuffix(inner)
    heads = [_without_weights(route, contract, model.graph) + joint for route in routes]
    start, graph = file.index(inner), model.graph.SerializeToString()
    graph_end = file.index(graph) + len(graph)
    text = stored_form(file[:graph_end], (start, start + len(inner)), heads, replayable=replayable)
    model.metadata_props.add(key=ROUTES_KEY, value=text)
    return bytes(model.SerializeToString())


def _without_weights(route: ir.Model, contract: Contract, file: onnx.GraphProto) -> bytes:
    finish(route, contract, prefix="~")  # No name of the file's starts with that.
    model = onnx.load_model_from_string(serialized(route))
    graph = model.graph
    shared = drop_shared(graph, file)
    nodes = [onnx.helper.make_node("Identity", [old], [new]) for new, old in shared.items()]
    nodes += graph.node
    graph.ClearField("node")
    graph.node.extend(nodes)
    return bytes(model.SerializeToString())
