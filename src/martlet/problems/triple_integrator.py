"""The triple integrator of Badings, Koops, Junges and Jansen (CAV 2025)."""

import jax
import jax.numpy as jnp

import martlet as ml
from martlet.problems._parts import cube, mirrored, triangular


def step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
    return jnp.array(
        [
            x[0] + 0.045 * x[1] + 0.35 * u[0] + 0.01 * w[0],
            x[1] + 0.045 * x[2] + 0.45 * u[0] + 0.01 * w[1],
            0.9 * x[2] + 0.5 * u[0] + 0.005 * w[2],
        ]
    )


problem = ml.Problem(
    ml.System(step, cube(1, 3), cube(1, 1), triangular(3)),
    ml.ReachAvoid(
        initial=mirrored([0.2, 0.2, -0.1], [0.25, 0.25, 0.1]),
        target=cube(0.2, 3),
        unsafe=mirrored([0.9, 0.9, 0], [1, 1, 1]),
        probability=0.999999,
    ),
)
