"""Cells as the leaves of a tree of cuts, so that they cover their roots by construction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from martlet.errors import require
from martlet.kernel.limits import require_at_most, require_time
from martlet.kernel.regions import Boxes
from martlet.kernel.rounding import Array


@dataclass(frozen=True, eq=False)
class Partition:
    """With R roots, cut k divides box `parent[k]` at x[axis[k]] = at[k] into boxes R + 2k and R + 2k + 1."""

    parent: Array
    axis: Array
    at: Array

    def __post_init__(self) -> None:
        require(
            self.parent.ndim == 1
            and self.parent.shape == self.axis.shape == self.at.shape
            and (self.parent.dtype, self.axis.dtype, self.at.dtype) == (np.int64, np.int64, np.float64),
            "the cuts of a partition have the wrong shapes or types",
        )

    def cells(self, lo: Array, hi: Array) -> Boxes:
        """The boxes that were never cut, in the order of their numbers, from the roots [lo, hi]."""
        lo, hi, cut_of = self.boxes(lo, hi)
        return lo[cut_of < 0], hi[cut_of < 0]

    def boxes(self, lo: Array, hi: Array) -> tuple[Array, Array, Array]:
        """Every box, cut or not, and the number of the cut that divides it, or -1."""
        roots, size = lo.shape
        require_at_most("cells in a tree", roots + len(self.parent))
        require_at_most("numbers at once", (roots + len(self.parent)) * size)
        cuts = np.arange(len(self.parent))
        require(((self.parent >= 0) & (self.parent < roots + 2 * cuts)).all(), "a cut divides a later cell")
        require(((self.axis >= 0) & (self.axis < size)).all(), "a cut has no such axis")
        cut_of = np.full(roots + 2 * len(cuts), -1)
        cut_of[self.parent] = cuts
        require((cut_of[self.parent] == cuts).all(), "a cell is cut twice")
        lo, hi = (np.concatenate([side, np.empty((2 * len(cuts), size))]) for side in (lo, hi))
        level, depth = np.arange(roots), 0
        while len(level := level[cut_of[level] >= 0]):
            require_at_most("levels in a tree", depth := depth + 1)
            cut = cut_of[level]
            axis, at, left = self.axis[cut], self.at[cut], roots + 2 * cut
            require(((lo[level, axis] <= at) & (at <= hi[level, axis])).all(), "a cut lies outside its cell")
            for child in (left, left + 1):
                lo[child], hi[child] = lo[level], hi[level]
            hi[left, axis] = lo[left + 1, axis] = at
            level = np.concatenate([left, left + 1])
        return lo, hi, cut_of

    def touching(self, lo: Array, hi: Array, row: Array, box: Array) -> tuple[Array, Array]:
        """With one root, the pairs of a closed box [lo, hi] and a closed cell that meet, by their numbers.

        The search starts from the pairs given. The outermost cells go on for ever.
        """
        left, found, total = np.zeros(1 + 2 * len(self.parent), np.int32), [], 0
        left[self.parent] = 1 + 2 * np.arange(len(self.parent))
        while True:
            child = left.take(box)
            leaf, inner = np.flatnonzero(child == 0), np.flatnonzero(child)
            found.append((row.take(leaf), box.take(leaf)))
            total += len(leaf)
            require_at_most("links in a table", total + len(inner))
            require_time()
            if not len(inner):
                rows, boxes = map(np.concatenate, zip(*found, strict=True))
                return rows, boxes
            row, box = row.take(inner), child.take(inner)
            place, at = row * lo.shape[1] + self.axis.take(box >> 1), self.at.take(box >> 1)
            below, above = np.flatnonzero(lo.take(place) <= at), np.flatnonzero(hi.take(place) >= at)
            row, box = (
                np.append(row.take(below), row.take(above)),
                np.append(box.take(below), box.take(above) + 1),
            )

    def finder(self, lo: Array, hi: Array) -> Callable[[Array], Array]:
        """With one root, a function from the cells' values to the largest that each box meets."""
        rows = np.arange(len(lo), dtype=np.int32)
        row, box = self.touching(lo, hi, rows, np.zeros_like(rows))
        leaf = np.ones(1 + 2 * len(self.parent), bool)
        leaf[self.parent] = False
        cell = (np.cumsum(leaf, dtype=np.int32) - 1).take(box.take(np.argsort(row, kind="stable")))
        counts = np.bincount(row, minlength=len(lo))
        require(counts.all(), "a box is undefined")
        firsts = np.cumsum(counts) - counts
        return lambda values: np.maximum.reduceat(values.take(cell), firsts)
