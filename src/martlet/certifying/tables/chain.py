"""The part of an abstraction that can be reached, where an adversary picks among the touched cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from martlet.certifying.tables.abstraction import Abstraction
from martlet.kernel.rounding import Array


def _reached(graph: csr_array, starts: Array) -> Array:
    """Where the edges lead from `starts`, as a mask. One more node stands for all the starts."""
    size, indices = graph.shape[0], np.append(graph.indices, starts)
    wider = csr_array(
        (np.ones(len(indices)), indices, np.append(graph.indptr, [len(indices)])), (size + 1,) * 2
    )
    reached = np.zeros(size + 1, bool)
    reached[breadth_first_order(wider, size, return_predecessors=False)] = True
    return reached[:-1]


def _by_owner(owners: Array, weights: Array, cells: int) -> csr_array:
    """(cell, move): multiplying by it adds up each cell's moves with these weights."""
    return csr_array((weights.astype(np.float32), (owners, np.arange(len(owners)))), (cells, len(owners)))


@dataclass(frozen=True)
class Chain:
    """Values are kept in the order of `cells`. W is 0 in the goal, 1 at failures, and else a cell's value."""

    cells: Array  # numbers in the tree
    free: Array  # whether a cell's value follows from its moves. The others keep theirs
    risk: Array
    arrives: Array
    owners: Array  # of each move
    masses: Array
    links: csr_array  # (move, cell)
    edges: csr_array  # (cell, cell)

    @classmethod
    def of(cls, system: Abstraction, starts: Array, free: Array) -> Chain:
        """All that can be reached from the `starts` by way of `free` cells."""
        moves, facts = system.moves, system.facts
        edges = _by_owner(moves.cell, free[moves.cell], len(free)) @ system.links
        reached = _reached(edges, starts)
        cells, place = np.flatnonzero(reached), np.cumsum(reached, dtype=np.int32) - 1
        rows = np.flatnonzero((reached & free)[moves.cell])

        def renumbered(matrix: csr_array) -> csr_array:
            return csr_array(
                (matrix.data, place.take(matrix.indices), matrix.indptr), (matrix.shape[0], len(cells))
            )

        return cls(
            cells,
            free[cells],
            (facts.risk * free)[cells],
            facts.arrives[cells],
            place[moves.cell[rows]],
            moves.mass[rows],
            renumbered(system.links[rows]),
            renumbered(edges[cells]),
        )

    def _worst(self, values: Array) -> Array:
        """For each move, the touched cell with the largest value."""
        order = np.argsort(values, kind="stable")
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order))
        return order.take(np.maximum.reduceat(rank.take(self.links.indices), self.links.indptr[:-1]))

    def against(self, values: Array) -> csr_array:
        """The chances of going from cell to cell, for the adversary that is worst under these values.

        E[W] is this times the values, plus `risk`. That is far quicker than choosing anew in each sweep.
        """
        return csr_array((self.masses, (self.owners, self._worst(values))), (len(values),) * 2)

    def trapped(self, suspects: Array) -> Array:
        """The suspects in which the adversary can keep every path that does not fail."""
        trapped = suspects & ~self.arrives
        rows = np.flatnonzero(trapped[self.owners])
        links, owners = self.links[rows], self.owners[rows]
        while trapped[freed := owners[links @ trapped.astype(np.float32) == 0]].any():
            trapped[freed] = False
        return trapped

    def leading_to(self, bad: Array) -> Array:
        """The cells from which some noise leads, in the end, to a bad cell or a failure."""
        return _reached(self.edges.T.tocsr(), np.flatnonzero(bad | (self.risk > 0)))

    def astray(self, values: Array) -> csr_array:
        """The chances of going from cell to cell, on the paths that account for the `values`.

        Here the adversary spreads its choices, since the next worst cell matters once the worst is mended.
        """
        liking, weights = values**2 + 1e-200, self.masses * values.take(self._worst(values))
        weights /= (np.bincount(self.owners, weights, len(values)) + self.risk + 1e-200)[self.owners]
        shares = (weights / (self.links @ liking), (self.owners, np.arange(len(weights))))
        odds = csr_array(shares, (len(values), len(weights))) @ self.links
        odds.data *= liking.take(odds.indices)
        return odds
