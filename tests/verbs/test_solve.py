"""The whole job, on true claims."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import martlet as ml
from martlet.kernel import archive
from martlet.kernel.certificates import Network, Table

EXAMPLES = [Path(__file__).parents[2] / f"examples/{name}.py" for name in ("boat", "oscillator", "pendulum")]
PROVABLE = "linear-stability", "pendulum-stability", "linear", "linear-hard", "pendulum", "collision"


def kinds(folder):
    return {type(each.row.certificate) for each in archive.read(folder / "proof.martlet").obligations}


def assert_proved(result, problem, folder):
    assert result.verdict == "proved", result.reason
    assert result.estimate.successes >= (1 - 3 * result.failure_bound) * result.estimate.episodes - 3 * (
        result.failure_bound > 1e-5
    )
    checked = ml.check(folder, problem=problem, policy=folder / "policy.onnx")
    for field in ("verdict", "claim", "policy_sha256", "failure_bound", "expected_steps", "expected_cost"):
        assert getattr(checked, field) == getattr(result, field)


@pytest.mark.parametrize("name", PROVABLE)
def test_a_built_in_problem_is_proved_with_a_neural_certificate(name, tmp_path):
    result = ml.solve(name, out=tmp_path, certificate="neural")
    assert_proved(result, name, tmp_path)
    assert kinds(tmp_path) == {Network}
    if name.endswith("stability"):
        assert result.failure_bound == 0 and result.expected_steps > 1
    else:
        assert 0 < result.failure_bound <= 1e-6 and result.expected_steps is None


@pytest.mark.parametrize("name", ["collision", "linear-stability"])
def test_a_built_in_problem_is_proved_with_a_table(name, tmp_path):
    assert_proved(ml.solve(name, out=tmp_path, certificate="table"), name, tmp_path)
    assert kinds(tmp_path) == {Table}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_proved_and_its_policy_runs_elsewhere(path, tmp_path):
    result = ml.solve(path, out=tmp_path)
    assert_proved(result, path, tmp_path)
    claim = archive.read(tmp_path / "proof.martlet").claim
    size = claim.observe.size
    seen = np.random.default_rng(0).uniform(claim.states.low[:size], claim.states.high[:size], (500, size))
    (actions,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(
        None, {"observation": seen.astype("f")}
    )
    assert np.ptp(actions) > 0.5 * np.ptp([claim.actions.low, claim.actions.high])
    np.testing.assert_allclose(actions, result.policy(seen), atol=1e-4 * claim.actions.high.max())


def test_certainty_without_noise_comes_with_a_true_bound_on_the_steps():
    system = ml.System(lambda x, u, w: x + 0.1 * u, ml.Box([-1], [1]), ml.Box([-1], [1]))
    spec = ml.ReachAvoid(initial=ml.Box([0.8], [0.8]), target=ml.Box([-0.05], [0.05]), probability=1)
    result = ml.solve(ml.Problem(system, spec))
    assert (result.verdict, result.failure_bound) == ("proved", 0)
    assert result.expected_steps >= 8  # at full speed


def test_a_system_written_with_matrices():
    a, b = np.array([[1, 0.1], [0, 0.9]]), np.array([[0], [0.2]])
    system = ml.System(lambda x, u, w: a @ x + b @ u, ml.Box([-2, -2], [2, 2]), ml.Box([-1], [1]))
    spec = ml.ReachAvoid(initial=ml.Box([0.5, 0], [0.6, 0.1]), target=ml.Ball([0, 0], 0.3), probability=0.9)
    assert ml.solve(ml.Problem(system, spec)).verdict == "proved"


def test_a_relay_gives_no_gradient_and_is_solved_all_the_same():
    def step(x, u, w):
        return x + 0.1 * jnp.where(jnp.abs(u) > 0.5, jnp.sign(u), 0.0) + w

    system = ml.System(step, ml.Box([-1], [1]), ml.Box([-1], [1]), ml.Uniform([-0.01], [0.01]))
    spec = ml.ReachAvoid(initial=ml.Box([0.7], [0.8]), target=ml.Box([-0.1], [0.1]), probability=0.999999)
    assert ml.solve(ml.Problem(system, spec)).verdict == "proved"


def test_the_cost_is_measured_and_bounded():
    system = ml.System(lambda x, u, w: x - 0.25, ml.Box([-1], [1]), ml.Box([-1], [1]))
    spec = ml.ReachAvoid(initial=ml.Box([0.8], [0.9]), target=ml.Box([-0.1], [0.2]), probability=0.9)
    result = ml.solve(ml.Problem(system, spec, cost=lambda x, u: 2.0), certificate="table")
    assert (result.verdict, result.estimate.mean_cost) == ("proved", 6.0) and 6 < result.expected_cost < 6.1
