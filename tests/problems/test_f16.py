import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from martlet.model.precision import float64
from martlet.problems import _f16

CHECK = json.loads(Path(__file__).with_name("f16_check.json").read_text())["check"]
STATES, COMMANDS, RATES = (
    np.array([row[key] for row in CHECK]) for key in ("state", "command", "derivative")
)

rates = jax.jit(jax.vmap(lambda x, command: jnp.array(_f16.derivative(x, command))))


@pytest.fixture(autouse=True, scope="module")
def precise():
    with float64():
        yield


def test_the_derivative_matches_the_twelve_check_values():
    assert RATES.shape == (12, 16)
    assert_allclose(rates(STATES, COMMANDS), RATES, rtol=1e-9, atol=0)


def test_a_step_is_classical_runge_kutta():
    k1 = rates(STATES, COMMANDS)
    k2 = rates(STATES + 0.025 * k1, COMMANDS)
    k3 = rates(STATES + 0.025 * k2, COMMANDS)
    k4 = rates(STATES + 0.05 * k3, COMMANDS)
    after = jax.jit(jax.vmap(lambda x, command: _f16.advance(x, command, 0.05)))(STATES, COMMANDS)
    assert_allclose(after, STATES + 0.05 / 6 * (k1 + 2 * k2 + 2 * k3 + k4), rtol=1e-10)


def test_the_series_give_the_sine_and_cosine_over_many_turns():
    angles = np.concatenate([np.linspace(-200, 200, 10_001), np.arange(-8, 9) * np.pi / 2])
    assert_allclose(_f16.sin_cos(angles), [np.sin(angles), np.cos(angles)], rtol=0, atol=1e-13)
