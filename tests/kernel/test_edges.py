"""Cases in which one comparison, or one side of a condition, decides the answer."""

import math
from dataclasses import replace

import numpy as np
import pytest
from oracle import box_form
from proofs import IDLE, claim, constant, cuts, graph, network, op, table

from martlet.kernel import additive, certificates, forms, layers, rules, smoothing
from martlet.kernel.graph import Graph, Node
from martlet.kernel.grids import Grid
from martlet.kernel.inequality import PROBABILITY, STAY, STEPS, Inequality, Row
from martlet.kernel.noise import Gaussian, Uniform
from martlet.kernel.regions import Ball, Box, leaves
from martlet.kernel.tabulation import COST, LARGEST, Sweep, Tabulation

INF, NAN = np.inf, np.nan
STILL = claim(lambda x, u, w: x)
ONE = graph(lambda x, u: 1.0, 1, 1)


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


def box(lo, hi):
    return np.full((1, 1), float(lo)), np.full((1, 1), float(hi))


def rule(name, *sides):
    x = box_form(*zip(*sides, strict=True))
    return rules.RULES[name](*(x.take([i]) for i in range(len(sides))))


# Rules.


@pytest.mark.parametrize(
    ("name", "sides", "expected"),
    [
        ("mul", [(-INF, 0), (-1, 0)], (0, INF)),
        ("mul", [(0, INF), (-1, 0)], (-INF, 0)),
        ("mul", [(-1, 0), (0, INF)], (-INF, 0)),
        ("mul", [(NAN, NAN), (0, 0)], (NAN, NAN)),
        ("mul", [(0, 0), (NAN, NAN)], (NAN, NAN)),
        ("square", [(-2, -1)], (1, 4)),
        ("asin", [(-1, 1)], (-math.pi / 2, math.pi / 2)),
        ("select", [(-1, 0), (NAN, NAN), (3, 4)], (3, 4)),
        ("atan2", [(0, 1), (-1, 1)], (-math.pi, math.pi)),
        ("atan2", [(-1, 0), (-1, 1)], (-math.pi, math.pi)),
        ("atan2", [(-1, 1), (0, 1)], (-math.pi, math.pi)),
    ],
    ids=str,
)
def test_the_range_at_the_edge_of_a_case(name, sides, expected):
    y = rule(name, *sides)
    np.testing.assert_allclose([y.lo.item(), y.hi.item()], expected, rtol=1e-12)


@pytest.mark.parametrize(("name", "sides"), [("asin", (-1.5, 0)), ("asin", (0, 1.5))])
def test_a_domain_does_not_rest_on_numpy_s_nan(name, sides, monkeypatch):
    monkeypatch.setattr(np, "arcsin", np.arctan)
    assert np.isnan(rule(name, sides).lo)


def test_a_kink_at_the_end_of_a_range_costs_nothing():
    zero = forms.clamp(box_form([-1], [1]), 0.0, 0.0)
    assert rules.relu(zero).hi == 0 and rules._ramp(zero)[0] == 1
    assert rule("abs", (-1, 3)).G.item() == pytest.approx(1)
    for sides in ([(1, 2), (0, 1)], [(0, 1), (1, 2)]):
        assert rule("max", *sides).r == 0


@pytest.mark.parametrize("name", ["sigmoid", "atan"])
def test_a_curve_on_one_side_of_zero_bends_one_way(name):
    above, below = rule(name, (0, 0.1)), rule(name, (-0.1, 0))
    assert max(above.r, below.r) < 0.6 * rule(name, (-0.05, 0.05)).r


def test_a_table_answers_in_batches_as_it_does_at_once(monkeypatch):
    monkeypatch.setattr(certificates, "QUERIES", 1)
    turns = iter(range(100))
    monkeypatch.setattr(
        certificates, "require_time", lambda: next(turns)
    )  # an endless loop runs out of turns
    assert table([2], [3, 4])(box_form([[1], [5]], [[1], [5]])).hi.ravel().tolist() == [3, 4]
    assert table([2], [3, 4])(box_form([1], [1])).hi == 3


def test_a_point_on_a_cut_meets_both_cells():
    find = cuts([1]).finder(*box(1, 1))
    assert find(np.array([1.0, 0])) == find(np.array([0, 1.0])) == 1


def test_the_leaves_of_a_region():
    a, b, c = Box(0, 1), Box(1, 2), Ball(0, 1)
    assert leaves(a & ~(b | c)) == [a, b, c]


def layered(*ops):
    weights = np.ones((1, 1)), np.ones(1)
    return [Node(name, (i,), weights if name == "linear" else ()) for i, name in enumerate(ops)]


def test_a_stack_is_a_chain_of_layers_and_known_units_that_ends_in_a_layer():
    chain = layered("linear", "relu", "linear", "tanh", "linear", "relu")
    assert layers.stacks(Graph((1,), tuple(chain))) == {0: 4}
    assert layers.stacks(Graph((1,), tuple(layered("linear", "relu", "linear", "exp", "linear")))) == {}
    chain[2] = replace(chain[2], args=(0,))
    assert layers.stacks(Graph((1,), (*chain, Node("add", (2, 6))))) == {}


def test_a_stack_takes_no_boxes_at_all():
    x = box_form(np.zeros((0, 1)), np.zeros((0, 1)))
    assert layers.stack(x, layered("linear", "relu", "linear", "relu", "linear")).hi.shape == (1, 1, 0)


# Inequalities.


def test_outside_the_states_or_unsafe_is_a_failure_in_every_row():
    said = replace(STILL, unsafe=Box(7, 7.5))
    assert said.may_fail(box_form([9], [9]))
    assert Inequality(said, IDLE, Row(STAY, constant(0), 1.0)).may_fail(box_form([7], [7]))


def test_a_core_is_the_part_of_the_target_under_the_level():
    inequality = Inequality(STILL, IDLE, Row(STEPS, constant(0), 1.0, 1.0), Row(STAY, constant(0), 1.0))
    pieces = np.array([7.0, 1.0]).reshape(1, 2, 1)
    assert inequality.in_goal(forms.interval(pieces, pieces, 1)).ravel().tolist() == [True, False]
    shared = box_form([6.5], [7.5])._replace(lo=np.full((1, 1, 2), 6.5), hi=np.full((1, 1, 2), 7.5))
    assert inequality.in_goal(shared).tolist() == [[True, True]]


def test_an_unsafe_cell_is_exempt():
    assert Inequality(replace(STILL, unsafe=Box(3, 4)), IDLE, Row(PROBABILITY, constant(-1))).exempt(
        *box(3, 4)
    )


def test_the_bound_over_a_box():
    inequality = Inequality(STILL, IDLE, Row(STEPS, table([3], [1, 2]), 2.0, 1.0))
    assert inequality.upper(*box(4, 5)) == INF and inequality.values(*box(4, 5)) == 0


def margin(said, row):
    return (
        Inequality(said, IDLE, row).bounds(*box(1, 1), np.zeros((1, said.noise_size), np.int8)).margin.item()
    )


def test_w_is_one_at_a_failure_and_never_more():
    failing = claim(lambda x, u, w: 4.0, unsafe=Box(4, 4))
    assert margin(failing, Row(PROBABILITY, table([3], [-1, -9]))) == pytest.approx(math.e - 1)
    assert margin(claim(lambda x, u, w: 4.0), Row(PROBABILITY, table([3], [-1, 9]))) == pytest.approx(
        math.e - 1
    )


def test_a_successor_at_the_level_has_left():
    assert margin(claim(lambda x, u, w: 4.0, target=Box(0, 8)), Row(STAY, table([3], [0, 1]), 1.0)) > 0


def test_an_undefined_margin_is_infinite():
    undefined_there = network(lambda x: op("sqrt", 2 - x))
    assert margin(claim(lambda x, u, w: 4.0), Row(STEPS, undefined_there, 9.0, 1.0)) == INF


# Tabulations.


def test_a_layer_passes_on_the_noise_that_it_weighs():
    step = Graph((1, 1, 2), (Node("linear", (2,), (np.array([[3.0, 0.0]]), np.zeros(1))),))
    found = additive.columns(replace(claim(lambda x, u, w: x, Uniform([0, 0], [1, 1])), step=step))
    assert {j: axes.tolist() for j, (axes, _) in found.items()} == {0: [0], 1: []}


def test_only_noise_with_a_width_is_smoothed():
    def stages(noise):
        return smoothing.stages(claim(lambda x, u, w: x + w, noise), Grid((np.arange(9.0),)), np.zeros(1), 8)

    assert stages(Gaussian(1, 0)) == {}
    assert stages(Uniform(-1, 1))[0](1.0 * (np.arange(10) > 4))[4] == pytest.approx(0.5)


def test_smoothing_counts_near_edges_in_other_blocks():
    edges = np.linspace(0, 0.25, 3 * smoothing.BLOCK)
    smooth = smoothing._along(edges, 0, Uniform(0, 1), 1.0, 1.0, 8)
    assert smooth(np.append(np.zeros(len(edges)), 1))[:-1] == pytest.approx(0.25 + edges)


def sweep(said, kind, values, grid=False, edges=(3, 6), reach=8):
    cells = Grid((np.array([0.0, *edges, 8]),)) if grid else cuts(edges)
    depths = np.zeros((1 if grid else len(values), said.noise_size), np.int8)
    return Sweep(
        replace(said, cost=ONE), IDLE, Tabulation(kind, cells, depths, np.array(values, float), reach)
    )


def test_which_cells_are_covered():
    said = replace(STILL, unsafe=Box(0, 1))
    assert sweep(said, PROBABILITY, [0.5, 1, 0]).covered.tolist() == [True, False, False]
    assert sweep(said, PROBABILITY, [0.5, 0.5, 0], grid=True).covered.tolist() == [False, True, False]
    assert sweep(said, PROBABILITY, [1, 1, 1]).proved()[0].tolist() == [1, 1, 0]


def test_a_cost_that_is_too_large_to_sum_counts_as_infinite_and_needs_no_proof():
    values, broken = sweep(STILL, COST, [LARGEST, LARGEST, 0]).proved()
    assert values.tolist() == [INF, INF, 0] and not len(broken)


def test_a_successor_in_the_target_costs_no_more_whatever_its_cell():
    arriving = sweep(claim(lambda x, u, w: 7.0), COST, [5, 5], edges=(3,))
    assert arriving(arriving.table.values) == pytest.approx([1, 1])


def test_a_cost_beyond_a_grid_is_that_of_its_outermost_cell():
    leaving = sweep(claim(lambda x, u, w: -1.0), COST, [5, 2, 0], grid=True)
    assert leaving(leaving.table.values)[1] >= 6


def test_the_cost_row_follows_gaussian_tails():
    drawing = sweep(claim(lambda x, u, w: w, Gaussian(1, 0.1)), COST, [5, INF, 0], reach=2)
    assert drawing(drawing.table.values)[0] == INF


def test_an_undefined_cost_is_the_worst():
    said = replace(STILL, cost=graph(lambda x, u: op("sqrt", x - 1), 1, 1))
    assert Sweep(said, IDLE, sweep(STILL, COST, [1, 1, 0]).table).moves.fixed[0] == INF


def test_an_infinite_cost_that_stays_infinite_is_no_rise():
    values = np.array([1, INF, 0])
    assert sweep(STILL, COST, values).extended(values, values, 3) == pytest.approx(values)


def test_a_start_on_an_edge_needs_both_cells_but_a_box_that_ends_there_does_not():
    cells = sweep(STILL, PROBABILITY, [0, 0, 0])
    for region, met in ((Box(3, 3), [0, 1]), (Box(1, 1), [0]), (Box(1, 3), [0])):
        assert cells.meeting(region)[2].tolist() == met
