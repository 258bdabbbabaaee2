"""Find a table certificate: iterate the inequality, with the worst touched cell standing for each box.

That needs no training, and copes with jumps and with real risk. Each round finds how likely the cells that
can be reached are to fail or never arrive, and halves some of those that are too likely. Once the starts
pass, the table gets the steps row if no noise can do harm, and else the probability row. A core is the
greatest set of cells that is never left. For Safety, it takes the place of the target.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from martlet.certifying.attempt import STUCK, Attempt
from martlet.certifying.refinement import split_starts
from martlet.certifying.tables import division, iteration
from martlet.certifying.tables.abstraction import Abstraction
from martlet.certifying.tables.chain import Chain
from martlet.certifying.terrain import Terrain
from martlet.driver import Status
from martlet.kernel.certificates import Table
from martlet.kernel.claim import SAFETY, STABILITY, Claim
from martlet.kernel.inequality import PROBABILITY, STAY, STEPS, Inequality, Row
from martlet.kernel.noise import Gaussian
from martlet.kernel.proof import Obligation, Proof
from martlet.kernel.rounding import Array

MAX_LINKS = 25_000_000  # which take about 2 GB
LINKS_PER_WORK = 150  # in a round


@dataclass(frozen=True, kw_only=True)
class Tabling(Attempt):
    terrain: Terrain
    budget: float  # of work
    core: Obligation | None = None
    system: Abstraction | None = None
    values: Array  # by box: about the chance to fail or never arrive. Only exact findings give 0 or 1
    offered: float = 1000  # the work at which a proof was last offered
    spare: tuple[Proof, float] | None = (
        None  # meets the claim, while a little more work tries for probability 1
    )


class TableProver:
    def __init__(self, claim: Claim) -> None:
        self._claim = claim

    def init(self, terrain: Terrain, budget: float) -> Tabling:
        return Tabling(terrain=terrain, budget=budget, values=np.ones(1))

    def status(self, state: Tabling) -> Status:
        return Status(
            "proving by table", f"{state.system.tree.boxes // 2 + 1:,} cells" if state.system else ""
        )

    def _staying(self, state: Tabling) -> bool:
        return self._claim.kind == STABILITY and state.core is None

    def _inequality(self, state: Tabling, row: Row | None = None) -> Inequality:
        claim, core = self._claim, None if state.core is None else state.core.row
        sure = claim.probability == 1 or (claim.kind == SAFETY and core is None)
        kind = STAY if self._staying(state) else STEPS if sure else PROBABILITY
        plain = division.surveyor(claim, kind, state.terrain, core)
        return plain if row is None else replace(plain, row=replace(row, reach=plain.row.reach))

    def _starts(self, state: Tabling, system: Abstraction) -> Array:
        claim = self._claim
        return system.meeting(self._inequality(state).home if self._staying(state) else claim.initial, claim)

    def step(self, state: Tabling) -> Tabling:
        state, system, allowed = replace(state, proof=None), state.system, self._allowed(state)
        if system is None:
            tree, cells = division.first_cells(self._claim, state.terrain)
            system = Abstraction.of(self._inequality(state), tree, cells, slice(None))
            return replace(
                state, system=system, values=np.ones(tree.boxes), work=state.work + len(cells.number)
            )
        starts, values = self._starts(state, system), state.values.copy()
        chain = Chain.of(system, starts, values > 1e-3 * allowed)
        state = replace(state, values=values, work=state.work + chain.links.nnz / LINKS_PER_WORK)
        if self._staying(state):
            values[chain.cells] = chain.leading_to(np.zeros(len(chain.cells), bool))
            if not values.all():
                return replace(
                    state, core=self._obligation(state, system, STAY, values, level=0.5), system=None
                )
        else:
            if self._claim.kind == SAFETY:  # cells that no noise leads from to harm are as good as a target
                values[chain.cells] *= chain.leading_to(~chain.free & (values[chain.cells] > 0))
            values[chain.cells], work, _ = iteration.chances(chain, values[chain.cells], state.terrain.steps)
            state, worst = replace(state, work=state.work + work), values[starts].max()
            due = state.work > 3 * state.offered or self._spent(state, system)
            if worst <= 0.997 * allowed or (allowed and worst < 0.9 and due):
                state = self._offer(state, system, starts)
                if not state.values[starts].any():
                    return self._finished(state)
                if state.proof and state.bound <= allowed:
                    if any(isinstance(part, Gaussian) for part in self._claim.noise):
                        return self._finished(state)
                    budget = state.work + min(state.work + 5000, 30_000)
                    return replace(state, proof=None, spare=(state.proof, state.bound), budget=budget)
                system = state.system or system
                chain = Chain.of(system, starts, state.values > 1e-3 * allowed)
        return self._refine(state, system, chain, starts)

    def _allowed(self, state: Tabling) -> float:
        return 0.0 if state.spare else self._claim.allowed_failure

    @staticmethod
    def _finished(state: Tabling) -> Tabling:
        if state.spare and not (state.proof and state.bound == 0):
            state = replace(state, proof=state.spare[0], bound=state.spare[1])
        return replace(state, finished=True)

    @staticmethod
    def _spent(state: Tabling, system: Abstraction) -> bool:
        return state.work > state.budget or system.links.nnz > MAX_LINKS

    def _refine(self, state: Tabling, system: Abstraction, chain: Chain, starts: Array) -> Tabling:
        inequality, allowed, values = self._inequality(state), self._allowed(state), state.values[chain.cells]
        unsettled, begun = values > 1e-3 * allowed, np.isin(chain.cells, starts) & (values > allowed / 2)
        averaging = not self._staying(state) and (self._claim.kind != SAFETY or not values.all())
        chosen, axis = division.choose(system, chain, values, unsettled, begun, state.terrain, averaging)
        if len(chosen):
            state = replace(state, stuck=(inequality.row.kind, system.cells.at(chosen[:STUCK]).centres))
        worst = starts[np.argsort(-state.values[starts], kind="stable")[:32]]
        state = replace(state, suspects=system.cells.at(worst).centres)
        if not len(chosen) or self._spent(state, system):
            return self._finished(state)
        pieces = (2 ** system.cells.depths[chosen].sum(axis=1, dtype=int)).sum()
        return replace(
            state,
            system=system.refined(inequality, chain.cells[unsettled], chosen, axis),
            values=np.append(state.values, state.values[chosen[axis < len(system.span)]].repeat(2)),
            work=state.work + 500 + len(chosen) + 0.3 * pieces,
        )

    def _obligation(
        self, state: Tabling, system: Abstraction, kind: str, values: Array, **row: Any
    ) -> Obligation:
        cuts, leaves = system.tree.partition(), system.tree.leaves
        table = Table(self._claim.states, cuts, values[leaves])
        return Obligation(
            self._inequality(state, Row(kind, table, **row)).row, cuts, system.cells.depths[leaves]
        )

    def _offer(self, state: Tabling, system: Abstraction, starts: Array) -> Tabling:
        """Fill in a row, on all the cells that can be reached. The rounds kept only the unsettled ones."""
        sure, cells, values = (
            not state.values[starts].any(),
            system.cells.at(system.tree.leaves),
            state.values.copy(),
        )
        if self._claim.kind == SAFETY:
            core = self._obligation(state, system, STAY, 1.0 * (values > 0), level=0.5)
            state = replace(state, core=core)
            if sure:
                return self._proposed(state, (core,))
        known = values[cells.number] == 0 if sure else values[cells.number] < 1
        whole = Abstraction.of(self._inequality(state), system.tree, cells, known)
        chain = Chain.of(whole, starts, np.ones(len(values), bool))
        stage = 1.0 if sure else 1e-3 * self._claim.allowed_failure / (state.terrain.steps + 10)
        found = iteration.settle(chain, values[chain.cells], state.terrain.steps, stage, sure)
        work = state.work + found.work + chain.links.nnz / LINKS_PER_WORK + known.sum()
        # Choices that are held fixed can hide a slow or a risky way. The rounds go on from what this found.
        harmless = values[chain.cells] == 0
        slowness = found.values / (found.values[harmless].max(initial=0) + 1e-300)
        values[chain.cells] = np.where(harmless, 0.99 * slowness * (found.stage is None), found.values)
        state = replace(state, system=whole, values=values, work=work, offered=work)
        if found.stage is None:
            return state
        level = float(found.values.max() + 1) if sure else 0.0
        table = np.full(len(values), level)
        table[chain.cells] = found.values if sure else np.log(found.values)
        row = {"level": level, "stage": 0.999 * found.stage} if sure else {}
        obligation = self._obligation(state, system, STEPS if sure else PROBABILITY, table, **row)
        return self._proposed(state, (obligation,) if state.core is None else (state.core, obligation))

    def _proposed(self, state: Tabling, obligations: tuple[Obligation, ...]) -> Tabling:
        inequality = Inequality(self._claim, state.terrain.policy, *(o.row for o in reversed(obligations)))
        cuts, bound, _ = split_starts(inequality, state.terrain.sensitivity)
        return replace(state, proof=Proof(self._claim, inequality.policy, obligations, cuts), bound=bound)
