"""Whole runs of `verify` on systems whose probabilities and costs are known."""

import jax.numpy as jnp
import numpy as np
import pytest
from handmade import constant_policy
from scipy.stats import norm

import martlet as ml

IDLE, LINE = constant_policy(0), ml.Box([-10], [10])


def system(step, noise, states=LINE, **more):
    return ml.System(step, states, ml.Box([-1], [1]), noise, **more)


def one(x, u):
    return 1.0


def test_a_walk_between_barriers(tmp_path):
    """Steps of ±1 from about 3, to 0 or to 10: 7 in 10 fail, after 21 steps on average."""
    walk = system(lambda x, u, w: x + jnp.sign(w), ml.Uniform([-1], [1]), ml.Box([-1], [11]))
    spec = ml.ReachAvoid(
        initial=ml.Box([2.99], [3.01]),
        target=ml.Box([9.5], [11]),
        unsafe=ml.Box([-1], [0.5]),
        probability=0.2,
    )
    result = ml.verify(ml.Problem(walk, spec, cost=one), IDLE, out=tmp_path)
    assert result.verdict == "proved" and 0.7 <= result.failure_bound <= 0.8
    assert 21 <= result.expected_cost <= 1.25 * 21
    assert ml.check(tmp_path).expected_cost == result.expected_cost


def test_a_geometric_number_of_tries():
    """Each try arrives with probability 1/5 and fails with 1/20."""
    tries = system(lambda x, u, w: w, ml.Uniform([-10], [10]), saturate=True)
    regions = {"initial": ml.Box([0], [1]), "target": ml.Box([6], [10]), "unsafe": ml.Box([-10], [-9])}
    result = ml.verify(ml.Problem(tries, ml.ReachAvoid(**regions, probability=0.5), cost=one), IDLE)
    assert 0.2 <= result.failure_bound <= 0.3 and 4 <= result.expected_cost <= 4.6
    assert 4 <= result.expected_cost_at([-3]) <= 4.6 and result.expected_cost_at([7]) == 0

    spec, late = ml.ReachAvoid(**regions, probability=0.5, horizon=5), 1 - 0.8 * (1 - 0.75**5)
    best = ml.verify(ml.Problem(tries, spec), IDLE, probability="max")
    assert late <= best.failure_bound <= 1.03 * late and 0.98 * (1 - late) < best.probability < 1 - late
    assert "within 5 steps" in best.claim and repr(best.probability) in best.claim


def test_a_gaussian_tail_at_five_deviations_tightens_when_more_is_asked():
    jitter = system(lambda x, u, w: w, ml.Gaussian([0], [1]))
    spec = ml.Safety(initial=ml.Box([0], [1]), unsafe=ml.Box([5], [10]), horizon=10, probability=0.99)
    problem, truth = ml.Problem(jitter, spec), 1 - (1 - norm.sf(5)) ** 10
    loose, tight = (ml.verify(problem, IDLE, probability=p).failure_bound for p in (None, "max"))
    assert truth <= tight < loose and tight <= 1.03 * truth


def test_correlated_noise():
    """Both coordinates get the same draw, so x1 - x0 has only the smaller one's spread."""
    mixing, box = np.array([[1.0, 0], [1.0, 0.2]]), ml.Box([-8, -8], [8, 8])
    apart = ml.Sublevel(lambda x: 0.6 - (x[1] - x[0]))
    spec = ml.Safety(initial=ml.Box([0, 0], [0, 0]), unsafe=apart, horizon=1, probability=0.97)
    problem = ml.Problem(system(lambda x, u, w: mixing @ w, ml.Gaussian([0, 0], [1, 1]), box), spec)
    assert norm.sf(3) <= ml.verify(problem, constant_policy(0, 2)).failure_bound <= 0.03


def test_the_certified_region_follows_the_true_chance():
    """One step of x + w from x, between walls at ±3."""
    room = system(lambda x, u, w: x + w, ml.Gaussian([0], [0.5]), ml.Box([-3], [3]))
    spec = ml.Safety(initial=ml.Box([-1], [1]), horizon=1, probability=0.99)
    result, x = (
        ml.verify(ml.Problem(room, spec), IDLE, probability="max"),
        np.linspace(-2.9, 2.9, 59)[:, None],
    )
    truth = (norm.sf(2 * (3 - x)) + norm.sf(2 * (3 + x)))[:, 0]
    bounds = result.failure_bound_at(x)
    assert (truth <= bounds).all() and (bounds <= 1.3 * truth).all() and result.failure_bound_at([3.1]) == 1
    region, edge = result.certified_region(0.9), 3 - norm.isf(0.1) / 2
    assert [edge - 0.05] in region and [edge + 1e-3] not in region
    assert region.contains(x).tolist() == (bounds <= 0.1).tolist()
    lo, hi = region.boxes
    assert edge - 0.05 < hi.max() <= edge and -edge <= lo.min() < 0.05 - edge


def test_a_mass_that_stays_heavy_is_not_one_that_is_redrawn():
    """A lift holds 1.2 kg. A load that is drawn afresh averages out; one that stays at 1.5 kg sinks."""

    def lift(x, u, mass):
        return 0.9 * x + 1.2 / mass - 1

    def safety(system):
        return ml.Problem(system, ml.Safety(initial=ml.Box([0], [0.1]), horizon=30, probability=0.99))

    states = ml.Box([-1.5], [4])
    redrawn = system(lift, ml.Uniform([0.9], [1.5]), states)
    assert ml.verify(safety(redrawn), IDLE).verdict == "proved"

    def fixed(heaviest):
        return system(lambda x, u, w, p: lift(x, u, p), None, states, parameters=ml.Box([0.9], [heaviest]))

    assert ml.verify(safety(fixed(1.5)), IDLE).verdict == "refuted"
    light = ml.verify(safety(fixed(1.3)), IDLE)
    assert light.verdict == "proved" and "for all parameters in Box([0.9], [1.3])" in light.claim
    assert light.failure_bound_at([0.05]) == 0 and light.policy([0.05]).shape == (1,)
    assert light.failure_bound_at([[0.05, 1.0]]).tolist() == [0]


def test_safety_for_ever_with_a_risk_on_the_way():
    """From 5 it falls into a safe well at 0, unless the first draw throws it out."""
    well = system(
        lambda x, u, w: jnp.where(x > 4, 4 * w, 0.1 * w), ml.Uniform([-1], [1]), ml.Box([-3.2], [6])
    )
    spec = ml.Safety(initial=ml.Box([5], [5.5]), probability=0.85)
    result = ml.verify(ml.Problem(well, spec, cost=one), IDLE)
    assert result.verdict == "proved" and 0.1 <= result.failure_bound <= 0.15 and "for ever" in result.claim
    assert result.expected_cost is None and "never end" in result.notes[0]


def test_a_cost_that_has_no_bound_leaves_the_probability_proved():
    """Far to the left, where only Gaussian tails lead, nothing moves."""
    sticky = system(lambda x, u, w: jnp.where(x < -5, x, 2 + w), ml.Gaussian([0], [0.5]), saturate=True)
    spec = ml.ReachAvoid(initial=ml.Box([0], [0]), target=ml.Box([1], [10]), probability=0.99)
    result = ml.verify(ml.Problem(sticky, spec, cost=one), IDLE)
    assert (result.verdict, result.expected_cost) == ("proved", None)
    assert "but the cost is not" in result.notes[0]


@pytest.mark.parametrize(
    ("spec", "cost", "words"),
    [
        (ml.Safety(initial=ml.Box([0], [1]), probability=0.9), None, "Safety with a `horizon`"),
        (ml.Safety(initial=ml.Box([0], [1]), probability=1, horizon=5), None, "a probability below 1"),
        (
            ml.Safety(initial=ml.Box([0], [1]), probability=0.9, horizon=5),
            lambda x, u: u[0] ** 2 - 1e-9,
            "negative",
        ),
        (
            ml.ReachAvoid(initial=ml.Box([0], [1]), target=ml.Box([9], [10]), probability=0.9, horizon=3),
            None,
            "fewer than 9",
        ),
    ],
)
def test_what_no_policy_can_do_is_refused(spec, cost, words):
    with pytest.raises(ml.InputError, match=words):
        ml.solve(ml.Problem(system(lambda x, u, w: x + u + w, ml.Gaussian([0], [0.01])), spec, cost))
