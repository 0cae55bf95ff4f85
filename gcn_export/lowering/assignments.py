"""A run of assignments `out[a:b] = rows`, as for each type of node, copies all of `out` each time.

So assign only the numbers of the rows, and gather the rows once.
"""

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.reading import dims, operands, used_once
from gcn_export.ir.row_steps import row_width
from gcn_export.ir.rules import Refused, rule

FEWEST = 4


@rule("ScatterND")
def gather_assigned_rows(node: ir.Node, ops: Ops) -> ir.Value | None:
    (start,), run = node.outputs, list[ir.Node]()
    if any(_continues(reader, start) for reader in start.consumers()):
        return None
    while (
        (earlier := start.producer()) and _assigns_rows(earlier) and (not run or used_once(start))
    ):
        run, start = [earlier, *run], operands(earlier)[0]
    if len(run) < FEWEST or row_width(node.outputs[0]) <= 1:
        raise Refused("so few copies cost less than a gather")
    count = ops.Squeeze(ops.Shape(start, end=1), [0])
    numbers, tables = ops.Range(0, count, 1), [start]
    for _, places, rows in map(operands, run):
        first, count = count, ops.Add(count, ops.Size(places))
        numbers = ops.ScatterElements(numbers, ops.Squeeze(places, [1]), ops.Range(first, count, 1))
        tables.append(rows)
    return ops.Gather(ops.Concat(*tables, axis=0), numbers)


def _assigns_rows(node: ir.Node) -> bool:
    is_plain = (
        node.op_type == "ScatterND" and node.attributes.get_string("reduction", "none") == "none"
    )
    return is_plain and dims(node.inputs[1])[1:] == (1,)


def _continues(reader: ir.Node, value: ir.Value) -> bool:
    return _assigns_rows(reader) and reader.inputs[0] is value and used_once(value)
