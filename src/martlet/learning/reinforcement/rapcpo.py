"""RAPCPO (Pan, Wu, Xue and Xue, arXiv 2605.11975), with M = 1. Equation numbers are the paper's."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from martlet.learning.rectification import rectified
from martlet.learning.reinforcement.method import Lesson, Method, News, Steps
from martlet.learning.reinforcement.returns import backwards, centred, clamped_return, lambda_return, spread

PHI_FLOOR = 0.05
LOST = 0.1  # the excess of misses from which V is pulled towards g. Below it, that is only a price on time
THRIFT = math.log(0.01), math.log(10)  # the range of the log weight on cost


@dataclass(frozen=True)
class Rapcpo(Method):
    """Its critics are the reach-avoid value V, the cost to go, and φ = E[γ^T | success]."""

    operator: float = 9  # the clamped one, or 8 for the fixed-gamma one
    phi: float = 1  # or 0 to do without
    threshold: float | None = None  # the paper's p. By default it adapts, together with the weight on cost
    gamma: float = 0.9997
    pull: float = 0.03  # of V towards g in each step of (9), times the excess of misses

    critics: ClassVar[int] = 3
    # The log weight on cost; the controller's own, which also sets the threshold; the excess of misses.
    duals: ClassVar[tuple[float, ...]] = math.log(0.03), math.log(0.03), 1.0

    def values(self, outputs: jax.Array, g: jax.Array) -> jax.Array:
        """Under (9), V starts as g, which is what gives a signal before the first success."""
        reach, cost, phi = outputs
        return jnp.stack([reach + g * (self.operator == 9), cost, jax.nn.sigmoid(phi + 2)])

    def assess(self, steps: Steps, values: jax.Array, duals: Any, rethink: Callable[..., Any]) -> Lesson:
        reach, cost, phi = values
        bounded, g, thrift = jnp.clip(reach, -1, 1), steps.g[:-1], jnp.exp(duals[0])

        def backup(g: jax.Array, later: jax.Array) -> jax.Array:
            return jnp.minimum(g, self.gamma * later + self.pull * duals[2] * (g - later))

        if self.operator == 9:  # h = -1 clamps nothing short of failure, where V = 1. At the horizon, V = g
            final = jnp.where(steps.failed, 1, steps.g_after)
            reach_target = clamped_return(backup, g, bounded, steps.over, final)
        else:
            reach_target = lambda_return(-self.gamma * steps.won, bounded, steps.over, self.gamma)
        cost_target = lambda_return(steps.cost / steps.unit, cost, steps.over, 1.0)

        factor = jnp.maximum(phi, PHI_FLOOR) if self.phi else jnp.ones_like(phi)
        estimate = -bounded / factor  # (13)
        threshold = 0.98 / (1 + 10 * jnp.exp(duals[1])) if self.threshold is None else self.threshold
        inside = steps.running & (estimate[:-1] >= threshold)  # (15)
        safer = (reach[:-1] - reach_target) / factor[:-1]
        cheaper = cost[:-1] - cost_target
        if self.threshold is not None:
            thrift = spread(safer, steps.running) / spread(cheaper, steps.running)
        advantages = (
            centred(safer, inside),
            centred(cheaper, inside) * thrift,
            centred(safer, steps.running & ~inside),
        )
        phi_target, arrives = self._discounts(steps, phi[-1], jnp.clip(estimate[-1], 0, 1))
        return Lesson(advantages, (reach_target, cost_target, phi_target), (1, 1, arrives))

    def _discounts(self, steps: Steps, phi: jax.Array, chance: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The labels γ^(T-t) of (19), and their weights: 1 before a success, and 0 before any other end.

        Where the window cuts an episode, φ stands for its rest, weighted by the chance that it succeeds.
        """

        def step(later: tuple, over: Any, won: Any) -> tuple:
            return self.gamma * jnp.where(over, 1, later[0]), jnp.where(over, won, later[1])

        return backwards(step, (phi, chance), steps.over, steps.won)

    def combine(self, gradients: jax.Array) -> jax.Array:
        return rectified(*gradients)

    def adapt(self, duals: tuple[float, ...], news: News) -> tuple[float, ...]:
        """Proportional and integral control of the miss rate.

        Where misses are common they are measured well, so the aim moves nearer to what the test allows. Cost
        keeps a weight for most of a round, which lapses by its end if the aim is not met. Later rounds
        follow one that fell short, so they aim lower and pull sooner.
        """
        late = news.progress > 1
        aim = news.aim * (0.5 if late else 1 + 0.18 * min(news.aim / 0.1, 1))
        room = float(np.clip(1 - news.miss / aim, -2, 1))
        slow = float(np.clip(duals[1] + 15 * news.pace * room, *THRIFT))
        least = math.log(0.6) - 12.5 * max(news.progress - 0.6, 0)
        return max(slow + 0.5 * room, least), slow, max(news.miss - aim - LOST * (not late), 0)
