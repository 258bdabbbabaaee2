"""The inverted pendulum of Badings, Koops, Junges and Jansen (CAV 2025)."""

import jax
import jax.numpy as jnp

import martlet as ml
from martlet.problems._parts import cube, mirrored, triangular


def step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
    v = jnp.clip(0.9 * x[1] + 0.75 * jnp.sin(x[0]) + 8 * u[0] + 0.02 * w[0], -5, 5)
    return jnp.array([x[0] + 0.05 * v + 0.01 * w[1], v])


problem = ml.Problem(
    ml.System(step, cube(0.7), cube(1, 1), triangular(2), saturate=True, names=["angle", "rate"]),
    ml.ReachAvoid(
        initial=cube(0.3), target=cube(0.2), unsafe=mirrored([0.6, 0], [0.7, 0.7]), probability=0.999999
    ),
)
