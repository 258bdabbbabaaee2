"""Tables that are swept as a whole, against answers that can be worked out exactly."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from flint import arb
from proofs import IDLE, claim, cuts, graph, op, policy, proof, table

from martlet.errors import InputError
from martlet.kernel import additive, smoothing
from martlet.kernel.claim import SAFETY, STABILITY
from martlet.kernel.grids import Grid
from martlet.kernel.inequality import PROBABILITY, STAY, Row
from martlet.kernel.noise import Gaussian, Triangular, Uniform
from martlet.kernel.proof import Proof, verify
from martlet.kernel.regions import Ball, Box
from martlet.kernel.tabulation import COST, Sweep, Tabulation

ONE = graph(lambda x, u: 1.0, 1, 1)
LAYOUTS = "grid", "tree"


def tabulation(said, kind, edges, values=0.0, layout="grid", depth=0, **fields):
    """`edges` are the inner ones, in the states [0, 8]."""
    count = len(edges) + 1
    cells = Grid((np.array([0.0, *edges, 8.0]),)) if layout == "grid" else cuts(edges)
    depths = np.full((1 if layout == "grid" else count, said.noise_size), depth, np.int8)
    return Tabulation(kind, cells, depths, np.broadcast_to(np.array(values, float), count).copy(), **fields)


def found(said, chances, costs=None, acting=IDLE):
    return verify(Proof(said, acting, (chances,), cost=costs))


def drawing(**fields):
    """x' = w, uniform on [1, 7]: 1/6 arrives, 1/12 is unsafe, and the rest tries again. So 1/3 fail."""
    return claim(
        lambda x, u, w: w, Uniform(1, 7), **{"unsafe": Box(4, 4.5), "probability": 0.6, "cost": ONE} | fields
    )


EDGES = [np.nextafter(4, 0), 4, 4.5, np.nextafter(4.5, 8), 6]


def chances(said, value, layout="grid", **fields):
    return tabulation(said, PROBABILITY, EDGES, [value, 1, 1, 1, value, 0], layout, 12, **fields)


def exact_grid(said, kind, value, **fields):
    """The noise's middle, 4, gets a narrow cell, so that the smoothing loses next to nothing."""
    edges = [4 - 1e-9, *EDGES[:2], 4 + 1e-9, *EDGES[2:]]
    return tabulation(said, kind, edges, value, **fields)


def test_a_probability_is_accepted_just_above_the_truth_and_not_below():
    said = drawing()
    assert found(said, exact_grid(said, PROBABILITY, 1 / 3 + 1e-6)).verdict == "proved"
    assert "does not hold" in found(said, exact_grid(said, PROBABILITY, 1 / 3 - 1e-9)).reason
    assert found(said, chances(said, 0.336, "tree")).failure_bound == pytest.approx(0.336)
    assert "does not hold" in found(said, chances(said, 0.333, "tree")).reason


def test_a_bound_above_what_is_allowed_is_no_proof():
    said = drawing(probability=0.67)
    finding = found(said, exact_grid(said, PROBABILITY, 0.34))
    assert (finding.verdict, finding.failure_bound) == ("unknown", pytest.approx(0.34))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_system_that_never_moves_is_not_proved_to_arrive(layout):
    said = claim(lambda x, u, w: 1.5 + 0 * x)
    for value in (0, 1e-3):
        assert found(said, tabulation(said, PROBABILITY, [6], [value, 0], layout)).verdict == "unknown"


def test_a_cost_is_accepted_just_above_the_truth_and_not_below():
    """A quarter of the tries end the episode."""
    said, fine = drawing(), exact_grid(drawing(), PROBABILITY, 0.34)
    assert found(said, fine, exact_grid(said, COST, 4 + 1e-6)).expected_cost == pytest.approx(4)
    assert "cost inequality" in found(said, fine, exact_grid(said, COST, 4 - 1e-9)).reason
    assert found(said, fine, tabulation(said, COST, EDGES, 4.02, "tree", 12)).expected_cost == pytest.approx(
        4.02
    )
    assert found(said, fine, tabulation(said, COST, EDGES, 3.999, "tree", 12)).verdict == "unknown"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_cost_needs_every_cell_that_can_be_reached(layout):
    said, fine = drawing(), exact_grid(drawing(), PROBABILITY, 0.34)
    for edges, values, verdict in (
        ([0.5, 3.9, 4.1, 6], [np.inf, 99, 99, 99, 0], "proved"),
        ([0.5, 3.9, 4.1, 5.999, 6], [99, 99, 99, 99, np.inf, 0], "unknown"),
        ([1.5, 3.9, 4.1, 6], [np.inf, 99, 99, 99, 0], "unknown"),
    ):
        assert found(said, fine, tabulation(said, COST, edges, values, layout, 6)).verdict == verdict


def test_a_gaussian_reaches_every_cell():
    said = claim(lambda x, u, w: w, Gaussian(7, 0.01), saturate=True, cost=ONE)
    fine = tabulation(said, PROBABILITY, [6, 6.9, 7.1], 0.01)
    for layout, (first, verdict) in itertools.product(LAYOUTS, ((2, "proved"), (np.inf, "unknown"))):
        costs = tabulation(said, COST, [0.5, 6, 6.9, 7.1], [first, 2, 0, 0, 0], layout, 4)
        assert found(said, fine, costs).verdict == verdict


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("what", ["cost", "step"])
def test_what_is_undefined_proves_nothing(layout, what):
    said = claim(lambda x, u, w: 7 + 0 * x, cost=ONE)
    fine, costs = (
        tabulation(said, kind, [6], value, layout) for kind, value in ((PROBABILITY, 0.01), (COST, 9))
    )
    assert found(said, fine, costs).verdict == "proved"
    if what == "cost":
        said = replace(said, cost=graph(lambda x, u: op("sqrt", x - 1.2), 1, 1))
    else:
        said = replace(said, step=graph(lambda x, u, w: 7 + 0 * op("sqrt", x - 1.2), 1, 1, 0))
        assert found(said, fine).verdict == "unknown"
    assert np.isinf(Sweep(said, IDLE, costs)(costs.values)[0])


def test_the_cost_is_that_of_the_clipped_action():
    said = claim(lambda x, u, w: 7 + 0 * x, cost=graph(lambda x, u: 9 - u, 1, 1))
    fine = tabulation(said, PROBABILITY, [6], 0.01)
    assert found(said, fine, tabulation(said, COST, [6], 1.01), policy(0, 20)).verdict == "proved"
    assert found(said, fine, tabulation(said, COST, [6], 0.99), policy(0, 20)).verdict == "unknown"


@pytest.mark.parametrize("horizon", [1, 2, 5, 40])
def test_a_horizon_for_reaching_counts_the_late_as_failing(horizon):
    said = drawing(horizon=horizon, probability=0.01)
    missed, cost = 1 - 2 / 3 * (1 - 0.75**horizon), 4 * (1 - 0.75**horizon)
    finding = found(said, *(exact_grid(said, kind, 0, sweeps=horizon) for kind in (PROBABILITY, COST)))
    assert missed <= finding.failure_bound <= missed + 1e-6 and cost <= finding.expected_cost <= cost + 1e-6
    assert missed <= found(said, chances(said, 0, "tree", sweeps=horizon)).failure_bound <= missed + 0.003


@pytest.mark.parametrize(("horizon", "sweeps"), [(1, 1), (7, 7), (7, 1), (7, 3)])
def test_a_horizon_for_safety(horizon, sweeps):
    said = drawing(kind=SAFETY, target=None, horizon=horizon, probability=0.01)
    rest = (
        (horizon - sweeps) / 12 * (11 / 12) ** (sweeps - 1)
    )  # the rise in the last sweep, for each later step
    bound = found(said, exact_grid(said, PROBABILITY, 0, sweeps=sweeps)).failure_bound
    assert bound >= 1 - (11 / 12) ** horizon
    assert bound == pytest.approx(1 - (11 / 12) ** sweeps + rest, abs=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arriving_for_certain_takes_enough_steps(layout):
    for horizon, verdict in ((2, "unknown"), (3, "proved")):
        said = claim(
            lambda x, u, w: x + 2.25 + w,
            Uniform(-0.01, 0.01),
            horizon=horizon,
            probability=1.0,
            saturate=True,
        )
        cells = tabulation(said, PROBABILITY, np.arange(1, 64) / 8, 0, layout, sweeps=horizon)
        assert found(said, cells).verdict == verdict


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("unsafe", [Box(1.5, 1.5), Box(2, 3), Box(7, 7), Ball(7, 1e-9)])
def test_no_cell_hides_a_failure(layout, unsafe):
    said = claim(lambda x, u, w: 7 + 0 * x, unsafe=unsafe)
    assert found(said, tabulation(said, PROBABILITY, [2, 6], 0.01, layout)).verdict == "unknown"


@pytest.mark.parametrize("saturate", [False, True])
def test_beyond_the_states_is_a_failure_or_their_face(saturate):
    said = claim(lambda x, u, w: w, Uniform(7, 9), saturate=saturate, probability=0.4)
    for value, verdict in ((0.499, "proved" if saturate else "unknown"), (0.501, "proved")):
        cells = tabulation(said, PROBABILITY, [6, 8 - 1e-9], value)
        assert found(replace(said, step=graph(lambda x, u, w: w - 1e-10, 1, 1, 1)), cells).verdict == verdict
    assert found(replace(said, unsafe=Box(8, 9), probability=0.6), cells).verdict == "unknown"


@pytest.mark.parametrize(
    "change",
    [
        {"values": np.array([-1e-9, 0.0])},
        {"values": np.array([np.nan, 0.0])},
        {"values": np.zeros(3)},
        {"kind": "steps"},
        {"kind": COST},
        {"sweeps": 0},
        {"sweeps": 4},
        {"sweeps": 1.0},
        {"reach": 0},
        {"cells": None},
        {"depths": np.zeros((2, 1), np.int8)},
        {"cells": Grid((np.array([0.5, 6, 8]),))},
    ],
)
def test_a_malformed_table_is_refused(change):
    said = drawing(horizon=3)
    with pytest.raises(InputError):
        found(said, replace(tabulation(said, PROBABILITY, [6], sweeps=3), **change))


@pytest.mark.parametrize("edges", [[0, 6, 5, 8], [0, 4, 4, 8], [0, np.nan, 8], [0], np.linspace(0, 8, 5000)])
def test_a_malformed_grid_is_refused(edges):
    with pytest.raises(InputError):
        Grid((np.array(edges, float),))


def test_each_claim_takes_only_its_own_rows():
    said = drawing()
    fine, by_cells = exact_grid(said, PROBABILITY, 0.34), Row(PROBABILITY, table([], [-0.5]))
    for wrong in (
        Proof(replace(said, kind=SAFETY, target=None), IDLE, (fine,)),
        Proof(replace(said, kind=STABILITY, probability=1.0), IDLE, (fine,)),
        Proof(said, IDLE, (fine,), cost=fine),
        Proof(replace(said, cost=None), IDLE, (fine,), cost=exact_grid(said, COST, 5)),
        proof(replace(said, horizon=9), by_cells),
        proof(replace(said, kind=SAFETY, target=None), by_cells),
        proof(said, Row(STAY, table([], [0]), 0.5)),
    ):
        with pytest.raises(InputError):
            verify(wrong)


def test_safety_for_ever_needs_a_closed_set_that_holds_the_starts():
    def safe(width, initial=Box(3.5, 4.5)):  # noqa: B008
        said = claim(lambda x, u, w: 4 + w, Uniform(-width, width), kind=SAFETY, target=None, initial=initial)
        return verify(proof(said, Row(STAY, table([3, 5], [1, 0, 1]), 0.5), edges=(3, 5)))

    assert (safe(0.9).verdict, safe(0.9).failure_bound) == ("proved", 0)
    assert safe(1.01).verdict == safe(0.9, Box(2.9, 4)).verdict == "unknown"


def slopes(step, noise=2, observe=lambda x, w: x):
    columns = additive.columns(claim(step, Gaussian([0] * noise, [1] * noise), observe=observe))
    return {j: column.c.ravel().tolist() for j, (_, column) in columns.items()}


def test_only_noise_with_a_constant_factor_is_additive():
    assert slopes(lambda x, u, w: op("sin", x) - op("div", 3 * (u + w[:1]), 4.0) + w[1:]) == {
        0: [-0.75],
        1: [1],
    }
    assert slopes(lambda x, u, w: x + op("neg", w[:1]) * 2 + x * w[1:]) == {0: [-2]}
    assert slopes(lambda x, u, w: x + w[:1] + w[1:], observe=lambda x, w: x + w[1:]) == {0: [1]}
    for other in (
        lambda x, u, w: w[:1] * w[1:],
        lambda x, u, w: w[:1] + op("square", w[:1] + w[1:]),
        lambda x, u, w: op("max", x + w[:1] + w[1:], 0.0),
        lambda x, u, w: op("div", w[:1], 3 + w[1:]),
        lambda x, u, w: op("div", w[:1] + w[1:], x),
    ):
        assert slopes(other) == {}


def below(noise, t):
    """P(noise less its middle < t), exactly."""
    if isinstance(noise, Gaussian):
        return (-t / arb(noise.std[0]) / arb(2).sqrt()).erfc() / 2
    z = (t / (arb(noise.high[0]) - arb(noise.low[0])) + 0.5).max(0).min(1)
    return z if isinstance(noise, Uniform) else 2 * z * z if z < 0.5 else 1 - 2 * (1 - z) * (1 - z)


@pytest.mark.parametrize("noise", [Gaussian(3, 0.3), Gaussian(0, 0.02), Uniform(1, 2.1), Triangular(-1, 0.3)])
@pytest.mark.parametrize("seed", range(3))
def test_smoothing_along_an_axis_bounds_the_exact_expectation(noise, seed):
    rng = np.random.default_rng(seed)
    edges = np.unique([0, 8, *rng.uniform(0, 8, 60)])
    values = [rng.random(63) ** 30, np.sort(10 ** rng.uniform(-25, 0, 63)), np.ones(63) / 3][seed]
    (stage,) = smoothing.stages(
        claim(lambda x, u, w: x - 0.7 * w, noise), Grid((edges,)), np.zeros(1), 9
    ).values()
    bounds = stage(values)
    for cell, m in itertools.chain(enumerate(edges), enumerate(edges, 1), [(0, -9.0), (62, 9.0)]):
        chances = [0, *(below(noise, (arb(edge) - arb(m)) / arb(0.7)) for edge in edges), 1]
        exact = sum(arb(value) * (b - a) for value, a, b in zip(values, chances, chances[1:], strict=False))
        assert not exact > bounds[cell]
        if seed == 1 and cell < 62 and m == edges[cell]:  # a rising table is worst at a cell's upper end
            assert bounds[cell] < 1.000001 * float(exact) + 1e-14


@pytest.mark.parametrize("noise", [Gaussian(0, 1), Uniform(-2, 2)])
@pytest.mark.parametrize("direction", [(0.3, 0.1), (-0.2, 0.4)])
def test_smoothing_aslant_bounds_a_fine_quadrature(noise, direction):
    rng, box = np.random.default_rng(0), Box([0, 0], [8, 8])
    grid = Grid(tuple(np.unique([0, 8, *rng.uniform(0, 8, 200)]) for _ in range(2)))
    step = graph(lambda x, u, w: x + op("mul", w, np.array(direction)), 2, 1, 1)
    flat = claim(lambda x, u, w: x, noise)
    said = replace(flat, step=step, observe=graph(lambda x, w: x, 2, 1), states=box, initial=box, target=box)
    (stage,) = smoothing.stages(said, grid, np.array([7]), 6).values()
    x, y = (np.append(edges, 9) for edges in grid.edges)
    values = 1.1 + np.sin(2 * x)[:, None] * np.cos(y)
    z = np.linspace(-6, 6, 4001) if isinstance(noise, Gaussian) else np.linspace(-2, 2, 4001)
    weights = np.exp(-z * z / 2) if isinstance(noise, Gaussian) else np.ones(len(z))
    bounds, gaps = stage(values), []
    for m in rng.uniform(-0.5, 8.5, (300, 2)):
        cells = [edges.searchsorted(m[i] + direction[i] * z) for i, edges in enumerate(grid.edges)]
        own = tuple(edges.searchsorted(m[i]) for i, edges in enumerate(grid.edges))
        gaps.append(bounds[own] - values[*cells] @ weights / weights.sum())
    assert min(gaps) > -1e-3 and np.median(gaps) < 0.15


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_grid_finds_the_largest_value_in_each_box(size):
    rng = np.random.default_rng(size)
    grid = Grid(tuple(np.arange(12.0) for _ in range(size)))
    values = rng.random((13,) * size)
    lo, hi = np.sort(rng.integers(-4, 28, (2, 500, size)) / 2, axis=0)
    for low, high, largest in zip(lo, hi, grid.finder(lo, hi)(values), strict=True):
        ranges = [
            sorted(np.clip([math.floor(a) + 1, math.ceil(b)], 0, 12)) for a, b in zip(low, high, strict=True)
        ]
        assert largest == values[tuple(slice(first, last + 1) for first, last in ranges)].max()
