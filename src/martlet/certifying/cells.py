"""Cells of states and pieces of noise as a search divides them, and which way to divide one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.sparse import coo_array, csr_array

from martlet.kernel.inequality import Spread
from martlet.kernel.noise import MAX_REACH
from martlet.kernel.partition import Partition
from martlet.kernel.rounding import Array

Record = TypeVar("Record", bound=tuple)


class Cells(NamedTuple):
    number: Array  # in the partition
    lo: Array
    hi: Array
    depths: Array

    def at(self, index: Array | slice) -> Cells:
        return Cells(*(field[index] for field in self))

    @property
    def centres(self) -> Array:
        return np.clip(0.5 * self.lo + 0.5 * self.hi, self.lo, self.hi)


def tail_reach(exponent: float) -> int:
    """The standard deviations beyond which a Gaussian tail weighs less than exp(-exponent)."""
    return min(int(np.sqrt(2 * exponent)) + 1, MAX_REACH)


def join(*records: Record) -> Record:
    """Records of arrays, such as Cells, one after another."""
    return type(records[0])(*map(np.concatenate, zip(*records, strict=True)))


@dataclass(frozen=True)
class Tree:
    """A partition as it grows."""

    boxes: int
    cuts: tuple[tuple[Array, Array, Array], ...] = ()

    @classmethod
    def planted(cls, lo: Array, hi: Array, noise: int = 0) -> tuple[Tree, Cells]:
        return cls(len(lo)), Cells(np.arange(len(lo)), lo, hi, np.zeros((len(lo), noise), np.int8))

    def cut(self, cells: Cells, axis: Array, at: Array | None = None) -> tuple[Tree, Cells]:
        """Divide each cell in two, by default in the middle."""
        rows = np.arange(len(axis))
        at = cells.centres[rows, axis] if at is None else at
        halves = cells.at(np.repeat(rows, 2))._replace(number=self.boxes + np.arange(2 * len(rows)))
        halves.hi[2 * rows, axis] = halves.lo[2 * rows + 1, axis] = at
        return Tree(self.boxes + 2 * len(rows), (*self.cuts, (cells.number, axis, at))), halves

    def partition(self) -> Partition:
        none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        return Partition(*map(np.concatenate, zip(none, *self.cuts, strict=True)))

    @property
    def leaves(self) -> Array:
        return np.delete(np.arange(self.boxes), self.partition().parent)

    def touching(self, lo: Array, hi: Array, known: csr_array | None = None) -> csr_array:
        """In a tree with one root, the closed cells that each closed box meets.

        `known` is the answer for the first boxes, from before the last cuts.
        """
        row, box = (np.empty(0, np.int32),) * 2 if known is None else known.tocoo(copy=False).coords
        others = np.arange(0 if known is None else known.shape[0], len(lo), dtype=np.int32)
        row, box = self.partition().touching(lo, hi, np.append(row, others), np.append(box, 0 * others))
        links = coo_array((np.ones(len(row), np.float32), (row, box)), shape=(len(lo), self.boxes))
        links.has_canonical_format = True  # no link comes twice, so nothing needs sorting within a row
        return links.tocsr()


def blame(cells: Cells, spread: Spread, sensitivity: Array, span: Array, own: float = 1.0) -> Array:
    """How much each state and noise coordinate widens the successors and, times `own`, the cell itself.

    `sensitivity` weighs the state's coordinates, for all cells or for each.
    """
    widths = cells.hi - cells.lo
    scores = (np.nan_to_num(spread.influence, posinf=0) * sensitivity[..., None, :]).sum(axis=2)
    scores[:, : len(span)] += own * widths / 2 * sensitivity
    # What the affine forms cannot attribute, such as a jump, goes to the least divided coordinates.
    slack = (np.nan_to_num(spread.slack, nan=np.inf).clip(0, span) * sensitivity).sum(axis=1)
    relative = np.hstack([widths / span, 0.5**cells.depths])
    for group in (relative[:, : len(span)], relative[:, len(span) :]):
        group /= group.sum(axis=1, keepdims=True) + 1e-300
    return scores + slack[:, None] * relative
