"""Stochastic dynamic programming on a grid, for few dimensions: the best actions at given prices.

It has no local minima, and it knows chances far too small for rollouts to see. Its model is rough: the noise
counts as Gaussian, additive and uncorrelated, with the spread that it has on average.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from scipy.special import ndtr

from martlet.kernel.rounding import Array
from martlet.learning.scene import Scene
from martlet.learning.teacher import lattice
from martlet.model.regions import gaps
from martlet.simulation.episodes import failing

NODES = {1: 512, 2: 160, 3: 40}  # per side, by the number of states
ACTIONS = 4  # at most
SWEEPS, ROUNDS = 20, 60  # in a round, and at most
MEMORY = 100  # steps that a plan for Safety looks ahead, at most


class Prices(NamedTuple):
    failure: float
    time: float  # of a step, on top of its cost


class Plan(NamedTuple):
    prices: Prices
    values: Array  # by node: what is still to pay, prices included
    actions: Array
    patience: int  # steps after which an episode without a horizon counts as late
    cost: float = np.inf  # on average over the starts
    steps: float = 1.0
    failed: float = 1.0  # from the worst start
    late: float = 0.0

    @property
    def risk(self) -> float:
        return self.failed + self.late


def can_plan(scene: Scene) -> bool:
    return scene.system.state_size in NODES and scene.system.action_size <= ACTIONS and not scene.holding


class Planner:
    def __init__(self, scene: Scene) -> None:
        self.scene, system = scene, scene.system
        low, high, side = system.states.low, system.states.high, NODES[system.state_size]
        self._shape, self._cell = (side,) * len(low), (high - low) / side
        self.nodes = lattice(low + self._cell / 2, high - self._cell / 2, side)
        self._discount = 1 - 1 / min(scene.problem.horizon or MEMORY, MEMORY) if scene.enduring else 1.0
        rng = scene.rng("planner")
        x, u = rng.choice(self.nodes, 256), self._anyhow(rng, 256)
        found = jax.jit(self._measure)(self.nodes, x, u, scene.noise.draw(rng, 64, 256))
        self._unsafe, self._goal, spread, unit = map(np.asarray, found)
        self.unit = float(unit) or 1.0  # the cost of a typical step
        self._blurs = [self._blur(side, std) for std in np.nan_to_num(spread) / self._cell]
        self._improve, self._evaluate = jax.jit(self._better), jax.jit(self._follow)

    def _anyhow(self, rng: np.random.Generator, count: int, stretch: float = 1.0) -> Array:
        box = self.scene.system.actions
        shares = 0.5 + stretch * (rng.random((count, len(box.low))) - 0.5)
        return box.low + (box.high - box.low) * shares.clip(0, 1)

    def _measure(self, nodes: jax.Array, x: jax.Array, u: jax.Array, w: jax.Array) -> tuple[jax.Array, ...]:
        """The share of each node's cell that is unsafe and that is in the target, the noise, and the cost."""
        problem, corners = self.scene.problem, lattice(-self._cell / 4, self._cell / 4, 2)
        inside = (nodes + corners[:, None]).reshape(-1, len(self._cell))
        bad = failing(problem, inside)
        shares = (
            mask.reshape(-1, *self._shape).mean(axis=0, dtype=float)
            for mask in (bad, ~bad & (gaps(problem.target, inside) <= 0))
        )
        after = jax.vmap(lambda w: self.scene.system.advance(x, u, w))(w)
        spread = jnp.sqrt(jnp.nanmean(after.var(axis=0), axis=0))
        return *shares, spread, jnp.nanmean(self.scene.paid(x, u))

    def _blur(self, side: int, std: float) -> Array:
        """From the nodes, with one more at each end for what lies beyond the states, to the same."""
        edges = np.concatenate([[-np.inf], np.arange(side + 1) + 0.5, [np.inf]])
        z = (edges - np.arange(side + 2)[:, None]) / max(std, 1e-3)
        return np.where(z[:, 1:] < 0, np.diff(ndtr(z), axis=1), -np.diff(ndtr(-z), axis=1))

    def expected(self, values: Any, failed: Any) -> jax.Array:
        """E[W] about each node, where a failure is worth `failed` and the target 0."""
        table = values * (1 - self._unsafe - self._goal) + failed * self._unsafe
        saturate = self.scene.system.saturate
        table = jnp.pad(table, 1, "edge") if saturate else jnp.pad(table, 1, constant_values=failed)
        for blur in self._blurs:  # each turn moves the first axis to the end
            table = jnp.tensordot(table, blur, (0, 1))
        return table

    def _at(self, table: jax.Array, x: jax.Array, order: int = 1) -> jax.Array:
        """From a table with one more node at each end."""
        place = (jnp.nan_to_num(x, nan=jnp.inf) - self.scene.system.states.low) / self._cell + 0.5
        place = jnp.clip(place, 0, self._shape[0] + 1)
        if hidden := self.scene.system.hidden:  # a parameter never leaves its box
            place = place.at[:, -hidden:].set(place[:, -hidden:].clip(1, self._shape[0]))
        return map_coordinates(table, list(place.T), order=order, mode="nearest")

    def _moved(self, x: jax.Array, u: jax.Array) -> jax.Array:
        return self.scene.system.advance(x, u, jnp.tile(self.scene.noise.centre, (len(x), 1)))

    def worth(self, expected: jax.Array, x: jax.Array, u: jax.Array) -> jax.Array:
        worth = self.scene.paid(x, u) + self._discount * self._at(expected, self._moved(x, u))
        return jnp.nan_to_num(worth, nan=1e30, posinf=1e30)

    def _better(
        self, nodes: jax.Array, values: jax.Array, actions: jax.Array, prices: Prices, dice: tuple
    ) -> tuple:
        """Value iteration, in which each node tries its action, two beside it and one from anywhere."""
        box = self.scene.system.actions

        def sweep(carry: tuple, thrown: tuple) -> tuple:
            (values, actions), (nudge, other) = carry, thrown
            tried = jnp.stack([actions, actions + nudge, actions - nudge, 0 * actions + other])
            tried, expected = tried.clip(box.low, box.high), self.expected(values, prices.failure)
            worth = jax.vmap(lambda u: self.worth(expected, nodes, u))(tried)
            best = jnp.take_along_axis(tried, worth.argmin(axis=0)[None, :, None], axis=0)[0]
            return ((worth.min(axis=0) + prices.time).reshape(self._shape), best), None

        return jax.lax.scan(sweep, (values, actions), dice)[0]

    def _follow(
        self, nodes: jax.Array, actions: jax.Array, starts: jax.Array, most: int, small: float
    ) -> tuple:
        """The cost, the steps, the chance to fail and the chance to be still under way, from each start."""
        after = self._moved(nodes, actions)
        stage = jnp.stack([self.scene.paid(nodes, actions), *jnp.ones((3, len(nodes))) * np.c_[[1, 0, 0]]])

        def read(tables: jax.Array) -> jax.Array:
            return jax.vmap(lambda table: self._at(jnp.pad(table, 1, "edge"), starts))(tables)

        def sweep(carry: tuple) -> tuple:
            expected = jax.vmap(self.expected)(carry[1], np.array([0.0, 0.0, 1.0, 0.0]))
            tables = jnp.nan_to_num(stage) + jax.vmap(self._at, (0, None))(expected, after)
            return carry[0] + 1, tables.reshape(-1, *self._shape)

        def going(carry: tuple) -> jax.Array:
            return (carry[0] < most) & (read(carry[1][3:]).max() > small)

        first = jnp.zeros((4, *self._shape)).at[3].set(1.0)
        return tuple(read(jax.lax.while_loop(going, sweep, (0, first))[1]))

    def plan(self, prices: Prices, before: Plan | None, small: float, rng: np.random.Generator) -> Plan:
        """Chances below `small` do not matter. Values start high, since they fall faster than they rise."""
        scene, box = self.scene, self.scene.system.actions
        values = np.full(self._shape, 0.0 if scene.enduring else prices.failure)
        actions = np.tile((box.low + box.high) / 2, (len(self.nodes), 1))
        if before is not None:
            rise = max(1.0, *np.divide(prices, before.prices))
            values, actions = np.minimum(before.values * rise, before.values + prices.failure), before.actions
        for done in range(ROUNDS):
            nudges = (self._anyhow(rng, SWEEPS) - self._anyhow(rng, SWEEPS)) * 10 ** rng.uniform(
                -2, 0, (SWEEPS, 1)
            )
            old, dice = values, (nudges, self._anyhow(rng, SWEEPS, 2.0))
            values, actions = map(np.asarray, self._improve(self.nodes, values, actions, prices, dice))
            if done and np.mean(np.abs(values - old) > 0.02 * values) < 0.01:
                break
        return self.judge(Plan(prices, values, actions, 3 * SWEEPS * (done + 2)), small)

    def judge(self, plan: Plan, small: float) -> Plan:
        """With what its actions lead to."""
        scene, horizon = self.scene, self.scene.problem.horizon
        most = min(horizon or MEMORY, 4 * MEMORY) if scene.enduring else horizon or plan.patience
        found = self._evaluate(self.nodes, plan.actions, scene.starts[:256], most, small)
        cost, steps, failed, late = map(np.asarray, found)
        if scene.enduring:
            failed, late = np.minimum(failed * (horizon or most) / most, 1), 0 * late
        return plan._replace(
            cost=float(cost.mean()),
            steps=float(steps.mean()),
            failed=float(failed.max()),
            late=float(late.max()),
        )

    def action(self, actions: Any, x: jax.Array) -> jax.Array:
        """That of the nearest node."""
        tables = actions.T.reshape(-1, *self._shape)
        return jax.vmap(lambda table: self._at(jnp.pad(table, 1, "edge"), x, order=0))(tables).T
