"""Where certificates are trained: states, the states that must lie in D, and noise with weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from martlet.certifying.losses import STARTS, Examples
from martlet.kernel.inequality import STAY
from martlet.kernel.rounding import Array
from martlet.learning.scene import Scene
from martlet.model.evaluator import Weights
from martlet.simulation.episodes import SUCCESS
from martlet.simulation.rollouts import Rollouts

FRESH, HARD, GUIDES = 192, 32, 64  # states per update
POOL = 4096
EPISODES = 256


class Survey(NamedTuple):
    """Where a policy goes."""

    visited: Array  # states on the way to the target
    times: Array  # the step of each, or -1 if its episode did not succeed
    shaken: Array  # states that a core must hold: for stability, where the worst noise drives it to
    missed: float  # the share of episodes that did not succeed


def survey(
    scene: Scene, rollouts: Rollouts, weights: Weights, limit: int, rng: np.random.Generator
) -> Survey:
    batch = rollouts.run(weights, rng.choice(scene.starts, EPISODES), limit, rng, keep=EPISODES)
    won = batch.tally.outcome == SUCCESS
    times = [np.arange(len(path)) if won[i] else np.full(len(path), -1) for i, path in batch.paths.items()]
    visited, shaken = np.nan_to_num(np.concatenate(list(batch.paths.values()))), scene.goals[:1]
    if scene.holding:
        ends, held = scene.shake(rollouts, weights, batch.ends, limit, rng)
        shaken = ends[held] if held.any() else shaken
    if scene.enduring:
        ends, held = scene.shake(rollouts, weights, batch.ends, limit, rng)
        shaken = np.concatenate([scene.starts, rng.choice(visited, POOL), ends[held]])
    return Survey(visited, np.concatenate(times), shaken, 1 - float(won.mean()))


def draw(
    scene: Scene,
    kind: str,
    seen: Survey,
    counterexamples: Array,
    high_starts: Array,
    slope: float,
    updates: int,
    crowd: int,
    rng: np.random.Generator,
) -> Examples:
    """Examples for this many updates. `high_starts` are initial states that deserve more attention,
    and `slope` is how far the guides fall at each step."""
    states, n = scene.system.states, len(scene.half)
    centre, half = (scene.goal_centre, 1.1 * scene.goal_half) if kind == STAY else (scene.centre, scene.half)

    def jitter(count: int, smallest: float, largest: float) -> Array:
        return half * 10 ** rng.uniform(smallest, largest, (count, 1)) * rng.standard_normal((count, n))

    def uniform(count: int, centre: Array, half: Array) -> Array:
        stretch = 1.03 + 0.4 * rng.random((count, 1)) ** 4  # once clipped, some lie on faces and edges
        return centre + half * stretch * rng.uniform(-1, 1, (count, n))

    pools = [uniform(4 * crowd * POOL, centre, half)]
    pools += [
        rng.choice(seen.shaken if kind == STAY else seen.visited, 4 * crowd * POOL)
        + jitter(4 * crowd * POOL, -2.5, -0.3)
    ]
    if kind != STAY:
        pools += [uniform(crowd * POOL, scene.goal_centre, np.minimum(2 * scene.goal_half, scene.half))]
    if len(counterexamples):
        pools += [rng.choice(counterexamples, crowd * POOL) + jitter(crowd * POOL, -4, -1.3)]
    pool = np.clip(np.concatenate(pools), states.low, states.high)
    if kind == STAY:
        anchors = rng.choice(seen.shaken, (updates, STARTS + GUIDES))
        ceilings = np.full(anchors.shape[:2], -0.3)
    else:  # the policy's own paths guide D into a tube that slopes down to the target
        starts = np.concatenate(
            [scene.starts, high_starts.repeat(POOL // 8 // max(len(high_starts), 1), axis=0)]
        )
        steps = rng.integers(len(seen.visited), size=(updates, GUIDES))
        anchors = np.concatenate([rng.choice(starts, (updates, STARTS)), seen.visited[steps]], axis=1)
        guides = np.where(seen.times[steps] < 0, np.inf, -0.8 - slope * seen.times[steps])
        ceilings = np.concatenate([np.full((updates, STARTS), -1.0), guides], axis=1)
    at = rng.integers(POOL, size=(updates, crowd * (FRESH + 2 * HARD)))
    return Examples(
        rng.choice(pool, (updates, crowd * FRESH)),
        rng.choice(jitter(POOL, -3, -1), (updates, crowd * HARD)),
        anchors,
        ceilings,
        *(array[:, at].swapaxes(0, 1) for array in _quadrature(scene, rng)),
    )


def _quadrature(scene: Scene, rng: np.random.Generator) -> tuple[Array, Array]:
    """Mirrored pairs of noise draws, with log weights, that reach the extremes which the kernel will see."""
    noise, tails = scene.noise, scene.noise.gaussian.any() and not scene.surely
    widths = np.array([1, 1, 2.2, 4.5] if tails else [1, 1, 1])
    z = noise.standard(rng, len(widths), POOL) * np.where(noise.gaussian, widths[:, None, None], 1.0)
    corners = scene.corners(rng, POOL)
    z[-1] = np.where(noise.gaussian & tails, z[-1], corners)
    # Importance weights, for draws from an even mixture of Gaussians of these widths.
    squares = (z[..., noise.gaussian] ** 2).sum(axis=-1)
    mixture = [squares / 2 * (1 - width**-2.0) - noise.gaussian.sum() * np.log(width) for width in widths]
    log_weight = -np.logaddexp.reduce(mixture)
    if not tails:
        log_weight[-1] += np.log(0.003)
    log_weight -= np.logaddexp.reduce(log_weight) + np.log(2)
    return noise.centre + noise.scale * np.concatenate([z, -z]), np.concatenate([log_weight] * 2)
