"""A graph as the bytes that ONNX Runtime loads."""

import onnx_ir as ir

from gcn_export.ir.marks import SCATTERED_IN_PLACE


def serialized(model: ir.Model) -> bytes:
    """The model as a file, with types and shapes for little more than its inputs and outputs.

    Traced shapes assume sizes of 2 or more, and ONNX Runtime would plan its memory by them.
    """
    bare = model.clone()
    for graph in bare.graphs():
        for value in (value for node in graph for value in node.outputs):
            if (row := value.meta.get(SCATTERED_IN_PLACE)) is not None:
                # ONNX Runtime scatters in place only if the length at least has a name.
                value.shape = ir.Shape([f"rows_of_{value.name}", *row])
                value.dtype = ir.DataType.FLOAT
            elif not (graph is bare.graph and value.is_graph_output() and value.type):
                value.shape = value.type = None
    proto = ir.to_proto(bare)
    del proto.graph.value_info[:]
    return bytes(proto.SerializeToString())
