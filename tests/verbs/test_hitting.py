"""Bounds on the steps from a given state."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from proofs import halving, policy, risky

import martlet as ml
from martlet.kernel import archive


@pytest.fixture
def checked(tmp_path):
    def check(proof, **options):
        (tmp_path / "proof.martlet").write_bytes(archive.dumps(proof))
        return ml.check(tmp_path, **options)

    return check


def test_the_bounds_are_the_certificate_over_its_stage(checked):
    """V = |x - 7| falls by 0.1 a step, the core is V < 0.55, and V < 6.25 is covered."""
    result = checked(halving())
    starts = {1.5: 55, 4: 30, 6.2: 8, 7.3: 0, 0.6: np.inf, 0.25: np.inf, 8.5: np.inf}
    rows, steps = np.array([list(starts)]).T, np.array(list(starts.values()))
    assert (result.expected_steps_at(rows) >= steps).all()
    np.testing.assert_allclose(result.expected_steps_at(rows), steps)
    np.testing.assert_allclose(result.tail_bound_at(rows, 40), [1, 0.75, 0.2, 0, 1, 1, 1])
    assert isinstance(result.expected_steps_at([4]), float) and isinstance(
        result.tail_bound_at([4], 9), float
    )
    assert result.expected_steps_at(np.empty((0, 1))).shape == (0,)


@pytest.mark.parametrize("state", [4, [1, 2], [np.nan], "four", None, [[1], [2, 3]]])
def test_a_bad_state_is_refused(checked, state):
    with pytest.raises(ml.InputError, match="a state of 1 finite"):
        checked(halving()).expected_steps_at(state)


@pytest.mark.parametrize("steps", [0, -1, np.nan, np.inf, "9"])
def test_a_bad_number_of_steps_is_refused(checked, steps):
    with pytest.raises(ml.InputError, match="`steps` must be a positive"):
        checked(halving()).tail_bound_at([4], steps)


def test_only_an_accepted_proof_of_steps_gives_bounds(checked):
    false, other = replace(halving(), policy=policy(0, 0)), ml.Policy(policy(1, 0))
    for result in (checked(risky()), checked(false), checked(halving(), policy=other)):
        with pytest.raises(ml.InputError, match="no proved bound"):
            result.expected_steps_at([1.5])


def test_the_bounds_need_no_jax(checked, tmp_path):
    checked(halving())
    code = "import sys, martlet; martlet.check('.').tail_bound_at([4], 50); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
