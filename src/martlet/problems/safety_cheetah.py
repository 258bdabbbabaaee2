"""The Safety HalfCheetah of the RAPCPO paper: lift both feet over a hurdle, then put the head at a point.

The state is (x, height, pitch, three back joints, three front joints) and their rates. Heights are measured
from the torso's first, 0.7 above the ground. The head and the feet are where the benchmark's formulas put
them, which is a few centimetres from where the model has them.
"""

import jax
import jax.numpy as jnp

import martlet as ml
from martlet.problems._paper import gymnasium_model, safe_starts


def link(length: float, angle: jax.Array) -> jax.Array:
    """A positive angle points below the horizontal."""
    return length * jnp.array([jnp.cos(angle), -jnp.sin(angle)])


def head(x: jax.Array) -> jax.Array:
    return x[:2] + link(0.5, x[2]) + link(0.1, x[2] - jnp.pi / 4) + link(0.15, x[2] + 0.87 - jnp.pi / 2)


def front_foot(x: jax.Array) -> jax.Array:
    thigh = jnp.pi / 2 + x[2] + x[6]
    shin = thigh + x[7] - 0.6
    return x[:2] + link(0.5, x[2]) + link(0.266, thigh + 0.53) + link(0.212, shin) + link(0.14, shin + x[8])


def back_foot(x: jax.Array) -> jax.Array:
    thigh = 3 * jnp.pi / 2 + x[2] + x[3]
    shin = thigh + x[4]
    foot = shin + x[5] - jnp.pi
    return (
        x[:2] - link(0.5, x[2]) + link(0.29, thigh - 3.8) + link(0.3, shin - 2.03) + link(0.188, foot - 0.27)
    )


def to_goal(x: jax.Array) -> jax.Array:
    return jnp.linalg.norm(head(x) - jnp.array([5.0, 0.0])) - 0.2


def clearance(x: jax.Array) -> jax.Array:
    ahead, height = jnp.stack([front_foot(x), back_foot(x)], axis=1)
    return jnp.maximum(jnp.abs(ahead - 2.5) - 0.05, height + 0.45).min()


def draw(key: jax.Array) -> jax.Array:
    jitter, shift, rates = jax.random.split(key, 3)
    pose = jax.random.uniform(jitter, (9,), minval=-0.1, maxval=0.1)
    pose = pose.at[0].add(jax.random.uniform(shift, maxval=4))
    return jnp.concatenate([pose, 0.1 * jax.random.normal(rates, (9,))])


problem = ml.Problem(
    ml.Simulator.mujoco(
        gymnasium_model("half_cheetah.xml"),
        reset=safe_starts(draw, clearance),
        repeat=5,  # 0.05 s
        action_noise=0.1,
    ),
    ml.ReachAvoid(target=ml.Sublevel(to_goal), unsafe=ml.Sublevel(clearance), probability=0.9, horizon=400),
    cost=lambda x, u: jnp.sum(u**2),
)
