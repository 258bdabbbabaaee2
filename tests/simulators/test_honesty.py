"""`validated` is wrong no more often than its confidence allows."""

import jax.numpy as jnp
import pytest
from handmade import constant_policy
from scipy.stats import binom

import martlet as ml
from martlet.driver import complete
from martlet.model.precision import float64
from martlet.simulation.census import Census
from martlet.simulation.confidence import lower_bound, planned_test
from martlet.simulation.rollouts import Rollouts

ASKED, REPEATS = 0.9, 1000


@pytest.fixture(scope="module")
def passes():
    """Counts the final tests passed by the action u, which succeeds with probability u exactly.

    The start and the noise both decide. Misses take longer, so a census that left out the unfinished
    episodes would flatter the policy.
    """

    def step(x, u, w):
        return jnp.array([x[0], jnp.where(x[1] == 0, jnp.where((x[0] + w[0]) % 1 < u[0], 1, -1), x[1])])

    system = ml.System(step, ml.Box([0, -2], [1, 2]), ml.Box([0], [1]), noise=ml.Uniform([0], [0.3]))
    spec = ml.ReachAvoid(target=ml.Box([0, 0.5], [1, 2]), probability=ASKED, horizon=6)
    problem = ml.Problem(ml.Simulator.from_system(system, ml.Box([0, 0], [1, 0])), spec)
    rollouts, test = Rollouts(problem, constant_policy(0, 2).graph), planned_test(ASKED, 400, 5000)

    def count(truth, repeats):
        policy, starts = constant_policy(truth, 2), rollouts.plant.starts
        with float64():
            counts = [
                complete(Census(rollouts, policy, starts, test.episodes, 6, (seed, *b"testing")))
                for seed in range(repeats)
            ]
        assert {each.episodes for each in counts} == {test.episodes}
        mean = sum(each.successes for each in counts) / (repeats * test.episodes)
        assert mean == pytest.approx(truth, abs=4 * (0.1 / repeats / test.episodes) ** 0.5)
        passed = sum(lower_bound(each.successes, each.episodes) >= ASKED for each in counts)
        print(f"truth {truth}: {passed} of {repeats} tests of {test.episodes} episodes passed")
        return passed

    return count


def test_a_policy_just_below_the_probability_is_seldom_validated(passes):
    assert passes(ASKED - 1e-4, REPEATS) <= binom.ppf(0.99, REPEATS, 0.01)


def test_a_policy_clearly_above_it_is_mostly_validated(passes):
    assert passes(0.94, 200) >= 190
