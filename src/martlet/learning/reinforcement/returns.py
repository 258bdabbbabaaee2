"""Targets for the critics. Arrays run over steps and slots; values have one more step, for the last state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

LAMBDA = 0.95


def backwards(step: Callable[..., Any], last: Any, *rows: Any) -> Any:
    """y_t = step(y_(t+1), row_t...)"""

    def both(later: Any, row: tuple) -> tuple:
        now = jax.tree.map(lambda a, b: a.astype(b.dtype), step(later, *row), later)
        return now, now

    return jax.lax.scan(both, last, rows, reverse=True)[1]


def lambda_return(gains: Any, values: Any, over: Any, gamma: float, lam: float = LAMBDA) -> jax.Array:
    """G_t = gain_t + γ ((1 - λ) V_(t+1) + λ G_(t+1)), with nothing after an episode is over."""

    def step(later: Any, gain: Any, value: Any, over: Any) -> jax.Array:
        return gain + gamma * jnp.where(over, 0, (1 - lam) * value + lam * later)

    return backwards(step, values[-1], gains, values[1:], over)


def clamped_return(backup: Callable[..., Any], g: Any, values: Any, over: Any, final: Any) -> jax.Array:
    """The k-step targets Φ^k_t = backup(g_t, Φ^(k-1)_(t+1)) of equation (41), mixed by (1 - λ) λ^(k-1).

    `final` is the value of the state in which an episode ends. A backup with clamps is not linear, so every
    k is carried. The longest takes the weight that is left.
    """
    weights = (LAMBDA ** np.arange(len(g))).astype(np.float32)
    weights[:-1] *= 1 - LAMBDA

    def step(later: Any, row: tuple) -> tuple:
        g, value, over, final = row
        targets = backup(g, jnp.where(over, final, jnp.concatenate([value[None], later[:-1]])))
        return targets, weights @ targets

    last = jnp.broadcast_to(values[-1], g.shape)
    return jax.lax.scan(step, last, (g, values[1:], over, final), reverse=True)[1]


def spread(x: Any, counted: Any) -> jax.Array:
    return jnp.std(x, where=counted) + 1e-8


def centred(x: Any, counted: Any) -> jax.Array:
    """Less its mean over the entries that count, and 0 in the others."""
    return jnp.where(counted, x - (x * counted).sum() / jnp.maximum(counted.sum(), 1), 0)
