"""Which cells a table starts from, and which it halves next."""

from __future__ import annotations

import numpy as np

from martlet.certifying.cells import Cells, Tree, blame, join
from martlet.certifying.tables.abstraction import Abstraction
from martlet.certifying.tables.chain import Chain
from martlet.certifying.terrain import Terrain
from martlet.kernel.certificates import Table
from martlet.kernel.claim import Claim
from martlet.kernel.inequality import STEPS, Inequality, Row, Spread
from martlet.kernel.noise import MAX_DEPTH
from martlet.kernel.regions import Box, leaves
from martlet.kernel.rounding import Array

FIRST_CELLS = 1024
GROWTH = 0.5  # of the unsettled part, in a round
LOST = 0.999  # the value from which a cell's own size, more than its successors' values, is likely at fault


def surveyor(claim: Claim, kind: str, terrain: Terrain, core: Row | None = None) -> Inequality:
    """An inequality that serves only to give successors."""
    flat = Table(claim.states, Tree(1).partition(), np.zeros(1))
    row = Row(kind, flat, stage=float(kind == STEPS), reach=terrain.reach(claim))
    return Inequality(claim, terrain.policy, row, core)


def first_cells(claim: Claim, terrain: Terrain) -> tuple[Tree, Cells]:
    """The sides of the regions' boxes are sides of cells, and cells on the policy's paths start smaller."""
    tree, cells = Tree.planted(*claim.whole, claim.noise_size)

    def cut(chosen: Array, axis: Array, at: Array | None = None) -> tuple[Tree, Cells]:
        grown, halves = tree.cut(cells.at(chosen), axis, at)
        return grown, join(cells.at(~chosen), halves)

    for box in (leaf for part in (claim.target, claim.unsafe) if part is not None for leaf in leaves(part)):
        if isinstance(box, Box) and tree.boxes < FIRST_CELLS:
            for axis, at in (*enumerate(box.low), *enumerate(box.high)):
                chosen = ((cells.lo < box.high) & (cells.hi > box.low)).all(axis=1)
                chosen &= (cells.lo[:, axis] < at) & (at < cells.hi[:, axis])
                tree, cells = cut(chosen, np.full(chosen.sum(), axis), np.full(chosen.sum(), at))
    visited = terrain.visited[:: len(terrain.visited) // 512 + 1]
    while len(cells.number) < FIRST_CELLS:
        widths = (cells.hi - cells.lo) * terrain.sensitivity
        size = widths.max(axis=1) * np.where(
            np.isin(cells.number, tree.touching(visited, visited).indices), 4, 1
        )
        chosen = size > 0.6 * size.max()
        tree, cells = cut(chosen, widths[chosen].argmax(axis=1))
    return tree, cells


def choose(
    system: Abstraction,
    chain: Chain,
    values: Array,
    unsettled: Array,
    begun: Array,
    terrain: Terrain,
    averaging: bool,
) -> tuple[Array, Array]:
    """The cells to halve, the most urgent first, and the state or noise coordinate for each.

    They are those whose successors are wide beside their step, and that the paths which go astray from the
    `begun` cells often pass through. Without `averaging`, pieces of noise only help to tighten its bounds.
    """
    odds, cells, facts = chain.astray(values), system.cells.at(chain.cells), system.facts
    backward, widths, span, sensitivity = odds.T, cells.hi - cells.lo, system.span, terrain.sensitivity
    visits = begun = begun / max(begun.sum(), 1)
    for _ in range(int(terrain.steps) + 20):
        visits = begun + backward @ visits
    # A coordinate matters as much as the touched cells are thin in it, since that is why they were cut.
    thinness = odds @ (1 / (widths * sensitivity + 1e-30))
    local = sensitivity * (0.2 + 0.8 * thinness / (thinness.mean(axis=1, keepdims=True) + 1e-300))
    scores = blame(
        cells, Spread(facts.influence[chain.cells], facts.slack[chain.cells]), local, span, own=0.5
    )
    pieces = 2 ** cells.depths.sum(axis=1, dtype=int)
    scores[:, : len(span)] *= widths > 2.0**-30 * span
    scores[:, len(span) :] *= (pieces < 2**MAX_DEPTH)[:, None] * (1.0 if averaging else 0.1)
    scores[facts.noisy[chain.cells] & (pieces < 2**MAX_DEPTH), : len(span)] *= 0.1
    coarseness = scores.sum(axis=1) / (facts.stride[chain.cells] @ sensitivity + 1)
    urgency = unsettled * coarseness * np.sqrt(visits + 1e-9) / (1 + 0.2 * pieces) ** 0.3

    # Lost cells have a share of their own: paths linger in places that merely leak into them.
    costs, chosen = 1.5 + pieces, []
    left = max(GROWTH * costs[unsettled].sum(), 1000)
    for group, share in ((values > LOST, 0.6), (values <= LOST, 1.0)):
        order = np.flatnonzero(group & (urgency > 0.003 * urgency[group].max(initial=0)))
        order = order[np.argsort(-urgency[order], kind="stable")]
        chosen.append(order[: np.searchsorted(np.cumsum(costs[order]), share * left) + 1])
        left -= costs[chosen[-1]].sum()
    order = np.concatenate(chosen)
    return chain.cells[order], scores[order].argmax(axis=1)
