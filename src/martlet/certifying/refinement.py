"""Branch and bound: split the cells that the kernel leaves open, in state or in noise, and only those."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from martlet.certifying.cells import Cells, Tree, blame, join
from martlet.kernel.inequality import PROBABILITY, Inequality
from martlet.kernel.noise import MAX_DEPTH, Gaussian
from martlet.kernel.partition import Partition
from martlet.kernel.proof import Obligation
from martlet.kernel.rounding import Array

FEWEST_PAIRS, MOST_PAIRS = 4096, 65_536  # of a cell and a noise piece, per step
SUSPECTS = 512
FIRST_CELLS = 128
SCREENED = 16_384
PROBES = 32  # suspect states per step that get the finest noise
START_CELLS = 4096


@dataclass(frozen=True)
class Refining:
    tree: Tree
    open: Cells
    suspects: Array  # recent states at which the margin was thin
    closed: tuple[tuple[Array, Array], ...] = ()  # numbers and depths
    work: int = 0  # pairs bounded so far
    faults: Array | None = None  # states where the inequality fails however finely it is bounded


class Refinement:
    """`sensitivity` weighs the state's coordinates, and `room` is the margin that training aimed to leave."""

    def __init__(self, inequality: Inequality, sensitivity: Array, room: float) -> None:
        self.inequality, self.sensitivity, self._room = inequality, sensitivity, room
        claim = inequality.claim
        self._span = claim.states.high - claim.states.low
        wide = sum(len(part) for part in claim.noise if isinstance(part, Gaussian))
        self._finest = min(3 + 2 * claim.noise_size + 2 * wide, MAX_DEPTH - 2) if claim.noise_size else 0

    def init(self) -> Refining:
        tree, cells = Tree.planted(*self.inequality.claim.whole, self.inequality.claim.noise_size)
        while len(cells.number) < FIRST_CELLS:
            tree, cells = tree.cut(cells, ((cells.hi - cells.lo) * self.sensitivity).argmax(axis=1))
        state = Refining(tree, cells, cells.lo[:0])
        return self._screened(state) if len(self._span) >= 4 else state

    def _screened(self, state: Refining) -> Refining:
        """Hunt for a fault at single states first, since among so many cells one is found late."""
        claim, rng = self.inequality.claim, np.random.default_rng(0)
        low, high = claim.states.low, claim.states.high
        x = (low + high) / 2 + self._span / 2 * rng.uniform(-1.25, 1.25, (SCREENED, len(low)))
        for spread in (0.05, 0.03, 0.015, 0.005):
            x = x.clip(low, high)
            x = x[~self.inequality.exempt(x, x)]
            cells = Cells(np.arange(len(x)), x, x, np.zeros((len(x), claim.noise_size), np.int8))
            bounds = self.inequality.bounds(x, x, cells.depths)
            worst = x[np.argsort(-bounds.margin, kind="stable")[:SUSPECTS]]
            x = np.concatenate([worst, worst.repeat(6, 0)])
            x[len(worst) :] += spread * self._span * rng.standard_normal((6 * len(worst), len(low)))
        scores = blame(cells, bounds.spread, self.sensitivity, self._span)[:, len(low) :]
        faulty = self._confirmed(cells, bounds.margin, scores)
        faults = cells.lo[faulty] if faulty.any() else None
        return replace(state, faults=faults, suspects=worst[: SUSPECTS // 2], work=SCREENED)

    def step(self, state: Refining) -> Refining:
        """Bound the newest open cells. Going deep first, in small steps first, finds faults early."""
        if state.faults is not None:
            return state
        pairs = np.cumsum(2 ** state.open.depths[:MOST_PAIRS].sum(axis=1))
        count = max(
            int(np.searchsorted(pairs, np.clip(state.work // 16, FEWEST_PAIRS, MOST_PAIRS), "right")), 1
        )
        cells, waiting = state.open.at(slice(count)), state.open.at(slice(count, None))

        exempt = self.inequality.exempt(cells.lo, cells.hi)
        closed, cells = [cells.at(exempt)], cells.at(~exempt)
        bounds = self.inequality.bounds(cells.lo, cells.hi, cells.depths)
        holds = bounds.margin <= 0
        closed.append(cells.at(holds))
        cells, scores = cells.at(~holds), blame(cells, bounds.spread, self.sensitivity, self._span)[~holds]
        of_state, of_noise = np.split(scores, [len(self._span)], axis=1)

        suspect, faulty = self._inspect(cells, of_noise)
        suspects = np.concatenate([cells.centres[suspect], state.suspects])[:SUSPECTS]
        state = replace(state, work=state.work + int(pairs[count - 1]), suspects=suspects)
        if faulty.any():
            return replace(state, faults=cells.centres[faulty])

        deepen = suspect | (of_noise.max(axis=1, initial=0) > of_state.max(axis=1))
        deepen &= cells.depths.sum(axis=1) < self._finest
        finer = cells.at(deepen)
        if deepen.any():
            finer.depths[np.arange(deepen.sum()), of_noise[deepen].argmax(axis=1)] += 1
        tree, halves = state.tree.cut(cells.at(~deepen), of_state[~deepen].argmax(axis=1))
        new = join(finer, halves)
        new = new.at(np.random.default_rng(state.work).permutation(len(new.number)))
        closed_now = tuple((group.number, group.depths) for group in closed)
        return replace(state, tree=tree, open=join(new, waiting), closed=state.closed + closed_now)

    def _inspect(self, cells: Cells, scores: Array) -> tuple[Array, Array]:
        """Among a sample of open cells: whose centre has little margin, and where splitting is hopeless.

        A centre has no width, so whatever it loses is lost to the noise's pieces, or is real.
        """
        centres, central = cells.centres, np.full(len(scores), -np.inf)
        asked = np.arange(0, len(centres), len(centres) // SUSPECTS + 1)
        asked = asked[~self.inequality.exempt(centres[asked], centres[asked])]
        central[asked] = self.inequality.bounds(centres[asked], centres[asked], cells.depths[asked]).margin
        tiny = ((cells.hi - cells.lo) / self._span).max(axis=1) < 2.0**-20
        return central > -0.3 * self._room, tiny | self._confirmed(cells, central, scores)

    def _confirmed(self, cells: Cells, central: Array, scores: Array) -> Array:
        """Which of the worst centres still fail with the finest noise."""
        worst = np.argsort(-central, kind="stable")[:PROBES]
        worst = worst[central[worst] > 0]
        found, probes, scores = np.zeros(len(central), bool), cells.at(worst), scores[worst]
        for _ in range(self._finest if len(worst) else 0):
            rows = np.flatnonzero(probes.depths.sum(axis=1) < self._finest)
            axis = scores[rows].argmax(axis=1)
            probes.depths[rows, axis] += 1
            scores[rows, axis] /= 2
        found[worst] = ~(self.inequality.bounds(probes.centres, probes.centres, probes.depths).margin <= 0)
        return found

    def obligation(self, state: Refining) -> Obligation:
        numbers, depths = map(np.concatenate, zip(*state.closed, strict=True))
        return Obligation(self.inequality.row, state.tree.partition(), depths[np.argsort(numbers)])


def split_starts(inequality: Inequality, sensitivity: Array) -> tuple[Partition, float, Array]:
    """Split the initial states until the bound over them is near the largest value at a point.

    Gives the partition, the bound on failure that follows, and a state near which W is largest.
    """
    claim = inequality.claim
    tree, cells = Tree.planted(*claim.initial.cover(*claim.whole))
    settled, attained, worst = 0.0, 0.0, cells.centres[0]
    while len(cells.number):
        values = inequality.values(cells.lo, cells.hi)
        attained = max(attained, inequality.values(cells.centres, cells.centres).max())
        loose = values > attained * (1.2 if inequality.row.kind == PROBABILITY else 1.05)
        needed = values > claim.allowed_failure if inequality.row.kind == PROBABILITY else np.isinf(values)
        loose |= needed & (attained < 0.99 * claim.allowed_failure)
        loose &= (cells.hi > cells.lo).any(axis=1) & (len(tree.cuts) < 200)
        loose &= tree.boxes < START_CELLS * (64 if needed.any() else 1)
        if (final := np.where(loose, 0.0, values)).max() > settled:
            settled, worst = final.max(), cells.centres[final.argmax()]
        cells = cells.at(loose)
        tree, cells = tree.cut(cells, ((cells.hi - cells.lo) * sensitivity).argmax(axis=1))
    sure = inequality.row.kind != PROBABILITY and settled < np.inf
    return tree.partition(), 0.0 if sure else float(settled), worst
