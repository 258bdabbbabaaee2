"""`environment`: a problem or a System, for any library that trains on Gymnasium."""

from __future__ import annotations

import math
from numbers import Real

from martlet.errors import require
from martlet.model.problem import Problem
from martlet.model.specifications import Safety
from martlet.model.system import System
from martlet.simulation.census import MAX_STEPS
from martlet.simulation.environment import Environment
from martlet.verbs.loading import PathLike, as_count, as_problem


def environment(
    problem: Problem | System | PathLike, *, stake: float = 100.0, max_steps: int = MAX_STEPS
) -> Environment:
    """A Gymnasium environment with the problem's own observations, actions, starts and endings.

    A step's reward is minus its cost, plus `stake` times: -1 if it fails, and otherwise its progress towards
    the target, and 1 more on arrival. Episodes are truncated at the horizon, or else at `max_steps`.
    A bare System starts anywhere in its states, and has only to stay in them.
    """
    require(
        isinstance(stake, Real) and 0 <= stake < math.inf,
        f"`stake` must be a number, at least 0, but got {stake!r}.",
    )
    limit = as_count("max_steps", max_steps, 1)
    if isinstance(problem, System):
        problem = Problem(problem, Safety(initial=problem.states, probability=1))
    problem = as_problem(problem, None)
    require(
        isinstance(problem.system, System),
        "`environment` needs a System's equations, and this problem has a Simulator. For one made by "
        "`from_system`, pass its System, or a Problem of that with an `initial` region.",
    )
    return Environment(problem, problem.horizon or limit, float(stake))
