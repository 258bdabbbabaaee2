"""A first policy from dynamic programming on a grid, for few dimensions.

It needs no gradient, so it gets past relays and dead zones, and it has no local minima, so it finds the way
round an obstacle and knows to swing back first. It ignores the noise and keeps a berth from failure instead.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates

from martlet.kernel.rounding import Array
from martlet.learning.fitting import Fitter
from martlet.learning.networks import Network
from martlet.learning.scene import Scene
from martlet.model.evaluator import Weights

NODES = {1: 400, 2: 150, 3: 40, 4: 18}  # per side, by the number of states
LEVELS = {1: 9, 2: 5, 3: 3}  # per side, by the number of actions
DISCOUNT = 0.98  # per move
SWEEPS = 400
PUPILS, EXAMPLES, UPDATES = 512, 16_384, 1500


class Lesson(NamedTuple):
    parameters: Weights
    steps: int  # that the teacher's slow episodes take; 0 if it found no way
    effort: Array | None = None  # still needed from each node of the grid, as a share of that from the starts


def can_teach(scene: Scene) -> bool:
    return scene.system.state_size in NODES and scene.system.action_size in LEVELS and not scene.enduring


def effort_at(scene: Scene, effort: Array, x: jax.Array) -> jax.Array:
    """A lesson's effort between the nodes: a distance to the target that has no false minima."""
    place = (x - scene.system.states.low) / (2 * scene.half) * (len(effort) - 1)
    return map_coordinates(effort, list(place.T), order=1, mode="nearest")


def lattice(low: Array, high: Array, side: int) -> Array:
    return np.stack(np.meshgrid(*np.linspace(low, high, side).T, indexing="ij"), axis=-1).reshape(
        -1, len(low)
    )


class Teacher:
    def __init__(self, scene: Scene, network: Network) -> None:
        self.scene, self.network, system = scene, network, scene.system
        self._side = NODES[system.state_size]
        self._cell = 2 * scene.half / (self._side - 1)
        self._nodes = lattice(system.states.low, system.states.high, self._side)
        self._actions = lattice(system.actions.low, system.actions.high, LEVELS[system.action_size])
        self._move, self._imitate = jax.jit(self._hold), Fitter(self._error, UPDATES)

    def teach(self, parameters: Weights, berth: float, rng: np.random.Generator) -> Lesson:
        """Fit the network to the best actions on and near the teacher's own paths."""
        scene, states = self.scene, self.scene.system.states
        hold = self._hold_length()
        best, done, worth = self._plan(hold, berth, rng)
        x, visited = rng.choice(scene.starts, PUPILS), []
        shaken = rng.uniform(0, 0.7, (PUPILS, 1)) * self._cell
        running, moves = np.ones(PUPILS, bool), np.zeros(PUPILS)
        for _ in range(SWEEPS):
            visited.append(x[running])
            x = np.array(self._move(x, self._weights(x) @ best, hold, berth)[0])
            x = np.clip(x + shaken * rng.standard_normal(x.shape), states.low, states.high)
            running &= ~done[self._nearest(x)]
            moves += running
            if running.mean() < 0.1:
                break
        else:
            if running.mean() > 0.9:
                return Lesson(parameters, 0)
        x = rng.choice(np.concatenate(visited), EXAMPLES)
        x += self._cell * rng.uniform(0, 2, (len(x), 1)) * rng.standard_normal(x.shape)
        x = np.clip(x, states.low, states.high)
        data = x, scene.noise.draw(rng, len(x)), self._weights(x) @ best
        fitted = self._imitate(parameters, data, rng)
        effort = -np.log(worth + 1e-30)
        effort = np.minimum(effort / max(np.median(effort[self._nearest(scene.starts)]), 1e-2), 3.0)
        steps = hold * (1 + int(np.quantile(moves[~running], 0.9)))
        return Lesson(fitted, steps, effort.reshape((self._side,) * len(scene.half)))

    def _hold(self, x: jax.Array, u: jax.Array, steps: int, berth: float) -> tuple[jax.Array, jax.Array]:
        """Hold an action for some steps. Gives the end, and the worst danger met, which is 1 at failure."""
        scene, w = self.scene, jnp.tile(self.scene.noise.centre, (len(x), 1))

        def step(_: int, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            after = scene.system.advance(carry[0], u, w)
            return scene.tame(after, carry[0]), jnp.maximum(carry[1], 1 - scene.clearance(after) / berth)

        return jax.lax.fori_loop(0, steps, step, (x, jnp.zeros(len(x))))

    def _hold_length(self) -> int:
        """Steps per move, so that in each coordinate the faster states cross a cell or so."""
        x = self._nodes[np.linspace(0, len(self._nodes) - 1, PUPILS).astype(int)]
        ends = self._move(x, np.resize(self._actions, (PUPILS, self._actions.shape[1])), 1, 1.0)[0]
        pace = np.quantile(np.abs(ends - x) / self._cell, 0.8, axis=0) + 1e-3
        return int(
            np.clip(min(1.5 / np.exp(np.log(pace).mean()), self._side / 6 / pace.max()), 1, 32).round()
        )

    def _nearest(self, x: Array) -> Array:
        index = np.rint((x - self.scene.system.states.low) / self._cell).astype(int)
        return np.ravel_multi_index(tuple(index.T), (self._side,) * x.shape[1], mode="clip")

    def _weights(self, x: Array) -> Any:
        """The sparse matrix that interpolates from the nodes to these states."""
        from scipy.sparse import csr_array  # most runs never get here

        place = np.clip((x - self.scene.system.states.low) / self._cell, 0, self._side - 1.0001)
        below, strides = place.astype(np.int32), self._side ** np.arange(x.shape[1], dtype=np.int32)[::-1]
        shares = np.stack([1 - (place - below), place - below]).astype(np.float32)
        corners = np.array(list(itertools.product((0, 1), repeat=x.shape[1])), np.int32)
        data = np.stack(
            [shares[corner, :, np.arange(len(corner))].prod(axis=0) for corner in corners], axis=1
        )
        columns = (below @ strides)[:, None] + corners @ strides
        rows = np.arange(0, data.size + 1, len(corners), dtype=np.int32)
        return csr_array((data.ravel(), columns.ravel(), rows), shape=(len(x), len(self._nodes)))

    def _plan(self, hold: int, berth: float, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """For each node: the best action, whether it is in the heart of the target, and its worth.

        worth(x) = max over u of DISCOUNT^effort worth(x'), and 1 there.
        """
        scene = self.scene
        depth = np.asarray(jax.jit(scene.depth)(self._nodes))
        done = depth >= min(0.5, np.sort(depth)[-(2 ** len(scene.half))])
        # A slope across the states makes one way round an obstacle the best from all starts.
        direction = rng.standard_normal(len(scene.half))
        slope = np.exp((self._nodes - scene.centre) / scene.half @ direction / np.linalg.norm(direction))
        moves = []
        for action in self._actions:
            u = np.tile(action, (len(self._nodes), 1))
            ends, danger = map(np.asarray, self._move(self._nodes, u, hold, berth))
            kept = DISCOUNT ** (slope * (1 + 10 * np.minimum(danger, 1) ** 2)) * (danger < 1)
            moves.append((kept.astype(np.float32), self._weights(ends)))
        worth = done.astype(np.float32)
        for sweep in range(SWEEPS):
            options = np.stack([kept * (matrix @ worth) for kept, matrix in moves])
            before, worth = worth, np.where(done, np.float32(1), options.max(axis=0))
            starts = self._nearest(scene.starts[:PUPILS])
            if sweep > 10 and (worth[starts] < 1.001 * before[starts]).mean() > 0.95:
                break
        preference = (options / (options.max(axis=0) + 1e-30)) ** (4 / (1 - DISCOUNT)) + 1e-12
        return preference.T @ self._actions / preference.sum(axis=0)[:, None], done, worth

    def _error(self, parameters: Weights, batch: tuple, *_: object) -> jax.Array:
        (x, w, u), system = batch, self.scene.system
        chosen = self.network(parameters, jnp.nan_to_num(system.observations(x, w)))
        return (((chosen - u) / (system.actions.high - system.actions.low + 1e-30)) ** 2).mean()
