"""The Pendulum of the RAPCPO paper: swing through upright on little torque.

The state is the angle from upright, its rate, and a product that is negative if the last step passed upright.
"""

import jax
import jax.numpy as jnp

import martlet as ml
from martlet.problems._paper import uniform
from martlet.problems._parts import cube

DT = 0.05


def wrapped(angle: jax.Array) -> jax.Array:
    return (angle + jnp.pi) % (2 * jnp.pi) - jnp.pi


def torque(u: jax.Array) -> jax.Array:
    return jnp.where(jnp.abs(u[0]) <= 0.1, 0.0, u[0])


def step(x: jax.Array, u: jax.Array, w: jax.Array) -> jax.Array:
    rate = jnp.clip(x[1] + (15 * jnp.sin(x[0]) + 3 * torque(u)) * DT, -8, 8)
    angle = x[0] + rate * DT
    return jnp.array([wrapped(angle), rate, x[0] * angle])


def observe(x: jax.Array, w: jax.Array) -> jax.Array:
    return jnp.array([jnp.cos(x[0]), jnp.sin(x[0]), x[1]])


def reset(key: jax.Array) -> jax.Array:
    angle, rate = uniform(key, [-jnp.pi, -1], [jnp.pi, 1])
    return jnp.array([angle, rate, angle * (angle + rate * DT)])


def to_goal(x: jax.Array) -> jax.Array:
    """Outside the goal, how far from upright the last step began: never 0, which would count as inside."""
    return jnp.where(x[2] < 0, -1.0, jnp.maximum(jnp.abs(wrapped(x[0] - x[1] * DT)), 1e-9))


problem = ml.Problem(
    ml.Simulator.from_system(
        ml.System(step, cube(20, 3), cube(1, 1), observe=observe, names=["angle", "rate", "passage"]), reset
    ),
    ml.ReachAvoid(target=ml.Sublevel(to_goal), probability=0.99, horizon=400),
    cost=lambda x, u: 8 * torque(u) ** 2,
)
