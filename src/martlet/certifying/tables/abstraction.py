"""The closed loop on a tree of cells: which cells the successors of each cell touch, piece by piece."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from martlet.certifying.cells import Cells, Tree, join
from martlet.kernel.claim import Claim
from martlet.kernel.inequality import Inequality, Spread
from martlet.kernel.noise import Pieces
from martlet.kernel.regions import Region
from martlet.kernel.rounding import Array


class Moves(NamedTuple):
    """One for each cell and noise piece that neither fails nor arrives, with the box of its successors."""

    cell: Array
    mass: Array
    lo: Array
    hi: Array


class Facts(NamedTuple):
    """By cell."""

    risk: Array  # the mass of the noise that may fail at once
    arrives: Array  # whether some of it surely does
    stride: Array  # how far its centre moves, by coordinate
    influence: Array  # the two parts of the kernel's Spread
    slack: Array
    noisy: Array  # whether that slack is the noise's doing, as at a jump in it


@dataclass(frozen=True)
class Abstraction:
    """`cells` and `facts` have a row for every box of the tree. A box without a survey counts as failing."""

    span: Array  # of the states
    tree: Tree
    cells: Cells
    facts: Facts
    moves: Moves
    links: csr_array  # (move, box): the cells that each move touches

    @classmethod
    def of(cls, inequality: Inequality, tree: Tree, cells: Cells, surveyed: Array | slice) -> Abstraction:
        """From all the leaves of a tree, of which only the `surveyed` get moves."""
        some, facts, moves = _survey(inequality, cells.at(surveyed))
        blank = Facts(*(np.zeros((tree.boxes, *field.shape[1:]), field.dtype) for field in facts))
        facts = _placed(tree, blank._replace(risk=np.ones(tree.boxes)), some.number, facts)
        span = cells.hi.max(axis=0) - cells.lo.min(axis=0)
        return cls(
            span,
            tree,
            _placed(tree, cells, cells.number, cells),
            facts,
            moves,
            tree.touching(moves.lo, moves.hi),
        )

    def meeting(self, region: Region, claim: Claim) -> Array:
        """The cells that may hold states of the region."""
        cells = self.cells.at(np.unique(self.tree.touching(*region.cover(*claim.whole)).indices))
        return cells.number[region.may_meet(Inequality.cells(cells.lo, cells.hi, 0))[0]]

    def refined(self, inequality: Inequality, kept: Array, chosen: Array, axis: Array) -> Abstraction:
        """Halve each chosen cell along its axis, where the noise's coordinates follow the state's.

        Of the other cells, only the `kept` keep their moves.
        """
        n, cells = self.cells.lo.shape[1], self.cells.at(chosen)
        tree, halves = self.tree.cut(cells.at(axis < n), axis[axis < n])
        finer = cells.at(axis >= n)
        finer.depths[np.arange(len(finer.number)), axis[axis >= n] - n] += 1
        new, facts, moves = _survey(inequality, join(halves, finer))

        staying = np.zeros(self.tree.boxes, bool)
        staying[kept], staying[chosen] = True, False
        old = self.facts._replace(
            risk=np.where(staying, self.facts.risk, 1.0), arrives=staying & self.facts.arrives
        )
        rows = np.flatnonzero(staying[self.moves.cell])
        moves = Moves(*(np.concatenate([a[rows], b]) for a, b in zip(self.moves, moves, strict=True)))
        return replace(
            self,
            tree=tree,
            cells=_placed(tree, self.cells, new.number, new),
            facts=_placed(tree, old, new.number, facts),
            moves=moves,
            links=tree.touching(moves.lo, moves.hi, self.links[rows]),
        )


def _placed(tree: Tree, before: Any, numbers: Array, rows: Any) -> Any:
    """A record of arrays with a row for each box, in which these rows are new."""
    fields = [np.resize(field, (tree.boxes, *field.shape[1:])) for field in before]
    for field, values in zip(fields, rows, strict=True):
        field[numbers] = values
    return type(before)(*fields)


def _survey(inequality: Inequality, cells: Cells) -> tuple[Cells, Facts, Moves]:
    """What the kernel finds for these cells, in a new order."""
    states, found = inequality.claim.states, []
    kinds, kind_of = np.unique(cells.depths, axis=0, return_inverse=True)
    for kind, depths in enumerate(kinds):
        group, noise = cells.at(kind_of == kind), inequality.pieces(depths)
        after, mass = inequality.successors(group.lo, group.hi, noise), noise.mass.hi.ravel()
        settled = inequality.in_goal(inequality.cells(group.lo, group.hi, 0)).T
        failing = after.may_fail & ~settled
        arriving = (after.in_goal | settled) & ~failing
        middle = np.nan_to_num(after.lo / 2 + after.hi / 2).clip(states.low, states.high)
        stride = np.abs(mass @ middle / mass.sum() - group.centres)
        facts = Facts(
            failing @ mass + noise.missing * ~settled[:, 0],
            arriving @ mass > 0,
            stride,
            *after.spread,
            _noisy(inequality, group, noise, after.spread),
        )
        row, piece = np.nonzero(~(failing | arriving))
        found.append(
            (group, facts, Moves(group.number[row], mass[piece], after.lo[row, piece], after.hi[row, piece]))
        )
    cells, facts, moves = (join(*records) for records in zip(*found, strict=True))
    return cells, facts, moves


def _noisy(inequality: Inequality, cells: Cells, noise: Pieces, spread: Spread) -> Array:
    """A centre has no width, so any slack that is left there comes from the noise."""
    slack = np.nan_to_num(spread.slack, nan=np.inf)
    noisy = (slack > spread.influence.sum(axis=1) + 1e-9 * (cells.hi - cells.lo)).any(axis=1) & bool(
        noise.mean
    )
    central = inequality.successors(cells.centres[noisy], cells.centres[noisy], noise).spread.slack
    noisy[noisy] = ~(central < slack[noisy] / 2 + 1e-9 * (cells.hi - cells.lo)[noisy]).all(axis=1)
    return noisy
