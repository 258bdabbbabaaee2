"""Fill a leaking tank to 1.5 m within 5 minutes and without overflow, whatever the size of the leak."""

import jax.numpy as jnp

import martlet as ml

STEP = 5.0  # s
AREA = 0.5  # m²
GRAVITY = 9.81  # m/s²


def step(level, pump, ripple, hole):  # m, m³/s, m, m²
    leak = hole * jnp.sqrt(2 * GRAVITY * level)  # Torricelli's law
    return level + STEP / AREA * (pump - leak) + ripple


problem = ml.Problem(
    ml.System(
        step,
        states=ml.Box([0], [2]),
        actions=ml.Box([0], [0.01]),
        noise=ml.Gaussian([0], [0.015]),
        saturate=True,
        parameters=ml.Box([4e-4], [6e-4]),
        names=["level (m)", "hole (m²)"],
    ),
    ml.ReachAvoid(
        initial=ml.Box([0.2], [0.4]),
        target=ml.Box([1.45], [1.6]),
        unsafe=ml.Box([1.7], [2]),
        horizon=60,
        probability=0.9999,
    ),
    cost=lambda level, pump: STEP * 6e3 * pump[0] ** 2,  # kJ, for a pump of 600 W at full flow
)
