"""The inverted pendulum of Ansaripour and others (CAV 2025), clipped once, after the noise."""

import jax
import jax.numpy as jnp

import martlet as ml
from martlet.problems._parts import cube, triangular


def step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
    v = jnp.clip(0.9 * x[1] + 0.75 * jnp.sin(x[0]) + 8 * u[0], -5, 5)
    return jnp.array([x[0] + 0.05 * v + 0.005 * w[0], v + 0.002 * w[1]])


problem = ml.Problem(
    ml.System(step, cube(3), cube(1, 1), triangular(2), saturate=True, names=["angle", "rate"]),
    ml.Stability(target=cube(0.2)),
)
