"""Rough costs in nanoseconds on one x86 core. They only choose between right answers."""

TILE_BYTES = 2**20

TURN = 7000
"""One turn of the loop over tiles, whatever it holds."""
TILES = 40_000
"""Planning tiles, or running them for one layer, on the smallest graph."""
FIXED_TILES = 4000
"""Running constant tiles for one layer on the smallest graph."""
SCATTERED_ELEMENT = 3.5
"""One number through `ScatterElements`."""
PRODUCT = 150
"""One member of a batched `MatMul`."""


def slot(width: int) -> float:
    """Gathering and summing one row."""
    return 6 + 0.2 * width


def slots_in_cache(width: int) -> int:
    """How many gathered rows stay in the second-level cache until they are summed."""
    return TILE_BYTES // max(4 * width, 64)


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


def most_edges_for_scatter(widths: list[int]) -> int:
    """The size beyond which tiles win, for aggregations of these `widths`."""
    steps = len(widths) + 1  # The plan is a step too.
    gain = max(SCATTERED_ELEMENT * sum(widths) - slot(0) * steps, 1)
    return int(TILES * steps / gain)


def least_height_for_products(width: int) -> int:
    """From this many neighbours on, a product for each node beats scaling each message."""
    return round(PRODUCT / min(broadcast_scaling(width), spread_scaling(width)))
