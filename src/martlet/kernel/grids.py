"""Cells as a grid, and the largest value of a table on it within boxes.

A table has one more cell at each end of each axis, which goes on for ever. Its value in a cell holds on the
whole closed cell, so a box needs only cells that cover it, and not those that it merely touches.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from martlet.errors import require
from martlet.kernel.chunks import alike
from martlet.kernel.limits import require_at_most, require_time
from martlet.kernel.regions import Boxes
from martlet.kernel.rounding import Array


@dataclass(frozen=True, eq=False)
class Grid:
    edges: tuple[Array, ...]  # by axis, rising from one side of the states to the other

    def __post_init__(self) -> None:
        require_at_most("axes in a grid", len(self.edges))
        for edges in self.edges:
            require_at_most("edges on an axis", edges.size)
            require(
                edges.dtype == np.float64 and edges.ndim == 1 < len(edges) and (edges[:-1] < edges[1:]).all(),
                "the edges of a grid do not rise",
            )
        require_at_most("cells in a grid", math.prod(side + 2 for side in self.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.edges)

    def cells(self, lo: Array, hi: Array) -> Boxes:
        """The cells of the one box [lo, hi], with the last axis running fastest."""
        sides = [[edges[end] for edges in self.edges] for end in (0, -1)]
        require(np.array_equal(sides, [*lo, *hi]), "a grid does not span the states")
        low, high = (
            np.stack(np.meshgrid(*(edges[part] for edges in self.edges), indexing="ij"), axis=-1)
            for part in (slice(-1), slice(1, None))
        )
        return low.reshape(-1, len(self.edges)), high.reshape(-1, len(self.edges))

    def cover(self, axis: int, lo: Array, hi: Array) -> tuple[Array, Array]:
        """The first and last of a table's cells that cover each interval. A point on an edge gets both."""
        first, last = self.edges[axis].searchsorted(lo, "right"), self.edges[axis].searchsorted(hi, "left")
        return np.minimum(first, last), np.maximum(first, last)

    def finder(self, lo: Array, hi: Array) -> Callable[[Array], Array]:
        """A function from a table to its largest value in each box.

        Along each axis, two windows of 2^level cells make up a box's range, one from each end.
        """
        shape, axes = [side + 2 for side in self.shape], range(len(self.edges))
        require_at_most("numbers at once", len(lo) * 2 ** len(shape) // 2)  # the corners are half as long
        first, last = np.stack([self.cover(axis, lo[:, axis], hi[:, axis]) for axis in axes], axis=1)
        levels = np.frexp(np.maximum(last - first, 1))[1] - 1
        ends = np.stack([first, np.maximum(last + 1 - 2**levels, first)], axis=1)
        groups = []
        for rows in alike(levels.T.astype(np.int8)):
            corners = [np.ravel_multi_index(at, shape) for at in itertools.product(*ends[..., rows])]
            groups.append((levels[:, rows[0]].tolist(), rows, np.array(corners, np.int32)))

        def find(table: Array) -> Array:
            largest = np.empty(len(lo))
            path: list[tuple[list[tuple[int, int]], Array]] = [([], table)]
            for level, rows, corners in groups:
                require_time()
                # Each step doubles the windows along one axis. Successive groups share their first steps.
                steps = [(axis, 2**k) for axis in axes for k in range(level[axis])]
                path = [(done, wider) for done, wider in path if done == steps[: len(done)]]
                for axis, shift in steps[len(path) - 1 :]:
                    wider = path[-1][1].copy()
                    new, old = wider.swapaxes(0, axis), path[-1][1].swapaxes(0, axis)
                    np.maximum(old[:-shift], old[shift:], out=new[:-shift])
                    path.append((steps[: len(path)], wider))
                largest[rows] = path[-1][1].take(corners).max(axis=0)
            return largest

        return find
