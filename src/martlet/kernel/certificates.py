"""The functions that certificates are made of, behind one interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from martlet.errors import require
from martlet.kernel import forms, rules
from martlet.kernel.forms import Form
from martlet.kernel.graph import Graph
from martlet.kernel.limits import require_time
from martlet.kernel.partition import Partition
from martlet.kernel.regions import Box
from martlet.kernel.rounding import Array

QUERIES = 2**18  # pairs of a box and a part of a table at a time


class Certificate(ABC):
    """A real function of the state."""

    @abstractmethod
    def fits(self, states: int) -> bool:
        """Whether it maps this many coordinates to one number."""

    @abstractmethod
    def __call__(self, x: Form) -> Form:
        """Enclose its value."""


@dataclass(frozen=True, eq=False)
class Network(Certificate):
    graph: Graph

    def fits(self, states: int) -> bool:
        return (self.graph.inputs, self.graph.size) == ((states,), 1)

    def __call__(self, x: Form) -> Form:
        return rules.evaluate(self.graph, x)


@dataclass(frozen=True, eq=False)
class Table(Certificate):
    """Constant on each cell of `domain`. On a face it takes the largest value of the cells that meet there,
    and the outermost cells go on beyond `domain`."""

    domain: Box
    cells: Partition
    values: Array

    def fits(self, states: int) -> bool:
        return self._tree[0].shape[1] == states

    @cached_property
    def _tree(self) -> tuple[Array, ...]:
        """For every box of the partition: its corners, its cut, and the least and largest value within it."""
        lo, hi, cut_of = self.cells.boxes(self.domain.low[None], self.domain.high[None])
        leaves, values = cut_of < 0, self.values
        require(values.shape == (leaves.sum(),) and values.dtype == np.float64, "a table lacks values")
        require(np.isfinite(values).all(), "a table has values that are not finite")
        least, most = np.zeros((2, len(lo)))
        least[leaves] = most[leaves] = values
        levels = [np.zeros(1, int)]
        while len(cuts := cut_of[levels[-1]][~leaves[levels[-1]]]):
            levels.append(np.concatenate([1 + 2 * cuts, 2 + 2 * cuts]))
        for level in reversed(levels):
            parents = level[~leaves[level]]
            left = 1 + 2 * cut_of[parents]
            least[parents] = np.minimum(least[left], least[left + 1])
            most[parents] = np.maximum(most[left], most[left + 1])
        return lo, hi, cut_of, least, most

    def __call__(self, x: Form) -> Form:
        """The largest value of the cells that a box meets, and the least of some cells that cover it."""
        corner_lo, corner_hi, cut_of, least, most = self._tree
        lo, hi = (side.reshape(len(side), -1).T for side in np.broadcast_arrays(x.lo, x.hi))
        undefined = np.isnan(lo).any(axis=1)
        lower, upper = np.where(undefined, np.nan, np.inf), np.where(undefined, np.nan, -np.inf)
        asked = np.flatnonzero(~undefined)
        work: list[tuple[Array, ...]] = [(asked, np.zeros_like(asked), np.ones(len(asked), bool))]
        while work:
            require_time()
            query, box, covers = batch = work.pop()
            if len(query) > QUERIES:
                work += [tuple(part[half::2] for part in batch) for half in (0, 1)]
                continue
            # Go no deeper into a box that has one value, or that the query swallows.
            whole = least[box] == most[box]
            inside = np.flatnonzero(~whole)
            for i in range(lo.shape[1]):
                q, b = query[inside], box[inside]
                inside = inside[(lo[q, i] <= corner_lo[b, i]) & (hi[q, i] >= corner_hi[b, i])]
            whole[inside] = True
            np.maximum.at(upper, query[whole], most[box[whole]])
            np.minimum.at(lower, query[whole & covers], least[box[whole & covers]])
            query, cut, covers = query[~whole], cut_of[box[~whole]], covers[~whole]
            axis, at = self.cells.axis[cut], self.cells.at[cut]
            start, end = lo[query, axis], hi[query, axis]
            left, right = start <= at, end >= at
            halves = (
                (query[left], 1 + 2 * cut[left], (covers & (start < at))[left]),
                (query[right], 2 + 2 * cut[right], (covers & ((end > at) | (start >= at)))[right]),
            )
            if len(query):
                work.append(tuple(map(np.concatenate, zip(*halves, strict=True))))
        shape = (1, *np.broadcast_shapes(x.lo.shape, x.hi.shape)[1:])
        return forms.interval(lower.reshape(shape), upper.reshape(shape), len(x.G))
