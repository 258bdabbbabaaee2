"""Each step widens its result by what its own argument needs, whatever the steps around it add."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
from flint import arb
from oracle import assert_holds, box_form, element
from proofs import IDLE, claim, constant, cuts, graph

from martlet.kernel import curves, forms, layers, rounding, rules, smoothing
from martlet.kernel.grids import Grid
from martlet.kernel.inequality import PROBABILITY, STEPS, Inequality, Row
from martlet.kernel.noise import MAX_REACH, Gaussian, Triangular, Uniform, split
from martlet.kernel.regions import Ball
from martlet.kernel.smoothing import FLOOR
from martlet.kernel.tabulation import COST, Sweep, Tabulation

U, UNDERFLOW = arb(2) ** -53, arb(2) ** -1075  # what one operation can lose
FIRST = (0, 0, 0)
LOSSY = [1.0] + [2.0**-53] * 1000  # summed from the left, this stays 1


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


def column(*values):
    return np.array(values, float).reshape(-1, 1, 1)


def points(*values):
    return forms.interval(column(*values), column(*values), 0)


def two_cells(*values):
    """With more than one cell, NumPy sums over the symbols from the left."""
    return np.tile(column(*values), 2)


@pytest.mark.parametrize("x", [0.0, 5e-324, -1e-310, 1.0, -1.9, 1e300])
def test_up_and_down_cover_an_elementary_function_and_an_underflow(x):
    need = 16 * U * abs(x) + 16 * UNDERFLOW
    assert rounding.down(np.array(x)).item() <= x - need and x + need <= rounding.up(np.array(x)).item()


@pytest.mark.parametrize("terms", [1, 1000, 2**25])
def test_the_error_of_a_dot_product_leaves_room_for_a_few_more_operations(terms):
    assert rounding.dot_error(terms) >= (1 + U) ** (terms + 8) - 1


# Forms.


def test_the_form_of_an_interval_reaches_both_ends():
    lo, hi = oracle.random_boxes(np.random.default_rng(0), (1, 1, 300))
    x = forms.interval(lo, hi, 0)
    oracle.assert_sizes(x)
    for at in np.ndindex(lo.shape):
        e = element(x, at)
        assert e.r == np.inf or (arb(e.c) - e.r <= e.lo and arb(e.c) + e.r >= e.hi)


@pytest.mark.parametrize(
    ("c", "G", "r", "scale"),
    [(0, [0], 0, 0), (0, [0], 0, 1), (0, [0], 1, 0), (1, [0], 1e-20, 0), (0, LOSSY, 0, 0)],
    ids=["underflow", "terms", "radius", "centre", "symbols"],
)
def test_finish_covers_the_rounding_of_a_rule_and_its_own(c, G, r, scale):
    given = two_cells(c), two_cells(*G)[:, None], *map(two_cells, (r, scale, -np.inf, np.inf))
    y = forms.finish(*given)
    e = element(y, FIRST)
    assert e.r >= r + 16 * (U * r + U * scale + UNDERFLOW)
    spread = sum(map(arb, G)) + e.r
    assert e.lo <= c - spread and e.hi >= c + spread
    oracle.assert_sizes(y)


def test_a_sum_keeps_an_end_that_is_too_small_to_show():
    y = forms.add(box_form([-1], [1]), box_form([-1e-20], [1e-20]))
    assert y.lo.item() < -1 and y.hi.item() > 1


@pytest.mark.parametrize(
    ("weight", "x", "bias"), [(1.234e299, 1.234e-320, 0), (1e-300, 1e-300, 0), (1, 1e-20, 1), (1, -1e-20, 1)]
)
def test_a_linear_map_at_the_edge_of_underflow_and_of_its_bias(weight, x, bias):
    y = forms.linear(points(x), np.array([[weight]], float), np.array([bias], float))
    assert_holds(element(y, FIRST), [], arb(weight) * x + bias)


def test_long_sums_allow_for_any_order():
    n, ones = 1000, points(*[1] * 1000)
    pieces = forms.Form(*(np.swapaxes(field, -2, -3) for field in ones))
    for y in (forms.linear(ones, np.ones((1, n)), np.zeros(1)), forms.total(pieces)):
        e = element(y, FIRST)
        assert min(e.r, n - e.lo, e.hi - n) >= (n - 1) * U * n


def test_a_product_covers_the_sums_over_many_symbols():
    x = forms.Form(two_cells(0), two_cells(*LOSSY)[:, None], *map(two_cells, (0, -2, 2, 1 + 2.0**-42)))
    assert_holds(element(rules.mul(x, x), FIRST), [1] * len(LOSSY), sum(map(arb, LOSSY)) ** 2)


@pytest.mark.parametrize(("y", "x"), [(1, 1e-17), (-1e-300, -1), (0, -1)])
def test_angles_next_to_a_multiple_of_half_pi(y, x):
    across = forms.interval(column(y), column(max(y, 0)), 0)
    assert_holds(element(rules.atan2(across, points(x)), FIRST), [], oracle.exact("atan2", arb(y), arb(x)))


# Curves.


@pytest.mark.parametrize(
    ("op", "function"),
    [(op, getattr(np, op)) for op in ("square", "sqrt", "exp", "log", "sin", "cos", "tanh")],
)
def test_a_curve_allows_numpy_four_ulp(op, function):
    y, value = rules.RULES[op](points(0.7)), function(0.7)
    assert min(value - y.lo.item(), y.hi.item() - value) >= 4 * np.spacing(abs(value))


@pytest.mark.parametrize(("width", "second"), [(1.0, 1.0), (1e-170, 1e300), (1e150, 0.0)])
def test_a_chord_allows_for_a_second_derivative_that_was_rounded(width, second, monkeypatch):
    monkeypatch.setattr(curves, "tilt", lambda x, slope, e_lo, e_hi, *rest: (e_lo.item(), e_hi.item()))
    e_lo, e_hi = curves.chord(box_form([0], [width]), (column(0), column(0)), second, second)
    assert min(-e_lo, e_hi) >= (second * (1 + 32 * U) + UNDERFLOW) * arb(width) ** 2 / 8


def test_the_chord_of_a_point_has_a_slope(monkeypatch):
    monkeypatch.setattr(curves, "tilt", lambda x, slope, *rest: slope.item())
    assert curves.exp(points(1)) == 0


@pytest.mark.parametrize(("t", "p"), [(1e-200, 2.5), (1e300, 0.5), (0.3, 7.3), (3.0, 0.1)])
def test_a_power_bounds_its_second_derivative(t, p, monkeypatch):
    seen = []
    monkeypatch.setattr(curves, "chord", lambda x, ends, convex, concave: seen.append(convex + concave) or x)
    curves.power(points(t), np.array(p))
    assert seen[0].item() >= abs(p * (arb(p) - 1)) * arb(t) ** (arb(p) - 2) * (1 + 8 * U)


@pytest.mark.parametrize("t", [0.3, 5.0, 20.0])
def test_tanh_still_bends_where_its_value_rounds_to_one(t):
    y, exact = np.tanh(np.array(t)), arb(t).tanh()
    second = 2 * exact * (1 - exact * exact)
    assert curves.tanh_bends(-y, -y)[0].item() >= second and curves.tanh_bends(y, y)[1].item() >= second


@pytest.mark.parametrize(("wave", "quarters"), [(curves.sin, 1), (curves.cos, 0)])
def test_a_far_peak_just_inside_an_end_is_found(wave, quarters):
    turns = np.random.default_rng(0).integers(-(10**13), 10**13, 500).tolist()
    peaks = [oracle.PI * (4 * n + quarters) / 2 for n in turns]
    below = np.array([float(p) if float(p) < p else np.nextafter(float(p), -np.inf) for p in peaks])[:, None]
    above = np.nextafter(below, np.inf)
    assert (wave(box_form(below, below + 1)).hi == 1).all()
    assert (wave(box_form(above - 1, above)).hi == 1).all()


# Stacks of layers.


def block(x, r, *weights, unit=layers.UNITS["relu"]):
    """The centre and radius of one output, for the inputs x ± r. Each layer is one row and a bias."""
    rows = [(np.array([row], float), np.array([[bias]], float)) for row, bias in weights]
    stack = [(matrix, bias, np.abs(matrix)) for matrix, bias in rows]
    terms = np.array(x, float)[None, :, None]
    terms, radius = layers._block(terms, np.full(terms.shape[1:], float(r)), stack, [unit] * (len(rows) - 1))
    return terms.item(), radius.item()


@pytest.mark.parametrize(
    ("x", "r", "weights"),
    [
        ([1 / 3], 0, [([0.1], 0)]),
        ([1.234e-320], 0, [([1.234e299], 0)]),
        ([1e-300], 0, [([1e-300], 0)]),
        ([1e-20], 0, [([1], 1)]),
        ([1e10 / 3], 0, [([0.3], 1 - 1e9), ([1], 0)]),
        ([0], 1e300, [([1e-200], 1e101), ([1e-200], 0)]),
        ([0], 1e200, [([1e-200], 1e1), ([1e-200], 0)]),
    ],
)
def test_a_stack_at_the_edges_of_rounding_and_underflow(x, r, weights):
    centre, radius = block(x, r, *weights)
    value = arb(x[0]) + r
    for (weight,), bias in weights:  # every unit is active
        value = value * weight + bias
    assert abs(value - centre) <= radius


def test_a_unit_s_error_counts_though_its_effect_underflows():
    def unit(lo, hi):
        return np.ones((1, 1)), 0.0, next(errors), hi

    errors = iter([1e300, 0.0])
    _, radius = block([0], 0, ([1], 0), ([1e-200], 0), ([1e-200], 0), unit=unit)
    assert radius >= arb(1e300) * 1e-200 * 1e-200


def test_the_errors_of_many_layers_add_up_though_each_is_too_small_to_show():
    def unit(lo, hi):
        return np.ones((1, 1)), 0.0, next(errors), 0.0

    errors = iter([1e-16] * 1000 + [1.0])
    _, radius = block([0], 0, *[([1], 0)] * 1002, unit=unit)
    assert radius >= 1 + 1000 * arb(1e-16)


def test_a_unit_is_given_a_range_that_holds_its_exact_input():
    seen = []

    def unit(lo, hi):
        seen.extend((lo.item(), hi.item()))
        return layers.UNITS["relu"](lo, hi)

    block([1 / 3], 0, ([0.1], 0), ([1], 0), unit=unit)
    assert seen[0] < arb(1 / 3) * 0.1 < seen[1]


def test_units_at_a_point():
    assert layers.UNITS["relu"](np.zeros(1), np.zeros(1))[0] == 0
    _, middle, half, _ = layers.UNITS["tanh"](np.ones(1), np.ones(1))
    assert half >= 4 * np.spacing(middle)


# Noise.


@pytest.mark.parametrize(
    ("kind", "exact"),
    [
        (Uniform, lambda t: 0.5 - t),
        (Triangular, lambda t: 2 * (0.5 - t) ** 2),
        (Gaussian, lambda t: (t / arb(2).sqrt()).erfc() / 2),
    ],
)
def test_tails_are_enclosed(kind, exact):
    places = np.random.default_rng(0).random(20) ** 3 / 2
    for t, lo, hi in zip(places.tolist(), *kind.tail(places).tolist(), strict=True):
        assert lo <= exact(arb(t)) <= hi


def test_the_mass_of_an_unsplit_gaussian_at_every_reach():
    for reach in range(1, MAX_REACH + 1):
        lo, hi = Gaussian.strip(0, reach).mass.ravel().tolist()
        assert lo <= (reach / arb(2).sqrt()).erf() <= hi


def test_the_variance_of_a_flat_piece_is_not_rounded_down():
    assert split((Uniform(0, 1),), np.array([0]), 8, True, 0).proxy.item() >= arb(1) / 3


def test_the_cover_of_a_ball_is_rounded_outward():
    lo, hi = Ball(1, 1e-20).cover(np.zeros((1, 1)), np.full((1, 1), 8.0))
    assert lo.item() < 1 < hi.item()


@pytest.mark.parametrize("value", [0.1, 0.7, 1.1, 2.3, 5.9, 740.0])
def test_the_bound_at_the_starts_is_rounded_up(value):
    def upper(row):
        return Inequality(claim(lambda x, u, w: x), IDLE, row).upper(np.ones((1, 1)), np.ones((1, 1))).item()

    assert upper(Row(PROBABILITY, constant(-value))) >= arb(-value).exp()
    assert upper(Row(STEPS, constant(value), 1000.0, 3.0)) >= arb(value) / 3


# Smoothing and sweeps.


def test_raised_keeps_zero_and_lifts_all_else_clear_of_underflow():
    zero, small, one = smoothing.raised(np.array([0, 5e-324, 1])).tolist()
    assert zero == 0 and small >= FLOOR and one >= 1 + 16 * U


@pytest.mark.parametrize(("own", "later"), [(1, 1), (0, 1), (1, 0)])
def test_each_term_of_a_smoothed_value_gains_what_a_long_sum_may_lose(own, later):
    """The table changes at 1/4, which the noise passes with a chance of 1/8 to 1/4 from [-1/8, 0]."""
    edges = np.array([-0.125, 0, 0.25, *range(1, 500)])
    table = np.where(np.arange(len(edges) + 1) > 2, float(later), own)
    change = (later - own) * (0.25 if later > own else 0.125)
    bound = smoothing._along(edges, 0, Uniform(0, 1), 1.0, 1.0, 8)(table)[1].item()
    assert bound >= own + change + 2 * U * 4 * len(edges) * (own + abs(change))


@pytest.mark.parametrize("value", [1.0, FLOOR])
def test_an_edge_that_the_noise_only_just_reaches(value):
    smooth = smoothing._along(np.array([1e-20, 0.5]), 0, Uniform(0, 1), 1.0, 1.0, 8)
    assert smooth(np.array([0, 0, value]))[0] >= max(1e-20 * value, FLOOR)


@pytest.mark.parametrize(("reach", "least"), [(1, 0.02), (MAX_REACH, FLOOR)])
def test_an_edge_beyond_the_reach_still_counts(reach, least):
    """The table rises two reaches past the first block of cells, and nowhere else."""
    edges = np.append(np.linspace(-1e-9, 0, 2 * smoothing.BLOCK), 2 * reach)
    smooth = smoothing._along(edges, 0, Gaussian(0, 1), 1.0, 1.0, reach)
    assert smooth(np.append(np.zeros(len(edges)), 1e30))[1] >= least * 1e30


def test_a_fall_that_the_noise_only_just_misses_earns_nothing():
    class Coin(Uniform):
        """1/4 to either side."""

        @staticmethod
        def tail(t):
            return np.stack([0.5 * (t <= 0.25)] * 2)

    smooth = smoothing._along(np.array([-1e-20, 0.25]), 0, Coin(0, 1), 1.0, 1.0, 8)
    assert smooth(np.array([1.0, 1, 0]))[1] >= 1


def aslant(scale, depth):
    return smoothing._aslant(
        Grid((np.arange(1.0, 5),)), np.array([0]), Uniform(0, 1), points(scale), depth, 8
    )


def test_a_shift_too_small_to_show_still_reaches_the_next_cells():
    assert (aslant(1e-20, 0)(np.array([0.0, 0, 1, 0, 0])) >= [0, 1, 1, 1, 0]).all()


def test_smoothing_aslant_allows_for_the_sum_over_its_pieces():
    assert aslant(1.0, 8)(np.ones(5)).min().item() >= 1 + 255 * U


def sweep(kind, *noise, depth=0, reach=8, **fields):
    """Every state goes to 1, in a tree with the cells [0, 6] and [6, 8]."""
    said = replace(claim(lambda x, u, w: 1.0, *noise), **fields)
    depths = np.full((2, said.noise_size), depth, np.int8)
    return Sweep(said, IDLE, Tabulation(kind, cuts([6]), depths, np.zeros(2), reach))


def test_no_factor_of_a_sweep_is_small_enough_to_underflow():
    assert sweep(PROBABILITY).settled(np.full(2, 5e-324))[0] >= FLOOR
    assert sweep(PROBABILITY, Gaussian([0, 0], [1, 1]), depth=3, reach=32).moves.mass.min() >= FLOOR
    assert sweep(COST, Uniform(0, 1), depth=3, cost=graph(lambda x, u: 5e-324, 1, 1))(np.zeros(2))[0] > 0


def test_a_sweep_allows_for_the_sum_over_the_most_pieces():
    assert sweep(PROBABILITY)(np.full(2, 0.5))[0].item() >= 0.5 * (1 + 4096 * U)


def test_the_steps_past_the_last_sweep_are_rounded_up():
    for value in np.random.default_rng(0).uniform(0, 0.1, 20).tolist():
        assert sweep(PROBABILITY).extended(np.zeros(2), np.full(2, value), 6)[0].item() >= 7 * arb(value)
