"""Linear gains with quadratic certificates."""

import jax.numpy as jnp
import numpy as np
import pytest

import martlet as ml
from martlet.certifying.quadratic import QuadraticProver
from martlet.driver import complete
from martlet.kernel.proof import verify
from martlet.learning import regulator
from martlet.learning.scene import Scene
from martlet.model.precision import float64

REST, UNIT = np.array([300.0, 0.0]), np.array([10.0, 0.01])
BOUNDED, GAUSSIAN = ml.Uniform([-0.01], [0.01]), ml.Gaussian([0], [0.005])


def about(radius):
    return ml.Box(REST - radius * UNIT, REST + radius * UNIT)


def attempt(spec, noise, drift=0.0):
    """An unstable system that needs u = 0.3 to rest, in mixed units."""

    def step(x, u, w):
        a, b = (x - REST) / UNIT
        return REST + UNIT * jnp.array(
            [a + 0.3 * b + drift, b + 0.3 * (jnp.sin(a) + 3 * (u[0] - 0.3)) + w[0]]
        )

    problem = ml.Problem(ml.System(step, about(1), ml.Box([-1], [1]), noise), spec)
    with float64():
        return complete(QuadraticProver(Scene(problem, problem.claim, 0), problem.claim)).proof


@pytest.fixture(autouse=True)
def hasty(monkeypatch):
    monkeypatch.setattr(regulator, "TRIES", 100)


@pytest.mark.parametrize(
    ("spec", "noise", "rows"),
    [
        (ml.Stability(initial=about(0.3), target=about(0.2)), BOUNDED, ["stay", "steps"]),
        (ml.Safety(initial=about(0.3), probability=1), BOUNDED, ["stay"]),
        (ml.ReachAvoid(initial=about(0.3), target=about(0.2), probability=0.999), GAUSSIAN, ["probability"]),
    ],
)
def test_each_kind_of_claim_is_proved(spec, noise, rows):
    proof = attempt(spec, noise)
    assert verify(proof).verdict == "proved" and [each.row.kind for each in proof.obligations] == rows
    assert ml.Policy(proof.policy)(REST) == pytest.approx([0.3], abs=0.05)


def test_it_gives_up_where_nothing_rests_in_the_target():
    assert attempt(ml.Stability(initial=about(0.3), target=about(0.2)), BOUNDED, drift=0.15) is None
