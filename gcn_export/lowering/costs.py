"""Rough costs in nanoseconds on one x86 core. They only choose between right answers."""

import numpy as np

TILE_BYTES = 2**20
CHUNK = TILE_BYTES // 8
"""The numbers in a chunk of messages, which shares the cache with what it is made of."""
TILE_ON_GPU = 2**24
"""The numbers in a tile there: the most for which `Gather` is right at any width."""
MOST_SPREAD = 2**22
"""ONNX Runtime spreads constant weights over the width at load. Past this many numbers in a layer,
that costs memory and saves no time."""
# The verifier's cases and the self-tests count on these bounds to reach every lowering.
SCATTER_LIMITS = np.arange(24, 2**13)
MOST_DENSE_ENTRIES = 2**20

TURN = 7000
"""One turn of the loop over tiles, whatever it holds."""
TILES = 30_000
"""Planning tiles, or running them for one layer, on the smallest graph."""
DENSE = 3000
"""Building a dense matrix, or using it for one layer, on the smallest graph."""
FIXED_TILES = 4000
"""Running constant tiles for one layer on the smallest graph."""
SCATTERED_ELEMENT = 3.5
"""One number through `ScatterElements`."""
PRODUCT = 220
"""One member of a batched `MatMul`."""
MOST_HEIGHT_WORTH_AN_IF = 16
"""A tile picks its way of summing by its height, with an `If`. If the break-even height is above
this, too few tiles would gain to pay for that `If`."""
WIDEST_BIAS_PRODUCT, MANY_ROWS = 64, 200
"""Up to this width and from this many rows, `Gemm` adds a bias faster than `Add`."""

# Dense blocks of a known graph. Gathers and products grow alike with the width, so these hold for
# any, and layers can share their blocks.
BAND = 192
"""The rows of a block."""
EDGES_PER_COLUMN = 10
"""How many gathered edges cost what a column of a block does."""
EDGES_PER_BLOCK = 800
"""The same for a block without columns."""


def slot(width: int) -> float:
    """Gathering and summing one row."""
    return 6 + 0.2 * width


def slots_in_cache(width: int) -> int:
    """How many gathered rows stay in the second-level cache until they are summed."""
    return TILE_BYTES // max(4 * width, 128)


def dense_entry(width: int) -> float:
    """One entry of a dense adjacency matrix, in a product with rows of this width."""
    return 0.15 + 0.016 * width


def broadcast_scaling(width: int) -> float:
    """`Mul` of one row by a number, for which ONNX Runtime has no quick loop."""
    return 12 + 0.15 * width


def spread_scaling(width: int) -> float:
    """The same by a `MatMul` that repeats the number, then a `Mul` of equal shapes."""
    return 2 + 0.35 * width


def spreading_pays(width: int) -> bool:
    return spread_scaling(width) < broadcast_scaling(width)


def most_edges_for_scatter(widths: list[int], *, or_dense: bool) -> int:
    """The size beyond which another lowering wins, for aggregations of these `widths`."""
    edges = SCATTER_LIMITS
    steps = len(widths) + 1  # The plan, or the matrix, is a step too.
    best = np.full(len(edges), TILES * steps)
    if or_dense:  # A sparse graph, with three edges a node, must gain too.
        best = np.minimum(best, DENSE * steps + (edges / 3) ** 2 * _matrix_entry(widths))
    wins = best < edges * (SCATTERED_ELEMENT * sum(widths) + slot(0) * len(widths))
    return int(edges[wins].min(initial=edges[-1]))


def entries_worth_tiles(widths: list[int]) -> tuple[int, int]:
    """How many entries of a dense matrix cost what tiles do: without edges, and for each edge."""
    entry = _matrix_entry(widths)
    return int((TILES - DENSE) * (len(widths) + 1) / entry), int(sum(map(slot, widths)) / entry)


def _matrix_entry(widths: list[int]) -> float:
    return dense_entry(0) + sum(map(dense_entry, widths))


def least_height_for_products(width: int) -> int:
    """From this many neighbours on, a product for each node beats scaling each message."""
    return round(PRODUCT / min(broadcast_scaling(width), spread_scaling(width)))
