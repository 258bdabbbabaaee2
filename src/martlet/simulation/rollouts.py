"""Many whole episodes under one deterministic policy, in float64."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.kernel.graph import Graph
from martlet.kernel.rounding import Array
from martlet.model.evaluator import Weights, apply
from martlet.model.problem import Problem
from martlet.model.system import System
from martlet.simulation.backends import open_plant
from martlet.simulation.episodes import FAILURE, RUNNING, SUCCESS, TIMED_OUT, Tally, audit, charge, judge
from martlet.simulation.plant import Plant

SLOTS = 1024  # episodes at a time
BURST = 4  # steps between refills of the slots
KEPT_FAILURES = 20


def closed_loop(
    system: System, policy: Graph, weights: Weights, x: jax.Array, w: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The action and the next state, for each row."""
    u = apply(policy, system.observations(x, w), weights=weights)
    u = jnp.clip(u, system.actions.low, system.actions.high)
    return u, system.advance(x, u, w)


class Batch(NamedTuple):
    """Finished episodes, in the order of their starts. `paths` holds the states of some, by their number."""

    tally: Tally
    ends: Array
    paths: dict[int, Array]


class Rollouts:
    """Compiled once for a problem and a policy's shape; the weights may change from call to call."""

    def __init__(self, problem: Problem, policy: Graph, plant: Plant | None = None) -> None:
        self.plant = plant = plant or open_plant(problem, SLOTS)
        self._problem, actions = problem, problem.system.actions

        @plant.part
        def decide(fixed: tuple, x: jax.Array, tally: Tally, w: jax.Array) -> tuple:
            weights, *limits = fixed
            tally = judge(problem, tally, x, *limits)  # it may be over as it starts
            u = jnp.clip(apply(policy, plant.observe(x, w), weights=weights), actions.low, actions.high)
            return u, charge(problem, tally, x, u), tally.outcome == RUNNING

        settle = plant.part(partial(judge, problem))

        def step(fixed: tuple, carry: tuple[jax.Array, Tally], drawn: tuple[jax.Array]) -> tuple:
            u, tally, running = decide(fixed, *carry, *drawn)
            after, said = plant.advance(carry[0], u, *drawn, running)
            return (after, settle(tally, after, *fixed[1:], said)), after

        self._burst = plant.loop(step)

    def breaks(self, outcome: Array) -> Array:
        """Which outcomes break the specification. Being cut off does so only under a horizon."""
        return outcome != SUCCESS if self._problem.horizon else outcome == FAILURE

    def run(
        self,
        weights: Weights,
        starts: Array,
        limit: int,
        rng: np.random.Generator,
        keep: int = 0,
        linger: int = 0,
        noise: Callable[..., Array] | None = None,
    ) -> Batch:
        """Run one episode from each start, for at most `limit` steps.

        Keeps the paths of the first `keep` episodes, and of the first few that fail or time out.
        The target ends no episode in its first `linger` steps. `noise` replaces the system's own draws.
        """
        count, plant, slots = len(starts), self.plant, self.plant.slots
        result = Tally(np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count))
        x = np.zeros((slots, self._problem.system.state_size))
        first, ends, paths = x.copy(), np.empty((count, x.shape[1])), {}
        episode, began = np.full(slots, -1), np.zeros(slots, int)  # by slot
        tally = Tally(np.full(slots, SUCCESS, np.int64), np.zeros(slots, np.int64), np.zeros(slots))
        history: dict[int, Array] = {}
        started, clock, room = 0, 0, {FAILURE: KEPT_FAILURES, TIMED_OUT: KEPT_FAILURES}
        weights = jax.device_put(jax.tree.map(lambda array: np.asarray(array, np.float64), weights))
        while started < count or (episode >= 0).any():
            if len(free := np.flatnonzero(episode < 0)[: count - started]):
                episode[free], began[free] = np.arange(started, started + len(free)), clock
                x[free] = first[free] = plant.begin(free, starts[episode[free]])
                tally.outcome[free], tally.steps[free], tally.cost[free] = RUNNING, 0, 0.0
                started += len(free)

            out = self._burst(
                (weights, limit, linger), (x, tally), ((noise or plant.noise)(rng, BURST, slots),)
            )
            (x, tally), history[clock] = jax.tree.map(np.array, out)
            clock += 1
            history.pop(clock - limit // BURST - 2, None)

            over = np.flatnonzero((episode >= 0) & (tally.outcome != RUNNING))
            for whole, part in zip((*result, ends), (*tally, x), strict=True):
                whole[episode[over]] = part[over]
            wanted = [*over[episode[over] < keep]]
            for outcome in room:
                some = over[tally.outcome[over] == outcome][: room[outcome]]
                room[outcome] -= len(some)
                wanted.extend(some)
            for slot in wanted:
                later = [history[t][:, slot] for t in range(began[slot], clock)]
                path = np.concatenate([first[slot, None], *later])
                paths[int(episode[slot])] = path[: tally.steps[slot] + 1]
            episode[over] = -1
        audit(self._problem, ends, result.cost)
        return Batch(result, ends, paths)
