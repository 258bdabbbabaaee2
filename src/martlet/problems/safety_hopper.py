"""The Safety Hopper of the RAPCPO paper: duck under a bar, then put the head at a point.

The state is (x, height, pitch, three joint angles) and their rates. Falling is no failure.
"""

import jax
import jax.numpy as jnp

import martlet as ml
from martlet.problems._paper import gymnasium_model, safe_starts


def head(x: jax.Array) -> jax.Array:
    return x[:2] + 0.2 * jnp.array([jnp.sin(x[2]), jnp.cos(x[2])])


def to_goal(x: jax.Array) -> jax.Array:
    return jnp.linalg.norm(head(x) - jnp.array([2.0, 1.4])) - 0.1


def clearance(x: jax.Array) -> jax.Array:
    ahead, height = head(x)
    return jnp.maximum(jnp.abs(ahead - 1) - 0.05, 1.3 - height)


def draw(key: jax.Array) -> jax.Array:
    jitter, shift = jax.random.split(key)
    x = jax.random.uniform(jitter, (12,), minval=-5e-3, maxval=5e-3)
    return x.at[0].add(jax.random.uniform(shift, maxval=2)).at[1].add(1.25)


def observe(x: jax.Array) -> jax.Array:
    return jnp.concatenate([x[:6], jnp.clip(x[6:], -10, 10)])


def cost(x: jax.Array, u: jax.Array) -> jax.Array:
    power = u * x[9:]
    return jnp.where(jnp.abs(power) > 0.4, 0.15 * power**2, 0.0).sum()


problem = ml.Problem(
    ml.Simulator.mujoco(
        gymnasium_model("hopper.xml"),
        reset=safe_starts(draw, clearance),
        observe=observe,
        repeat=8,  # 0.016 s
        action_noise=0.1,
        integrator="implicitfast",
    ),
    ml.ReachAvoid(target=ml.Sublevel(to_goal), unsafe=ml.Sublevel(clearance), probability=0.95, horizon=400),
    cost=cost,
)
