"""The kernel that runs a tape.

It keeps *tables*, which are matrices of floats, *lists* of whole numbers, and *groups* of edges.
A vector is a table of one column, and table 0 stands for an input that is left out. Each line
makes one more of these, from earlier ones that it names by their numbers:

    [what it is, its kernel's address, the width of its table, *operands]

The widths were checked when the lines were written. The numbers of rows are checked here.
"""

from enum import IntEnum
from typing import Annotated, Any, get_args

import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import attention, factors, grouping, linear, reducing
from gcn_runtime.engines.fused.compiling import Floats, Longs, Numbers, caller, kernel
from gcn_runtime.engines.fused.grouping import AHEAD, END_OF_IDS

MOST_INPUTS, LINE_LENGTH = 6, 13


class Line(IntEnum):
    INPUT, CONSTANT, ROW, LENGTH, KNOWN_GROUP, BY_POSITION, RESULT = range(7)
    GROUP, LOOP_WEIGHTS, AT_SOURCES, DEGREES, ARITHMETIC, SOFTMAX, REDUCE, LINEAR = range(7, 15)


FloatInputs = Annotated[tuple[Array, ...], types.UniTuple(get_args(Floats)[1], MOST_INPUTS)]
IdInputs = Annotated[tuple[Array, ...], types.UniTuple(get_args(Longs)[1], MOST_INPUTS)]
Results = Annotated[list[Array], types.List(types.float32[:, ::1])]

_call_group = caller(grouping.grouping_kernel)
_call_loops = caller(grouping.loop_kernel)
_call_take = caller(grouping.taking_kernel)
_call_degrees = caller(grouping.degree_kernel)
_call_arithmetic = caller(factors.arithmetic_kernel)
_call_softmax = caller(attention.softmax_kernel, 1)
_call_reduce = caller(reducing.reducing_kernel, "add", 1)
_call_product = caller(linear.product_kernel, 8)


@kernel
def player() -> Any:
    def run(lines: Numbers, floats: FloatInputs, ids: IdInputs) -> Results:
        """Returns no results if an id or a length does not fit."""
        none = np.zeros(1, np.uint32)
        tables, lists, groups = [np.empty((0, 0), np.float32)], [ids[0]], [(none, none, none, 0)]
        results = tables[:0]
        for line in lines:
            kind, width, a, b, c = line[0], line[2], line[3], line[4], line[5]
            fits = True
            if kind == Line.INPUT:
                tables.append(_table_at(floats[a].ctypes.data, len(floats[a]) // width, width))
            elif kind == Line.CONSTANT:
                tables.append(_table_at(a, b, width))
            elif kind == Line.ROW:
                length = len(ids[a]) // c
                lists.append(ids[a][b * length : (b + 1) * length])
            elif kind == Line.LENGTH:
                lists.append(np.full(1, len(tables[a])))
            elif kind == Line.KNOWN_GROUP:
                ends = _ids_at(a, line[6]), _ids_at(b, line[7]), _ids_at(c, line[8])
                groups.append((*ends, line[9]))
            elif kind == Line.BY_POSITION:
                begins, _, positions, _ = groups[a]
                groups.append((begins, positions, positions, int(np.int64(begins[-1]))))
            elif kind == Line.RESULT:
                results.append(tables[a])
            elif kind in (Line.GROUP, Line.LOOP_WEIGHTS):
                fits = _on_listed_edges(line, tables, groups, lists[a], lists[b], lists[c])
            elif kind == Line.ARITHMETIC:
                fits = _arithmetic(line, tables)
            elif kind == Line.LINEAR:
                fits = _linear(line, tables)
            else:
                fits = _on_grouped_edges(line, tables, groups[a])
            if not fits:
                return tables[:0]
        return results

    return run


@register_jitable
def _on_listed_edges(
    line: Array, tables: list[Array], groups: Any, target: Array, source: Array, rows: Array
) -> Any:
    count, weights = len(target), tables[line[6]].ravel()
    if len(rows) != 1 or not 0 <= rows[0] < END_OF_IDS - count:
        return False
    if len(source) != count or not _has_rows(tables, line[6], count):
        return False
    if line[0] == Line.LOOP_WEIGHTS:
        out = _added(tables, rows[0], 1)
        out.fill(tables[line[7]][0, 0])
        return _call_loops(line[1], (target, source, weights, out.ravel()))
    square, drop_loops, add_loops = line[7] != 0, line[8] != 0, line[9] != 0
    begins, carried = np.zeros(rows[0] + 1, np.uint32), _added(tables, len(weights), 1)
    sources = np.empty(count + (len(begins) - 1) * add_loops + AHEAD, np.uint32)
    positions = np.empty(len(sources), np.uint32)
    given = target, source, weights, square, drop_loops, add_loops
    reach = _call_group(line[1], (*given, begins, sources, positions, carried.ravel()))
    groups.append((begins, sources, positions, reach))
    tables[-1] = carried[: begins[-1]]
    return reach >= 0


@register_jitable
def _on_grouped_edges(line: Array, tables: list[Array], group: Any) -> Any:
    kind, address, width, (begins, sources, _, reach) = line[0], line[1], line[2], group
    rows, count, x, second = len(begins) - 1, np.int64(begins[-1]), tables[line[4]], tables[line[5]]
    out = _added(tables, rows if kind in (Line.DEGREES, Line.REDUCE) else count, width)
    if kind == Line.DEGREES:
        fits = _has_rows(tables, line[4], count)
        if fits:
            _call_degrees(address, (begins, x.ravel(), out.ravel()))
        return fits
    if len(x) < reach or not _has_rows(tables, line[5], rows if kind == Line.SOFTMAX else count):
        return False
    if kind == Line.AT_SOURCES:
        _call_take(address, (sources, x.ravel(), second.ravel(), out.ravel()))
    elif kind == Line.SOFTMAX:
        slope, epsilon = tables[line[6]][0, 0], tables[line[7]][0, 0]
        _call_softmax(address, (begins, sources, x, second, slope, epsilon, out))
    else:
        own, scale, bias, addend, if_empty, span, relu = line[6:]
        for factor in (own, scale):
            if not (_has_rows(tables, factor, rows) or len(tables[factor]) == 1):
                return False
        if (own and len(x) < rows) or not _has_terms(tables, bias, addend, out):
            return False
        given = begins, sources, second, x, span, 0, tables[own].ravel(), tables[scale].ravel()
        finish = _as_row(tables[bias]), tables[addend], relu != 0, tables[if_empty][0, 0]
        _call_reduce(address, (*given, *finish, out))
    return True


@register_jitable
def _arithmetic(line: Array, tables: list[Array]) -> Any:
    a, b = tables[line[4]].ravel(), tables[line[5]].ravel()
    c, d = tables[line[6]].ravel(), tables[line[7]].ravel()
    rows = 1
    for length in (len(a), len(b), len(c), len(d)):
        rows = rows if length == 1 else length
    return _call_arithmetic(line[1], (line[3], a, b, c, d, _added(tables, rows, 1).ravel()))


@register_jitable
def _linear(line: Array, tables: list[Array]) -> Any:
    x, panels, bias, addend = tables[line[3]], tables[line[4]], tables[line[5]], tables[line[6]]
    out = _added(tables, len(x), line[2])
    fits = _has_terms(tables, line[5], line[6], out)
    if fits:
        _call_product(line[1], (x, panels, _as_row(bias), addend, line[7] != 0, out))
    return fits


@register_jitable
def _has_rows(tables: list[Array], number: int, rows: int) -> bool:
    return number == 0 or len(tables[number]) == rows


@register_jitable
def _has_terms(tables: list[Array], bias: int, addend: int, out: Array) -> Any:
    return (bias == 0 or tables[bias].size == out.shape[1]) and _has_rows(tables, addend, len(out))


@register_jitable
def _added(tables: list[Array], rows: int, width: int) -> Array:
    tables.append(np.empty((rows, width), np.float32))
    return tables[-1]


@register_jitable
def _as_row(table: Array) -> Array:
    return table.reshape(min(table.size, 1), table.size)


@register_jitable
def _table_at(address: int, rows: int, width: int) -> Any:
    return carray(_pointer(address), (rows, width), np.float32)


@register_jitable
def _ids_at(address: int, count: int) -> Any:
    return carray(_pointer(address), count, np.uint32)


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(address), emit
