"""A run of assignments `out[a:b] = rows`, as for each type of node, copies all of `out` each time.

So assign only the numbers of the rows, and gather the rows once.
"""

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.reading import dims, operands
from gcn_export.ir.row_steps import row_width
from gcn_export.ir.rules import Refused, rule

FEWEST = 4


@rule("ScatterND")
def gather_assigned_rows(node: ir.Node, ops: Ops) -> ir.Value | None:
    if not _assigns_rows(node) or _is_continued(node.outputs[0]):
        return None
    run = [node]
    while (earlier := operands(run[0])[0].producer()) and _is_continued(earlier.outputs[0]):
        run.insert(0, earlier)
    if len(run) < FEWEST or row_width(node.outputs[0]) <= 1:
        raise Refused("so few copies cost less than a gather")
    start = operands(run[0])[0]
    for reader in (r for each in run for r in each.outputs[0].consumers() if r.op_type == "Shape"):
        reader.replace_input_with(0, start)
    count = ops.Squeeze(ops.Shape(start, end=1), [0])
    numbers, tables = ops.Range(0, count, 1), [start]
    for _, places, rows in map(operands, run):
        first, count = count, ops.Add(count, ops.Size(places))
        later = ops.Squeeze(places, [1]), ops.Range(first, count, 1)
        numbers = ops.ScatterElements(numbers, *later, reduction="max")
        tables.append(rows)
    return ops.Gather(ops.Concat(*tables, axis=0), numbers)


def _assigns_rows(node: ir.Node | None) -> bool:
    if node is None or node.op_type != "ScatterND":
        return False
    is_plain = node.attributes.get_string("reduction", "none") == "none"
    return is_plain and dims(node.inputs[1])[1:] == (1,)


def _is_continued(value: ir.Value) -> bool:
    """Whether one assignment gives it, and only the next reads more than its shape."""
    uses = [(node, place) for node, place in value.uses() if node.op_type != "Shape"]
    is_passed_on = len(uses) == 1 and uses[0][1] == 0 and not value.is_graph_output()
    return is_passed_on and _assigns_rows(value.producer()) and _assigns_rows(uses[0][0])
