"""The one rule for how an episode ends and what it costs. Back ends only reset and step."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.errors import require
from martlet.model.problem import Problem
from martlet.model.regions import gaps
from martlet.model.simulator import Simulator
from martlet.model.staging import as_vector

RUNNING, SUCCESS, FAILURE, TIMED_OUT = range(4)
TERMINATED = 4  # what a simulator may say of an episode, beside RUNNING, SUCCESS and FAILURE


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


def judge(
    problem: Problem, tally: Tally, x: jax.Array, limit: Any, linger: Any = 0, said: Any = RUNNING
) -> Tally:
    """End the running episodes that are over at `x`. Failure comes before success, and success before time.

    The target ends no episode in its first `linger` steps. `said` is the simulator's word on the last step:
    an episode that it terminates with no success is a failure.
    """
    lasted = jnp.where(tally.steps >= limit, SUCCESS if problem.enduring else TIMED_OUT, RUNNING)
    outcome = jnp.where(said == TERMINATED, FAILURE, lasted)
    arrived = (gaps(problem.target, x) <= 0) & (tally.steps >= linger)
    outcome = jnp.where(arrived | (said == SUCCESS), SUCCESS, outcome)
    outcome = jnp.where(failing(problem, x) | (said == FAILURE), FAILURE, outcome)
    return tally._replace(outcome=jnp.where(tally.outcome == RUNNING, outcome, tally.outcome))


def paid(problem: Problem, x: jax.Array, u: jax.Array) -> jax.Array:
    """The cost of a step, for each row."""
    cost = problem.cost
    return jnp.zeros(len(x)) if cost is None else jax.vmap(lambda x, u: as_vector(cost(x, u))[0])(x, u)


def charge(problem: Problem, tally: Tally, x: jax.Array, u: jax.Array) -> Tally:
    """Count one step from `x` for each running episode."""
    running, cost = tally.outcome == RUNNING, paid(problem, x, u)
    cost = jnp.where(cost < 0, -jnp.inf, cost)  # so that no sum hides it
    return Tally(tally.outcome, tally.steps + running, tally.cost + jnp.where(running, cost, 0.0))


def audit(problem: Problem, x: Any, cost: Any) -> None:
    """Refuse what a simulator should never give. With equations, a NaN is a failure like any other."""
    if isinstance(problem.system, Simulator):
        require(
            np.isfinite(x).all(),
            "The simulator gave NaN or infinity. Guard its divisions, roots and "
            "logarithms, or end such episodes sooner with an `unsafe` region.",
        )
        require(np.less(cost, np.inf).all(), "`cost` gave NaN or infinity. Guard its roots and divisions.")
    require(
        not (np.asarray(cost) < 0).any(),
        "`cost` was negative in an episode, but a cost is never negative. Square it, or add a constant.",
    )
