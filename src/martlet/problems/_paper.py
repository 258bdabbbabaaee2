"""What the problems from the RAPCPO paper share.

Pan, Wu, Xue and Xue, "Stochastic Minimum-Cost Reach-Avoid Reinforcement Learning" (ICML 2026), take them from
So, Ge and Fan, "Solving Minimum-Cost Reach Avoid using Reinforcement Learning" (NeurIPS 2024).
"""

from collections.abc import Callable
from importlib.resources import files

import jax
import jax.numpy as jnp

Reset = Callable[[jax.Array], jax.Array]


def uniform(key: jax.Array, low: list[float], high: list[float]) -> jax.Array:
    return jax.random.uniform(key, (len(low),), minval=jnp.array(low), maxval=jnp.array(high))


def safe_starts(draw: Reset, clearance: Callable[[jax.Array], jax.Array]) -> Reset:
    """`draw`, repeated until the start has a positive `clearance` from the unsafe set."""

    def again(last: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        key, fresh = jax.random.split(last[0])
        return key, draw(fresh)

    def reset(key: jax.Array) -> jax.Array:
        return jax.lax.while_loop(lambda last: clearance(last[1]) <= 0, again, again((key, key)))[1]

    return reset


def gymnasium_model(name: str) -> str:
    """The path of one of Gymnasium's MJCF files."""
    return str(files("gymnasium") / "envs" / "mujoco" / "assets" / name)
