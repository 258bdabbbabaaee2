"""Neural certificates: train them, let the kernel find their faults, and train on those."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from martlet.certifying.attempt import STUCK, Attempt
from martlet.certifying.losses import Style
from martlet.certifying.refinement import Refinement, Refining, split_starts
from martlet.certifying.training import CertificateLearner, Training
from martlet.driver import Status
from martlet.kernel.claim import Claim
from martlet.kernel.inequality import Inequality
from martlet.kernel.proof import Obligation, Proof
from martlet.learning.through_dynamics import ThroughDynamics
from martlet.learning.trials import Trial

ROUND = 15_000  # the work in a round of training
FIRST_PAIRS, MAX_PAIRS = 2_000_000, 40_000_000  # of a cell and a noise piece, for one obligation
MAX_CELLS = 4_000_000


@dataclass(frozen=True, kw_only=True)
class Certifying(Attempt):
    training: Training
    refining: Refining | None = None
    obligations: tuple[Obligation, ...] = ()  # closed so far, for the current networks
    not_before: int = 0  # the round at which the kernel may be asked again
    budget: int  # pairs, after which the open cells go back to training and the budget grows


class NeuralProver:
    def __init__(self, learner: ThroughDynamics, claim: Claim, style: Style) -> None:
        self._learner, self._claim = learner, claim
        self._trainer = CertificateLearner(learner.scene, learner.network, learner.rollouts, style)

    def init(self, trial: Trial, attempt: int) -> Certifying:
        training = self._trainer.init(trial, self._claim.allowed_failure, attempt)
        return Certifying(training=training, budget=FIRST_PAIRS * self._trainer.rows.crowd**2)

    def status(self, state: Certifying) -> Status:
        if state.refining is None:
            return Status("training the certificate", f"round {state.training.rounds + 1}")
        return Status(
            "proving", f"{state.refining.tree.boxes // 2 + 1:,} cells", len(state.refining.open.number)
        )

    def step(self, state: Certifying) -> Certifying:
        state = replace(state, proof=None)
        if state.refining is not None:
            return self._refine(state, state.refining)
        if self._trainer.exhausted(state.training) or state.budget > MAX_PAIRS:
            return replace(state, finished=True)
        state = replace(
            state, training=self._trainer.step(state.training), obligations=(), work=state.work + ROUND
        )
        ready = state.training.worst <= 1 and state.training.rounds >= state.not_before
        return replace(state, refining=self._refinement(state).init()) if ready else state

    def _refinement(self, state: Certifying) -> Refinement:
        row, sensitivity, room = self._trainer.candidate(state.training, len(state.obligations))
        core = state.obligations[0].row if state.obligations else None
        policy = self._learner.policy(state.training.parameters.policy).graph
        return Refinement(Inequality(self._claim, policy, row, core), sensitivity, room)

    def _refine(self, state: Certifying, before: Refining) -> Certifying:
        refinement, index = self._refinement(state), len(state.obligations)
        refining, inequality = refinement.step(before), refinement.inequality
        state = replace(state, refining=None, work=state.work + refining.work - before.work)
        if len(refining.open.number):
            found = refining.faults
            if found is None and refining.tree.boxes > 2 * MAX_CELLS:
                return replace(
                    state, finished=True, stuck=(inequality.row.kind, refining.open.centres[:STUCK])
                )
            if found is None and refining.work <= state.budget:
                return replace(state, refining=refining)
            if found is None:
                state, found = replace(state, budget=4 * state.budget), refining.open.centres[:32]
            training = self._trainer.confront(
                state.training, index, np.concatenate([found[:32], refining.suspects])
            )
            # The dearer a failed proof was, the more training is worth doing before the next.
            not_before = training.rounds + min(refining.work // (2 * ROUND), 12)
            return replace(
                state, training=training, not_before=not_before, stuck=(inequality.row.kind, found[:STUCK])
            )
        state = replace(state, obligations=(*state.obligations, refinement.obligation(refining)))
        if index + 1 < len(self._trainer.rows.kinds):
            return replace(state, refining=self._refinement(state).init())
        starts, bound, worst = split_starts(inequality, refinement.sensitivity)
        proof = Proof(self._claim, inequality.policy, state.obligations, starts)
        return replace(state, proof=proof, bound=bound, training=self._trainer.anchor(state.training, worst))
