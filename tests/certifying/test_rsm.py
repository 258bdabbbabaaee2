"""The stabilizing-policies paper's algorithm: its constants, its verifier, its loss and its verdicts."""

import json
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial import cKDTree

import martlet as ml
from martlet.certifying.rsm import loop, slopes
from martlet.certifying.rsm.candidate import Candidate, Condition
from martlet.certifying.rsm.mesh import discretise
from martlet.certifying.rsm.settings import Settings
from martlet.certifying.rsm.verifier import MeshVerifier
from martlet.driver import Driver
from martlet.learning import relu
from martlet.learning.reinforcement.method import Steps
from martlet.learning.reinforcement.pretraining import GAMMA, Occupancy
from martlet.learning.scene import Scene
from martlet.model.evaluator import weights_of
from martlet.model.precision import float64
from martlet.verbs.loading import as_problem

NOISE = ml.Uniform([-0.02], [0.02])


def line(step=lambda x, u, w: x + 0.25 * u + w, noise=NOISE, unit=1.0, **more):
    states, target = (ml.Box([-radius * unit], [radius * unit]) for radius in (0.5, 0.2))
    system = ml.System(step, states, ml.Box([-1], [1]), noise, saturate=True, **more)
    return ml.Problem(system, ml.Stability(target=target))


def layers(*pairs):
    return [(np.array(matrix, np.float32), np.array(bias, np.float32)) for matrix, bias in pairs]


def by_hand(gain):
    """π(x) = -gain x with L = 2 gain, and V(x) = softplus(4 |x|) with L = 8."""
    halves = ([[1], [-1]], [0, 0]), (np.eye(2), [0, 0])
    return Candidate(layers(*halves, ([[-gain, gain]], [0])), layers(*halves, ([[4, 4]], [0])))


@pytest.fixture(scope="module")
def condition():
    problem = line()
    with float64():
        yield Condition(Scene(problem, problem.claim, 0), problem.claim, 0.002, 1)


def test_the_pendulums_constant_counts_its_action_gain():
    """On states that span 1, the action's column of the Jacobian sums to 8.4 and x1's to 1.7875."""
    claim, small = as_problem("pendulum-stability", None).claim, ml.Box([-0.5] * 2, [0.5] * 2)
    assert slopes.measure(replace(claim, states=small, initial=small)).step == pytest.approx(8.4)
    assert slopes.measure(claim).step == pytest.approx(1.7875)  # they span 6, so the action counts 1.4


def test_constants_cover_the_sensor_and_the_noise_in_any_units():
    problem = line(
        lambda x, u, w: x + 250 * jnp.sin(8 * u) + 1000 * w,
        unit=1000,
        observe=lambda x, w: jnp.clip(x + 500 * w, -100, 100),
    )
    found = slopes.measure(problem.claim)
    np.testing.assert_allclose(np.hstack(found), [2, 5, 0.04, 0.1, 0, 200], rtol=1e-6, atol=1e-9)


def test_every_state_outside_the_target_is_near_the_mesh():
    claim = replace(as_problem("pendulum-stability", None).claim, target=ml.Ball([0, 0], 1))
    tau, points = discretise(claim, 0.05, np.random.default_rng(0))
    x = np.stack(np.meshgrid(*[np.linspace(-3, 3, 211)] * 2), axis=-1).reshape(-1, 2)
    distance = cKDTree(points / 6).query(x[np.hypot(*x.T) >= 1] / 6, p=1)[0]
    assert 0.9 * tau < distance.max() < tau and np.hypot(*points.T).min() > 0.7


def test_the_interval_bound_is_just_above_the_expectation(condition):
    x, w = np.array([[0.21], [-0.4]]), np.linspace(-0.02, 0.02, 2001)
    margin = 0.002 * 8 * (1 * (2 + 1) + 1)
    exact = np.logaddexp(4 * np.abs(0.75 * x + w), 0).mean(axis=1) - np.logaddexp(4 * np.abs(x[:, 0]), 0)
    above = MeshVerifier(condition).excess(by_hand(1), x) - (exact + margin)
    assert (above > 0).all() and (above < 4 * 0.04 / 16).all()


@pytest.mark.parametrize(
    ("gain", "passes"), [(1, True), (0.4, True), (0.35, False), (0.2, False), (0, False)]
)
def test_the_shortcuts_keep_the_verdicts_of_the_intervals(condition, gain, passes):
    verifier, candidate = MeshVerifier(condition), by_hand(gain)
    found = Driver(60).run(verifier, state=verifier.init(candidate))
    failing = set(np.flatnonzero(verifier.excess(candidate, condition.mesh.points) >= 0))
    assert set(found.violated) <= failing <= {*found.violated, *found.undecided}
    assert (not len(found.violated)) == (not failing) == passes


def test_the_loss_is_the_hinge_of_the_mean_plus_the_penalty(condition):
    candidate, x, w = by_hand(-2), np.array([[0.1], [0.3]]), np.array([0.02, -0.02])
    change = np.logaddexp(4 * (1.5 * x + w), 0).mean(axis=1) - np.logaddexp(4 * x[:, 0], 0)
    wanted = change.mean() + 0.002 * 8 * (4 + 2) + 1e-3 * (4 - 3)
    found = loop.Loop(condition, Settings(), candidate.policy).loss(
        candidate, x, np.tile(w, (2, 1)).T[..., None]
    )
    assert found == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("frozen", [0, 1])
def test_a_policy_changes_only_if_trainable_and_after_the_first_round(condition, frozen, monkeypatch):
    monkeypatch.setattr(loop, "UPDATES", 5)
    policy = condition.pretrainer.init().layers
    task = loop.Loop(condition, Settings(frozen=frozen), policy)
    first = task.step(task.step(task.init()))
    assert first.verifying is None and (first.additions[first.tested.violated] == 1).all()
    kept = [np.array_equal(state.candidate.policy[1][0], policy[1][0]) for state in (first, task.step(first))]
    assert kept == [True, bool(frozen)]


def test_pretraining_keeps_its_deviation_and_its_scaling(condition):
    trainer = condition.pretrainer
    before = trainer.init()
    after = trainer.step(before)
    assert np.exp(after.learner.networks.actor.log_std) == pytest.approx(0.5)
    assert after.learner.senses[1:3] == before.learner.senses[1:3]
    assert [int(jax.tree.leaves(adam)[0]) for adam in after.learner.optimisers] == [30 * 12, 10 * 12]
    policy = trainer.policy(after.layers)
    assert policy([0.4]) < 0 < policy([-0.4])
    assert relu.lipschitz(weights_of(policy.graph)) == pytest.approx(relu.lipschitz(after.layers))


def test_the_return_counts_discounted_steps_in_the_target():
    g, over = jnp.array([[1.0], [0], [0], [1]]), jnp.array([[False], [False], [True]])
    steps = Steps(jnp.ones_like(over), over, None, None, g, *[None] * 6)
    (returns,) = Occupancy().assess(steps, jnp.full((1, 4, 1), 9.0), (), None).targets
    np.testing.assert_allclose(returns[:, 0], [GAMMA + GAMMA**2, 1 + GAMMA, 1], rtol=1e-6)


def test_a_pass_is_handed_to_the_kernel(tmp_path):
    problem = line(lambda x, u, w: x + 250 * u + 1000 * w, unit=1000)
    result = ml.solve(problem, method="rsm:ppo=5,frozen=1,rounds=5", out=tmp_path)
    assert result.verdict == "proved" == ml.check(tmp_path, problem=problem).verdict
    saved = json.loads((tmp_path / "result.json").read_text())
    assert 0 < saved["paper_test_seconds"] < saved["seconds"] and saved["training_steps"] == 30_000
    assert 1 <= result.expected_steps_at([500]) <= result.expected_steps


def test_a_failed_test_says_where_and_saves_the_policy(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "UPDATES", 5)
    result = ml.solve(line(), method="rsm:ppo=0,rounds=1", out=tmp_path)
    assert (result.verdict, result.paper_test_seconds) == ("unknown", None)
    assert "paper's test has not passed" in result.reason and "such as (" in result.reason
    assert {path.name for path in tmp_path.iterdir()} == {
        "result.json",
        "policy.onnx",
        "report.html",
        "report.npz",
    }


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (line(lambda x, u, w: x + jnp.sign(u)), "`step` uses `sign`"),
        (line(lambda x, u, w: jnp.where(x > 0, x, u)), "`step` uses a comparison"),
        (line(observe=lambda x, w: jnp.round(x)), "`observe` uses `round`"),
        (line(lambda x, u, w: u + jnp.sqrt(x + 0.5)), "slope of `step` has no bound"),
        (line(lambda x, u, w: x + u + 0.01 * jnp.tanh(w), ml.Gaussian([0], [1])), "Gaussian"),
    ],
)
def test_equations_without_a_lipschitz_constant_are_refused(problem, message):
    with pytest.raises(ml.InputError, match=message):
        slopes.measure(problem.claim)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("linear", {"method": "rsm"}, "is for Stability"),
        ("swing-up", {"method": "rsm"}, "needs equations"),
        ("linear-stability", {"method": "rsm", "steps": 9}, "rsm:ppo="),
        ("linear-stability", {"method": "rsm:tau=1"}, "It has: ppo, mesh, frozen, rounds"),
        ("linear-stability", {"method": "rsm:ppo=1.5"}, "`ppo`.*whole number"),
        ("linear-stability", {"method": "rsm:rounds=0"}, "`rounds`.*at least 1"),
        ("linear-stability", {"method": "rsm:mesh=0"}, "`mesh`.*between 0 and 1"),
        ("linear-stability", {"method": "rsm:mesh=1e-320"}, "Set `mesh` to 0.000247 or more"),
    ],
)
def test_bad_requests_are_refused(name, options, message):
    with pytest.raises(ml.InputError, match=message):
        ml.solve(name, **options)
