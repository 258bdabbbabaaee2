"""Keep a car in its lane for a minute of gusts at 90 km/h."""

import jax.numpy as jnp

import martlet as ml

STEP = 0.1  # s
SPEED = 25.0  # m/s
WHEELBASE = 2.7  # m


def step(x, u, w):
    offset, heading = x  # m, rad
    turning = SPEED / WHEELBASE * jnp.tan(u[0]) + w[0]  # rad/s. A gust turns the car, and so shifts it too
    drift = SPEED * jnp.sin(heading) + w[1]  # m/s
    return jnp.array([offset + STEP * drift + STEP**2 / 2 * SPEED * turning, heading + STEP * turning])


problem = ml.Problem(
    ml.System(
        step,
        states=ml.Box([-0.85, -0.12], [0.85, 0.12]),  # a car 1.8 m wide, in a lane of 3.5 m
        actions=ml.Box([-0.015], [0.015]),  # the steering angle, for at most 3.5 m/s² sideways
        noise=ml.Gaussian([0, 0], [0.04, 0.3]),
        names=["offset (m)", "heading (rad)"],
    ),
    ml.Safety(initial=ml.Box([-0.3, -0.01], [0.3, 0.01]), horizon=600, probability=0.99999),
)
