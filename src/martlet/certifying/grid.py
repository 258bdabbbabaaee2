"""A rectangular grid over the states, and some of its cells as a partition."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from martlet.kernel.partition import Partition
from martlet.kernel.regions import Boxes
from martlet.kernel.rounding import Array


@dataclass(frozen=True)
class Grid:
    """Cells go by their flat numbers. A block of cells is given by the numbers of its first and last."""

    edges: tuple[Array, ...]  # per coordinate

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.edges)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def boxes(self, cells: Array) -> Boxes:
        index = np.unravel_index(cells, self.shape)
        lo, hi = (
            np.stack([e[i + side] for e, i in zip(self.edges, index, strict=True)], 1) for side in (0, 1)
        )
        return lo, hi

    def touched(self, lo: Array, hi: Array) -> tuple[Array, Array]:
        """The blocks of the closed cells that these closed boxes meet."""

        def corner(x: Array, side: str) -> Array:
            index = [np.searchsorted(edges[1:-1], x[..., i], side) for i, edges in enumerate(self.edges)]  # type: ignore[call-overload]
            return np.ravel_multi_index(index, self.shape)

        return corner(lo, "left"), corner(hi, "right")

    def extents(self, first: Array, last: Array) -> Array:
        """(coordinate, block): how many cells wide each block is."""
        return np.subtract(np.unravel_index(last, self.shape), np.unravel_index(first, self.shape)) + 1

    def members(self, first: Array, last: Array) -> Array:
        """The cells of all the blocks, one block after another."""
        extents, cells = self.extents(first, last), first
        for axis in range(len(self.shape)):
            counts, stride = extents[0], int(np.prod(self.shape[axis + 1 :]))
            starts = cells - (np.cumsum(counts) - counts) * stride
            cells, extents = (
                starts.repeat(counts) + np.arange(counts.sum()) * stride,
                extents[1:].repeat(counts, 1),
            )
        return cells

    def partition(self, cells: Array) -> tuple[Partition, Array]:
        """A partition of the whole grid that has these among its cells, and their places in it."""
        index = np.stack(np.unravel_index(cells, self.shape), axis=1)
        start, stop = np.zeros((1, len(self.shape)), int), np.array([self.shape])  # of each box on this level
        box = np.zeros(len(cells), int)  # that holds each cell
        waiting, number = np.arange(len(cells)), np.zeros(len(cells), int)
        offset, cuts = 0, [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
        while len(waiting):
            single = ((stop - start).max(axis=1) == 1)[box]
            number[waiting[single]] = offset + box[single]
            waiting, box = waiting[~single], box[~single]
            parents, box = np.unique(box, return_inverse=True)
            count, start, stop, rows = len(start), start[parents], stop[parents], np.arange(len(parents))
            axis = (stop - start).argmax(axis=1)
            middle = (start + stop)[rows, axis] // 2
            at = np.choose(axis, [edges.take(middle, mode="clip") for edges in self.edges])
            cuts.append((offset + parents, axis, at))
            start, stop = start.repeat(2, axis=0), stop.repeat(2, axis=0)
            stop[2 * rows, axis] = start[2 * rows + 1, axis] = middle
            box, offset = 2 * box + (index[waiting, axis[box]] >= middle[box]), offset + count
        partition = Partition(*map(np.concatenate, zip(*cuts, strict=True)))
        return partition, number - np.searchsorted(np.sort(partition.parent), number)
