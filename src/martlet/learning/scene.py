"""A problem as the learners see it: scales, samples and smooth distances, whatever its units."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from martlet.driver import generator
from martlet.kernel.claim import Claim
from martlet.kernel.regions import Box, Region
from martlet.kernel.rounding import Array
from martlet.model.evaluator import Weights
from martlet.model.problem import Problem
from martlet.model.regions import gap, leaf_gap, rebuild
from martlet.model.sampling import NoiseSampler, RegionSampler
from martlet.model.specifications import Stability
from martlet.simulation.episodes import SUCCESS, paid
from martlet.simulation.rollouts import Rollouts

SAMPLES = 4096


def _leaf_distance(metric: Any, region: Region, x: jax.Array) -> jax.Array:
    """Signed distance in units of `metric` per axis: exact for a box, and to first order otherwise."""
    if isinstance(region, Box):
        beyond = jnp.maximum(region.low - x, x - region.high) / metric
        outside = jnp.sqrt((jnp.maximum(beyond, 0) ** 2).sum() + 1e-12)
        return jnp.where(beyond.max() > 0, outside, beyond.max())
    slope = jax.grad(partial(leaf_gap, region))(jax.lax.stop_gradient(x))
    steepness = jnp.linalg.norm(jnp.nan_to_num(slope) * metric)
    return leaf_gap(region, x) / jnp.where(steepness > 0, steepness, 1e-3)


def distances(region: Region, metric: Any, x: jax.Array) -> jax.Array:
    """Negative inside the region, for each row."""
    found = jax.vmap(lambda state: gap(region, state, partial(_leaf_distance, metric)))(x)
    return jnp.clip(jnp.nan_to_num(found), -1e4, 1e4)


class Scene:
    def __init__(self, problem: Problem, claim: Claim, seed: int) -> None:
        self.problem, self.system, self.seed = problem, problem.equations, seed
        states = problem.equations.states
        self.centre, self.half = (states.high + states.low) / 2, (states.high - states.low) / 2
        self.noise = NoiseSampler(problem.equations.noise)
        self.holding = isinstance(problem.spec, Stability)
        self.enduring = problem.enduring
        self.surely = problem.probability == 1 or (self.enduring and problem.horizon is None)
        hidden = np.arange(len(self.half)) >= len(self.half) - self.system.hidden
        self._walls = Box(states.low - 4 * self.half * hidden, states.high + 4 * self.half * hidden)
        self.target = rebuild(problem.target, self._open)
        self.unsafe = None if problem.unsafe is None else rebuild(problem.unsafe, self._open)

        rng = generator(0, "scene")  # these become compiled constants, and a cache should serve every seed
        self.initial = RegionSampler("initial", problem.initial, states)
        self.starts = self.initial.spread(rng, SAMPLES)
        self.goals = RegionSampler("target", states if self.enduring else problem.target, states).uniform(
            rng, SAMPLES
        )
        low, high = self.goals.min(axis=0), self.goals.max(axis=0)
        self.goal_centre, self.goal_half = (high + low) / 2, np.maximum((high - low) / 2, 1e-4 * self.half)

        def measure(goals: jax.Array, anywhere: jax.Array, w: jax.Array) -> tuple[jax.Array, ...]:
            seen = [self.system.observations(x, w) for x in (goals, anywhere)]
            return distances(self.target, self.goal_half, goals), *seen

        anywhere = rng.uniform(states.low, states.high, self.goals.shape)
        inside, near, far = map(
            np.asarray, jax.jit(measure)(self.goals, anywhere, self.noise.draw(rng, SAMPLES))
        )
        self._deepest = float(np.clip(-np.quantile(inside, 0.002), 1e-3, 1.0))
        self.seen_near, self.seen_far = near, far
        self.noisy_sensor = any(1 in node.args for node in claim.observe.nodes)

    def rng(self, purpose: str, *counts: int) -> np.random.Generator:
        return generator(self.seed, purpose, *counts)

    def _open(self, region: Region) -> Region:
        """A box's side on the edge of the states is no boundary that matters."""
        if not isinstance(region, Box):
            return region
        states = self.system.states
        low = np.where(
            region.low <= states.low, np.minimum(region.low, states.low - 4 * self.half), region.low
        )
        high = np.where(
            region.high >= states.high, np.maximum(region.high, states.high + 4 * self.half), region.high
        )
        return Box(np.maximum(low, -1e30), np.minimum(high, 1e30))

    def depth(self, x: jax.Array) -> jax.Array:
        """1 at the heart of the target, 0 on its edge and negative outside. Safety is content anywhere."""
        if self.enduring:
            return jnp.ones(len(x))
        return -distances(self.target, self.goal_half, x) / self._deepest

    def clearance(self, x: jax.Array) -> jax.Array:
        """The distance to failure, where the states run from -1 to 1."""
        room = jnp.full(len(x), 1e4)
        if not self.system.saturate:
            room = -distances(self._walls, self.half, x)
        if self.unsafe is not None:
            room = jnp.minimum(room, distances(self.unsafe, self.half, x))
        return jnp.where(jnp.isfinite(x).all(axis=1), room, -1.0)

    def paid(self, x: jax.Array, u: jax.Array) -> jax.Array:
        return paid(self.problem, x, u)

    def tame(self, after: jax.Array, before: jax.Array) -> jax.Array:
        """A successor that the learners can go on from: finite, and not far outside the states."""
        after = jnp.where(jnp.isfinite(after), after, jax.lax.stop_gradient(before))
        return jnp.clip(after, self.centre - 2 * self.half, self.centre + 2 * self.half)

    def corners(self, rng: np.random.Generator, *shape: int) -> Array:
        """Standardised noise at its extremes."""
        signs = 2.0 * rng.integers(2, size=(*shape, len(self.noise.scale))) - 1
        return signs * np.where(self.noise.gaussian, 6.0 if self.surely else 2.0, 1.0)

    def shake(
        self, rollouts: Rollouts, weights: Weights, x: Array, steps: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Let states settle, then hold the noise at extremes. Gives the ends, and which are in the target."""
        slots = rollouts.plant.slots
        fickleness, held = 10 ** rng.uniform(-2, 0, (slots, 1)), self.corners(rng, slots)

        def extremes(rng: np.random.Generator, burst: int, slots: int) -> Array:
            z = np.empty((burst, *held.shape))
            for t in range(burst):
                z[t] = held[:] = np.where(rng.random((slots, 1)) < fickleness, self.corners(rng, slots), held)
            return self.noise.centre + self.noise.scale * z

        x = rollouts.run(weights, x, steps, rng, linger=steps).ends
        tally, ends, _ = rollouts.run(weights, x, steps, rng, linger=steps, noise=extremes)
        return ends, tally.outcome == SUCCESS
