"""Quench a Van der Pol oscillator, with an actuator that errs by up to 20% and a noisy sensor.

Run it with: martlet solve examples/oscillator.py
"""

import jax.numpy as jnp

import martlet as ml

DT, SUBSTEPS = 0.2, 2


def rate(x, force):
    return jnp.array([x[1], (1 - x[0] ** 2) * x[1] - x[0] + force])


def step(x, u, w):
    force, h = u[0] * (1 + w[0]), DT / SUBSTEPS
    for _ in range(SUBSTEPS):  # Runge-Kutta 4
        k1 = rate(x, force)
        k2 = rate(x + h / 2 * k1, force)
        k3 = rate(x + h / 2 * k2, force)
        k4 = rate(x + h * k3, force)
        x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return x


def observe(x, w):
    return x + w[1:]


system = ml.System(
    step,
    states=ml.Box([-3, -4], [3, 4]),
    actions=ml.Box([-2], [2]),
    noise=[ml.Uniform([-0.2], [0.2]), ml.Triangular([-0.03, -0.03], [0.03, 0.03])],
    observe=observe,
    names=["position", "velocity"],
)
problem = ml.Problem(system, ml.Stability(initial=ml.Ball([0, 0], 2), target=ml.Ball([0, 0], 0.3)))
