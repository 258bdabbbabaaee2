"""The inequality for a whole table at once. A sweep bounds stage + E[W(x')] in every cell, given V.

    row          stage         W in the target   W at failures   W in cells that are not covered
    probability  0             0                 1               1
    cost         cost(x, u)    0                 0               infinite

Without a horizon, the stored V must lie strictly above its sweep. There are finitely many cells, so in the
probability row the gap is a stage above 0. With a horizon, the stored values only say which cells are
covered: the kernel fixes W_0, and sweeps.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from martlet.errors import require
from martlet.kernel import forms, rules, smoothing
from martlet.kernel.chunks import alike, in_chunks
from martlet.kernel.claim import REACH_AVOID, Claim
from martlet.kernel.graph import Graph
from martlet.kernel.grids import Grid
from martlet.kernel.inequality import CHUNK, PROBABILITY, Inequality
from martlet.kernel.limits import require_at_most, require_time
from martlet.kernel.noise import require_depths, require_reach, split
from martlet.kernel.partition import Partition
from martlet.kernel.regions import Region
from martlet.kernel.rounding import Array, dot_error
from martlet.kernel.smoothing import raised

COST = "cost"
LARGEST = 2.0**200  # of the finite values. Each of 60 stages may multiply it by 2^13, and no sum overflows


@dataclass(frozen=True, eq=False)
class Tabulation:
    kind: str
    cells: Grid | Partition  # of the states
    depths: Array  # how often each noise coordinate is halved: a row for each cell, or one for a whole grid
    values: Array  # by cell. From 1 on, or at infinity in the cost row, the cell is not covered
    reach: int = 8  # where Gaussian tails begin, in standard deviations
    sweeps: int = 0  # with a horizon. The steps after these are charged the largest rise of the last one

    def __post_init__(self) -> None:
        require(self.kind in (PROBABILITY, COST), "a table is of an unknown kind")
        require(isinstance(self.cells, Grid | Partition), "a table has no cells")
        require(self.values.dtype == np.float64 and (self.values >= 0).all(), "a table has negative values")
        require(type(self.sweeps) is int, "the number of sweeps is not a whole number")
        require_reach(self.reach)


class Moves(NamedTuple):
    """The pairs of a cell and a noise piece whose successors have to be looked up, and what the rest add."""

    cell: Array
    mass: Array
    find: Callable[[Array], Array]
    fixed: Array  # by cell


class Sweep:
    def __init__(self, claim: Claim, policy: Graph, table: Tabulation) -> None:
        claim.require_fit(policy)
        require(table.kind == PROBABILITY or claim.cost is not None, "the claim has no cost")
        self.claim, self.policy, self.table = claim, policy, table
        self._effort = claim.effort(policy)
        self.lo, self.hi = table.cells.cells(*claim.whole)
        require(table.values.shape == (len(self.lo),), "a table lacks values")
        self._grid = table.cells if isinstance(table.cells, Grid) else None
        require_depths(table.depths, 1 if self._grid else len(self.lo), claim.noise_size)
        self.worst = 1.0 if table.kind == PROBABILITY else np.inf
        ended, failing = self._tests(self.lo, self.hi)
        # In a tree, each move is tested for failure. On a grid the noise comes after the move, so cells are.
        self._lost = failing & bool(self._grid)
        self._ended = ended & ~self._lost
        self.covered = (table.values < self.worst) & ~ended & ~self._lost

    def _ends(self, x: forms.Form) -> tuple[Array, Array]:
        """Where W is 0 throughout, unless the second holds: that W may take its worst value."""
        claim, ended = self.claim, self.claim.arrived(x)
        if self.table.kind == PROBABILITY:
            return ended, claim.may_fail(x)
        ended = ended if claim.unsafe is None else ended | claim.unsafe.contains(x)
        return ended, np.isnan(x.lo.max(axis=0))

    def _ask(
        self, tests: Callable[[forms.Form], tuple[Array, ...]], count: int, lo: Array, hi: Array
    ) -> tuple[Array, ...]:
        """This many tests on each box."""

        def chunk(at: Array) -> tuple[Array, ...]:
            return tuple(test[0] for test in tests(Inequality.cells(lo[at], hi[at], 0)))

        self._effort.require_few(len(lo))
        groups = [(np.arange(len(lo)), self._effort.chunk(8 * CHUNK))]
        return in_chunks(chunk, groups, *np.empty((count, len(lo)), bool))

    def _tests(self, lo: Array, hi: Array) -> tuple[Array, ...]:
        return self._ask(self._ends, 2, lo, hi)

    def settled(self, values: Array) -> Array:
        """Bounds on W in each cell, from those on V in the covered ones."""
        values = np.where(values < LARGEST, np.minimum(values, self.worst), self.worst)
        return np.where(self.covered, raised(values, 0.0), np.where(self._ended, 0.0, self.worst))

    def _padded(self, values: Array) -> Array:
        if self._grid is None:
            return values
        if self.claim.saturate or self.table.kind == COST:
            return np.pad(values.reshape(self._grid.shape), 1, "edge")
        return np.pad(values.reshape(self._grid.shape), 1, constant_values=1.0)

    @cached_property
    def _stages(self) -> dict[int, smoothing.Stage]:
        table = self.table
        return smoothing.stages(self.claim, self._grid, table.depths[0], table.reach) if self._grid else {}

    def _survey(self, cells: Array, depths: Array, held: Array) -> tuple[Array, ...]:
        claim, n = self.claim, self.lo.shape[1]
        noise = split(claim.noise, depths, self.table.reach, self.table.kind == COST, n, held)
        count = noise.w.c.shape[1]

        def chunk(at: Array) -> tuple[Array, ...]:
            x = Inequality.cells(self.lo[cells[at]], self.hi[cells[at]], claim.noise_size)
            u, after = claim.move(self.policy, x, noise.w)
            paid = np.zeros(())
            if self.table.kind == COST and claim.cost is not None:
                paid = np.maximum(rules.evaluate(claim.cost, x, u).hi[0], 0.0)
            if self._grid:
                ended, bad = np.zeros((), bool), np.isnan(after.lo).any(axis=0)
            else:
                ended, bad = self._ends(after := claim.saturated(after))
            fixed = np.where(bad | np.isnan(paid), self.worst, raised(paid))
            return after.lo.T, after.hi.T, (ended | bad).T, fixed.T

        shape = len(cells), count
        empty = *np.empty((2, *shape, n)), np.empty(shape, bool), np.empty(shape)
        groups = [(np.arange(len(cells)), self._effort.chunk(2 * CHUNK, count))]
        lo, hi, over, fixed = in_chunks(chunk, groups, *empty)
        mass, (row, piece) = raised(noise.mass.hi.ravel()), np.nonzero(~over)
        return cells[row], mass[piece], lo[row, piece], hi[row, piece], cells, fixed @ mass + noise.missing

    @cached_property
    def moves(self) -> Moves:
        """The noise coordinates that the stages take care of stay in their middle."""
        covered, depths = np.flatnonzero(self.covered), self.table.depths
        held = np.isin(np.arange(depths.shape[1]), list(self._stages))
        count = np.broadcast_to(2 ** depths[:, ~held].sum(axis=1), self.covered.shape)[covered].sum()
        require_at_most("moves in a table", count)
        require_at_most("numbers at once", count * self.lo.shape[1])
        self._effort.require_few(float(count))
        if self._grid or not len(covered):
            kinds = [(covered, depths[0])]
        else:
            kinds = [(covered[at], depths[covered[at[0]]]) for at in alike(depths[covered])]
        parts = (self._survey(cells, kind, held) for cells, kind in kinds)
        cell, mass, lo, hi, cells, fixed = map(np.concatenate, zip(*parts, strict=True))
        return Moves(cell, mass, self.table.cells.finder(lo, hi), np.bincount(cells, fixed, len(self.lo)))

    def _expected(self, values: Array) -> Array:
        table = self._padded(values)
        for stage in self._stages.values():
            require_time()
            table = stage(table)
        seen = self.moves.find(np.ascontiguousarray(table))
        return np.bincount(self.moves.cell, self.moves.mass * seen, len(values))

    @np.errstate(all="ignore")
    def __call__(self, values: Array) -> Array:
        """Bounds on stage + E[W(x')] in the covered cells, where `values` bound V."""
        values = self.settled(values)
        infinite = np.isinf(values)
        total = self.moves.fixed + self._expected(np.where(infinite, 0.0, values))
        if infinite.any():
            total = np.where(self._expected(infinite.astype(np.float64)) <= 0, total, np.inf)
        return np.where(np.isnan(total), np.inf, raised(total, dot_error(2**13)))

    def first(self) -> Array:
        """V_0: with no step left, only a target can still be missed."""
        return np.full(len(self.lo), float(self.table.kind == PROBABILITY and self.claim.kind == REACH_AVOID))

    @np.errstate(all="ignore")
    def extended(self, before: Array, values: Array, steps: int) -> Array:
        """If a sweep from `before` gave `values` and raised no cell by more than δ, nor can any later one."""
        before, values = self.settled(before), self.settled(values)
        rise = np.where(values > before, values - before, 0.0).max()
        return self.settled(raised(values + steps * rise) if steps else values)

    def proved(self) -> tuple[Array, Array]:
        """Bounds on W by cell, which hold if the second, the cells that break the inequality, is empty."""
        horizon, table = self.claim.horizon, self.table
        if horizon is None:
            values = self.settled(table.values)
            holds = self(table.values) < values
            return values, np.flatnonzero(self.covered & ~holds & (values < self.worst))
        require(1 <= table.sweeps <= horizon, "the number of sweeps does not fit the horizon")
        require_at_most("values to sweep", table.sweeps * (len(self.lo) + len(self.moves.cell)))
        values = self.first()
        for _ in range(table.sweeps):
            require_time()
            before, values = values, self(values)
        return self.extended(before, values, horizon - table.sweeps), np.empty(0, np.int64)

    def upper(self, values: Array, lo: Array, hi: Array) -> Array:
        """Upper bounds on W over each box, from those by cell."""
        ended, failing = self._tests(lo, hi)
        found = self.table.cells.finder(lo, hi)(self._padded(values))
        return np.where(failing, self.worst, np.where(ended, 0.0, found))

    def meeting(self, region: Region) -> tuple[Array, Array, Array]:
        """Boxes that cover the region's states, each within one cell, and those cells."""
        parts, count = [], 0
        for low, high in zip(*region.cover(*self.claim.whole), strict=True):
            require_time()
            lo, hi = np.maximum(self.lo, low), np.minimum(self.hi, high)
            at = np.flatnonzero(((lo < hi) | (lo == hi) & (low == high)).all(axis=1))
            parts.append((lo[at], hi[at], at))
            require_at_most("numbers at once", count := count + len(at) * len(low))
        require(parts, "no initial state lies in the states")
        lo, hi, at = map(np.concatenate, zip(*parts, strict=True))
        (met,) = self._ask(lambda x: (region.may_meet(x),), 1, lo, hi)
        require(met.any(), "no initial state lies in the states")
        return lo[met], hi[met], at[met]

    @cached_property
    def starts(self) -> tuple[Array, ...]:
        """The cells that hold initial states, and `_ends` for those states."""
        lo, hi, cells = self.meeting(self.claim.initial)
        return cells, *self._tests(lo, hi)

    def bound(self, values: Array) -> float:
        """Over the initial states."""
        cells, ended, failing = self.starts
        return float(np.where(failing, self.worst, np.where(ended, 0.0, values[cells])).max())
