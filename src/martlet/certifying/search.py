"""The whole search: get a policy, try the kinds of certificate on it, and start again if none works."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from martlet.certifying.attempt import Attempt
from martlet.certifying.losses import SHARP, SMOOTH
from martlet.certifying.neural import Certifying, NeuralProver
from martlet.certifying.tables.prover import TableProver, Tabling
from martlet.driver import Status
from martlet.kernel.claim import Claim
from martlet.kernel.proof import Finding, Proof, verify
from martlet.kernel.rounding import Array
from martlet.learning.through_dynamics import Learning, ThroughDynamics
from martlet.learning.trials import Trial
from martlet.model.policy import Policy

HEAD_START = 150_000  # of work, for a table, which needs no compiling. After it, a table gets a third
TABLE_BUDGETS = (300_000, 1_000_000, 3_000_000)  # of work, by attempt
ONLY_TABLE = 6_000_000  # for a policy that cannot change


@dataclass(frozen=True)
class Searching:
    learning: Learning
    best: Trial  # the policy to hand over if nothing is proved
    neural: Certifying | None = None
    table: Tabling | None = None
    trained: int = 0  # how many policies have had a neural certificate
    tabled: int = 0  # and a table
    stuck: tuple[str, Array] | None = None
    suspects: Array | None = None  # the starts with the highest bounds
    proof: Proof | None = None  # with the best bound so far
    finding: Finding = field(default_factory=Finding)


class Search:
    def __init__(self, learner: ThroughDynamics, claim: Claim, certificate: str = "auto") -> None:
        self.scene, self.claim, self._certificate = learner.scene, claim, certificate
        self.learner, self._table = learner, TableProver(claim)
        self._head_start = HEAD_START if learner.frozen else HEAD_START / 3  # joint training helps a network
        self._of_style = cache(lambda style: NeuralProver(learner, claim, style))

    def _neural(self, state: Searching) -> NeuralProver:
        return self._of_style(SHARP if state.trained % 3 != 1 else SMOOTH)

    def init(self) -> Searching:
        learning = self.learner.init()
        return Searching(learning, learning.best)

    def done(self, state: Searching) -> bool:
        return state.finding.verdict == "proved" or self.learner.exhausted(state.learning)

    def policy(self, state: Searching) -> Policy:
        """The policy with the best bound, or else with the most successes."""
        return (
            self.learner.policy(state.best.parameters) if state.proof is None else Policy(state.proof.policy)
        )

    def laborious(self, state: Searching) -> bool:
        """Whether a table's head start has gone by without a proof."""
        return state.table is None or state.table.work > self._head_start

    def _turn(self, state: Searching) -> Attempt | None:
        neural, table = state.neural, state.table
        if neural is None or table is None:
            return neural or table
        return table if table.work <= self._head_start + neural.work / 2 else neural

    def status(self, state: Searching) -> Status:
        match self._turn(state):
            case Certifying() as neural:
                status = self._neural(state).status(neural)
            case Tabling() as table:
                status = self._table.status(table)
            case _:
                status = self.learner.status(state.learning)
        return replace(status, best_bound=state.finding.failure_bound)

    def step(self, state: Searching) -> Searching:
        match self._turn(state):
            case Certifying() as neural:
                neural = self._neural(state).step(neural)
                return self._weigh(replace(state, neural=None if neural.finished else neural), neural)
            case Tabling() as table:
                table = self._table.step(table)
                return self._weigh(replace(state, table=None if table.finished else table), table)
        if self.learner.done(state.learning):
            return replace(state, learning=self.learner.init(state.learning.attempt + 1))
        return self._learn(state)

    def _learn(self, state: Searching) -> Searching:
        learning = self.learner.step(state.learning)
        trial, allowed, frozen = learning.best, self.claim.allowed_failure, self.learner.frozen
        leads = trial.faults <= state.best.faults
        state = replace(state, learning=learning, best=trial if leads else state.best)
        if not self.learner.done(learning):
            return state
        # Training with a certificate can mend a policy that is nearly right. A table takes it as it is.
        if self._certificate != "table" and trial.faults <= max(0.1, allowed):
            state = replace(state, trained=state.trained + 1)
            state = replace(state, neural=self._neural(state).init(trial, learning.attempt))
        if frozen:
            budget = ONLY_TABLE * (not state.tabled)
        elif trial.faults <= allowed + 0.1 * allowed**0.5:  # give or take the trial's own error
            budget = TABLE_BUDGETS[min(state.tabled, len(TABLE_BUDGETS) - 1)]
        else:  # only for a best bound, in case no better policy comes
            budget = HEAD_START * (leads and not self.scene.surely and trial.faults < 0.25 + allowed)
        if self._certificate != "neural" and budget:
            table = self._table.init(
                self.learner.policy(trial.parameters).graph, trial.paths, trial.steps, budget
            )
            state = replace(state, table=table, tabled=state.tabled + (budget > HEAD_START))
        return state

    def _weigh(self, state: Searching, attempt: Attempt) -> Searching:
        """Put a proof to the kernel if it would settle the claim, or would clearly better the best bound."""
        state, best = replace(state, stuck=attempt.stuck or state.stuck), state.finding.failure_bound
        if attempt.suspects is not None:
            state = replace(state, suspects=attempt.suspects)
        enough = (
            np.isfinite(attempt.bound) if self.scene.surely else attempt.bound <= self.claim.allowed_failure
        )
        better = not self.scene.surely and attempt.bound < 0.97 * (1.0 if best is None else best)
        if attempt.proof is None or not (enough or better):
            return state
        finding = verify(attempt.proof)
        return (
            state if finding.failure_bound is None else replace(state, proof=attempt.proof, finding=finding)
        )
