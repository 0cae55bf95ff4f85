"""Whether the runtime may sort the edges, so that the file need not."""

from collections import Counter

import onnx_ir as ir

from gcn_export.analysis.dataflow import Dataflow
from gcn_export.analysis.facts import SHARED, Rows, is_in_edge_order
from gcn_export.analysis.index_rules import BOTH_ENDS
from gcn_export.analysis.row_rules import REDUCTIONS
from gcn_export.ir.patterns import fill_of
from gcn_export.ir.reading import dims, operands, reads
from gcn_runtime.contract import Contract, Role, find_role

_ROW_OF_ENDS = {frozenset({"source"}): 0, frozenset({"target"}): 1}


def harmless_edge_order(graph: ir.Graph, contract: Contract, flow: Dataflow) -> int | None:
    """The row of the edge list by which most messages are grouped, if no output needs the order."""
    edges = find_role(contract.inputs, Role.EDGES)
    if edges is None or edges.shape[0] != 2 or "edges" in contract.fixed_sizes:
        return None
    if any(is_in_edge_order(flow.of(value)) for value in graph.outputs):
        return None
    for node in set(flow.global_nodes) - flow.edgewise_nodes:
        is_total = node.op_type in REDUCTIONS and flow.of(node.outputs[0]) is SHARED
        if not is_total and any(is_in_edge_order(flow.of(value)) for value in reads(node)):
            return None
    rows: Counter[int | None] = Counter()
    for node in (node for node in graph if node.op_type == "ScatterElements"):
        _, index, messages = operands(node)
        ids = flow.of(index)
        parts = ids.parts if isinstance(ids, Rows) else ()
        if node.attributes.get_string("reduction", "none") != "none":
            found = (_ROW_OF_ENDS.get(link.ends or frozenset()) for p in parts for link in p.links)
            rows.update(row for row in found if row is not None and len(dims(messages)) > 1)
        elif is_in_edge_order(ids) and fill_of(messages) is None:
            # The last write wins. Only the self-loops of one node keep their order in a sort.
            ends = {link.ends for part in parts for link in part.links}
            if not ends or not ends <= {None, BOTH_ENDS}:
                return None
    return max(rows, key=rows.__getitem__, default=None)
