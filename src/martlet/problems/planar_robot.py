"""The planar robot of Badings, Koops, Junges and Jansen (CAV 2025)."""

from math import inf

import jax
import jax.numpy as jnp

import martlet as ml
from martlet.problems._parts import cube, triangular


def step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
    speed, heading = x[2] + 0.4 * u[0], jnp.pi * u[1]
    return jnp.append(x[:2] + 0.2 * speed * jnp.array([jnp.cos(heading), jnp.sin(heading)]) + 0.01 * w, speed)


def area(left: float, right: float, bottom: float, top: float) -> ml.Box:
    return ml.Box([left, bottom, -inf], [right, top, inf])


problem = ml.Problem(
    ml.System(step, cube(1, 3), cube(1), triangular(2), saturate=True),
    ml.ReachAvoid(
        initial=ml.Box([0.4, -0.8, -0.1], [0.6, -0.6, 0.1]),
        target=area(-1, -0.6, 0.6, 1),
        unsafe=area(-1, -0.8, -1, 0)
        | area(-0.1, 1, 0.8, 1)
        | area(0.8, 1, 0, 0.8)
        | area(-0.4, 0, -0.4, 0.1),
        probability=0.999999,
    ),
)
