"""Every scale that training needs, from one window of random actions."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.errors import require
from martlet.kernel.regions import Box, Region
from martlet.kernel.rounding import Array
from martlet.learning.reinforcement.actor import Senses, fresh_actor
from martlet.learning.reinforcement.collector import Collector
from martlet.model.problem import Problem
from martlet.model.regions import gap, leaf_gap
from martlet.simulation.episodes import RUNNING

Measure = Callable[[jax.Array], jax.Array]


class Scales(NamedTuple):
    senses: Senses
    g: Measure
    room: Measure  # the like, to the unsafe region
    cost: float  # of an episode
    hold: int  # steps that share one exploring draw, where a single step does too little to tell


def calibrate(
    problem: Problem, collector: Collector, horizon: int, waves: int, rng: np.random.Generator
) -> Scales:
    size = problem.system.observation_size
    blind = Senses(np.float64(0), np.zeros(size), np.full(size, np.inf))
    _, window = collector.collect(
        collector.idle(), fresh_actor(rng, size, 1, collector.actions.size), blind, rng
    )
    known = np.isfinite(window.seen).all(axis=-1) & np.isfinite(window.before.x).all(axis=-1)
    require(known.any(), "`observe` gives NaN or infinity at every state tried. Check its constants.")
    seen, visited, tally = window.seen[known], window.before.x[known], window.after.tally
    senses = Senses(np.float64(len(seen)), seen.mean(axis=0), seen.var(axis=0))

    moves = np.abs(np.diff(window.seen, axis=0))[known[1:] & known[:-1] & (tally.steps[1:] > 1)]
    change = moves.sum(axis=0) / max(len(moves), 1) / senses.scale
    hold = int(np.clip(0.1 / (np.median(change) + 1e-9), 1, max(round(horizon / 300 + 0.2), 1)))
    if waves:
        senses = senses._replace(waves=_waves(senses, change, waves, rng))
    episodes = max((tally.outcome != RUNNING).sum(), window.running.size / horizon)
    cost = float(np.nansum(tally.cost - window.before.tally.cost) / episodes) or 1.0
    g, room = _squashed(problem.spec.target, visited, 3.0), _squashed(problem.unsafe, visited, 0.5)
    return Scales(senses, g, room, cost, hold)


def _waves(senses: Senses, change: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Sines over pairs of the slow coordinates, such as positions, in which hazards are small."""
    chance = np.where(senses.variance > 0, np.maximum(change, 0.01) ** -2, 1e-9)
    matrix = np.zeros((count, len(change)))
    for row in matrix:
        row[rng.choice(len(row), 2, p=chance / chance.sum())] = rng.normal(size=2)
        row *= np.exp(rng.uniform(np.log(1.5), np.log(12))) / np.linalg.norm(row)
    matrix /= senses.scale
    phases = (rng.uniform(0, 2 * np.pi, count) - matrix @ senses.mean) % (2 * np.pi)
    return matrix.astype(np.float32), phases.astype(np.float32)


def _squashed(region: Region | None, visited: Array, reach: float) -> Measure:
    """d / (d + d0), where d is the distance to the region and d0 is `reach` times its mean over `visited`.

    A box is measured in standard deviations of each coordinate, and a Sublevel by its own function.
    """
    if region is None:
        return lambda x: jnp.full(x.shape[:-1], 0.5, jnp.float32)
    metric = np.where(visited.std(axis=0) > 0, visited.std(axis=0), 1.0)

    def leaf(part: Region, x: jax.Array) -> jax.Array:
        if not isinstance(part, Box):
            return leaf_gap(part, x)
        beyond = jnp.maximum(part.low - x, x - part.high) / metric
        return jnp.where(beyond.max() > 0, jnp.linalg.norm(jnp.maximum(beyond, 0)), beyond.max())

    def distance(x: jax.Array) -> jax.Array:
        found = jax.vmap(lambda state: gap(region, state, leaf))(x.reshape(-1, x.shape[-1]))
        return jnp.clip(jnp.nan_to_num(found), 0, 1e30).reshape(x.shape[:-1])

    usual = reach * float(np.asarray(jax.jit(distance)(visited)).mean()) or 1.0
    return lambda x: (1 - usual / (distance(x) + usual)).astype(jnp.float32)
