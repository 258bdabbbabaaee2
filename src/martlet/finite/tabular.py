"""Algorithm 1 with tables in place of networks. It learns from sampled episodes alone."""

import copy
from bisect import bisect
from dataclasses import dataclass
from numbers import Integral, Real
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from martlet.driver import Status, complete
from martlet.errors import require
from martlet.finite.actor import Actor, softmax
from martlet.finite.checks import (
    Array,
    distributions,
    require_discount,
    require_positive,
    require_whole,
    table,
)
from martlet.finite.critics import OPERATORS, Critics, Step
from martlet.finite.mdp import MDP, action_probabilities

EPISODES_PER_STEP = 100


@dataclass(frozen=True, eq=False)
class Learned:
    """A policy and what the critics believe of it in each state. `estimate`, (13), bounds nothing."""

    policy: Array
    value: Array
    cost: Array
    phi: Array
    estimate: Array
    steps: int


def actor_critic(
    mdp: MDP,
    p: float,
    *,
    gamma: float = 0.99,
    operator: str = "clamped",
    episodes: int = 2000,
    horizon: int = 1000,
    start: ArrayLike | None = None,
    seed: int = 0,
    actor_rate: float = 0.5,
    rectify: bool = True,
) -> Learned:
    """From the uniform policy, raise the estimate where it is below `p`, and also cut cost elsewhere.

    `start` is a state or a distribution; by default it is uniform on the free states. With `rectify` off,
    the three gradients are added without the projection (21).
    """
    require(isinstance(mdp, MDP), f"`mdp` must be a martlet.finite.MDP, but got a {type(mdp).__name__}.")
    require(isinstance(p, Real) and 0 <= p <= 1, f"`p` must be a probability from 0 to 1, but got {p!r}.")
    require_positive("actor_rate", actor_rate)
    uniform, actor = softmax(np.zeros(mdp.cost.shape)), Actor(p, actor_rate, rectify)
    return _Training(mdp, uniform, actor, gamma, operator, episodes, horizon, start, seed).run()


def fit_critics(
    mdp: MDP,
    policy: ArrayLike,
    *,
    gamma: float = 0.99,
    operator: str = "clamped",
    episodes: int = 2000,
    horizon: int = 1000,
    start: ArrayLike | None = None,
    seed: int = 0,
) -> Learned:
    """`actor_critic` with the actor frozen at `policy`."""
    frozen = action_probabilities(mdp, policy)
    return _Training(mdp, frozen, None, gamma, operator, episodes, horizon, start, seed).run()


class _State(NamedTuple):
    critics: Critics
    policy: Array
    logits: Array
    episodes: int


@dataclass
class _Training:
    mdp: MDP
    policy: Array
    actor: Actor | None
    gamma: float
    operator: str
    episodes: int
    horizon: int
    start: ArrayLike | None
    seed: int

    def __post_init__(self) -> None:
        require_discount(self.gamma)
        require(
            self.operator in OPERATORS,
            f"`operator` must be one of {', '.join(map(repr, OPERATORS))}, but got {self.operator!r}.",
        )
        require_whole("episodes", self.episodes, 1)
        require_whole("horizon", self.horizon, 1)
        require_whole("seed", self.seed, 0)
        self._starts = _starts(self.mdp, self.start).cumsum().tolist()
        self._moves, self._free = self.mdp.transitions.cumsum(2).tolist(), self.mdp.free.tolist()

    def run(self) -> Learned:
        critics, policy, _, _ = complete(self)
        return Learned(
            policy=policy,
            value=critics.reach_value(self.mdp, policy),
            cost=critics.cost_value(self.mdp, policy),
            phi=critics.phi,
            estimate=critics.estimate(self.mdp, policy),
            steps=int(critics.visits.sum()),
        )

    def init(self) -> _State:
        return _State(Critics(self.mdp, self.operator), self.policy, np.zeros(self.policy.shape), 0)

    def step(self, state: _State) -> _State:
        critics, policy, logits, first = copy.deepcopy(state)
        last = min(first + EPISODES_PER_STEP, self.episodes)
        random = Random(f"{self.seed} {first}")
        choices = policy.cumsum(1).tolist()
        for number in range(first, last):
            episode = self._episode(choices, random)
            critics.update(self.mdp, policy, self.gamma, episode)
            if self.actor:
                logits = self.actor.step(self.mdp, critics, logits, [x for x, _, _ in episode], number)
                policy = softmax(logits)
                choices = policy.cumsum(1).tolist()
        return _State(critics, policy, logits, last)

    def done(self, state: _State) -> bool:
        return state.episodes >= self.episodes

    def status(self, state: _State) -> Status:
        return Status("learning", f"episode {state.episodes} of {self.episodes}")

    def _episode(self, choices: list[list[float]], random: Random) -> list[Step]:
        episode: list[Step] = []
        x = _draw(self._starts, random)
        while self._free[x] and len(episode) < self.horizon:
            a = _draw(choices[x], random)
            y = _draw(self._moves[x][a], random)
            episode.append((x, a, y))
            x = y
        return episode


def _draw(cumulative: list[float], random: Random) -> int:
    return bisect(cumulative, random.random() * cumulative[-1])


def _starts(mdp: MDP, start: ArrayLike | None) -> Array:
    states = len(mdp.free)
    require(mdp.free.any(), "Every state is in the target or unsafe, so there is nothing to learn.")
    if start is None:
        return mdp.free / mdp.free.sum()
    if isinstance(start, Integral):
        require(start in range(states), f"`start` must be a state from 0 to {states - 1}, but got {start}.")
        start = np.arange(states) == start
    weights = distributions("start", table("start", start, (states,)))
    ended = (weights > 0) & ~mdp.free
    require(
        not ended.any(),
        f"`start` includes state {ended.argmax()}, where an episode is over. Start in free states only.",
    )
    return weights
