"""Find a table certificate: iterate the inequality, with the worst touched cell standing for each box.

That needs no training, and copes with jumps and with real risk. Each round finds how likely the cells that
can be reached are to fail or never arrive, and halves some of those that are too likely. Once the starts
pass, the table gets the steps row if no noise can do harm, and else the probability row. A core is the
greatest set of cells that is never left.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from martlet.certifying.attempt import Attempt
from martlet.certifying.cells import Tree
from martlet.certifying.refinement import split_starts
from martlet.certifying.tables import division, iteration
from martlet.certifying.tables.abstraction import Abstraction
from martlet.certifying.tables.chain import Chain
from martlet.driver import Status
from martlet.kernel.certificates import Table
from martlet.kernel.claim import STABILITY, Claim
from martlet.kernel.graph import Graph
from martlet.kernel.inequality import PROBABILITY, STAY, STEPS, Inequality, Row
from martlet.kernel.noise import MAX_REACH, Gaussian
from martlet.kernel.proof import Obligation, Proof
from martlet.kernel.rounding import Array

MAX_LINKS = 25_000_000  # which take about 2 GB
LINKS_PER_WORK = 150  # in a round


@dataclass(frozen=True, kw_only=True)
class Tabling(Attempt):
    policy: Graph
    visited: Array  # states on the policy's paths
    sensitivity: Array  # 1 over how far a step moves each coordinate
    steps: float  # that slow episodes take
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

    def init(self, policy: Graph, paths: tuple[Array, ...], steps: float, budget: float) -> Tabling:
        half = (self._claim.states.high - self._claim.states.low) / 2
        moves = np.nan_to_num(np.concatenate([np.diff(path, axis=0) for path in paths])).clip(-half, half)
        pace = np.sqrt((moves**2).sum(axis=0) / max(len(moves), 1)).clip(0.004 * half, 0.3 * half)
        visited = np.concatenate([path[: max(len(path) - 1, 1)] for path in paths])
        return Tabling(
            policy=policy,
            visited=visited,
            sensitivity=1 / pace,
            steps=steps,
            budget=budget,
            values=np.ones(1),
        )

    def status(self, state: Tabling) -> Status:
        return Status(
            "proving by table", f"{state.system.tree.boxes // 2 + 1:,} cells" if state.system else ""
        )

    def _staying(self, state: Tabling) -> bool:
        return self._claim.kind == STABILITY and state.core is None

    def _inequality(self, state: Tabling, row: Row | None = None) -> Inequality:
        """Without a row, one that serves only to give successors."""
        claim = self._claim
        kind = STAY if self._staying(state) else STEPS if claim.probability == 1 else PROBABILITY
        row = row or Row(
            kind, Table(claim.states, Tree(1).partition(), np.zeros(1)), stage=float(kind == STEPS)
        )
        # Over a whole episode, the Gaussian tails must weigh well below the failure probability allowed.
        reach = int(np.sqrt(2 * np.log(30 * (state.steps + 1) / max(claim.allowed_failure, 1e-15)))) + 1
        core = None if state.core is None else state.core.row
        return Inequality(claim, state.policy, replace(row, reach=min(reach, MAX_REACH)), core)

    def _starts(self, state: Tabling, system: Abstraction) -> Array:
        region = self._claim.target if self._staying(state) else self._claim.initial
        cells = system.cells.at(np.unique(system.tree.touching(*region.cover(*self._claim.whole)).indices))
        return cells.number[region.may_meet(Inequality.cells(cells.lo, cells.hi, 0))[0]]

    def step(self, state: Tabling) -> Tabling:
        state, system, allowed = replace(state, proof=None), state.system, self._allowed(state)
        if system is None:
            tree, cells = division.first_cells(self._claim, state.visited, state.sensitivity)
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
            values[chain.cells], work, _ = iteration.chances(chain, values[chain.cells], state.steps)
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
        chosen, axis = division.choose(
            system, chain, values, unsettled, begun, state.sensitivity, state.steps, not self._staying(state)
        )
        if len(chosen):
            state = replace(state, stuck=(inequality.row.kind, system.cells.at(chosen[:1]).centres[0]))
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
        known = values[cells.number] == 0 if sure else values[cells.number] < 1
        whole = Abstraction.of(self._inequality(state), system.tree, cells, known)
        chain = Chain.of(whole, starts, np.ones(len(values), bool))
        stage = 1.0 if sure else 1e-3 * self._claim.allowed_failure / (state.steps + 10)
        found = iteration.settle(chain, values[chain.cells], state.steps, stage, sure)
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
        cuts, bound, _ = split_starts(self._inequality(state, obligation.row), state.sensitivity)
        obligations = (obligation,) if state.core is None else (state.core, obligation)
        bound = 0.0 if sure and bound < np.inf else bound
        return replace(state, proof=Proof(self._claim, state.policy, obligations, cuts), bound=bound)
