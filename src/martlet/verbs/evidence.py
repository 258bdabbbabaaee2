"""What a result reports from fresh rollouts."""

from __future__ import annotations

import math

from martlet.model.problem import Problem
from martlet.simulation.census import Count
from martlet.simulation.confidence import CONFIDENCE, lower_bound
from martlet.simulation.crossings import crossing
from martlet.verbs.result import Estimate
from martlet.verbs.sentences import point

EPISODES, STEPS = 10_000, 2_000_000  # at most, for an estimate beside a proof


def episodes(problem: Problem, limit: int, steps: float) -> int:
    """How many to run, if they are cut off at `limit`, and those that end by themselves take `steps`."""
    return int(max(min(STEPS / (limit if problem.enduring else steps), EPISODES), 1024))


def estimate(problem: Problem, count: Count) -> Estimate:
    def mean(total: float, episodes: int) -> float | None:
        return total / episodes if problem.cost is not None and episodes and math.isfinite(total) else None

    return Estimate(
        episodes=count.episodes,
        successes=count.successes,
        probability_low=lower_bound(count.successes, count.episodes),
        confidence=CONFIDENCE,
        mean_cost=mean(count.cost, count.episodes),
        mean_cost_success=mean(count.cost_of_successes, count.successes),
    )


def notes(problem: Problem, count: Count) -> tuple[str, ...]:
    if (where := crossing(problem.unsafe, count.paths)) is None:
        return ()
    return (
        f"Rollouts step over the unsafe region between two sampling instants, near {point(where)}. "
        "The claim says nothing about that. If it matters, thicken the region or shorten the time step.",
    )
