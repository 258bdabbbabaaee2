"""Table certificates: iterate the inequality on ever finer grids, with the worst cell standing for each box.

They need no training and cope with jumps and with real risk, but their size grows fast with the dimension.

    probability   V <- min(1, E[W]), down from 1              the table is log V
    steps         V <- min(1, r + (1 - r) E[W]), down from 1  V / r is a discounted count of steps
    stay          V <- max W, up from 0                       its zeros are the greatest closed set of cells

Every downward iterate satisfies its row, so those two may stop at any time.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from martlet.certifying.abstraction import Abstraction, Exploring, explore
from martlet.certifying.attempt import Attempt
from martlet.certifying.grid import Grid
from martlet.certifying.refinement import Tree, split_starts
from martlet.driver import Status
from martlet.kernel.certificates import Table
from martlet.kernel.claim import Claim
from martlet.kernel.graph import Graph
from martlet.kernel.inequality import PROBABILITY, STAY, STEPS, Inequality, Row
from martlet.kernel.noise import MAX_DEPTH, MAX_REACH
from martlet.kernel.proof import Obligation, Proof
from martlet.kernel.rounding import Array
from martlet.learning.scene import Scene

FIRST_CELLS, GROWTH, MAX_CELLS = 1024, 3, 2**26  # of a whole grid, reached or not
LINKS_PER_STEP = 100_000_000
SLACK = 1e-6  # relative: far above the kernel's rounding
LEAST = 1e-30  # failure probability that a table tells from 0
LEVEL = 0.9  # of the steps and stay rows


class Rung(NamedTuple):
    """The work on one grid."""

    grid: Grid
    depths: Array  # of the noise, in every cell
    exploring: Exploring
    solving: tuple[Abstraction, Array] | None = None  # once it is explored: the values so far
    sweeps: int = 0


@dataclass(frozen=True, kw_only=True)
class Tabling(Attempt):
    policy: Graph
    visited: Array  # states on the policy's paths
    pace: Array  # how far a step moves each coordinate
    steps: float  # that slow episodes take
    budget: int  # pairs of a cell and a noise piece, for one grid
    core: Obligation | None = None
    height: int = 0  # how often the grid has grown
    rung: Rung | None = None

    @property
    def rate(self) -> float:
        """r, in the steps row."""
        return 1 / (10 * self.steps + 50)


class TableProver:
    def __init__(self, scene: Scene, claim: Claim) -> None:
        self._scene, self._claim = scene, claim

    def init(self, policy: Graph, paths: list[Array], steps: float, budget: int) -> Tabling:
        half, moves = (
            self._scene.half,
            np.nan_to_num(np.concatenate([np.diff(path, axis=0) for path in paths])),
        )
        pace = np.sqrt((moves.clip(-half, half) ** 2).sum(axis=0) / max(len(moves), 1)).clip(
            0.004 * half, 0.3 * half
        )
        visited = np.concatenate([path[: max(len(path) - 1, 1)] for path in paths])
        return Tabling(policy=policy, visited=visited, pace=pace, steps=steps, budget=budget)

    def status(self, state: Tabling) -> Status:
        if state.rung is None:
            return Status("proving by table")
        found = state.rung.exploring
        return Status("proving by table", f"{sum(map(len, found.cells)):,} cells", len(found.frontier))

    def _kind(self, state: Tabling) -> str:
        if self._scene.holding and state.core is None:
            return STAY
        return STEPS if self._scene.surely else PROBABILITY

    def _inequality(self, state: Tabling, table: Table | None = None) -> Inequality:
        """Without a table, one that serves only to give successors."""
        kind, claim = self._kind(state), self._claim
        table = table or Table(claim.states, Tree(1).partition(), np.zeros(1))
        # V - E[W] >= r (1 - E[W]), and in D that is at least r (1 - max V).
        highest = float(table.values[table.values < LEVEL].max(initial=0.0))
        stage = (1 - SLACK) * state.rate * (1 - highest) if kind == STEPS else 0.0
        # Over a whole episode, the Gaussian tails must weigh well below the failure probability allowed.
        reach = int(np.sqrt(2 * np.log(30 * (state.steps + 1) / max(claim.allowed_failure, 1e-15)))) + 1
        row = Row(kind, table, 0.0 if kind == PROBABILITY else LEVEL, stage, min(reach, MAX_REACH))
        return Inequality(claim, state.policy, row, None if state.core is None else state.core.row)

    def step(self, state: Tabling) -> Tabling:
        state, rung = replace(state, proof=None), state.rung
        if rung is None:
            rung = self._lay_out(state, FIRST_CELLS * GROWTH**state.height)
            return replace(state, rung=rung, finished=rung is None)
        inequality = self._inequality(state)
        noise = inequality.pieces(rung.depths)
        if len(rung.exploring.frontier):
            exploring = explore(rung.exploring, rung.grid, inequality, noise, state.budget)
            if exploring is None:
                return replace(state, finished=True)
            work = 500 + len(exploring.cells[-1]) * (0.5 + 0.1 * 2 ** int(rung.depths.sum()))
            return replace(state, rung=rung._replace(exploring=exploring), work=state.work + work)
        if rung.solving is None:
            system = Abstraction.of(rung.exploring, rung.grid, noise)
            values = np.full(len(system.cells), float(self._kind(state) != STAY))
            return replace(state, rung=rung._replace(solving=(system, values)))
        return self._iterate(state, rung, *rung.solving)

    def _starts(self, grid: Grid) -> Array:
        return grid.members(*grid.touched(*self._claim.initial.cover(*self._claim.whole)))

    def _lay_out(self, state: Tabling, cells: int) -> Rung | None:
        """A grid of about this many cells: over the target for a core, else in proportion to the pace."""
        claim, staying = self._claim, self._kind(state) == STAY
        lo, hi = claim.target.cover(*claim.whole) if staying else claim.whole
        lo, hi = lo.min(axis=0), hi.max(axis=0)
        counts = np.ones(len(lo)) if staying else (hi - lo) / state.pace
        counts = np.ceil(counts * (cells / counts.prod()) ** (1 / len(counts))).astype(int)
        sides = zip(lo, hi, counts, claim.states.low, claim.states.high, strict=True)
        grid = Grid(tuple(np.unique([low, *np.linspace(a, b, n + 1), high]) for a, b, n, low, high in sides))
        if grid.size > MAX_CELLS:
            return None
        if staying:
            first = grid.members(*grid.touched(lo[None], hi[None]))
        else:  # the cells on the policy's paths would be reached anyway
            first = np.concatenate([self._starts(grid), grid.touched(state.visited, state.visited)[0]])
        width = np.maximum((hi - lo) / counts, 1e-9 * self._scene.half)
        return Rung(grid, self._depths(state, width, cells), Exploring.at(grid, first))

    def _depths(self, state: Tabling, width: Array, cells: int) -> Array:
        """Halve the noise where it moves the state by more than a cell, as often as is worth the work."""
        depths, gaussians = np.zeros(self._claim.noise_size, np.int8), self._scene.noise.gaussian.sum()
        x = state.visited[:: len(state.visited) // 64 + 1]
        bounds = self._inequality(state).bounds(x, x, np.tile(depths, (len(x), 1)))
        moved = np.nan_to_num(bounds.influence[:, len(width) :] + bounds.slack[:, None], posinf=0)
        spreads = (moved / width).max(axis=2).mean(axis=0)
        # Bounded noise rarely needs pieces. Gaussian noise, and any on a line, gets what the budget leaves.
        halvings = max(1 + state.height // 2, 2 * gaussians)
        if gaussians or len(width) == 1:
            halvings = max(halvings, int(np.log2(state.budget / cells)) - 1)
        while spreads.max(initial=0) > 1 and depths.sum() < min(halvings, MAX_DEPTH):
            depths[spreads.argmax()] += 1
            spreads[spreads.argmax()] /= 2
        return depths

    def _iterate(self, state: Tabling, rung: Rung, system: Abstraction, values: Array) -> Tabling:
        kind, starts = self._kind(state), np.flatnonzero(np.isin(system.cells, self._starts(rung.grid)))
        links = len(system.members) + system.moves.size
        count = min(LINKS_PER_STEP // links + 1, 500)
        for _ in range(count):
            before, state = values, replace(state, work=state.work + links / 5000)
            if kind == STAY:
                values = np.maximum(before, system.worst(before).max(axis=1))
            elif kind == STEPS:
                values = np.minimum(state.rate + (1 - state.rate) * system.expected(before), 1.0)
            else:
                values = np.minimum((system.expected(before) + LEAST) * (1 + SLACK), 1.0)
            settled = (np.abs(values - before) <= 1e-4 * np.minimum(values, 1 - values)).all()
            if settled or (kind == PROBABILITY and values[starts].max() < 0.01 * self._claim.allowed_failure):
                break
        else:
            if kind == STAY or rung.sweeps < 20 * state.steps + 500:
                return replace(
                    state, rung=rung._replace(solving=(system, values), sweeps=rung.sweeps + count)
                )
        if kind == STEPS:
            values = np.where(system.leading_to(values >= LEVEL), 1.0, values)
        return self._conclude(state, rung, system.cells[values < 1], values[values < 1])

    def _conclude(self, state: Tabling, rung: Rung, cells: Array, values: Array) -> Tabling:
        """Offer what this grid gave, and go on to a finer one."""
        kind, finer = self._kind(state), replace(state, rung=None, height=state.height + 1)
        if not len(cells):
            return finer
        partition, places = rung.grid.partition(cells)
        table = np.ones(len(partition.parent) + 1)
        table[places] = values
        table = np.log(table) if kind == PROBABILITY else table
        inequality = self._inequality(state, Table(self._claim.states, partition, table))
        obligation = Obligation(inequality.row, partition, np.tile(rung.depths, (len(table), 1)))
        if kind == STAY:
            return replace(finer, core=obligation, height=0)
        starts, bound, _ = split_starts(inequality, 1 / state.pace)
        obligations = (obligation,) if state.core is None else (state.core, obligation)
        return replace(finer, proof=Proof(self._claim, state.policy, obligations, starts), bound=bound)
