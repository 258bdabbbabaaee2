"""The drone of Badings, Koops, Junges and Jansen (CAV 2025), also with a third axis like the second."""

from math import inf

import jax
import jax.numpy as jnp
import numpy as np

import martlet as ml
from martlet.problems._parts import cube, triangular


def drone(axes: int) -> ml.Problem:
    """The state is a position and a velocity for each axis in turn."""
    friction, free = np.array([0.02, 0.01, 0.01][:axes]), [inf] * (2 * axes - 3)

    def step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
        p, v = x[::2], x[1::2]
        wind = jnp.append(0.0, 0.1 * jnp.sin(jnp.pi * p[:-1]))
        after = p + 0.5 * v + 0.125 * u, v + 0.5 * (u - friction * v**3 - wind) + 0.01 * w
        return jnp.stack(after, axis=1).ravel()

    def area(left: float, right: float, near: float, far: float) -> ml.Box:
        return ml.Box([left, -inf, near, *np.negative(free)], [right, inf, far, *free])

    low, high = [-0.45, -0.1, -0.45, 0.25, -0.45, -0.1], [-0.35, 0.1, -0.35, 0.35, -0.35, 0.1]
    return ml.Problem(
        ml.System(step, cube(0.5, 2 * axes), cube(0.5, axes), triangular(axes), saturate=True),
        ml.ReachAvoid(
            initial=ml.Box(low[: 2 * axes], high[: 2 * axes]),
            target=ml.Box([0.3, -inf] * axes, [0.5, inf] * axes),
            unsafe=area(0.2, 0.5, -0.5, -0.3) | area(0, 0.2, -0.5, -0.1) | area(-0.5, 0, 0.4, 0.5),
            probability=0.999999,
        ),
    )
