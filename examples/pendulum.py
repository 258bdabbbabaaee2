"""Bring a swinging pendulum to rest, without letting it swing past 1.5 rad.

Run it with: martlet solve examples/pendulum.py
"""

import jax.numpy as jnp

import martlet as ml


def step(x, u, w):  # one state, one action, one noise draw
    return jnp.array([x[0] + 0.1 * x[1], x[1] + 0.1 * (u[0] - jnp.sin(x[0])) + w[0]])


system = ml.System(
    step,
    states=ml.Box([-2, -2], [2, 2]),
    actions=ml.Box([-1], [1]),
    noise=ml.Uniform([-0.01], [0.01]),
)
problem = ml.Problem(
    system,
    ml.ReachAvoid(
        initial=ml.Box([0.9, -0.1], [1.1, 0.1]),
        target=ml.Ball([0, 0], 0.3),
        unsafe=ml.Box([1.5, -2], [2, 2]) | ml.Box([-2, -2], [-1.5, 2]),
        probability=0.999,
    ),
)
