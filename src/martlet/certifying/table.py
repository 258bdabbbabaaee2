"""Table certificates: iterate the inequality on ever finer grids, with the worst cell standing for each box.

They need no training and cope with jumps and with real risk, but their size grows fast with the dimension.
Values start at 1 and only fall, so every iterate satisfies its row:

    probability   V <- min(1, E[W])                   the table is log V
    steps         V <- min(1, 1 - γ + γ E[W])         V / (1 - γ) is a discounted count of steps
    stay          V <- max W, upward from 0           its zeros are the greatest closed set of cells
"""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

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
LAST = 0.9  # the steps row keeps the cells whose V is below this


@dataclass(frozen=True, kw_only=True)
class Tabling(Attempt):
    policy: Graph
    visited: Array  # states on the policy's paths
    pace: Array  # how far a step moves each coordinate
    steps: float  # that slow episodes take
    budget: int  # pairs of a cell and a noise piece, for one grid
    rung: int = 0
    core: Obligation | None = None
    grid: Grid | None = None
    depths: Array | None = None
    exploring: Exploring | None = None
    abstraction: Abstraction | None = None
    values: Array | None = None
    sweeps: int = 0


class TableProver:
    def __init__(self, scene: Scene, claim: Claim) -> None:
        self._scene, self._claim = scene, claim

    def init(self, policy: Graph, paths: list[Array], steps: float, budget: int) -> Tabling:
        scene, moves = self._scene, np.nan_to_num(np.concatenate([np.diff(path, axis=0) for path in paths]))
        pace = np.clip(
            np.sqrt((moves**2).sum(axis=0) / max(len(moves), 1)), 0.004 * scene.half, 0.3 * scene.half
        )
        visited = np.nan_to_num(np.concatenate([path[:-1] for path in paths]))
        return Tabling(policy=policy, visited=visited, pace=pace, steps=steps, budget=budget)

    def status(self, state: Tabling) -> Status:
        found = state.exploring
        cells = 0 if found is None else sum(map(len, found.cells))
        return Status("proving by table", f"{cells:,} cells", None if found is None else len(found.frontier))

    def _kind(self, state: Tabling) -> str:
        if self._scene.holding and state.core is None:
            return STAY
        return STEPS if self._scene.surely else PROBABILITY

    def _inequality(self, state: Tabling, table: Table | None = None) -> Inequality:
        """Without a table, one that is good for nothing but its successors."""
        kind, claim = self._kind(state), self._claim
        reach = int(np.sqrt(2 * np.log(30 * (state.steps + 1) / max(claim.allowed_failure, 1e-15)))) + 1
        table = table or Table(claim.states, Tree(1).partition(), np.zeros(1))
        stage = (1 - SLACK) * self._rate(state) * (1 - LAST) if kind == STEPS else 0.0
        if kind == STEPS and table.values.min() < LAST:
            stage = (1 - SLACK) * self._rate(state) * float(1 - table.values[table.values < LAST].max())
        row = Row(kind, table, 0.0 if kind == PROBABILITY else LAST, stage, min(reach, MAX_REACH))
        return Inequality(claim, state.policy, row, state.core and state.core.row)

    @staticmethod
    def _rate(state: Tabling) -> float:
        """1 - γ."""
        return 1 / (10 * state.steps + 50)

    def step(self, state: Tabling) -> Tabling:
        state = replace(state, proof=None)
        if state.grid is None or state.exploring is None or state.depths is None:
            return self._lay_out(state)
        grid, inequality = state.grid, self._inequality(state)
        noise = inequality.pieces(state.depths)
        if len(state.exploring.frontier):
            exploring = explore(state.exploring, grid, inequality, noise, state.budget)
            if exploring is None and os.environ.get("DEBUG"):
                print("  table over", grid.shape, state.depths)
            return replace(state, exploring=exploring, finished=exploring is None)
        if state.abstraction is None or state.values is None:
            abstraction = Abstraction.of(state.exploring, grid, noise)
            values = np.full(len(abstraction.cells), float(inequality.row.kind != STAY))
            state = replace(state, abstraction=abstraction, values=values, sweeps=0)
            return self._iterate(state, grid, abstraction, values, noise.missing)
        return self._iterate(state, grid, state.abstraction, state.values, noise.missing)

    def _starts(self, grid: Grid) -> Array:
        return grid.members(*grid.touched(*self._claim.initial.cover(*self._claim.whole)))

    def _lay_out(self, state: Tabling) -> Tabling:
        """The next grid, with cells in proportion to the pace, and noise pieces to match."""
        scene, claim, staying = self._scene, self._claim, self._kind(state) == STAY
        lo, hi = (claim.target.cover(*claim.whole)) if staying else claim.whole
        lo, hi, size = lo.min(axis=0), hi.max(axis=0), FIRST_CELLS * GROWTH**state.rung
        if size > MAX_CELLS:
            return replace(state, finished=True)
        counts = np.ones(len(lo)) if staying else (hi - lo) / state.pace
        counts = np.ceil(counts * (size / counts.prod()) ** (1 / len(counts))).astype(int)
        # Sides that miss the regions' round numbers by a hair keep cells from touching what they only border.
        sides = zip(lo, hi, counts, claim.states.low, claim.states.high, strict=True)
        grid = Grid(
            tuple(np.unique([low, *np.linspace(a, b, count + 1), high]) for a, b, count, low, high in sides)
        )
        if staying:
            cells = grid.members(*grid.touched(lo[None], hi[None]))
        else:
            cells = np.concatenate([self._starts(grid), grid.touched(state.visited, state.visited)[0]])
        exploring = Exploring.at(grid, cells)
        depths = self._depths(state, (hi - lo) / counts, scene.goals if staying else scene.starts, size)
        return replace(state, grid=grid, depths=depths, exploring=exploring, abstraction=None, values=None)

    def _depths(self, state: Tabling, cell: Array, x: Array, cells: int) -> Array:
        """Halve the noise where it is wider than a few cells, as far as the budget allows."""
        claim, gaussian = self._claim, self._scene.noise.gaussian
        depths = np.zeros(claim.noise_size, np.int8)
        x = np.concatenate([x[:32], state.visited[:: len(state.visited) // 32 + 1]])
        bounds = self._inequality(state).bounds(x, x, np.tile(depths, (len(x), 1)))
        spread = np.nan_to_num(bounds.influence[:, len(cell) :] + bounds.slack[:, None], posinf=0) / cell
        widths = spread.max(axis=2).mean(axis=0)
        affordable = np.log2(state.budget / cells) if gaussian.any() else 0
        limit = min(
            max(affordable, 2 * gaussian.sum(), 1 + state.rung // 2)
            + 8 * (len(cell) == 1) * (not gaussian.any()),
            MAX_DEPTH,
        )
        while len(widths) and widths.max() > 1 and depths.sum() + 1 <= limit:
            depths[widths.argmax()] += 1
            widths[widths.argmax()] /= 2
        return depths

    def _iterate(
        self, state: Tabling, grid: Grid, system: Abstraction, values: Array, tails: float
    ) -> Tabling:
        kind, rate = self._kind(state), self._rate(state)
        starts = np.flatnonzero(np.isin(system.cells, self._starts(grid)))
        count = min(LINKS_PER_STEP // (len(system.members) + system.moves.size) + 1, 500)
        for _ in range(count):
            worst, before = system.worst(values), values
            if kind == STAY:
                values = np.maximum(before, worst.max(axis=1))
            elif kind == STEPS:
                values = np.minimum(rate + (1 - rate) * (worst @ system.masses), 1.0)
            else:
                values = np.minimum((worst @ system.masses + tails + LEAST) * (1 + SLACK), 1.0)
            settled = (np.abs(values - before) <= 1e-4 * np.minimum(values, 1 - values)).all()
            if settled or (kind == PROBABILITY and values[starts].max() < 0.01 * self._claim.allowed_failure):
                break
        else:
            if kind == STAY or state.sweeps < 20 * state.steps + 500:
                return replace(state, values=values, sweeps=state.sweeps + count)
        if kind == STEPS:  # keep only the cells from which no noise leads to a cell that is not kept
            out = values >= LAST
            while (out != (out := out | system.worst(out.view(np.int8)).any(axis=1))).any():
                pass
            values = np.where(out, 1.0, values)
        if os.environ.get("DEBUG"):
            print(
                "  table",
                kind,
                grid.shape,
                state.depths,
                len(values),
                len(system.members),
                state.sweeps,
                values[starts].max(),
                (values < LAST).mean(),
            )
        finer = replace(state, grid=None, rung=state.rung + 1, abstraction=None, values=None)
        if kind == STAY:
            return (
                replace(finer, core=self._obligation(state, grid, system, values), rung=0)
                if not values.all()
                else finer
            )
        if values.min() >= 1:
            return finer
        return self._conclude(finer, state, self._obligation(state, grid, system, values))

    def _obligation(self, state: Tabling, grid: Grid, system: Abstraction, values: Array) -> Obligation:
        kept = values < 1
        partition, places = grid.partition(system.cells[kept])
        table = np.ones(len(partition.parent) + 1)
        table[places] = values[kept]
        table = np.log(table) if self._kind(state) == PROBABILITY else table
        row = self._inequality(state, Table(self._claim.states, partition, table)).row
        return Obligation(row, partition, np.tile(np.asarray(state.depths), (len(table), 1)))

    def _conclude(self, finer: Tabling, state: Tabling, last: Obligation) -> Tabling:
        inequality = Inequality(self._claim, state.policy, last.row, state.core and state.core.row)
        starts, bound, _ = split_starts(inequality, 1 / state.pace)
        obligations = (last,) if state.core is None else (state.core, last)
        return replace(finer, proof=Proof(self._claim, state.policy, obligations, starts), bound=bound)
