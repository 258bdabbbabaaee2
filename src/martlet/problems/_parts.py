"""What several built-in problems share."""

from typing import Any

import jax
import jax.numpy as jnp

import martlet as ml


def cube(radius: float, size: int = 2) -> ml.Box:
    return ml.Box([-radius] * size, [radius] * size)


def mirrored(low: list[float], high: list[float]) -> Any:
    """A box and its image through the origin."""
    return ml.Box(low, high) | ml.Box([-side for side in high], [-side for side in low])


def triangular(size: int) -> ml.Triangular:
    return ml.Triangular([-1] * size, [1] * size)


def linear_step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
    return jnp.array(
        [x[0] + 0.045 * x[1] + 0.45 * u[0] + 0.01 * w[0], 0.9 * x[1] + 0.5 * u[0] + 0.005 * w[1]]
    )


def linear_system(radius: float, saturate: bool) -> ml.System:
    return ml.System(
        linear_step, cube(radius), cube(1, 1), triangular(2), saturate, names=["position", "velocity"]
    )
