"""Judge a policy in training on real episodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from martlet.learning.networks import Network
from martlet.learning.scene import Scene
from martlet.model.evaluator import Weights
from martlet.simulation.episodes import FAILURE, SUCCESS
from martlet.simulation.rollouts import Rollouts

KEPT = 128
ENDURANCE = 300  # steps of an episode that does not end by itself


class Trial(NamedTuple):
    parameters: Weights
    failed: float = 1.0
    unfinished: float = 0.0
    adrift: float = 0.0  # for stability: arrived, but the worst noise drove it out of the target again
    steps: float = 1.0  # that the slow successes take
    where: np.ndarray | None = None  # the end of one episode that missed
    paths: tuple[np.ndarray, ...] = ()  # of some episodes
    cost: float = np.inf  # of an episode, on average

    @property
    def missed(self) -> float:
        return self.failed + self.unfinished

    @property
    def faults(self) -> float:
        return self.missed + self.adrift / 2


def try_out(
    scene: Scene,
    network: Network,
    rollouts: Rollouts,
    parameters: Weights,
    limit: int,
    rng: np.random.Generator,
) -> Trial:
    weights, horizon = network.weights(parameters), scene.problem.horizon
    limit = min(limit, horizon or limit, ENDURANCE if scene.enduring else limit)
    tally, ends, paths = rollouts.run(
        weights, rng.choice(scene.starts, rollouts.plant.slots), limit, rng, keep=KEPT
    )
    won, failed = tally.outcome == SUCCESS, tally.outcome == FAILURE
    steps = max(float(np.quantile(tally.steps[won], 0.99)), 1.0) if won.any() else 1.0
    held = won
    if scene.holding and won.any():
        shaken, held = scene.shake(rollouts, weights, ends, int(3 * steps) + 50, rng)
        ends = np.where(won[:, None], shaken, ends)
    where = None if (won & held).all() else ends[np.argmin(won & held)]
    shares = float(failed.mean()), float((~won & ~failed).mean()), float((won & ~held).mean())
    cost = float(tally.cost.mean()) * ((horizon or limit) / limit if scene.enduring else 1)
    return Trial(parameters, *shares, steps, where, tuple(paths.values()), cost)
