"""Facts about a model that let the runtime take shortcuts, or refuse what would go wrong.

Shortcuts are proven from the captured graph. Where one cannot be, the runtime does without it.
"""

import onnx_ir as ir
from onnx_ir.passes import common

from gcn_export.analysis.dataflow import analyse
from gcn_export.analysis.degrees import degree_root
from gcn_export.analysis.edge_order import harmless_edge_orders
from gcn_export.analysis.example_graph import is_undirected, looks_normalized
from gcn_export.analysis.locality import locality
from gcn_export.ir.reading import axis_of, dims, made_by, operands
from gcn_export.signature import ModelUnderTest


def with_analysis(subject: ModelUnderTest, model: ir.Model) -> ModelUnderTest:
    # torch gives no shapes to the values inside an operator's translation.
    graph = common.ShapeInferencePass(check_type=False, strict_mode=False)(
        model.clone()
    ).model.graph
    contract = subject.contract
    flow = analyse(graph, contract)
    return subject.amended(
        undirected=is_undirected(subject),
        expects_normalized=looks_normalized(subject),
        degree_root=degree_root(subject),
        output_kind=contract.output_kind or ("classes" if _ends_in_softmax(graph) else None),
        **harmless_edge_orders(graph, contract, flow) if contract.target == "cpu" else {},
        **locality(graph, contract, flow),
    )


def _ends_in_softmax(graph: ir.Graph) -> bool:
    result = graph.outputs[0]
    while node := made_by(result, "Identity"):
        result = operands(node)[0]
    node = made_by(result, "Softmax", "LogSoftmax")
    return node is not None and axis_of(node) == len(dims(result)) - 1 > 0
