"""The one rule for how an episode ends and what it costs. Back ends only reset and step."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from martlet.model.problem import Problem
from martlet.model.regions import gaps
from martlet.model.staging import as_vector

RUNNING, SUCCESS, FAILURE, TIMED_OUT = range(4)


class Tally(NamedTuple):
    """One entry per episode."""

    outcome: Any
    steps: Any
    cost: Any


def failing(problem: Problem, x: jax.Array) -> jax.Array:
    """Outside the states, unsafe, or not a number."""
    states = problem.system.states
    fine = ((x >= states.low) & (x <= states.high)).all(axis=1)
    return ~fine if problem.unsafe is None else ~(fine & (gaps(problem.unsafe, x) > 0))


def judge(problem: Problem, tally: Tally, x: jax.Array, limit: Any, linger: Any = 0) -> Tally:
    """End the running episodes that are over at `x`. Failure comes before success, and success before time.

    The target ends no episode in its first `linger` steps.
    """
    outcome = jnp.where(tally.steps >= limit, TIMED_OUT, RUNNING)
    outcome = jnp.where((gaps(problem.target, x) <= 0) & (tally.steps >= linger), SUCCESS, outcome)
    outcome = jnp.where(failing(problem, x), FAILURE, outcome)
    return tally._replace(outcome=jnp.where(tally.outcome == RUNNING, outcome, tally.outcome))


def charge(problem: Problem, tally: Tally, x: jax.Array, u: jax.Array) -> Tally:
    """Count one step from `x` for each running episode."""
    running, cost = tally.outcome == RUNNING, problem.cost
    paid = 0.0 if cost is None else jax.vmap(lambda x, u: as_vector(cost(x, u))[0])(x, u)
    return Tally(tally.outcome, tally.steps + running, tally.cost + jnp.where(running, paid, 0.0))
