"""Each kernel of the fused engine against its formula in numpy, and against what it must refuse."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gcn_runtime.engines.fused import Unfit, compiling, features, grouping, linear, lists
from gcn_runtime.engines.fused.attention import Dots, Softmax
from gcn_runtime.engines.fused.compiling import NewFloats
from gcn_runtime.engines.fused.factors import arithmetic
from gcn_runtime.engines.fused.formulas import Formula
from gcn_runtime.engines.fused.linear import Linear, Weight
from gcn_runtime.engines.fused.plan import ARITHMETIC, INSTRUCTIONS
from gcn_runtime.engines.fused.reducing import Reduction

CLOSE = {"rtol": 1e-4, "atol": 1e-4}
UFUNCS = {"add": np.add, "max": np.maximum, "min": np.minimum}
NEUTRAL = {"add": 0, "max": -np.inf, "min": np.inf}
seeds = st.integers(0, 2**16).map(np.random.default_rng)


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def drawn_edges(random):
    nodes = random.choice([1, 2, 7, 90])
    source, target = (random.random((2, nodes * random.choice([0, 1, 9]))) ** 2 * nodes).astype(int)
    return nodes, source, target


def grouped(target, source, nodes, **options):
    return grouping.group(np.asarray(target), np.asarray(source), np.array([nodes]), **options)


def reduced(messages, target, nodes, reduce="add"):
    out = np.full((nodes, *messages.shape[1:]), NEUTRAL[reduce], float)
    UFUNCS[reduce].at(out, target, messages)
    return out


@given(seeds, st.booleans(), st.booleans())
def test_grouping_is_a_stable_sort(random, drop_loops, add_loops):
    nodes, source, target = drawn_edges(random)
    edges = grouped(
        target, source, nodes, drop_loops=drop_loops, add_loops=add_loops, numbered=True
    )
    kept = (source != target) | (not drop_loops)
    source, target = (np.r_[ends[kept], np.arange(nodes * add_loops)] for ends in (source, target))
    order = target.argsort(kind="stable")
    assert_array_equal(edges.positions[: edges.count], order)
    assert_array_equal(edges.sources[: edges.count], source[order])
    assert_array_equal(grouping.degrees(edges), np.bincount(target, minlength=nodes))


@given(seeds, st.booleans())
def test_weights_go_with_their_edges_and_the_last_loop_counts(random, drop_loops):
    nodes, source, target = drawn_edges(random)
    weights, is_loop = normal(random, len(source)), source == target
    edges, kept = (
        grouped(target, source, nodes, weights=weights, drop_loops=drop_loops),
        ~(is_loop & drop_loops),
    )
    assert_array_equal(grouping.carried(edges), weights[kept][target[kept].argsort(kind="stable")])
    last = dict(zip(target[is_loop], weights[is_loop], strict=True))
    loops = grouping.loop_weights(target, source, np.array([nodes]), weights, fill=2)
    assert_array_equal(loops, [last.get(node, 2) for node in range(nodes)])


ARITHMETIC_IN_NUMPY = {
    "Add": np.add,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Max": np.maximum,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Equal": lambda a, b, c, d: np.where(a == b, c, d),
    "Greater": lambda a, b, c, d: np.where(a > b, c, d),
}


@pytest.mark.parametrize("kind", ARITHMETIC)
@given(random=seeds)
def test_arithmetic_on_degrees(kind, random):
    function, values = ARITHMETIC_IN_NUMPY[kind], np.float32([0, 1, -1, -0.5, 7, np.inf, np.nan])
    shapes = random.choice([1, 30], getattr(function, "nin", 4))
    operands = [random.choice(values, shape) for shape in shapes]
    with np.errstate(all="ignore"):
        assert_allclose(arithmetic(*operands, kind=kind), function(*operands), rtol=2e-7)


@pytest.mark.parametrize("width", [1, 2, 3, 7, 8, 13, 16, 31, 39, 64, 65, 200])
@given(random=seeds)
def test_a_sum_with_all_its_terms(width, random):
    nodes, source, target = drawn_edges(random)
    edges = grouped(target, source, nodes, numbered=True)
    (x, addend), (own, scale) = normal(random, 2, nodes, width), normal(random, 2, nodes, 1)
    weights, bias = normal(random, len(source)), normal(random, width)
    in_order = grouping.at_sources(grouping.by_position(edges), weights)
    got = Reduction(edges, x, in_order, own[:, 0], scale[:, 0], bias, addend, relu=True).whole(1)
    sums = reduced(x[source] * weights[:, None], target, nodes)
    assert_allclose(got, np.maximum(scale * (sums + own * x) + bias + addend, 0), **CLOSE)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("reduce", UFUNCS)
@given(random=seeds, zero_if_empty=st.booleans())
def test_a_nan_reaches_just_the_neighbours(reduce, random, zero_if_empty):
    nodes, source, target = drawn_edges(random)
    x = normal(random, nodes, 7)
    x[random.integers(nodes, size=3), [0, 3, 6]] = np.nan, np.inf, -np.inf
    rows = Reduction(grouped(target, source, nodes), x, reduce=reduce, zero_if_empty=zero_if_empty)
    expected = reduced(x[source], target, nodes, reduce)
    expected[zero_if_empty & ~np.isin(np.arange(nodes), target)] = 0
    assert_allclose(rows.whole(1), expected, **CLOSE)


@pytest.mark.parametrize("lanes", [linear.LANES, pytest.param((64,), marks=pytest.mark.slow)])
@given(seeds, st.sampled_from([1, 5, 64, 1100, 2100]), st.integers(1, 70), st.integers(0, 110))
def test_a_linear_layer(lanes, random, depth, width, rows):
    x, weight = normal(random, rows, depth), normal(random, depth, width) / np.float32(depth**0.5)
    bias = normal(random, width) if random.integers(2) else None
    addend = normal(random, rows, width) if random.integers(2) else None
    relu, room = bool(random.integers(2)), np.full((rows + 9, width), 7, np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear, "LANES", lanes)  # 64 is what AVX-512 gets.
        Linear(x, Weight(weight), bias, addend, relu=relu).fill(0, room[:rows])
    expected = x.astype(float) @ weight + sum(term for term in (bias, addend) if term is not None)
    assert_allclose(room[:rows], np.maximum(expected, 0) if relu else expected, **CLOSE)
    assert (room[rows:] == 7).all()


@given(seeds, st.sampled_from([1, 3, 8]))
def test_attention(random, heads):
    nodes, source, target = drawn_edges(random)
    edges = grouped(target, source, nodes, numbered=True)
    x, (a, b) = normal(random, nodes, heads, 4), 50 * normal(random, 2, nodes, heads)
    scores = np.where((both := a[source] + b[target]) > 0, both, both * np.float32(0.2))
    powers = np.exp(scores - reduced(scores, target, nodes, "max")[target])
    weights = powers / reduced(powers, target, nodes)[target]
    expected = reduced(x[source] * weights[..., None], target, nodes)
    for softmax in (Softmax(edges, a, b, slope=0.2), Softmax(edges, scores)):
        assert_allclose(Reduction(edges, x, softmax).whole(1), expected, **CLOSE)
    assert_allclose(Dots(x, source, -x, target).whole(1), (x[source] * -x[target]).sum(-1), **CLOSE)


@given(seeds, st.sampled_from([64, 65, 191]), st.sampled_from([0, 0.03, 0.125, 0.9]))
def test_features_give_one_product_in_any_form(random, depth, density):
    x = normal(random, 50, depth) * (random.random((50, depth)) < density)
    x[random.integers(50)] = 1
    weight = normal(random, depth, 5)
    for form in (x, np.asfortranarray(x), sparse.csr_matrix(x)):
        entries = features.entries(form)
        assert isinstance(entries, tuple) or density > 0.1
        assert_allclose(features.Product(entries, Weight(weight)).whole(1), x @ weight, **CLOSE)
        assert_allclose(features.row_sums(entries), x.sum(1), **CLOSE)


@given(seeds, st.sampled_from([0, 1]), st.booleans(), st.sampled_from([np.float32, np.int64]))
def test_top_k_is_a_stable_sort(random, axis, largest, dtype):
    values = random.choice(
        [-(10.0 ** random.choice([9, 12])), -2, -0.0, 0.0, 1, 1, 5], (9, 6)
    ).astype(dtype)
    expected = (-values if largest else values).argsort(axis, kind="stable").take(range(4), axis)
    got, places = lists.top_k(values, np.array([4]), axis=axis, largest=largest)
    assert_array_equal(places, expected)
    assert_array_equal(got, np.take_along_axis(values, expected, axis))


@pytest.mark.parametrize("name", INSTRUCTIONS[2:])
def test_each_instruction_of_a_formula_over_all_of_float32(name):
    sizes = np.r_[0, np.inf, np.nan, np.geomspace(1e-44, 3e38, 197), np.linspace(0, 110, 1400)]
    a = np.r_[sizes, -sizes].astype(np.float32).reshape(-1, 8)
    b, ids = a[::-1], np.arange(len(a))
    program = [0, 0, 1, 0, 1, 2, INSTRUCTIONS.index(name), 0, 1]
    formula = Formula(
        grouped(ids, ids, len(a), numbered=True), a, b, ids, program=program, tables=2, row=[8]
    )
    with np.errstate(all="ignore"):
        u, v = a.astype(float), b.astype(float)
        results = u + v, u - v, u * v, u / v, -u, 1 / u, np.maximum(u, 0), np.exp(u)
        expected = results[INSTRUCTIONS.index(name) - 2].astype(np.float32)
    assert_allclose(formula.of(0, len(a)), expected, rtol=2.5e-7, atol=2e-45)


def formula(*program, ids=None):
    given = X[:, :8], IDS if ids is None else ids
    return Formula(edges(), *given, program=program, tables=1, row=[8]).of(0, 3)


X = np.ones((3, 70), np.float32)
IDS = np.arange(3)


def edges():
    return grouped([0, 1, 2], [2, 1, 0], 3, numbered=True)


def damaged(part, place, value):
    matrix = sparse.csr_matrix(X)
    getattr(matrix, part)[place] = value
    return features.entries(matrix)


UNFIT = {
    "a target too large": lambda: grouped([3], [0], 3),
    "a negative target": lambda: grouped([-1], [0], 3),
    "a negative source": lambda: grouped([0], [-1], 3),
    "a source that wraps around": lambda: grouped([0], [2**32], 3),
    "a source that is no row": lambda: grouped([0], [3], 3, square=True),
    "a dropped loop that is no row": lambda: grouped([3], [3], 3, drop_loops=True),
    "lists of two lengths": lambda: grouped([0, 1], [0], 3),
    "a negative count": lambda: grouped([0], [0], -1),
    "short weights of a group": lambda: grouped([0, 1], [0, 1], 3, weights=X[0, :1]),
    "a loop that is no row": lambda: grouping.loop_weights(IDS, IDS, IDS[2:], X[0, :3]),
    "operands of two lengths": lambda: arithmetic(X[0, :2], X[0, :3], kind="Add"),
    "a short table": lambda: Reduction(edges(), X[:2]),
    "a short table for the own rows": lambda: Reduction(grouped([0], [0], 3), X[:2], own=X[:, 0]),
    "short weights": lambda: Reduction(edges(), X, X[0, :2]),
    "a short scale": lambda: Reduction(edges(), X, scale=X[0, :2]),
    "a short bias": lambda: Reduction(edges(), X, bias=X[0, :2]),
    "a short addend": lambda: Reduction(edges(), X, addend=X[:2]),
    "rows past the end": lambda: Reduction(edges(), X)[2:4],
    "another graph's softmax": lambda: Reduction(edges(), X, Softmax(edges(), X)),
    "short values of nodes": lambda: grouping.at_sources(edges(), X[0, :2]),
    "short weights of a degree": lambda: grouping.degrees(edges(), X[0, :2]),
    "short scores": lambda: Softmax(edges(), X[:2]),
    "short scores of targets": lambda: Softmax(edges(), X, X[:2]),
    "a pair past the table": lambda: Dots(X, IDS, X, IDS + 1).whole(1),
    "a negative pair": lambda: Dots(X, IDS - 1, X, IDS).whole(1),
    "an id past a formula's table": lambda: formula(0, 0, 2, ids=IDS + 1),
    "ids that a formula lacks": lambda: formula(0, 0, 3),
    "a result that is not yet there": lambda: formula(0, 0, 2, 2, 0, 1),
    "a product of other shapes": lambda: formula(1, 0, 0),
    "a weight of another depth": lambda: Linear(X, Weight(X)),
    "a short addend of a product": lambda: Linear(X, Weight(X.T), addend=X[:2, :3]),
    "a column too large": lambda: damaged("indices", 5, 70),
    "a negative column": lambda: damaged("indices", 5, -1),
    "rows that run backwards": lambda: damaged("indptr", 1, 200),
    "rows past the entries": lambda: damaged("indptr", 3, 999),
    "an entry that is not finite": lambda: damaged("data", 5, np.nan),
}


@pytest.mark.parametrize("name", UNFIT)
def test_what_would_read_out_of_bounds_is_refused(name):
    with pytest.raises(Unfit):
        UNFIT[name]()


def test_a_kernel_compiles_where_nothing_can_be_written(monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError

    @compiling.kernel
    def doubling():
        def run(values: NewFloats) -> None:
            values[0] *= 2

        return run

    monkeypatch.setattr("os.makedirs", refuse)
    doubling()(values := np.ones(1, np.float32))
    assert values == 2
    assert doubling().stats.cache_path is None
