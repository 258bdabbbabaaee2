"""Grow a tree of cells for a tabulation, where a grid is too large. It covers only what can be reached."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from martlet.certifying.cells import Cells, Tree
from martlet.certifying.tables import division
from martlet.certifying.tables.abstraction import Abstraction
from martlet.certifying.tables.chain import Chain
from martlet.certifying.terrain import Terrain
from martlet.kernel.certificates import Table
from martlet.kernel.claim import REACH_AVOID, SAFETY, Claim
from martlet.kernel.inequality import PROBABILITY, STEPS, Inequality
from martlet.kernel.partition import Partition
from martlet.kernel.proof import Obligation, Proof
from martlet.kernel.rounding import Array
from martlet.kernel.tabulation import COST, Tabulation


class Forester:
    def __init__(self, claim: Claim, kind: str, terrain: Terrain) -> None:
        if kind == COST:  # every way to end is as good as a target
            ends = [region for region in (claim.target, claim.unsafe) if region is not None]
            goal = None if not ends else ends[0] | ends[-1]
            shape = REACH_AVOID if ends else SAFETY
            claim = replace(claim, kind=shape, target=goal, unsafe=None, saturate=True)
        self._claim, self._kind, self._terrain = claim, kind, terrain
        self._inequality: Inequality = division.surveyor(
            claim, STEPS if kind == COST else PROBABILITY, terrain
        )

    def plant(self, proof: Proof | None) -> Abstraction:
        """From the tree of a table that has served for this policy, if there is one."""
        match proof and proof.obligations[-1]:
            case Obligation(row, cuts, depths) if isinstance(row.certificate, Table):
                pass
            case Tabulation(_, Partition() as cuts, depths):
                pass
            case _:
                return Abstraction.of(
                    self._inequality, *division.first_cells(self._claim, self._terrain), slice(None)
                )
        tree = Tree(1 + 2 * len(cuts.parent), ((cuts.parent, cuts.axis, cuts.at),))
        cells = Cells(tree.leaves, *cuts.cells(*self._claim.whole), depths)
        return Abstraction.of(self._inequality, tree, cells, slice(None))

    def _chain(self, system: Abstraction) -> tuple[Chain, Array]:
        starts = system.meeting(self._claim.initial, self._claim)
        return Chain.of(system, starts, np.ones(system.tree.boxes, bool)), starts

    def layout(self, system: Abstraction) -> Tabulation:
        leaves, worst = system.tree.leaves, np.inf if self._kind == COST else 1.0
        values = np.where(np.isin(leaves, self._chain(system)[0].cells), 0.0, worst)
        reach = self._inequality.row.reach
        return Tabulation(self._kind, system.tree.partition(), system.cells.depths[leaves], values, reach)

    def grow(self, system: Abstraction, guide: Array) -> Abstraction | None:
        """`guide` has a value for each leaf, which is 1 where nothing is known."""
        (chain, starts), terrain = self._chain(system), self._terrain
        values = guide[system.tree.leaves.searchsorted(chain.cells)]
        if self._kind == COST and values.max() < 1:
            terrain = terrain._replace(sensitivity=_steepness(system, chain, values, terrain.sensitivity))
        begun = np.isin(chain.cells, starts)
        chosen, axis = division.choose(system, chain, values, values > 0, begun, terrain, True)
        return system.refined(self._inequality, chain.cells, chosen, axis) if len(chosen) else None


def _steepness(system: Abstraction, chain: Chain, values: Array, sensitivity: Array) -> Array:
    """Weights for the coordinates, from how the values vary with each among a cell's successors."""
    x, near = system.cells.at(chain.cells).centres * sensitivity, chain.edges.astype(np.float64)
    near.data[:], count = 1.0, np.maximum(np.diff(near.indptr), 1)[:, None]
    middle, level = near @ x / count, near @ values[:, None] / count
    covariance = near @ (x * values[:, None]) / count - middle * level
    slopes = np.abs(covariance).sum(axis=0) / ((near @ x**2 / count - middle**2).sum(axis=0) + 1e-12)
    return sensitivity * (0.05 + slopes / (slopes.max() + 1e-300))
