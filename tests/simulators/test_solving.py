"""`solve` from end to end, on problems that take a few iterations."""

import csv
import json
from dataclasses import replace
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest

import martlet as ml
from martlet.driver import Driver
from martlet.learning.reinforcement.training import Trainer
from martlet.simulation.confidence import lower_bound

STEPS = {"gymnasium": 40_000, "mujoco": 80_000, "from_system": 330_000}
SEEN = np.random.default_rng(0).uniform(-2, 2, (200, 2)).astype(np.float32)


def effort(x, u):
    return u[0] ** 2


def exported(result):
    session = onnxruntime.InferenceSession(result.out / "policy.onnx")
    return session.run(None, {session.get_inputs()[0].name: SEEN})[0]


@pytest.fixture(scope="module")
def runs(line, tmp_path_factory):
    """One run for each back end, with the random streams that it opened."""
    found = {}

    def run(backend):
        if backend not in found:
            problem, streams = line.problem(line.simulator(backend, 0.8, 1.2), effort), []
            with pytest.MonkeyPatch.context() as patch:
                real = np.random.default_rng
                patch.setattr(np.random, "default_rng", lambda seed: streams.append(seed) or real(seed))
                result = ml.solve(problem, steps=STEPS[backend], out=tmp_path_factory.mktemp(backend))
            found[backend] = SimpleNamespace(problem=problem, result=result, streams=streams)
        return found[backend]

    return run


def test_it_is_validated_and_saved(runs, backend):
    result = runs(backend).result
    assert {path.name for path in result.out.iterdir()} == {
        "result.json",
        "policy.onnx",
        "curve.csv",
        "report.html",
        "report.npz",
    }
    saved = json.loads((result.out / "result.json").read_text())
    assert (saved["verdict"], saved["method"], saved["failure_bound"]) == ("validated", "rapcpo", None)
    estimate = saved["estimate"]
    assert estimate["probability_low"] == lower_bound(estimate["successes"], estimate["episodes"]) >= 0.9
    rows = list(csv.DictReader((result.out / "curve.csv").read_text().splitlines()))
    steps = [int(row["steps"]) for row in rows]
    assert steps == sorted(set(steps)) and steps[-1] == saved["training_steps"] <= STEPS[backend]
    assert all(0 <= float(row["success"]) <= 1 and float(row["cost"]) >= 0 for row in rows)
    np.testing.assert_allclose(exported(result), result.policy(SEEN), atol=1e-5)


def test_the_saved_policy_passes_a_test_of_its_own(runs, backend):
    run = runs(backend)
    again = ml.simulate(run.problem, run.result.out / "policy.onnx", episodes=1000)
    assert (again.verdict, again.policy_sha256) == ("validated", run.result.policy_sha256)
    assert again.estimate.mean_cost == pytest.approx(run.result.estimate.mean_cost, rel=0.05)


def test_cost_goes_down(runs):
    """Full speed costs 4.1 on average. The best is the even pace that arrives at the horizon, for 1.32."""
    assert 1.2 < runs("from_system").result.estimate.mean_cost_success < 2.2


def test_the_final_test_shares_no_random_stream(runs, backend):
    streams = {}
    for seed in runs(backend).streams:
        text = bytes(n for n in np.ravel(seed) if 97 <= n <= 122).decode()
        streams.setdefault(text[:5], []).append(np.random.default_rng(seed).integers(2**62))
    assert {"train", "scree", "choos"} < set(streams)
    final = streams.pop("testi")
    assert len(set(final)) == len(final)  # and so there is one test
    assert not set(final) & {first for firsts in streams.values() for first in firsts}


def test_a_seed_reproduces(runs):
    run = runs("gymnasium")
    again = ml.solve(run.problem, steps=STEPS["gymnasium"])
    assert (again.policy_sha256, again.estimate) == (run.result.policy_sha256, run.result.estimate)


def test_discrete_actions_and_an_outcome_without_a_target(line, tmp_path):
    class Gears(line.Env):
        action_space = gym.spaces.Discrete(3, start=-7)

        def step(self, action):
            assert -7 <= action <= -5
            return super().step([(1, -1, 0)[action + 7]])

    simulator = ml.Simulator(Gears, lambda seen, *_: "success" if seen[0] < 0.1 else None)
    result = ml.solve(line.problem(simulator, target=None), steps=40_000, out=tmp_path)
    assert result.verdict == "validated" and result.estimate.mean_cost is None
    assert result.policy([1, 0]) == -6 and set(exported(result).ravel()) <= {-7, -6, -5}
    assert (exported(result) == result.policy(SEEN)).all()


def test_an_impossible_problem_is_unknown(line, tmp_path):
    """Only the starts below 1.1, which are half of them, are near enough. Those above 1.7 are unsafe."""
    problem = line.problem(line.simulator("from_system", 0.3, 1.9), horizon=4)
    result = ml.solve(problem, steps=100_000, out=tmp_path)
    assert result.verdict == "unknown" and 0.3 < result.estimate.successes / result.estimate.episodes < 0.55
    assert f"{result.estimate.successes:,} of {result.estimate.episodes:,} fresh episodes" in result.reason
    assert "--steps" in result.reason and "--probability" in result.reason
    assert "starts that have already failed" in result.reason
    assert (tmp_path / "policy.onnx").exists()


def test_rapcpo_on_equations_ends_in_a_proof(desk, martlet):
    done = martlet("solve", "problem.py", "--method", "rapcpo", "--steps", 70_000, "--out", "run", "--json")
    assert (done.code, json.loads(done.out)["verdict"]) == (0, "proved")
    assert (desk / "run/curve.csv").exists()
    assert martlet("check", "run", "--problem", "problem.py", "--policy", "run/policy.onnx").code == 0


@pytest.mark.parametrize("method", ["ppo-beta", "saute:budget=8", "cppo", "respo", "rc-ppo"])
def test_each_baseline_learns(line, method, tmp_path):
    problem = line.problem(line.simulator("from_system", 0.8, 1.2), effort)
    result = ml.solve(problem, method=method, steps=100_000, out=tmp_path)
    assert (result.verdict, result.method) == ("validated", method)
    np.testing.assert_allclose(exported(result), result.policy(SEEN), atol=1e-5)


def test_a_time_out_saves_the_best_so_far(line, tmp_path, monkeypatch):
    """The clock jumps past the limit in the fifth iteration, which also spoils the latest actor."""
    clock, step = [0.0], Trainer.step

    def late(trainer, state):
        state = step(trainer, replace(state, screen_at=0))
        if state.iterations == 5:
            clock[0], state = 1000.0, replace(state, learner=trainer.init().learner)
        return state

    monkeypatch.setattr(Driver, "seconds", property(lambda _: clock[0]))
    monkeypatch.setattr(Trainer, "step", late)
    problem = line.problem(line.simulator("from_system", 0.8, 1.2), effort)
    result = ml.solve(problem, timeout=100, out=tmp_path)
    assert result.verdict == "unknown" and "time limit of 100 s" in result.reason
    assert json.loads((tmp_path / "result.json").read_text())["training_steps"] == 5 * 64 * 256
    assert ml.simulate(problem, tmp_path / "policy.onnx", episodes=200).verdict == "validated"


BREAKING = """\
import itertools

import gymnasium as gym
import numpy as np

import martlet as ml

steps = itertools.count()


class Breaking(gym.Wrapper):
    def step(self, action):
        seen, *rest = self.env.step(action)
        return (seen if next(steps) != 10_000 else {trouble}), *rest


simulator = ml.Simulator(lambda: Breaking(gym.make("MountainCarContinuous-v0").unwrapped))
problem = ml.Problem(simulator, ml.ReachAvoid(target=ml.Ball([0.5, 0], 0.1), probability=0.5, horizon=5))
"""


@pytest.mark.parametrize(
    ("trouble", "message"),
    [("1 / 0", "`step` raised ZeroDivisionError at problem.py:14"), ("seen * np.nan", "simulator gave NaN")],
)
def test_a_simulator_that_breaks_in_training_leaves_a_checkpoint(desk, martlet, trouble, message):
    (desk / "problem.py").write_text(BREAKING.format(trouble=trouble))
    done = martlet("solve", "problem.py", "--out", "run", "--json")
    assert (done.code, done.out, done.err.count("error:")) == (2, "", 1)
    assert message in done.err and "Traceback" not in done.err
    assert {path.name for path in (desk / "run").iterdir()} == {
        f"checkpoint.{kind}" for kind in ("onnx", "csv", "martlet")
    }
    assert len((desk / "run/checkpoint.csv").read_text().splitlines()) == 2
    assert np.isfinite(ml.load_policy(desk / "run/checkpoint.onnx")(SEEN)).all()
