"""`simulate` on systems whose odds are known exactly."""

import csv
import dataclasses
import signal

import jax.numpy as jnp
import pytest
from handmade import constant_policy

import martlet as ml
from martlet.simulation.confidence import lower_bound

STATES, TARGET = ml.Box([-10], [10]), ml.Box([-1], [0])
FIVE = ml.Box([5], [5])


def walk(x, u, w):
    return x + u


def coin(failure):
    """One step to the target, or with probability failure(x) out of the states."""
    return lambda x, u, w: jnp.where(w < failure(x), 99.0, -0.5)


def system(step, **options):
    return ml.System(step, STATES, ml.Box([-1], [1]), ml.Uniform([0], [1]), **options)


def problem(step, cost=None, saturate=False, **spec):
    spec = {"initial": FIVE, "target": TARGET, "probability": 0.9, **spec}
    return ml.Problem(system(step, saturate=saturate), ml.ReachAvoid(**spec), cost)


def simulate(problem, action=-1, **options):
    return ml.simulate(problem, constant_policy(action), **{"episodes": 200, **options})


@pytest.mark.parametrize(("asked", "verdict"), [(0.78, "validated"), (0.8, "unknown"), (0.82, "refuted")])
def test_below_at_and_above_the_truth(asked, verdict):
    result = simulate(problem(coin(lambda x: 0.2)), probability=asked, episodes=20_000)
    found = result.estimate
    assert (result.verdict, found.episodes, found.confidence) == (verdict, 20_000, 0.99)
    assert found.successes / found.episodes == pytest.approx(0.8, abs=0.01)
    assert found.probability_low == lower_bound(found.successes, found.episodes)
    assert found.mean_cost is None and result.failure_bound is None


@pytest.mark.parametrize(("episodes", "verdict"), [(43, "unknown"), (44, "validated")])
def test_validation_starts_exactly_where_the_bound_meets_the_probability(episodes, verdict):
    result = simulate(problem(walk), episodes=episodes)  # 0.9^43 > 0.01 > 0.9^44
    assert (result.verdict, result.estimate.successes) == (verdict, episodes)
    assert verdict == "validated" or "at least 44 episodes" in result.reason


def test_a_seed_gives_one_result():
    first, again, other = (simulate(problem(coin(lambda x: 0.5)), seed=seed) for seed in (1, 1, 2))
    assert (first.estimate, first.reason) == (again.estimate, again.reason)
    assert first.estimate != other.estimate


@pytest.mark.parametrize("bad", [lambda x: x >= 6, lambda x: abs(x - 5.2) < 0.01], ids=["edge", "inside"])
def test_one_bad_start_refutes_a_policy_that_is_good_on_average(tmp_path, bad):
    result = simulate(
        problem(coin(lambda x: 0.5 * bad(x)), initial=ml.Box([4], [6])), episodes=5000, out=tmp_path
    )
    assert result.estimate.probability_low > 0.9
    assert result.verdict == "refuted" and result.claim.startswith("From the start")
    with (tmp_path / "failures.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["episode"], row["step"]) for row in rows[:3]] == [("0", "0"), ("0", "1"), ("1", "0")]
    assert all(bad(float(row["x0"])) if row["step"] == "0" else row["x0"] == "99.0" for row in rows)


def test_the_worst_of_many_honest_starts_refutes_nothing():
    assert simulate(problem(coin(lambda x: 0.1), initial=ml.Box([4], [6]))).verdict == "unknown"


def test_one_failure_refutes_probability_one():
    result = simulate(problem(coin(lambda x: 2e-4), initial=ml.Box([4], [6]), probability=1), episodes=1)
    assert (result.verdict, result.estimate.successes) == ("refuted", 1)


def test_an_episode_cut_off_is_neither_a_success_nor_a_failure():
    result = simulate(problem(walk), max_steps=4)
    assert (result.verdict, result.estimate.successes) == ("unknown", 0)
    assert "still running after 4 steps, one at (1)" in result.reason


@pytest.mark.parametrize(("horizon", "verdict"), [(4, "refuted"), (5, "validated")])
def test_a_horizon_counts_steps(horizon, verdict):
    result = simulate(problem(walk, horizon=horizon), max_steps=1)
    assert result.verdict == verdict and f"within {horizon} steps" in result.claim


def test_stability_is_never_validated():
    stable = ml.Problem(system(lambda x, u, w: x / 2 - 0.25), ml.Stability(target=TARGET))
    result = simulate(stable, max_steps=50)
    assert (result.verdict, result.estimate.successes) == ("unknown", 200)
    assert "never establish stability" in result.reason


def test_stability_is_refuted_by_a_failure_after_the_target():
    result = simulate(ml.Problem(system(walk), ml.Stability(target=TARGET, initial=FIVE)))
    assert result.verdict == "refuted" and "from (5) to (-11)" in result.reason


@pytest.mark.parametrize(
    ("step", "spec", "end"),
    [
        (walk, {"unsafe": ml.Box([-3], [0])}, "0"),
        (walk, {"unsafe": ml.Ball([2.5], 0.5)}, "3"),
        (lambda x, u, w: x - u, {}, "11"),
        (lambda x, u, w: x + u + 0 * jnp.sqrt(x - 3), {"saturate": True}, "nan"),
    ],
    ids=["unsafe beats target", "regions are closed", "leaving the states", "NaN"],
)
def test_failures(step, spec, end):
    result = simulate(problem(step, **spec))
    assert (result.verdict, result.estimate.successes) == ("refuted", 0)
    assert f"from (5) to ({end})" in result.reason


def test_saturation_keeps_the_state_in():
    assert (
        simulate(problem(lambda x, u, w: x + 50, saturate=True, target=ml.Box([9], [10]))).verdict
        == "validated"
    )


def test_cost_is_summed_over_clipped_actions_until_the_episode_ends():
    starts = ml.Box([2], [2]) | ml.Box([7], [7])  # 2 + 1 to the target, or 7 into the unsafe region
    found = simulate(
        problem(walk, lambda x, u: x[0] * u[0] ** 2 * (x[0] > 0), initial=starts, unsafe=ml.Box([6], [6])), -3
    ).estimate
    won = found.successes / found.episodes
    assert 0.35 < won < 0.65 and found.mean_cost_success == 3
    assert found.mean_cost == pytest.approx(3 * won + 7 * (1 - won))


def test_a_start_in_the_target_has_arrived():
    found = simulate(problem(coin(lambda x: 1), lambda x, u: 1.0, initial=TARGET)).estimate
    assert (found.successes, found.mean_cost) == (200, 0)


def test_the_policy_sees_the_observation():
    seeing = dataclasses.replace(problem(walk), system=system(walk, observe=lambda x, w: jnp.append(x, w)))
    assert ml.simulate(seeing, constant_policy(-1, observations=2), episodes=100).verdict == "validated"


@pytest.mark.parametrize(("wall", "noted"), [(2.3, True), (7.3, False)])
def test_stepping_over_a_thin_wall_is_noted(wall, noted):
    result = simulate(problem(walk, unsafe=ml.Box([wall], [wall])))
    assert result.verdict == "validated"
    assert ["near (2.3)" in note for note in result.notes] == [True] * noted


def test_a_test_that_was_cut_short_validates_nothing():
    def interrupt(status):
        if status.phase == "simulating":
            signal.raise_signal(signal.SIGINT)

    result = simulate(problem(walk), episodes=5000, progress=interrupt)
    assert 0 < result.estimate.episodes < 5000 and result.estimate.probability_low > 0.9
    assert result.verdict == "unknown" and "interrupted" in result.reason and "--timeout" not in result.reason
