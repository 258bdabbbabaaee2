"""Files that are well formed, and made to pass for proofs of something false."""

from dataclasses import replace

import numpy as np
import pytest
from proofs import IDLE, above, claim, contents, cuts, graph, op, proof, table, zipped

import martlet as ml
from martlet.kernel import archive
from martlet.kernel.claim import SAFETY, STABILITY
from martlet.kernel.graph import Graph, Node
from martlet.kernel.grids import Grid
from martlet.kernel.inequality import PROBABILITY, STAY, STEPS, Row
from martlet.kernel.proof import Proof, verify
from martlet.kernel.regions import Level
from martlet.kernel.tabulation import Tabulation

INF = np.inf


@pytest.fixture
def check(tmp_path):
    def checking(data):
        (tmp_path / "proof.martlet").write_bytes(archive.dumps(data) if isinstance(data, Proof) else data)
        return ml.check(tmp_path)

    return checking


def on_grid(said, *edges):
    grid = Grid(tuple(np.array(side, float) for side in edges))
    depths = np.zeros((1, said.noise_size), np.int8)
    return Proof(
        said, IDLE, (Tabulation(PROBABILITY, grid, depths, np.zeros(np.prod(grid.shape)), sweeps=1),)
    )


def test_a_grid_in_place_of_the_starts_does_not_hide_some_of_them(check):
    starts, unsafe = ml.Box(3.5, 4.5) | ml.Box(7, 8), ml.Box(7, 8)
    said = claim(lambda x, u, w: 4 + 0 * x, kind=SAFETY, target=None, initial=starts, unsafe=unsafe)
    honest = proof(said, Row(STAY, table([3, 5], [1, 0, 1]), 0.5), edges=(3, 5))
    assert check(honest).verdict == "unknown"
    for judge in (check, verify):
        with pytest.raises(ml.InputError, match="`starts` of a Proof"):
            judge(replace(honest, starts=Grid((np.array([3.5, 4.5]),))))


def test_a_row_does_not_pass_for_a_table(check):
    row = Row(PROBABILITY, table([], [-9]))
    with pytest.raises(ml.InputError, match="`obligations` of a Proof"):
        check(Proof(claim(lambda x, u, w: x), IDLE, (row,), cuts()))


@pytest.mark.parametrize("where", ["step", "observe"])
def test_a_zero_weight_does_not_hide_that_noise_makes_a_value_undefined(where):
    """0 sqrt(w) is undefined for a third of the noise, though not in its middle."""

    def hidden(w):
        return type(w)(w.builder, w.builder.linear([[0.0]], op("sqrt", w).wires))

    step = (lambda x, u, w: 7 + 0.1 * w + hidden(w)) if where == "step" else (lambda x, u, w: 7 + 0.1 * w)
    observe = (lambda x, w: x + hidden(w)) if where == "observe" else (lambda x, w: x)
    said = claim(step, ml.Uniform(-1, 2), observe=observe, horizon=1)
    assert verify(on_grid(said, [0, 6, 7.04, 7.06, 8])).failure_bound >= 1 / 3


def test_distances_that_overflow_do_not_pass_for_long_ones(check):
    """The unsafe region is 4 deviations from the mean, but their difference is no float."""
    fields = {"kind": SAFETY, "target": None, "horizon": 1, "saturate": True, "probability": 1 - 1e-12}
    said = claim(lambda x, u, w: w, ml.Gaussian(-1e308, 5e307), unsafe=ml.Box(1e308, INF), **fields)
    edges = [-1.7e308, -1.01e308, -0.99e308, 0.99e308, 1.7e308]
    document, members = contents(archive.dumps(on_grid(said, edges)))
    for side, value in (("low", edges[0]), ("high", edges[-1])):
        document["proof"]["claim"]["states"][side]["values"] = [value]
    with pytest.raises(ml.InputError, match="states are unbounded"):
        check(zipped(document, members))


def test_a_ball_whose_sides_overflow_reaches_outside_the_states():
    with pytest.raises(ml.InputError, match="reaches outside"):
        claim(lambda x, u, w: x, initial=ml.Ball(1e308, 1e308))


def with_parameter(**changes):
    """x' = 7, with a parameter in [1, 2]."""
    keep = Node("const", (), (np.array([7.0]),)), Node("gather", (3, 0), (np.array([0, 2]),))
    fields = {
        "step": Graph((2, 1, 0), keep),
        "observe": graph(lambda x, w: x[:1], 2, 0),
        "states": ml.Box([0, 1], [8, 2]),
        "initial": ml.Box([1, -INF], [2, INF]),
        "target": ml.Box([6, -INF], [8, INF]),
        "saturate": True,
        "horizon": 1,
        "parameters": 1,
    }
    return on_grid(replace(claim(lambda x, u, w: x), **fields | changes), [0, 6, 8], [1, 2])


@pytest.mark.parametrize(
    "change",
    [
        {"step": graph(lambda x, u, w: x * 0 + np.array([7, 1.5]), 2, 1, 0)},
        {"observe": graph(lambda x, w: x[1:], 2, 0)},
        {"cost": graph(lambda x, u: x[:1] * x[1:], 2, 1)},
        {"initial": ml.Box([1, -INF], [2, INF]) & Level(graph(lambda x: x[1:] - 1.1, 2))},
        {"initial": ml.Box([1, 1], [2, 1.1])},
        {"initial": ml.Ball([1.5, 1.5], 0.1)},
        {"unsafe": ~ml.Box([-INF, 0], [INF, 1.9]) & ml.Box([-2, -INF], [-1, INF])},
    ],
)
def test_only_true_parameters_are_claimed_for_all_their_values(check, change):
    assert "for all parameters in Box([1.0], [2.0])" in check(with_parameter()).claim
    assert check(with_parameter(parameters=0, **change)).verdict == "proved"
    with pytest.raises(ml.InputError, match="the parameters change, or"):
        check(with_parameter(**change))


def test_a_constant_region_does_not_let_one_cell_answer_for_all():
    """The target is everything and the core is [0, 1]. From the starts, the next state is unsafe."""
    said = claim(
        lambda x, u, w: above(x, 2, 7.5, 0.5),
        kind=STABILITY,
        probability=1.0,
        initial=ml.Box(0.25, 0.5) | ml.Box(4, 5),
        target=Level(graph(lambda x: -1.0, 1)),
        unsafe=ml.Box(7, 8),
    )
    rows = Row(STAY, table([1], [0, 1]), 0.5), Row(STEPS, table([], [1]), 2.0, 1.0)
    assert verify(proof(said, *rows, edges=(0.9, 1))).verdict == "unknown"
