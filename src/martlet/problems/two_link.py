"""The two-link arm of NeuralStoc (Ansaripour et al., CAV 2025), at a far higher probability."""

import jax
import jax.numpy as jnp
import numpy as np

import martlet as ml
from martlet.problems._parts import cube, triangular

LIMITS = np.array([0.35, 0.35, 0.3, 0.3])


def step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
    q, r = x[:2], x[2:]
    c, s = jnp.cos(q[0] - q[1]), jnp.sin(q[0] - q[1])
    inertia = jnp.array([[0.101, 0.0005 * c], [0.0005 * c, 0.1005]])
    coriolis = jnp.array([[0, 0.0005 * r[1] * s], [-0.0005 * r[0] * s, 0]])
    gravity = np.array([0.0981, 0.04905]) * jnp.sin(q)
    r = 0.7 * r + 0.01 * jnp.linalg.solve(inertia, jnp.clip(gravity - coriolis @ q, -1.2, 1.2) + 2 * u)
    return jnp.concatenate([q + 0.01 * r + 0.001 * w, r])


problem = ml.Problem(
    ml.System(step, ml.Box(-LIMITS, LIMITS), cube(1), triangular(2)),
    ml.ReachAvoid(initial=cube(0.2, 4), target=cube(0.1, 4), probability=0.999999),
)
