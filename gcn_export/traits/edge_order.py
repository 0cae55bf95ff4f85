"""Whether the runtime may sort the edges, so that the file need not."""

import numpy as np
import onnx_ir as ir

from gcn_export.aggregate import Aggregate
from gcn_export.onnx_graph import constant, made_by, operands
from gcn_export.signature import Subject
from gcn_export.traits.experiments import holds, identical
from gcn_export.verification.reference import run_exactly
from gcn_runtime.contract import Role, find_role
from gcn_runtime.ordering import FEW_EDGES, with_ordered_edges


def harmless_edge_order(subject: Subject, graph: ir.Graph) -> int | None:
    """The row of the edge list that the tiles group by, if sorting by it changes no output."""
    edges = find_role(subject.inputs, Role.EDGES)
    aggregates = [each for each in map(Aggregate.of, graph) if each and each.width > 1]
    if edges is None or edges.shape[0] != 2:
        return None
    rows = [row for each in aggregates if (row := _row_of(each.target, edges.name)) is not None]
    if not rows:
        return None
    row = int(np.bincount(rows).argmax())

    def changes_nothing() -> bool:
        feeds = subject.draw(60, 2 * FEW_EDGES, seed=2)
        ordered = with_ordered_edges(subject.amended(order_by=row).contract, feeds)
        return identical(run_exactly(subject, feeds), run_exactly(subject, ordered))

    return row if holds(changes_nothing) else None


def _row_of(ids: ir.Value, edge_list: str) -> int | None:
    """Filtering the edges and appending loops both keep their order."""
    while node := made_by(ids, "Compress", "Concat"):
        ids = operands(node)[0]
    gather = made_by(ids, "Gather")
    if gather is None or operands(gather)[0].name != edge_list:
        return None
    row = constant(gather.inputs[1])
    return int(row) % 2 if row is not None and row.ndim == 0 else None
