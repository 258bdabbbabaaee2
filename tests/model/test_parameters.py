"""The kernel recognises the parameters of a lifted problem, whatever the problem is made of."""

import jax.numpy as jnp
import numpy as np
import pytest

import martlet as ml
from martlet.kernel import constants
from martlet.model.parameters import lifted

GAIN = np.array([[0.9, 0.1], [0.0, 0.8]])
OUTSIDE = ~(ml.Box([-2, -2], [0, 2]) | ml.Box([0, -1], [2, 1])) | ml.Sublevel(lambda x: 3.9 - x @ x)


@pytest.mark.parametrize(
    "spec",
    [
        ml.Stability(target=ml.Ball([0, 0], 0.5, 1)),
        ml.Safety(initial=ml.Ball([0, 0], 0.1), unsafe=OUTSIDE, probability=0.9),
    ],
)
def test_lifted_parameters_are_constants(spec):
    system = ml.System(
        lambda x, u, w, p: GAIN @ x + p[0] * p[1] * u / p[2] + w,
        ml.Box([-2, -2], [2, 2]),
        ml.Box([-1], [1]),
        ml.Uniform([0, 0], [0.1, 0.1]),
        observe=lambda x, w: jnp.append(jnp.cos(x), GAIN @ x + w),
        parameters=ml.Box([1, 2, 3], [2, 2, 4]),
    )
    claim = lifted(ml.Problem(system, spec, lambda x, u: x @ GAIN @ x + u[0] ** 2)).claim
    claim.require_constant_parameters()
    assert constants.origins(claim.step, 2).tolist() == [constants.MIXED, constants.MIXED, 0, 1]
