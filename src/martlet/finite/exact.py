"""A policy's values by linear algebra: one number for each state, exact up to rounding."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from martlet.finite.checks import Array, require_discount, table
from martlet.finite.mdp import MDP, action_probabilities, chain


def reach_probability(mdp: MDP, policy: ArrayLike) -> Array:
    """(2): the probability of entering the target before the unsafe set, with no time limit.

    I - P is singular when some states loop for ever. So free states are bypassed one by one, each handing
    what flows into it on to its successors. Nothing is subtracted, so even a very rare exit counts in full.
    """
    steps = chain(mdp, policy)
    for x in np.flatnonzero(mdp.free):
        steps[x, x] = 0
        if leaving := steps[x].sum():
            steps[x] /= leaving
            sources = np.flatnonzero(steps[:, x])
            steps[sources] += np.outer(steps[sources, x], steps[x])
            steps[:, x] = 0
    return np.minimum(mdp.target + steps @ mdp.target, 1)


def fixed_gamma_value(mdp: MDP, policy: ArrayLike, gamma: float) -> Array:
    """(8): v = 1 on the target, 0 on the unsafe set, and gamma E v' elsewhere. It is at most P."""
    return _discounted(chain(mdp, policy), mdp.target, gamma)


def compensation(mdp: MDP, policy: ArrayLike, gamma: float) -> Array:
    """(12): phi = E[gamma^T | success], and NaN where success is impossible.

    Given success, the chain steps from x to y with probability P(x, y) P(success from y) / P(success from x).
    """
    success = reach_probability(mdp, policy)
    conditioned = chain(mdp, policy) * success / np.where(success > 0, success, 1)[:, None]
    return np.where(success > 0, _discounted(conditioned, mdp.target, gamma), np.nan)


def cost_value(mdp: MDP, policy: ArrayLike, gamma: float) -> Array:
    """V_c = 0 on the target, the crash cost on the unsafe set, and E[c + gamma V_c'] elsewhere."""
    stage = (action_probabilities(mdp, policy) * mdp.cost).sum(1)
    return _discounted(chain(mdp, policy), np.where(mdp.free, stage, mdp.crash_cost * mdp.unsafe), gamma)


def clamped_operator(mdp: MDP, policy: ArrayLike, gamma: float, value: ArrayLike) -> Array:
    """(9): B[V] = max{h, min{g, gamma E V'}}, with V' = 0 after the episode's end."""
    require_discount(gamma)
    ahead = chain(mdp, policy) @ table("value", value, mdp.g.shape)
    return np.maximum(mdp.h, np.minimum(mdp.g, gamma * ahead))


def clamped_value(mdp: MDP, policy: ArrayLike, gamma: float) -> Array:
    """The fixed point V of (9). By (10), -V / M is at most P."""
    steps = chain(mdp, policy)
    return _stopped(mdp, steps, gamma, lambda value: (steps @ value)[:, None])


def sampled_value(mdp: MDP, policy: ArrayLike, gamma: float) -> Array:
    """The fixed point of (40), V = E max{h, min{g, gamma V'}}, which clamps before it averages."""
    return _stopped(mdp, chain(mdp, policy), gamma, lambda value: value[None, :])


def _discounted(steps: Array, gain: Array, gamma: float) -> Array:
    """The solution of v = gain + gamma steps v."""
    require_discount(gamma)
    return np.linalg.solve(np.eye(len(steps)) - gamma * steps, gain.astype(float))


def _stopped(mdp: MDP, steps: Array, gamma: float, ahead: Callable[[Array], Array]) -> Array:
    """Policy iteration on which steps (x, y) pay g(x) in place of gamma `ahead(V)`.

    V is -M on the target and M on the unsafe set, and h binds nowhere else, which leaves optimal stopping.
    Starting with every step clamped, V only falls, so each round but the last releases some for good.
    """
    ends = np.where(mdp.free, 0, mdp.h)
    clamped = steps > 0
    while True:
        value = _discounted(steps * ~clamped, ends + mdp.g * (steps * clamped).sum(1), gamma)
        released = clamped & (gamma * ahead(value) < mdp.g[:, None])
        if not released.any():
            return value
        clamped &= ~released
