"""`verify` on policies whose fate is known."""

import csv
import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import martlet as ml
from martlet.formats import onnx_writer
from martlet.kernel.limits import LIMITS
from martlet.model.builder import Builder
from martlet.problems import linear, linear_stability

LINE, TARGET = ml.Box([-1], [1]), ml.Box([-0.1], [0.1])
OUTSIDE = Path(__file__).parents[3] / "shared" / "policies"


def on_a_line(step=lambda x, u, w: x + 0.1 * u + w, noise=0.01, probability=0.999999, **system):
    system = ml.System(step, LINE, LINE, ml.Uniform([-noise], [noise]), **system)
    return ml.Problem(
        system, ml.ReachAvoid(initial=ml.Box([0.7], [0.8]), target=TARGET, probability=probability)
    )


def gain(*row, offset=0.0):
    return lambda x: jnp.array([row]) @ x + offset


def test_a_gain_is_proved_unchanged_with_probability_one(tmp_path):
    result = ml.verify(on_a_line(), gain(-2.0), out=tmp_path, repair=True)
    assert (result.verdict, result.failure_bound, result.policy_changed, result.change) == (
        "proved",
        0,
        False,
        None,
    )
    assert 8 <= result.expected_steps < 20 and result.estimate.successes == 10_000
    assert result.policy([[0.25], [0.75]]).tolist() == [[-0.5], [-1]]
    assert ml.check(tmp_path, problem=on_a_line(), policy=gain(-2.0)).verdict == "proved"
    assert ml.check(tmp_path, policy=gain(-2.1)).verdict == "unknown"


def test_a_neural_certificate_leaves_the_weights_alone(tmp_path):
    result = ml.verify(linear.problem, gain(-1.5, -0.5), certificate="neural", out=tmp_path)
    assert result.verdict == "proved" and 0 < result.failure_bound <= 1e-6
    assert ml.check(tmp_path, policy=gain(-1.5, -0.5)).verdict == "proved"


def test_stability_is_proved_by_table():
    result = ml.verify(linear_stability.problem, gain(-1.5, -0.5), certificate="table")
    assert result.verdict == "proved" and "in the end stays there" in result.claim


def test_a_policy_on_cosine_and_sine_is_proved_through_observe():
    problem = on_a_line(observe=lambda x, w: jnp.concatenate([jnp.cos(x), jnp.sin(x)]))
    assert ml.verify(problem, gain(0.0, -2.0)).verdict == "proved"


def test_a_real_risk_is_bounded_from_the_right_side():
    """One step, which fails for 2% of the noise."""
    problem = on_a_line(lambda x, u, w: jnp.where(w > 0.96, 2.0, 0 * u), noise=1, probability=0.97)
    result = ml.verify(problem, gain(1.0))
    assert result.verdict == "proved" and 0.02 <= result.failure_bound <= 0.03


def test_a_sliver_of_failing_starts_that_rollouts_miss_is_found_by_the_table_and_refuted(tmp_path):
    problem = on_a_line(lambda x, u, w: jnp.where(jnp.abs(x - 0.7321) < 2e-7, 2.0, 0 * u))
    result = ml.verify(problem, gain(1.0), out=tmp_path, certificate="table")
    assert (result.verdict, result.estimate.successes) == ("refuted", 10_000)
    with open(tmp_path / "failures.csv") as file:
        assert float(next(csv.DictReader(file))["x0"]) == pytest.approx(0.7321, abs=2e-7)


def test_a_policy_that_crosses_the_target_and_fails_later_is_refuted_before_any_search():
    problem = ml.Problem(on_a_line().system, ml.Stability(target=TARGET, initial=ml.Box([0.7], [0.8])))
    phases = set()
    result = ml.verify(problem, gain(0.0, offset=-0.5), progress=lambda status: phases.add(status.phase))
    assert result.verdict == "refuted" and "proving by table" not in phases


def test_a_run_that_is_cut_off_before_the_search_says_so():
    result = ml.verify(on_a_line(), gain(-2.0), timeout=1e-3)
    assert (result.verdict, result.estimate.episodes) == (
        "unknown",
        0,
    ) and "before the search" in result.reason


def test_hovering_is_reported_with_its_share_and_place_and_no_search():
    phases = set()
    result = ml.verify(
        on_a_line(noise=0.001), gain(-2.0, offset=1.0), progress=lambda status: phases.add(status.phase)
    )
    assert result.verdict == "unknown" and "100.0% of" in result.reason
    assert float(result.reason.split("near (")[1].split(")")[0]) == pytest.approx(0.5, abs=0.005)
    assert phases == {"tracing the equations", "simulating"}


def test_repair_changes_little_and_says_so(tmp_path):
    given = gain(-2.0, offset=0.26)  # it settles at 0.13, just short of the target
    result = ml.verify(on_a_line(noise=0.001), given, repair=True, out=tmp_path)
    saved = json.loads((tmp_path / "result.json").read_text())
    assert (saved["verdict"], saved["policy_changed"], saved["change"]["given_verdict"]) == (
        "proved",
        True,
        "unknown",
    )
    x = np.linspace(0.1, 0.8, 200)[:, None]
    largest = np.abs(result.policy(x) - np.clip(0.26 - 2 * x, -1, 1)).max() / 2
    assert 0.03 < largest < 0.2 and result.change.largest == pytest.approx(largest, rel=0.1)
    assert "not for the one given" in result.claim and "was changed" in result.notes[0]
    assert ml.check(tmp_path, policy=tmp_path / "policy.onnx").verdict == "proved"


def test_a_repair_that_fails_hands_back_the_given_policy(tmp_path):
    problem = on_a_line(lambda x, u, w: 1.5 * x + 0.01 * u)
    plain, repaired = (ml.verify(problem, gain(-1.0), repair=repair, timeout=4) for repair in (False, True))
    assert (repaired.verdict, repaired.policy_changed) == ("refuted", False)
    assert repaired.policy_sha256 == plain.policy_sha256 and "No repair was proved" in repaired.notes[-1]


def test_the_command_proves_and_refutes(martlet, desk):
    assert martlet("verify", "problem.py", "--policy", "left.onnx", "--out", "good").code == 0
    assert martlet("check", "good", "--policy", "left.onnx", "--problem", "problem.py").code == 0
    code, out, _ = martlet("verify", "problem.py", "--policy", "right.onnx", "--out", "bad", "--json")
    assert (code, json.loads(out)["verdict"]) == (1, "refuted")
    assert sorted(path.name for path in (desk / "bad").iterdir()) == [
        "failures.csv",
        "policy.onnx",
        "report.html",
        "report.npz",
        "result.json",
    ]


def test_what_cannot_be_verified_is_refused_by_name(tmp_path):
    b = Builder(1)
    choosing = ml.Policy(b.graph(b.argmax(b.linear(np.array([[1.0], [-1.0]]), b.inputs[0]))))
    (tmp_path / "choosing.onnx").write_bytes(onnx_writer.dumps(choosing))
    for words, problem, policy, options in (
        ("discrete actions", on_a_line(), tmp_path / "choosing.onnx", {}),
        ("only a Simulator", "swing-up", gain(1.0), {}),
        ("has none", on_a_line(), jnp.sin, {"repair": True}),
        ("not float32", on_a_line(), ml.Policy(b.graph(b.linear(np.array([[-2.1]]), b.inputs[0]))), {}),
        ("one of auto, neural, table", on_a_line(), jnp.sin, {"certificate": "mesh"}),
    ):
        with pytest.raises(ml.InputError, match=words):
            ml.verify(problem, policy, **options)


@pytest.mark.skipif(not OUTSIDE.is_dir(), reason="needs policies from outside the project")
def test_a_deep_policy_from_outside_is_proved():
    assert ml.verify("pendulum", OUTSIDE / "pendulum.sac.seed1.steps100000.onnx").verdict == "proved"


def test_a_certificate_that_outgrows_the_kernel_ends_as_unknown(monkeypatch):
    monkeypatch.setitem(LIMITS, "links in a table", 10)
    result = ml.verify(on_a_line(), gain(-1.0), certificate="table")
    assert result.verdict == "unknown" and "links in a table, and the limit is 10" in result.reason
