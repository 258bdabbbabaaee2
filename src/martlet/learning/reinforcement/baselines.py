"""The five baselines of the RAPCPO paper. All but RC-PPO maximise the reward g(x) - γ g(x')."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from martlet.learning.reinforcement.method import Lesson, Method, News, Purse, Steps
from martlet.learning.reinforcement.returns import backwards, centred, clamped_return, lambda_return, spread
from martlet.simulation.episodes import FAILURE

M = 300.0  # the paper's bonus for arriving, in units of cost. Rewards here are in units of M


def _reward(steps: Steps, gamma: float) -> jax.Array:
    return steps.g[:-1] - gamma * steps.g_after


def _gae(gains: Any, values: jax.Array, steps: Steps, gamma: float) -> tuple[jax.Array, jax.Array]:
    """The advantage, centred, and the critic's target."""
    target = lambda_return(gains, values, steps.over, gamma)
    return centred(target - values[:-1], steps.running), target


def _ascend(multiplier: float, excess: float, news: News) -> float:
    """Dual ascent on a relative excess, at a rate that lets a multiplier reach 3 within one training."""
    return max(multiplier + 3 * news.pace * float(np.clip(excess, -1, 1)), 0.0)


@dataclass(frozen=True)
class PpoBeta(Method):
    """PPO on reward - β (c_fail 1_F + c)."""

    beta: float = 0.1
    c_fail: float = 20.0
    gamma: float = 0.99

    critics: ClassVar[int] = 1

    def assess(self, steps: Steps, values: jax.Array, duals: Any, rethink: Callable[..., Any]) -> Lesson:
        gains = _reward(steps, self.gamma) - self.beta / M * (self.c_fail * steps.failed + steps.cost)
        advantage, target = _gae(gains / (1 + self.beta / M * steps.unit), values[0], steps, self.gamma)
        return Lesson((advantage,), (target,))


@dataclass(frozen=True)
class Budgeted(Method):
    budget: float = 0.0  # for an episode's cost. By default, half of what a random policy spends
    gamma: float = 0.99

    def scaled(self, cost: float) -> Self:
        return replace(self, budget=self.budget or cost / 2)


@dataclass(frozen=True)
class Saute(Budgeted):
    """The actor sees what is left of the budget, and is rewarded only while that is positive."""

    c_fail: float = 20.0

    critics: ClassVar[int] = 1

    @property
    def purse(self) -> Purse:
        return Purse(self.budget, 1.0, 1.0)

    def assess(self, steps: Steps, values: jax.Array, duals: Any, rethink: Callable[..., Any]) -> Lesson:
        within = steps.left_after > self.c_fail / self.budget * steps.failed
        advantage, target = _gae(within * _reward(steps, self.gamma), values[0], steps, self.gamma)
        return Lesson((advantage,), (target,), budgets=steps.left[:-1])


@dataclass(frozen=True)
class Cppo(Budgeted):
    """Keeps CVaR(C) = ν + E (C - ν)⁺ / (1 - α) in the budget, for an episode's C = cost + c_fail 1_F."""

    c_fail: float = 20.0
    alpha: float = 0.9

    critics: ClassVar[int] = 2
    duals: ClassVar[tuple[float, ...]] = (0.0, 0.0)  # the multiplier, and ν

    def assess(self, steps: Steps, values: jax.Array, duals: Any, rethink: Callable[..., Any]) -> Lesson:
        (multiplier, nu), unit = duals, steps.unit + self.c_fail
        better, reward_target = _gae(_reward(steps, self.gamma), values[0], steps, self.gamma)
        dearer, cost_target = _gae((steps.cost + self.c_fail * steps.failed) / unit, values[1], steps, 1.0)
        beyond = (steps.spent - nu) / unit + values[1, :-1]
        tail = centred(jax.nn.relu(beyond + dearer) - jax.nn.relu(beyond), steps.running) / (1 - self.alpha)
        return Lesson((better - multiplier * tail,), (reward_target, cost_target))

    def adapt(self, duals: tuple[float, ...], news: News) -> tuple[float, ...]:
        if not len(news.ended.cost):
            return duals
        costs = news.ended.cost + self.c_fail * (news.ended.outcome == FAILURE)
        nu = 0.8 * duals[1] + 0.2 * float(np.quantile(costs, self.alpha))
        cvar = nu + np.maximum(costs - nu, 0).mean() / (1 - self.alpha)
        return _ascend(duals[0], cvar / self.budget - 1, news), nu


@dataclass(frozen=True)
class Respo(Budgeted):
    """With q the chance of ever failing: (1 - q) (A_reward - μ A_cost) - (λ (1 - q) + q) A_failure."""

    critics: ClassVar[int] = 4
    duals: ClassVar[tuple[float, ...]] = (0.25, 0.0)  # λ before its softplus, and μ

    def values(self, outputs: jax.Array, g: jax.Array) -> jax.Array:
        return outputs.at[3].set(jax.nn.sigmoid(outputs[3]))

    def assess(self, steps: Steps, values: jax.Array, duals: Any, rethink: Callable[..., Any]) -> Lesson:
        gains = _reward(steps, self.gamma), steps.cost / steps.unit, steps.failed
        (better, dearer, riskier), targets = zip(
            *(_gae(gain, values[i], steps, self.gamma) for i, gain in enumerate(gains)), strict=True
        )
        q, lam, scale = values[3, :-1], jax.nn.softplus(duals[0]), spread(better, steps.running)
        advantage = (1 - q) * (better - duals[1] * dearer) / scale - (lam * (1 - q) + q) * riskier
        doomed = backwards(
            lambda later, over, failed: jnp.where(over, failed, self.gamma * later),
            values[3, -1],
            steps.over,
            steps.failed,
        )
        return Lesson((advantage,), (*targets, doomed))

    def adapt(self, duals: tuple[float, ...], news: News) -> tuple[float, ...]:
        return _ascend(duals[0], 5 * news.failures, news), _ascend(
            duals[1], news.cost / self.budget - 1, news
        )


@dataclass(frozen=True)
class RcPpo(Budgeted):
    """Learns V = min(G, (1 - γ) G + γ V') with G = max(g, -z), for budgets z from -0.5 to 3 times `budget`.

    The policy then runs on the least z with V <= -margin.
    """

    gamma: float = 0.995
    margin: float = 0.2

    critics: ClassVar[int] = 1

    @property
    def purse(self) -> Purse:
        return Purse(self.budget, -0.5, 3.0)

    def assess(self, steps: Steps, values: jax.Array, duals: Any, rethink: Callable[..., Any]) -> Lesson:
        def backup(goal: jax.Array, later: jax.Array) -> jax.Array:
            return jnp.minimum(goal, (1 - self.gamma) * goal + self.gamma * later)

        def halve(_: Any, ends: tuple) -> tuple:
            middle = (ends[0] + ends[1]) / 2
            enough = rethink(middle)[0] <= -self.margin
            return jnp.where(enough, ends[0], middle), jnp.where(enough, middle, ends[1])

        goal = jnp.maximum(steps.g, -steps.left)[:-1]
        final = jnp.where(steps.failed, 1, jnp.maximum(steps.g_after, -steps.left_after))
        target = clamped_return(backup, goal, values[0], steps.over, final)
        _, least = jax.lax.fori_loop(
            0, 6, halve, (jnp.zeros_like(goal), jnp.full_like(goal, self.purse.high))
        )
        return Lesson((centred(values[0, :-1] - target, steps.running),), (target,), budgets=least)
