"""What a method adds to the PPO core."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from martlet.simulation.episodes import Tally


class Steps(NamedTuple):
    """A window of experience by step and slot, in float32. `g` and `left` also cover the last state."""

    running: Any
    over: Any  # the episode ends with this step
    won: Any
    failed: Any  # which a time-out is not
    g: Any  # the distance to the target, squashed into (0, 1)
    g_after: Any  # after the step, and -1 on success
    cost: Any
    spent: Any  # in the episode, before the step
    left: Any  # of the episode's budget, in units of the method's `budget`
    left_after: Any
    unit: Any  # of cost: about what an episode costs now


class Lesson(NamedTuple):
    advantages: tuple[Any, ...]  # each gives one gradient, for `combine`. Higher is better
    targets: tuple[Any, ...]  # one for each critic
    weights: tuple[Any, ...] = ()  # of the targets, by default 1
    budgets: Any = None  # what the exported policy should assume to be left, for the methods that keep one


class News(NamedTuple):
    """How training goes, for a method to adapt to."""

    miss: float  # the share of recent episodes without success
    failures: float  # the share that failed
    cost: float  # of one, on average
    aim: float  # what `miss` should be
    ended: Tally  # the episodes of this iteration
    progress: float  # the share of the first round that is over. Above 1 in later rounds
    pace: float  # the share of this round that one iteration is


class Purse(NamedTuple):
    """The actor is shown the budget that is left, in `unit`s. An episode gets `low` to `high` of them."""

    unit: float
    low: float
    high: float


@dataclass(frozen=True)
class Method(ABC):
    """Its fields are the settings that users may give. `duals` are the numbers that it adapts."""

    critics: ClassVar[int]
    duals: ClassVar[tuple[float, ...]] = ()  # at the start

    @property
    def purse(self) -> Purse | None:
        return None

    def values(self, outputs: jax.Array, g: jax.Array) -> jax.Array:
        """The critics' values, from their network's outputs."""
        return outputs

    @abstractmethod
    def assess(self, steps: Steps, values: jax.Array, duals: Any, rethink: Callable[..., Any]) -> Lesson:
        """`values` has a row for each critic. `rethink(left)` gives them for another budget."""

    def combine(self, gradients: jax.Array) -> jax.Array:
        return jnp.sum(gradients, axis=0)

    def adapt(self, duals: tuple[float, ...], news: News) -> tuple[float, ...]:
        return duals

    def scaled(self, cost: float) -> Method:
        """With the settings that were left open filled in, given what a random policy's episode costs."""
        return self
