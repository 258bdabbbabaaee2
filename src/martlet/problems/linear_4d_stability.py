"""Two copies of the linear system, as in NeuralStoc (Ansaripour et al., CAV 2025)."""

import jax
import jax.numpy as jnp

import martlet as ml
from martlet.problems._parts import cube, triangular


def step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
    p, v = x[:2], x[2:]
    return jnp.concatenate([p + 0.045 * v + 0.45 * u + 0.01 * w, 0.9 * v + 0.5 * u])


problem = ml.Problem(
    ml.System(step, cube(1.5, 4), cube(1), triangular(2), saturate=True), ml.Stability(target=cube(0.2, 4))
)
