"""Every bound holds the exact value, with no slack, and is tight enough to be of use."""

import contextlib
import zlib

import numpy as np
import oracle
import pytest
from flint import arb
from oracle import Undecided, assert_holds, box_form, element, random_form, sample

from martlet.errors import InputError
from martlet.kernel import curves, forms, rounding, rules
from martlet.kernel.graph import ELEMENTWISE, Graph, Node

SYMBOLS = 3


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


def seeded(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def check_elementwise(rng, op, args, result, draws=2):
    """Returns the share of draws on which a finite bound met an exact value."""
    shape, checked = np.broadcast_shapes(*(arg.c.shape for arg in args)), 0
    assert np.broadcast_shapes(shape, *(field.shape[-3:] for field in result)) == shape
    for at in np.ndindex(shape):
        given, got = [element(arg, at) for arg in args], element(result, at)
        for _ in range(draws):
            with contextlib.suppress(Undecided):
                xi = oracle.symbols(rng, len(got.G))
                assert_holds(got, xi, oracle.exact(op, *(sample(rng, e, xi) for e in given)), (op, given))
                checked += np.isfinite(got.hi - got.lo)
    return checked / (draws * np.prod(shape))


def check_rule(op, cells):
    rng = seeded(op)
    args = [random_form(rng, (1, 1, cells), SYMBOLS) for _ in range(ELEMENTWISE[op])]
    result = rules.RULES[op](*args)
    share = check_elementwise(rng, op, args, result)
    oracle.assert_sizes(result)
    return share


def test_every_operation_has_a_rule_and_an_oracle():
    assert set(rules.RULES) == set(ELEMENTWISE) == set(oracle.EXACT)


@pytest.mark.parametrize("op", rules.RULES)
def test_rule_holds_the_exact_value(op):
    assert check_rule(op, 2000) > 0.2


@pytest.mark.parametrize("op", [op for op, arity in ELEMENTWISE.items() if arity > 1])
def test_rule_broadcasts_coordinates_pieces_and_cells(op):
    rng = seeded(op)
    for shapes in ([(2, 1, 5), (2, 4, 1), (2, 1, 1)], [(1, 1, 1), (3, 2, 4), (1, 2, 1)]):
        args = [random_form(rng, shape, SYMBOLS) for shape in shapes[: ELEMENTWISE[op]]]
        result = rules.RULES[op](*args)
        assert {field.shape[-3:] for field in result} == {np.broadcast_shapes(*shapes[:2])}
        check_elementwise(rng, op, args, result)


@pytest.mark.parametrize("op", [op for op, arity in ELEMENTWISE.items() if arity == 2])
def test_rule_holds_for_arguments_that_nearly_cancel(op):
    rng = seeded(op)
    a = random_form(rng, (1, 1, 150), SYMBOLS)
    b = rules.mul(a, forms.constant(1 + 2.0**-40, a))
    for args in ([a, a], [a, b], [forms.neg(b), a]):
        check_elementwise(rng, op, args, rules.RULES[op](*args), draws=1)


@pytest.mark.parametrize("exponent", [1e-3, 1 / 3, 1.0, 1.5, 2.0, 7.3, 400.0, 0.0, -0.5])
def test_power_with_a_fixed_exponent(exponent):
    rng = seeded(str(exponent))
    base = random_form(rng, (1, 1, 200), SYMBOLS)
    args = [base, forms.constant(exponent, base)]
    assert check_elementwise(rng, "pow", args, rules.power(*args)) > 0.15


def check_linear(rounds):
    rng, finite = seeded("linear"), 0
    for _ in range(rounds):
        n = rng.choice([1, 2, 5, 40])
        x = random_form(rng, (n, 2, 2), SYMBOLS)
        matrix, bias = oracle.numbers(rng, (3, n)), oracle.numbers(rng, 3)
        if n == 40:  # points, where rounding is the only error
            values = rng.normal(size=(n, 2, 2))
            x, matrix = forms.interval(values, values, SYMBOLS), rng.normal(size=(3, n))
        y = forms.linear(x, matrix, bias)
        for at in np.ndindex(2, 2):
            with contextlib.suppress(Undecided):
                xi = oracle.symbols(rng, SYMBOLS)
                point = [sample(rng, element(x, (i, *at)), xi) for i in range(n)]
                for i, value in enumerate(oracle.exact_linear(matrix, bias, point)):
                    assert_holds(element(y, (i, *at)), xi, value)
                    finite += np.isfinite(y.r[(i, *at)])
    return finite / (12 * rounds)


def test_linear():
    assert check_linear(150) > 0.5


def test_a_partial_sum_that_overflows_gives_no_inverted_interval():
    one = np.ones((3, 1, 1))
    x = forms.Form(5e307 * one, 0 * one[None], 3e307 * one, 7.9e307 * one, 7.9e307 * one, 8.1e307 * one)
    for row in 1.2 * (1 - 2 * np.eye(3)):
        y = forms.linear(x, row[None], np.zeros(1))
        assert_holds(element(y, (0, 0, 0)), [0.0], arb(7.9e307) * 1.2)


def test_a_zero_weight_hides_an_unbounded_value_but_not_an_undefined_one():
    matrix = np.array([[2.0, 0.0], [1.0, 1e-300]])
    y = forms.linear(box_form([1, -np.inf], [2, np.inf]), matrix, np.zeros(2))
    assert np.allclose([y.lo.ravel(), y.hi.ravel()], [[2, -np.inf], [4, np.inf]])
    assert np.isnan(forms.linear(box_form([1, np.nan], [2, np.nan]), matrix, np.zeros(2)).hi).all()


def check_total(rounds):
    rng, finite = seeded("total"), 0
    for _ in range(rounds):
        pieces = rng.choice([1, 3, 64])
        x = random_form(rng, (1, pieces, 3), SYMBOLS)
        if pieces == 64:
            values = rng.normal(size=(1, pieces, 3))
            x = forms.interval(values, values, SYMBOLS)
        y = forms.total(x)
        for cell in range(3):
            with contextlib.suppress(Undecided):
                xi = oracle.symbols(rng, SYMBOLS)
                terms = [sample(rng, element(x, (0, piece, cell)), xi) for piece in range(pieces)]
                (value,) = oracle.exact_linear(np.ones((1, pieces)), np.zeros(1), terms)
                assert_holds(element(y, (0, 0, cell)), xi, value)
                finite += np.isfinite(y.r[0, 0, cell])
    return finite / (3 * rounds)


def test_total():
    assert check_total(120) > 0.6


def test_variables_reach_both_ends_with_a_symbol_each():
    lo, hi = oracle.random_boxes(seeded("variables"), (2, 2, 300))
    x = forms.variables(lo, hi, 1, 4)
    assert np.array_equal(x.lo, lo) and np.array_equal(x.hi, hi)
    for at in np.ndindex(lo.shape):
        e = element(x, at)
        own = e.G.pop(1 + at[0])
        assert e.G == [0, 0, 0]
        if e.r == np.inf:
            assert own == 0 and e.hi - e.lo > 1e308
        else:
            assert e.r == 0 and arb(e.c) - own <= e.lo and arb(e.c) + own >= e.hi
            assert e.size >= arb(abs(e.c)) + own or e.size == np.inf


def test_clip():
    rng = seeded("clip")
    x, lo, hi = random_form(rng, (4, 1, 150), SYMBOLS), [-1, 0, 0.1, -1e5], [1, 0, 0.7, 1e-5]
    y = rules.clip(x, np.array(lo), np.array(hi))
    assert np.array_equal(np.isnan(y.lo), np.isnan(x.lo))
    for at in np.ndindex(x.c.shape):
        assert not (y.lo[at] < lo[at[0]] or y.hi[at] > hi[at[0]])
        with contextlib.suppress(Undecided):
            xi = oracle.symbols(rng, SYMBOLS)
            above = oracle.exact("max", sample(rng, element(x, at), xi), arb(lo[at[0]]))
            assert_holds(element(y, at), xi, oracle.exact("min", above, arb(hi[at[0]])))


def test_concatenate_broadcasts_pieces_and_cells():
    rng = seeded("concatenate")
    parts = [random_form(rng, shape, SYMBOLS) for shape in [(2, 1, 3), (1, 3, 1), (3, 1, 1)]]
    joined = forms.concatenate(parts)
    rows = [(part, i) for part in parts for i in range(len(part.c))]
    assert joined.G.shape == (SYMBOLS, 6, 3, 3)
    for row, *at in np.ndindex(6, 3, 3):
        part, i = rows[row]
        np.testing.assert_equal(tuple(element(joined, (row, *at))), tuple(element(part, (i, *at))))


def random_graph(rng):
    """Of two inputs. Every value has two coordinates."""
    nodes = []
    for last in range(1, 8):
        op = str(rng.choice([*ELEMENTWISE, *["linear", "gather", "add", "mul", "tanh", "relu"] * 3, "const"]))
        args = last, *rng.integers(last + 1, size=2).tolist()
        if op == "const":
            nodes.append(Node(op, (), (rng.normal(size=2),)))
        elif op == "linear":
            nodes.append(Node(op, args[:1], (rng.normal(size=(2, 2)), rng.normal(size=2))))
        elif op == "gather":
            nodes.append(Node(op, args[:2], (rng.integers(4, size=2),)))
        else:
            nodes.append(Node(op, args[: ELEMENTWISE[op]]))
    return Graph((2, 2), tuple(nodes))


def test_random_graphs():
    rng, finite = seeded("graphs"), 0
    for _ in range(200):
        graph, inputs = random_graph(rng), []
        for first, shape in ((0, (2, 1, 4)), (2, (2, 2, 1))):
            lo = rng.normal(size=shape) * rng.choice([0, 1, 1, 1, 30], shape)
            inputs.append(forms.variables(lo, lo + rng.choice([0, 1e-12, 1e-3, 0.1, 2], shape), first, 4))
        y = rules.evaluate(graph, *inputs)
        for at in np.ndindex(2, 4):
            given = [element(x, (i, *at)) for x in inputs for i in range(2)]
            point = [arb(float(rng.choice([e.lo, e.hi, rng.uniform(e.lo, e.hi)]))) for e in given]
            xi = [(t - e.c) / (sum(e.G) or 1) for t, e in zip(point, given, strict=True)]
            with contextlib.suppress(Undecided):
                for i, value in enumerate(oracle.exact_graph(graph, point[:2], point[2:])):
                    assert_holds(e := element(y, (i, *at)), xi, value, graph)
                    finite += np.isfinite(e.r)
    assert finite > 200 * 16 / 2


def test_directed_sums_are_the_nearest_floats_on_each_side():
    rng = seeded("sums")
    a, b = oracle.numbers(rng, 2000), oracle.numbers(rng, 2000)
    lows, highs = rounding.sum_down(a, b), rounding.sum_up(a, b)
    for x, y, lo, hi in zip(a.tolist(), b.tolist(), lows.tolist(), highs.tolist(), strict=True):
        assert lo <= arb(x) + y <= hi
        assert lo == hi if arb(x) + y == x + y else np.nextafter(lo, np.inf) == hi


EXACT_IN_FLOATS = ("neg", "sign", "floor", "round", "less", "at_most")


@pytest.mark.parametrize("op", [*(op for op in rules.RULES if op not in EXACT_IN_FLOATS), "linear", "total"])
def test_these_tests_fail_without_outward_rounding(op, monkeypatch):
    for module in (rounding, forms, curves):
        monkeypatch.setattr(module, "EPS", 0.0)
        monkeypatch.setattr(module, "TINY", 0.0)
    monkeypatch.setattr(forms, "dot_error", lambda terms: 0.0)
    with pytest.raises(AssertionError, match=r"'(interval|form)'"):
        {"linear": check_linear, "total": check_total}.get(op, lambda n: check_rule(op, 6 * n))(150)


def bound(op, *sides):
    x = box_form(*zip(*sides, strict=True))
    return element(rules.RULES[op](*(x.take([i]) for i in range(len(sides)))), (0, 0, 0))


SMOOTH = [
    *((op, [t]) for op in ("square", "exp", "sin", "cos", "asin", "atan") for t in (-0.8, 0, 0.4)),
    *((op, [t]) for op in ("tanh", "sigmoid", "softplus") for t in (-3, 0, 0.7)),
    *((op, [t]) for op in ("sqrt", "log") for t in (0.5, 4)),
    *((op, [0.7, t]) for op in ("mul", "div", "pow") for t in (-1.5, 2)),
    *(("atan2", point) for point in ([0, 1], [1, 0], [-1, 0], [0.3, -1], [-0.3, -1], [1, 1])),
]


@pytest.mark.parametrize(("op", "point"), SMOOTH, ids=str)
def test_the_remainder_of_a_smooth_rule_shrinks_quadratically(op, point):
    for h in (1e-2, 1e-4, 1e-6):
        assert bound(op, *((t - h, t + h) for t in point)).r < 12 * h * h


@pytest.mark.parametrize(
    ("op", "point"),
    [
        *((op, [t]) for op in ("neg", "abs", "relu", "sign", "floor", "round") for t in (-1.3, 2.2)),
        *((op, [t, 1]) for op in ("add", "sub", "max", "min", "less", "at_most") for t in (-1.3, 2.2)),
        *(("select", [t, 3, 4]) for t in (-1, 1)),
    ],
    ids=str,
)
def test_a_rule_loses_nothing_where_its_function_is_affine(op, point):
    assert bound(op, *((t - 0.1, t + 0.1) for t in point)).r < 1e-12


INF = np.inf


@pytest.mark.parametrize(
    ("op", "sides", "expected"),
    [
        ("tanh", [(-INF, INF)], (-1, 1)),
        ("sigmoid", [(-INF, INF)], (0, 1)),
        ("sin", [(-INF, 0)], (-1, 1)),
        ("cos", [(-1, 4)], (-1, 1)),
        ("relu", [(-INF, 2)], (0, 2)),
        ("abs", [(-3, 2)], (0, 3)),
        ("square", [(-INF, 1)], (0, INF)),
        ("sqrt", [(0, INF)], (0, INF)),
        ("exp", [(-INF, INF)], (0, INF)),
        ("add", [(0.25, 1), (-0.25, 1)], (0, 2)),
        ("mul", [(0, 1), (0, INF)], (0, INF)),
        ("max", [(-INF, 1), (0, 0)], (0, 1)),
        ("mod", [(-INF, INF), (2, 2)], (0, 2)),
        ("less", [(1, 2), (0, 1)], (0, 0)),
        ("at_most", [(0, 1), (1, 2)], (1, 1)),
        ("select", [(1, 2), (3, 4), (np.nan, np.nan)], (3, 4)),
    ],
    ids=str,
)
def test_edges_and_signs_stay_exact(op, sides, expected):
    y = bound(op, *sides)
    assert (y.lo, y.hi) == expected


@pytest.mark.parametrize(
    ("op", "sides"),
    [
        ("sqrt", [(-5e-324, 1)]),
        ("log", [(0, 1)]),
        ("asin", [(0, 1 + 2.0**-52)]),
        ("div", [(0, 0), (-0.0, 1)]),
        ("div", [(1, 2), (-1, 1)]),
        ("mod", [(1, 2), (0, 1)]),
        ("pow", [(0, 1), (-1, -1)]),
        ("pow", [(-1, 1), (0.5, 0.5)]),
        ("select", [(0, 1), (3, 4), (np.nan, np.nan)]),
    ],
    ids=str,
)
def test_one_undefined_point_makes_the_result_undefined(op, sides):
    y = bound(op, *sides)
    assert np.isnan(y.lo) and np.isnan(y.hi)


def test_a_norm_is_defined_at_the_origin():
    x = box_form([[-1, -1], [0, 0], [0, -1e-200]], [[1, 1], [0, 0], [1e-200, 0]])
    norm = curves.sqrt(forms.add(curves.square(x.take([0])), curves.square(x.take([1]))))
    assert (norm.lo == 0).all() and np.allclose(norm.hi.ravel(), [2**0.5, 0, 0])


def test_a_steep_logistic_function_written_with_exp_is_defined():
    x = box_form([800], [900])
    y = curves.reciprocal(forms.add(curves.exp(x), forms.constant(1.0, x)))
    assert -1e-290 < y.lo.item() <= 0 < y.hi.item() < 1e-290


def test_shared_symbols_cancel():
    x = box_form([0.999], [1.001])
    difference = forms.sub(curves.tanh(x), curves.tanh(forms.add(x, forms.constant(1e-4, x))))
    assert -5e-5 < difference.lo.item() < difference.hi.item() < -4e-5


def test_a_constant_that_is_not_finite_is_undefined():
    y = rules.evaluate(Graph((1,), (Node("const", (), (np.array([1, INF, np.nan]),)),)), box_form([0], [1]))
    assert np.isnan(y.hi).ravel().tolist() == [False, True, True]


@pytest.mark.parametrize(
    "node",
    [
        Node("erf", (0,)),
        Node("add", (0,)),
        Node("add", (0, 1)),
        Node("neg", (2,)),
        Node("neg", (-1,)),
        Node("gather", (0,), (np.array([2]),)),
        Node("gather", (0,), (np.array([-1]),)),
        Node("linear", (0,), (np.ones((1, 3)), np.ones(1))),
        Node("linear", (0,), (np.full((1, 2), INF), np.ones(1))),
        Node("linear", (0,), (np.ones((1, 2), np.float32), np.ones(1))),
    ],
)
def test_a_malformed_graph_is_refused(node):
    with pytest.raises(InputError):
        Graph((2, 1), (node,))
