"""The search on claims that are false or only just true. It runs for a count of steps, never by the clock."""

import pickle
from math import erfc, sqrt

import jax.numpy as jnp
import pytest

import martlet as ml
from martlet.certifying.search import Search
from martlet.kernel import archive
from martlet.learning.scene import Scene
from martlet.learning.through_dynamics import ThroughDynamics
from martlet.model.precision import float64
from martlet.problems import linear, pendulum

LINE = ml.Box([-1], [1])


def start(problem, certificate="auto", seed=0):
    claim = problem.claim
    return Search(ThroughDynamics(Scene(problem, claim, seed)), claim, certificate)


def run(problem, steps, certificate="auto"):
    with float64():
        search = start(problem, certificate)
        state = search.init()
        for _ in range(steps):
            if not search.done(state):
                state = search.step(state)
    return state


def on_a_line(step):
    spec = ml.ReachAvoid(initial=ml.Box([0.8], [0.9]), target=ml.Box([-0.1], [0.1]), probability=0.5)
    return ml.Problem(ml.System(step, LINE, LINE), spec)


FALSE = {
    "no policy stays in the target": ml.Problem(
        pendulum.problem.system, ml.Stability(target=pendulum.problem.spec.target)
    ),
    "standing still": on_a_line(lambda x, u, w: x),
    "leaving the states": on_a_line(lambda x, u, w: 1.5 * x + 0.01 * u),
    "NaN on the way": on_a_line(lambda x, u, w: x - 0.05 + 0.01 * u + 0 * jnp.sqrt(jnp.abs(x - 0.4) - 0.1)),
}


@pytest.mark.parametrize("name", FALSE)
def test_a_false_claim_gets_no_proof_and_no_bound(name):
    state = run(FALSE[name], 25)
    assert (state.finding.verdict, state.finding.failure_bound) == ("unknown", None)
    assert state.best.faults > 0


def test_nan_on_a_sliver_that_no_rollout_meets_blocks_the_proof_there():
    state = run(on_a_line(lambda x, u, w: jnp.where(jnp.abs(x - 0.85) < 1e-9, jnp.nan, x + 0.1 * u)), 80)
    assert state.best.faults == 0
    assert (state.finding.verdict, state.finding.failure_bound) == ("unknown", None)
    assert state.stuck[1] == pytest.approx([0.85], abs=1e-4)


def one_jump(noise):
    """From -10 to w: below 1 is the target, and from 1 on is unsafe."""
    system = ml.System(lambda x, u, w: w, ml.Box([-11], [11]), LINE, noise)
    regions = {"initial": ml.Box([-10], [-10]), "target": ml.Box([-9], [1]), "unsafe": ml.Box([1], [11])}
    return ml.Problem(system, ml.ReachAvoid(**regions, probability=0.5))


def tries():
    """Each step succeeds with probability 0.3, fails with 0.02, or changes nothing."""
    system = ml.System(
        lambda x, u, w: jnp.where(w < 0.3, 0.9, jnp.where(w > 0.98, -0.9, 0.0)),
        LINE,
        LINE,
        ml.Uniform([0], [1]),
    )
    regions = {"initial": ml.Box([0], [0]), "target": ml.Box([0.5], [1]), "unsafe": ml.Box([-1], [-0.5])}
    return ml.Problem(system, ml.ReachAvoid(**regions, probability=0.5))


KNOWN = {
    "uniform": (one_jump(ml.Uniform([-8], [2])), 0.1),
    "triangular": (one_jump(ml.Triangular([-2], [2])), 0.125),
    "gaussian": (one_jump(ml.Gaussian([0], [0.5])), erfc(2 / sqrt(2)) / 2),
    "repeated tries": (tries(), 0.02 / 0.32),
}


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_probability_is_proved_just_below_the_truth_and_not_just_above(name):
    problem, failure = KNOWN[name]
    below = run(problem.asking(1 - 1.1 * failure), 200, "table").finding
    assert below.verdict == "proved" and failure <= below.failure_bound <= 1.1 * failure
    above = run(problem.asking(1 - 0.999 * failure), 50, "table").finding
    assert above.verdict == "unknown" and failure <= above.failure_bound < 2 * failure


def test_a_neural_certificate_is_not_proved_just_above_the_truth():
    problem, failure = KNOWN["uniform"]
    finding = run(problem.asking(1 - 0.999 * failure), 30, "neural").finding
    assert finding.verdict == "unknown" and (finding.failure_bound or 1) >= failure


def test_a_search_that_is_saved_after_every_step_and_resumed_by_another_gives_the_same_proof():
    with float64():
        first, second = start(linear.problem), start(linear.problem)
        direct, resumed = first.init(), second.init()
        while not first.done(direct):
            direct = first.step(direct)
            resumed = pickle.loads(pickle.dumps((first if resumed.neural else second).step(resumed)))
    assert archive.dumps(resumed.proof) == archive.dumps(direct.proof)
