"""Steer a boat 400 m up a channel, round an island and into a harbour, against a gusty cross-current.

Run it with: martlet solve examples/boat.py
"""

from math import inf

import jax.numpy as jnp

import martlet as ml

DT, SPEED = 4.0, 5.0  # s, m/s


def step(x, u, w):
    east, north, heading = x  # m, m, rad
    (turn_rate,), (current, yaw) = u, w  # rad/s; m/s, rad
    return jnp.array(
        [
            east + DT * SPEED * jnp.cos(heading),
            north + DT * (SPEED * jnp.sin(heading) + current),
            heading + DT * turn_rate + yaw,
        ]
    )


def island(x):  # at most 0 within 40 m of its centre
    return jnp.hypot(x[0] - 220, x[1] - 25) - 40


system = ml.System(
    step,
    states=ml.Box([0, -150, -1.2], [500, 150, 1.2]),
    actions=ml.Box([-0.06], [0.06]),
    noise=ml.Uniform([0.1, -0.01], [0.5, 0.01]),
    names=["east (m)", "north (m)", "heading (rad)"],
)
problem = ml.Problem(
    system,
    ml.ReachAvoid(
        initial=ml.Box([10, -15, -0.1], [30, 5, 0.1]),
        target=ml.Box([420, -30, -inf], [480, 30, inf]),
        unsafe=ml.Sublevel(island),
        probability=0.9999,
    ),
)
