"""Proof files that were written earlier still open, and give the bounds that they gave then."""

from pathlib import Path

import pytest

import martlet as ml

FOLDER = Path(__file__).parents[1] / "fixtures"
BOUNDS = {  # failure, steps, cost
    "early-probability": (0.08, None, None),
    "early-stability": (0, 60, None),
    "probability-table": (0.08, None, None),
    "probability-network": (0.05027, None, None),
    "steps": (0, 60, None),
    "stability": (0, 60, None),
    "safety-core": (0, None, None),
    "safety-risk": (0.006738, None, None),
    "grid": (0.3445, None, 6.064),
    "grid-aslant": (0.2070, None, 281.1),
    "tree": (0.3439, None, 4.131),
    "horizon-tree": (0.4605, None, 3.347),
    "horizon-safety": (0.5297, None, 8),
    "parameters": (0.0002441, None, 63.01),
}


@pytest.mark.parametrize("name", BOUNDS)
def test_a_stored_proof_is_accepted(name):
    result = ml.check(FOLDER / f"{name}.martlet")
    assert result.verdict == "proved"
    found = result.failure_bound, result.expected_steps, result.expected_cost
    assert [bound and float(f"{bound:.4g}") for bound in found] == list(BOUNDS[name])
