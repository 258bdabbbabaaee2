"""A wall with a gap. Through the gap is cheap and risky; round the wall is dear and safe."""

import jax
import jax.numpy as jnp

import martlet as ml
from martlet.problems._parts import cube, mirrored


def step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
    return x + 0.1 * u + w


problem = ml.Problem(
    ml.System(step, cube(1), cube(1), ml.Gaussian([0, 0], [0.03, 0.03]), saturate=True, names=["x", "y"]),
    ml.ReachAvoid(
        initial=ml.Box([-0.9, -0.05], [-0.8, 0.05]),
        target=ml.Box([0.7, -0.2], [1, 0.2]),
        unsafe=mirrored([-0.1, 0.08], [0.1, 0.6]),
        probability=0.999,
    ),
    cost=lambda x, u: 1 + jnp.sum(u**2),
)
