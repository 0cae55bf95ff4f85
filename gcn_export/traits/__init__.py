"""Facts about a model that let the runtime take shortcuts, or refuse what would go wrong.

Each is established from the simplified graph, from runs of the eager model, or from both. Where
one cannot be established, the runtime does without it.
"""

import onnx_ir as ir

from gcn_export.signature import Subject
from gcn_export.traits.degrees import degree_root
from gcn_export.traits.edge_order import harmless_edge_order
from gcn_export.traits.example_graph import is_undirected, looks_normalized
from gcn_export.traits.locality import is_packable, reach_of


def with_traits(subject: Subject, graph: ir.Graph) -> Subject:
    tiled = subject.contract.target == "cpu"
    return subject.amended(
        undirected=is_undirected(subject),
        expects_normalized=looks_normalized(subject),
        degree_root=degree_root(subject),
        order_by=harmless_edge_order(subject, graph) if tiled else None,
        reach=reach_of(subject, graph),
        packable=is_packable(subject, graph),
    )
