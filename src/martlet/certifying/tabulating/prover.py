"""Tabulate a policy on finer and finer cells, until the bound is good enough and has nearly stopped falling.

In few dimensions the cells form a grid, on which additive noise is a matrix product. Otherwise, or if the
grid gives nothing, they form a tree.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from martlet.certifying.attempt import Attempt
from martlet.certifying.tables.abstraction import Abstraction
from martlet.certifying.tables.prover import MAX_LINKS
from martlet.certifying.tabulating import gridding, iteration
from martlet.certifying.tabulating.treeing import Forester
from martlet.certifying.terrain import Terrain
from martlet.driver import Status
from martlet.kernel.claim import Claim
from martlet.kernel.graph import Graph
from martlet.kernel.grids import Grid
from martlet.kernel.limits import TooLarge
from martlet.kernel.noise import Gaussian
from martlet.kernel.proof import Proof
from martlet.kernel.tabulation import COST, Sweep, Tabulation
from martlet.learning.trials import Trial

SIZES = {1: 2**7, 2: 2**12, 3: 2**14, 4: 2**16}  # of the first grid, by the number of states
GROWTH, LARGEST = 4, 2**22
MOVES_PER_WORK = 120  # in a sweep
STEP, TIGHTENING, COST_BUDGET = 60_000, 1_000_000, 8_000_000  # of work
NEGLIGIBLE = 1e-4  # a bound on failure that is not worth tightening, if it meets the claim


@dataclass(frozen=True, kw_only=True)
class Tabulating(Attempt):
    terrain: Terrain
    budget: float  # of work
    sampled: float  # what rollouts make of the quantity to bound
    base: Proof | None = None  # to which a bound on the cost is added
    layout: Tabulation | None = None
    system: Abstraction | None = None  # for a tree
    iterating: iteration.Iterating | None = None
    size: int = 0  # of the grid, or the moves in the tree
    begun: float = 0  # the work before this layout
    history: tuple[tuple[int, float], ...] = ()  # sizes and their bounds
    best: Tabulation | None = None  # which gives `bound`
    hopeless: bool = False  # the bounds have settled above what is allowed, so no certificate will do


def suits_grid(claim: Claim) -> bool:
    """In four dimensions a grid is coarse, but a tree has no good way with Gaussian noise."""
    size = len(claim.states.low)
    return size <= 3 or (size == 4 and any(isinstance(part, Gaussian) for part in claim.noise))


class Tabulator:
    """A `thorough` one tightens a bound on failure however small it is."""

    def __init__(self, claim: Claim, kind: str, thorough: bool = False) -> None:
        self._claim, self._kind, self._thorough = claim, kind, thorough
        self._worst = np.inf if kind == COST else 1.0
        self._sweep = lru_cache(1)(lambda policy, layout: Sweep(claim, policy, layout))

    def begin(self, terrain: Terrain, sampled: float, budget: float, base: Proof | None = None) -> Tabulating:
        return Tabulating(terrain=terrain, sampled=sampled, budget=budget, base=base)

    def done(self, state: Tabulating) -> bool:
        return state.finished

    def status(self, state: Tabulating) -> Status:
        cells = "" if state.layout is None else f"{len(state.layout.values):,} cells"
        return Status("bounding the cost" if self._kind == COST else "proving by table", cells)

    def proof(self, state: Tabulating) -> Proof | None:
        if state.best is None:
            return None
        if state.base is not None:
            return replace(state.base, cost=state.best)
        return Proof(self._claim, state.terrain.policy, (state.best,))

    def step(self, state: Tabulating) -> Tabulating:
        try:
            return self._step(state)
        except TooLarge:
            return self._finished(state)

    def _step(self, state: Tabulating) -> Tabulating:
        state, policy = replace(state, proof=None), state.terrain.policy
        if state.layout is None:
            if suits_grid(self._claim):
                return self._grid(state, SIZES[len(self._claim.states.low)], None)
            return self._tree(state, self._forester(state).plant(state.base))
        sweep = self._sweep(policy, state.layout)
        work = state.work + (state.iterating is None) * self._surveying(policy, sweep)
        values = state.iterating or iteration.begin(sweep)
        while values.bound is None and work < state.work + STEP:
            values = iteration.advance(sweep, values, state.terrain.steps)
            work += 20 + self._sweeping(sweep)
        state = replace(state, iterating=values, work=work)
        if values.bound is None:
            return self._finished(state) if work > 2 * state.budget else state
        return self._conclude(state, sweep, values, values.bound)

    @staticmethod
    def _surveying(policy: Graph, sweep: Sweep) -> float:
        weights = sum(node.data[0].size for node in policy.nodes if node.op == "linear")
        return sweep.covered.sum() * (0.4 + weights / 8000) + 0.1 * len(sweep.moves.cell)

    @staticmethod
    def _sweeping(sweep: Sweep) -> float:
        if not isinstance(sweep.table.cells, Grid):
            return len(sweep.moves.cell) / MOVES_PER_WORK
        pieces = (2.0**sweep.table.depths - 1).sum()
        return (len(sweep.lo) * (1 + pieces / 12) + len(sweep.moves.cell) / 4) / MOVES_PER_WORK

    def _forester(self, state: Tabulating) -> Forester:
        return Forester(self._claim, self._kind, state.terrain)

    def _grid(self, state: Tabulating, size: int, guide: Tabulation | None) -> Tabulating:
        layout = gridding.lay(self._claim, self._kind, state.terrain, size, guide)
        return replace(state, layout=layout, iterating=None, size=size, begun=state.work)

    def _tree(self, state: Tabulating, system: Abstraction | None) -> Tabulating:
        if system is None or system.links.nnz > MAX_LINKS:
            return self._finished(state)
        layout, size = self._forester(state).layout(system), len(system.moves.cell)
        work = state.work + 500 + size / 3 + system.links.nnz / 150
        return replace(state, layout=layout, system=system, iterating=None, size=size, work=work)

    def _finished(self, state: Tabulating) -> Tabulating:
        self._sweep.cache_clear()
        return replace(
            state, proof=self.proof(state), finished=True, layout=None, system=None, iterating=None
        )

    def _conclude(
        self, state: Tabulating, sweep: Sweep, found: iteration.Iterating, bound: float
    ) -> Tabulating:
        layout, first = sweep.table, state.best is None
        if bound < min(state.bound, self._worst):
            best = replace(layout, values=found.values)
            if self._claim.horizon is not None:
                best = replace(layout, sweeps=found.sweeps)
            first |= state.bound > self._claim.allowed_failure >= bound
            state = replace(state, best=best, bound=bound)
            state = replace(state, proof=self.proof(state) if first else None)
        ratio = 3.5 if state.system is None else 15  # a tree's bound falls in jumps
        coarser = [earlier for size, earlier in state.history if size <= state.size / ratio] or [self._worst]
        state = replace(state, history=(*state.history, (state.size, bound)))
        if self._enough(state, bound, coarser[-1]):
            regular = (
                state.system is None and not layout.depths.any()
            )  # pieces of noise tighten by fits and starts
            hopeless = regular and self._kind != COST and state.bound > self._claim.allowed_failure
            return replace(self._finished(state), hopeless=hopeless)
        guide = sweep.settled(found.guide)
        if self._kind == COST:
            guide = np.minimum(guide / (1.5 * guide[np.isfinite(guide)].max(initial=0) + 1e-300), 1.0)
        if state.system is not None:
            spent = state.work > self._budget(state) / 2
            return self._tree(state, None if spent else self._forester(state).grow(state.system, guide))
        if self._finer_grid_fits(state):
            start = sweep.bound(guide)
            scaled = replace(layout, values=guide / (start + 1e-300))
            return self._grid(state, GROWTH * state.size, scaled if start < 0.9 else None)
        if self._tree_may_help(state):
            state = replace(state, history=(), budget=state.work + state.budget)
            return self._tree(state, self._forester(state).plant(state.base))
        return self._finished(state)

    def _budget(self, state: Tabulating) -> float:
        """A bound that only gets tighter is worth less than one that is needed."""
        if self._kind == COST:
            return state.budget / (1 if state.best is None else 4)
        return (
            TIGHTENING if state.bound <= self._claim.allowed_failure and not self._thorough else state.budget
        )

    def _finer_grid_fits(self, state: Tabulating) -> bool:
        assert state.layout is not None
        full = len(state.layout.values) >= gridding.SIDE ** len(self._claim.states.low)
        needed = state.work + GROWTH * (state.work - state.begun)
        return not full and GROWTH * state.size <= LARGEST and needed < self._budget(state)

    def _tree_may_help(self, state: Tabulating) -> bool:
        """Without a horizon, trees for the probability have a prover of their own."""
        if self._kind == COST:
            return state.best is None and not any(isinstance(part, Gaussian) for part in self._claim.noise)
        return self._claim.horizon is not None and state.bound > self._claim.allowed_failure >= state.sampled

    def _enough(self, state: Tabulating, bound: float, coarser: float) -> bool:
        """What the next refinements can still gain is about what the last one did."""
        if not bound < self._worst:
            return False
        if self._kind == COST:
            return bound <= 1.13 * state.sampled or coarser <= 1.05 * bound
        allowed = self._claim.allowed_failure
        if bound > allowed:
            return coarser < 0.5 and bound * (bound / coarser) ** 2 > allowed
        if self._thorough:
            return bound < 1e-15 or coarser <= 1.02 * bound
        return bound <= max(NEGLIGIBLE, 1.5 * state.sampled) or coarser <= 1.8 * bound < 1


class Costing(Tabulator):
    """Add a table of costs to a proof."""

    def __init__(self, proof: Proof, trial: Trial) -> None:
        super().__init__(proof.claim, COST)
        self._base, self._trial = proof, trial

    def init(self) -> Tabulating:
        terrain = Terrain.of(self._claim, self._base.policy, self._trial.paths, self._trial.steps)
        return self.begin(terrain, self._trial.cost, COST_BUDGET, self._base)
