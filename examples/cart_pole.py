"""Roll a cart half a metre while it balances a pole, with a jittery motor."""

import jax.numpy as jnp

import martlet as ml

GRAVITY, STEP = 9.8, 0.05  # m/s², s
TOTAL, POLE, HALF_LENGTH = 1.1, 0.1, 0.5  # kg, kg, m


def step(x, u, w):
    _, speed, angle, rate = x
    push = (u[0] + w[0] + POLE * HALF_LENGTH * rate**2 * jnp.sin(angle)) / TOTAL
    inertia = HALF_LENGTH * (4 / 3 - POLE * jnp.cos(angle) ** 2 / TOTAL)
    spin = (GRAVITY * jnp.sin(angle) - jnp.cos(angle) * push) / inertia
    return x + STEP * jnp.array(
        [speed, push - POLE * HALF_LENGTH * spin * jnp.cos(angle) / TOTAL, rate, spin]
    )


system = ml.System(
    step,
    states=ml.Box([-2.4, -3, -0.21, -3], [2.4, 3, 0.21, 3]),
    actions=ml.Box([-10], [10]),
    noise=ml.Uniform([-0.5], [0.5]),
    names=["position", "speed", "angle", "rate"],
)
problem = ml.Problem(
    system,
    ml.ReachAvoid(
        initial=ml.Box([0.4, -0.05, -0.05, -0.05], [0.6, 0.05, 0.05, 0.05]),
        target=ml.Box([-0.2, -0.3, -0.05, -0.3], [0.2, 0.3, 0.05, 0.3]),
        probability=0.99,
    ),
)
