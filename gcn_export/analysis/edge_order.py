"""Whether the runtime may sort the edges, so that the file need not."""

from collections import Counter
from functools import partial
from typing import Any

import onnx_ir as ir

from gcn_export.analysis.dataflow import Dataflow
from gcn_export.analysis.facts import SHARED, Rows, is_in_order_of
from gcn_export.analysis.index_rules import BOTH_ENDS
from gcn_export.ir.operators import REDUCTIONS
from gcn_export.ir.patterns import fill_of
from gcn_export.ir.reading import dims, operands, reads
from gcn_runtime.contract import EDGE_ROLES, Contract, Role

_ROW_OF_ENDS = {frozenset({"source"}): 0, frozenset({"target"}): 1}


def harmless_edge_orders(graph: ir.Graph, contract: Contract, flow: Dataflow) -> dict[str, Any]:
    """The contract's `order_by` and `order_relations_by`."""
    lists = [s for s in contract.inputs if s.role in EDGE_ROLES and s.shape[:-1] == (2,)]
    named = {axis for spec in contract.inputs for ids in spec.ids for axis in ids.axes}
    rows = {
        spec.name: _harmless_order(graph, str(axis), flow)
        for spec in lists
        if isinstance(axis := spec.shape[1], str) and axis not in {*contract.fixed_sizes, *named}
        if sum(other.shape == spec.shape for other in lists) == 1
    }
    main = next((rows.pop(spec.name, None) for spec in lists if spec.role is Role.EDGES), None)
    relations = {name: row for name, row in rows.items() if row is not None}
    return {"order_by": main, "order_relations_by": relations}


def _harmless_order(graph: ir.Graph, edges: str, flow: Dataflow) -> int | None:
    """The row of the edge list by which most messages are grouped, if no output needs the order."""
    is_in_edge_order = partial(is_in_order_of, [edges])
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
            own = [part for part in parts if is_in_edge_order(Rows(0, (part,)))]
            found = (_ROW_OF_ENDS.get(link.ends or frozenset()) for p in own for link in p.links)
            rows.update(row for row in found if row is not None and len(dims(messages)) > 1)
        elif is_in_edge_order(ids) and fill_of(messages) is None:
            # The last write wins. Only the self-loops of one node keep their order in a sort.
            ends = {link.ends for part in parts for link in part.links}
            if not ends or not ends <= {None, BOTH_ENDS}:
                return None
    return max(rows, key=rows.__getitem__, default=None)
