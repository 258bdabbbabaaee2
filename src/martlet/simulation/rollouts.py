"""The compiled collector: many episodes of a System under one policy, in float64."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.kernel.graph import Graph
from martlet.kernel.rounding import Array
from martlet.model.evaluator import Weights, apply
from martlet.model.problem import Problem
from martlet.model.sampling import NoiseSampler
from martlet.model.system import System
from martlet.simulation.episodes import FAILURE, RUNNING, SUCCESS, Tally, charge, judge

SLOTS = 1024  # episodes at a time
BURST = 4  # steps between refills of the slots
KEPT_FAILURES = 20
LONGEST = 20_000  # steps in an episode: every running one keeps its path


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

    def __init__(self, problem: Problem, policy: Graph) -> None:
        self._noise = NoiseSampler(problem.system.noise)
        self._timed = problem.horizon is not None

        def burst(weights: Weights, x: jax.Array, tally: Tally, noise: jax.Array, *limits: int) -> tuple:
            def step(carry: tuple[jax.Array, Tally], w: jax.Array) -> tuple:
                x, tally = carry
                u, after = closed_loop(problem.system, policy, weights, x, w)
                after = jnp.where((tally.outcome == RUNNING)[:, None], after, x)
                return (after, judge(problem, charge(problem, tally, x, u), after, *limits)), after

            return jax.lax.scan(step, (x, judge(problem, tally, x, *limits)), noise)

        self._burst = jax.jit(burst)

    def breaks(self, outcome: Array) -> Array:
        """Which outcomes break the specification. Being cut off does so only under a horizon."""
        return outcome != SUCCESS if self._timed else outcome == FAILURE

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

        Keeps the paths of the first `keep` episodes, and of the first few that break the specification.
        The target ends no episode in its first `linger` steps. `noise` replaces the system's own draws.
        """
        count = len(starts)
        result = Tally(np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count))
        ends, paths = np.empty_like(starts), {}
        episode, began = np.full(SLOTS, -1), np.zeros(SLOTS, int)  # by slot
        x = np.repeat(starts[:1], SLOTS, axis=0)
        tally = Tally(np.full(SLOTS, SUCCESS, np.int64), np.zeros(SLOTS, np.int64), np.zeros(SLOTS))
        history: dict[int, Array] = {}
        started = clock = kept_failures = 0
        weights = jax.device_put(jax.tree.map(lambda array: np.asarray(array, np.float64), weights))
        while started < count or (episode >= 0).any():
            free = np.flatnonzero(episode < 0)[: count - started]
            episode[free], began[free] = np.arange(started, started + len(free)), clock
            x[free], started = starts[episode[free]], started + len(free)
            tally.outcome[free], tally.steps[free], tally.cost[free] = RUNNING, 0, 0.0

            out = self._burst(
                weights, x, tally, (noise or self._noise.draw)(rng, BURST, SLOTS), limit, linger
            )
            (x, tally), history[clock] = jax.tree.map(np.array, out)
            clock += 1
            history.pop(clock - limit // BURST - 2, None)

            over = np.flatnonzero((episode >= 0) & (tally.outcome != RUNNING))
            for whole, part in zip((*result, ends), (*tally, x), strict=True):
                whole[episode[over]] = part[over]
            failures = over[self.breaks(tally.outcome[over])][: KEPT_FAILURES - kept_failures]
            kept_failures += len(failures)
            for slot in (*over[episode[over] < keep], *failures):
                later = [history[t][:, slot] for t in range(began[slot], clock)]
                path = np.concatenate([starts[episode[slot], None], *later])
                paths[int(episode[slot])] = path[: tally.steps[slot] + 1]
            episode[over] = -1
        return Batch(result, ends, paths)
