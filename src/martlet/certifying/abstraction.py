"""The closed loop on a grid: which cells each cell's successors touch, for the cells that can be reached."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from martlet.certifying.grid import Grid
from martlet.kernel.inequality import Inequality
from martlet.kernel.noise import Pieces
from martlet.kernel.rounding import Array

FAILS, ARRIVES = -1, -2  # in place of a block
PAIRS_PER_STEP = 200_000  # of a cell and a noise piece
LINKS_PER_PAIR = 12  # that the budget allows


@dataclass(frozen=True)
class Exploring:
    frontier: Array  # cells whose successors are still to be found
    seen: Array  # for every cell of the grid
    blocks: Array  # all that were found, in order, each as first * grid.size + last
    cells: tuple[Array, ...] = ()
    moves: tuple[Array, ...] = ()  # (cell, piece): its block, FAILS or ARRIVES
    links: int = 0  # the cells in all the blocks

    @classmethod
    def at(cls, grid: Grid, cells: Array) -> Exploring:
        seen = np.zeros(grid.size, bool)
        seen[cells] = True
        return cls(np.flatnonzero(seen), seen, np.empty(0, np.int64))


def explore(
    state: Exploring, grid: Grid, inequality: Inequality, noise: Pieces, budget: int
) -> Exploring | None:
    """Find the successors of some of the frontier. None once there are more than `budget` pairs to handle."""
    pieces = noise.w.c.shape[1]
    cells, waiting = np.split(state.frontier, [max(PAIRS_PER_STEP // pieces, 1)])
    if (sum(map(len, state.cells)) + len(state.frontier)) * pieces > budget:
        return None
    after = inequality.successors(*grid.boxes(cells), noise)
    first, last = grid.touched(after.lo, after.hi)
    moves = np.where(after.may_fail, FAILS, np.where(after.in_goal, ARRIVES, first * grid.size + last))
    new = np.setdiff1d(moves[moves >= 0], state.blocks)
    links = state.links + int(grid.extents(*np.divmod(new, grid.size)).prod(axis=0).sum())
    if links > LINKS_PER_PAIR * budget:
        return None
    seen = state.seen.copy()
    seen[grid.members(*np.divmod(new, grid.size))] = True
    return replace(
        state,
        frontier=np.concatenate([waiting, np.flatnonzero(seen ^ state.seen)]),
        seen=seen,
        blocks=np.sort(np.concatenate([state.blocks, new])),
        cells=(*state.cells, cells),
        moves=(*state.moves, moves),
        links=links,
    )


@dataclass(frozen=True)
class Abstraction:
    """Values are kept per explored cell, in the order of `cells`."""

    cells: Array
    moves: Array  # (cell, piece): a place in the list of blocks, after which come ARRIVES and FAILS
    members: Array  # the explored cells in each block, one block after another
    starts: Array  # of each block in `members`
    masses: Array  # per piece
    tails: float  # the mass in no piece

    @classmethod
    def of(cls, state: Exploring, grid: Grid, noise: Pieces) -> Abstraction:
        cells, moves, blocks = (
            np.concatenate(state.cells),
            np.concatenate(state.moves),
            np.divmod(state.blocks, grid.size),
        )
        place = np.zeros(grid.size, np.int32)
        place[cells] = np.arange(len(cells))
        sizes = grid.extents(*blocks).prod(axis=0)
        moves = np.where(moves < 0, moves + len(sizes) + 2, np.searchsorted(state.blocks, moves))
        return cls(
            cells,
            moves,
            place[grid.members(*blocks)],
            np.cumsum(sizes) - sizes,
            noise.mass.hi.ravel(),
            noise.missing,
        )

    def worst(self, values: Array) -> Array:
        """(cell, piece): the largest value that the piece touches, with 0 in the goal and 1 at failures."""
        blocks = np.maximum.reduceat(values.take(self.members), self.starts)
        return np.concatenate([blocks, np.array([0, 1], values.dtype)]).take(self.moves)

    def expected(self, values: Array) -> Array:
        return self.worst(values) @ self.masses + self.tails

    def leading_to(self, bad: Array) -> Array:
        """The cells from which some noise leads, in the end, to a bad cell or a failure."""
        while ((wider := bad | self.worst(bad.view(np.int8)).any(axis=1)) != bad).any():
            bad = wider
        return bad
