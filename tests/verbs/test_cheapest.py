"""`solve` with a cost, and `frontier`."""

import csv
import json
from pathlib import Path

import jax.numpy as jnp
import pytest
from handmade import edited

import martlet as ml

THERMOSTAT = Path(__file__).parents[2] / "examples/thermostat.py"


def test_the_shortcut_is_taken_when_its_risk_is_allowed(tmp_path):
    result = ml.solve("shortcut", probability=0.95, out=tmp_path)
    estimate = result.estimate
    assert result.verdict == "proved" and estimate.mean_cost <= 33.5
    assert estimate.mean_cost < result.expected_cost <= 1.2 * estimate.mean_cost
    assert result.failure_bound <= 3 * (1 - estimate.successes / estimate.episodes)
    assert result.failure_bound_at([0.5, 0]) < 1e-6 and result.failure_bound_at([0, 0.1]) == 1
    checked = ml.check(tmp_path, problem="shortcut", probability=0.95)
    assert (checked.claim, checked.expected_cost) == (result.claim, result.expected_cost)


def test_gradients_lower_the_cost_where_a_grid_is_too_large():
    """Only the first of four states matters. At 1 + 4 u² a step, the best u is 0.5, which costs 60 in all."""
    box = ml.Box([-2] * 4, [2] * 4)
    system = ml.System(lambda x, u, w: jnp.append(x[0] + 0.1 * u[0], 0.5 * x[1:]), box, ml.Box([-1], [1]))
    far = [2] * 3
    spec = ml.ReachAvoid(
        initial=ml.Box([-1.5, 0, 0, 0], [-1.45, 0.1, 0.1, 0.1]),
        target=ml.Box([0, -2, -2, -2], [0.5, *far]),
        probability=0.99,
    )
    result = ml.solve(ml.Problem(system, spec, cost=lambda x, u: 1 + 4 * u[0] ** 2))
    assert 59 <= result.estimate.mean_cost <= 66  # at full speed it would be 75
    assert result.estimate.mean_cost < result.expected_cost < 1.4 * result.estimate.mean_cost


def test_a_frontier_trades_cost_for_probability(martlet, tmp_path):
    code, out, _ = martlet(
        "frontier", THERMOSTAT, "--probability", "0.999999,0.5", "--out", tmp_path, "--json"
    )
    risky, safe = json.loads(out)
    assert code == 0 and (risky["probability"], safe["probability"]) == (0.5, 0.999999)
    assert risky["mean_cost"] < safe["mean_cost"] < safe["expected_cost"] and safe["failure_bound"] <= 1e-6
    rows = list(csv.DictReader((tmp_path / "frontier.csv").read_text().splitlines()))
    assert [float(row["expected_cost"]) for row in rows] == [risky["expected_cost"], safe["expected_cost"]]
    assert (tmp_path / "frontier.png").read_bytes().startswith(b"\x89PNG")
    assert ml.check(tmp_path / rows[1]["folder"]).verdict == "proved"
    assert "already holds frontier.csv" in martlet("frontier", THERMOSTAT, "--out", tmp_path).err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["frontier", "free.py"], "needs a cost"),
        (["frontier", "problem.py", "--probability", "0.9,high"], "takes numbers"),
        (["frontier", "problem.py", "--probability", "1.5"], "must be a number in (0, 1]"),
        (["solve", "problem.py", "--probability", "most"], "or max"),
        (["solve", "swing-up", "--probability", "max"], "with equations"),
        (["solve", THERMOSTAT, "--certificate", "neural"], "takes a table"),
    ],
)
def test_bad_input(martlet, desk, arguments, words):
    (desk / "free.py").write_text(edited({", cost=lambda x, u: u[0] ** 2": ""}))
    code, _, err = martlet(*arguments)
    assert code == 2 and words in err and not (desk / "martlet-runs").exists()
