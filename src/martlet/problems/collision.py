"""The collision avoidance task of Badings, Koops, Junges and Jansen (CAV 2025)."""

import jax
import jax.numpy as jnp

import martlet as ml
from martlet.problems._parts import cube, mirrored, triangular


def step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
    a, b = jnp.array([0.0, 1.0]), jnp.array([0.0, -1.0])
    da, db = (jnp.minimum(jnp.linalg.norm(x - obstacle) / 0.3, 1) for obstacle in (a, b))
    return x + 0.2 * (db * (2 * da * u + (1 - da) * a) + (1 - db) * b) + 0.05 * w


problem = ml.Problem(
    ml.System(step, cube(1), cube(1), triangular(2), saturate=True, names=["x", "y"]),
    ml.ReachAvoid(
        initial=mirrored([0.9, -0.6], [1, 0.6]),
        target=cube(0.2),
        unsafe=mirrored([-0.3, 0.7], [0.3, 1]),
        probability=0.999999,
    ),
)
