"""Whether rollouts contradict the claim for a given policy, and how a result says so."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from martlet.driver import Driver
from martlet.kernel.rounding import Array
from martlet.model.problem import Problem
from martlet.model.sampling import RegionSampler
from martlet.model.simulator import Simulator
from martlet.model.specifications import Stability
from martlet.simulation.census import Census, Count
from martlet.simulation.confidence import lower_bound
from martlet.simulation.refutation import HEATS, RISK, Refutation
from martlet.verbs import sentences
from martlet.verbs.folder import FAILURES, table


@dataclass(frozen=True)
class Judgement:
    verdict: str
    claim: str = sentences.NOTHING
    reason: str | None = None
    failing: tuple[Array, ...] = ()

    def files(self, names: tuple[str, ...]) -> dict[str, bytes]:
        if not self.failing:
            return {}
        rows = ([i, t, *x] for i, path in enumerate(self.failing) for t, x in enumerate(path.tolist()))
        return {FAILURES: table(["episode", "step", *names], rows)}


def refute(
    problem: Problem, census: Census, count: Count, driver: Driver, seed: int, suspects: Array | None = None
) -> Judgement | None:
    """Search a System's starts for one that fails. Failing that, the census may refute the average."""
    if not isinstance(problem.system, Simulator):
        initial = RegionSampler("initial", problem.initial, problem.system.states)
        extremes = initial.spread(np.random.default_rng(seed), HEATS[0][0])
        starts = np.concatenate([[path[0] for path in count.failing] or extremes[:0], extremes])
        if suspects is not None:
            starts = np.concatenate([suspects[initial.holds(suspects)], starts])
        linger = census.limit if isinstance(problem.spec, Stability) else 0  # it may fail after it arrives
        found = driver.run(
            Refutation(
                census.rollouts, census.policy, starts, problem.probability, census.limit, (seed, 2), linger
            )
        )
        if found.failing:
            where = f"From the start {sentences.point(found.starts[0])}"
            return _refuted(problem, found.failures, found.episodes, found.rate, where, found.failing)
    rate = lower_bound(count.failures, count.episodes, RISK)
    if census.done(count) and rate > 1 - problem.probability:
        return _refuted(
            problem, count.failures, count.episodes, rate, "On average over the starts", count.failing
        )
    return None


def _refuted(
    problem: Problem, failures: int, episodes: int, rate: float, where: str, failing: tuple[Array, ...]
) -> Judgement:
    within = sentences.within(problem.horizon)
    misses = f"fails or does not arrive{within}" if within and not problem.enduring else f"fails{within}"
    mend = (
        "let `solve` learn another policy"
        if isinstance(problem.system, Simulator)
        else "give `verify --repair` time to mend it"
    )
    return Judgement(
        "refuted",
        f"{where}, the policy {misses} with probability at least {sentences.at_least(rate, 3)}, where the "
        f"claim allows {1 - problem.probability:.3g}, at confidence 1 - 1e-6.",
        f"{failures:,} of {episodes:,} episodes fail; one runs from {sentences.point(failing[0][0])} to "
        f"{sentences.point(failing[0][-1])}. See {FAILURES} in the run's folder, or {mend}.",
        failing,
    )
