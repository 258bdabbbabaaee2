"""Count how a fixed number of fresh episodes end, a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from martlet.driver import Status
from martlet.kernel.rounding import Array
from martlet.model.evaluator import weights_of
from martlet.model.policy import Policy
from martlet.simulation.episodes import SUCCESS
from martlet.simulation.rollouts import KEPT_FAILURES, Rollouts

KEPT_PATHS = 256
MAX_STEPS = 2000  # where episodes without a horizon are cut off, by default

Starts = Callable[[np.random.Generator, int], Array]


@dataclass(frozen=True)
class Count:
    episodes: int = 0
    successes: int = 0
    failures: int = 0  # episodes that break the specification; one that is merely cut off does not
    steps: int = 0
    cost: float = 0.0
    cost_of_successes: float = 0.0
    paths: tuple[Array, ...] = ()  # of the first episodes
    failing: tuple[Array, ...] = ()  # paths of the first failures
    running: tuple[Array, ...] = ()  # and of the first episodes that were cut off

    @property
    def missed(self) -> float:
        """The share without success."""
        return 1 - self.successes / max(self.episodes, 1)


@dataclass(frozen=True)
class Census:
    rollouts: Rollouts
    policy: Policy
    starts: Starts
    episodes: int
    limit: int
    seed: tuple[int, ...]
    phase: str = "simulating"

    def init(self) -> Count:
        return Count()

    def done(self, count: Count) -> bool:
        return count.episodes >= self.episodes

    def status(self, count: Count) -> Status:
        return Status(self.phase, f"{count.episodes:,} of {self.episodes:,} episodes")

    def step(self, count: Count) -> Count:
        rng = np.random.default_rng([*self.seed, count.episodes])
        plant = self.rollouts.plant
        size = max(
            plant.slots, plant.chunk * plant.slots * count.episodes // (count.steps + 8 * count.episodes + 1)
        )
        size, keep = min(size, self.episodes - count.episodes), 0 if count.episodes else KEPT_PATHS
        tally, _, paths = self.rollouts.run(
            weights_of(self.policy.graph), self.starts(rng, size), self.limit, rng, keep
        )
        won, broken = tally.outcome == SUCCESS, self.rollouts.breaks(tally.outcome)
        return Count(
            count.episodes + size,
            count.successes + int(won.sum()),
            count.failures + int(broken.sum()),
            count.steps + int(tally.steps.sum()),
            count.cost + float(tally.cost.sum()),
            count.cost_of_successes + float(tally.cost[won].sum()),
            count.paths + tuple(path for i, path in paths.items() if i < keep),
            (count.failing + tuple(path for i, path in paths.items() if broken[i]))[:KEPT_FAILURES],
            (count.running + tuple(path for i, path in paths.items() if not (won[i] or broken[i])))[
                :KEPT_FAILURES
            ],
        )
