"""The learner-verifier loop: learn a policy, train certificates with it, and let the kernel find their faults."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

import numpy as np

from martlet.certifying.neural import CertificateLearner, Training
from martlet.certifying.refinement import Refinement, Refining
from martlet.driver import Status
from martlet.kernel.claim import Claim
from martlet.kernel.inequality import Inequality
from martlet.kernel.proof import Finding, Obligation, Proof, verify
from martlet.kernel.rounding import Array
from martlet.learning.scene import Scene
from martlet.learning.through_dynamics import Learning, ThroughDynamics, Trial
from martlet.model.evaluator import Weights
from martlet.model.policy import Policy

DEBUG = os.environ.get("DEBUG")
FIRST_BUDGET = 1_000_000  # pairs of a cell and a noise piece, for one obligation


@dataclass(frozen=True)
class Searching:
    learning: Learning
    best: Trial  # the policy to hand over if no proof is found
    training: Training | None = None
    refining: Refining | None = None
    obligations: tuple[Obligation, ...] = ()  # closed so far, for the current networks
    budget: int = FIRST_BUDGET
    stuck: tuple[str, Array] | None = None  # the row and the state at which the kernel last gave up
    proof: Proof | None = None  # with the best bound so far
    finding: Finding = Finding()


class Search:
    def __init__(self, scene: Scene, claim: Claim) -> None:
        self._scene, self._claim = scene, claim
        self.learner = ThroughDynamics(scene)
        self._certifier = CertificateLearner(scene, self.learner.network, self.learner.rollouts)

    def init(self) -> Searching:
        learning = self.learner.init()
        return Searching(learning, learning.best)

    def done(self, state: Searching) -> bool:
        return state.finding.verdict == "proved"

    def status(self, state: Searching) -> Status:
        if state.training is None:
            status = self.learner.status(state.learning)
        elif state.refining is None:
            status = Status("training the certificate", f"round {state.training.rounds + 1}")
        else:
            status = Status("proving", f"{state.refining.tree.boxes // 2 + 1:,} cells", len(state.refining.open.number))
        return replace(status, best_bound=state.finding.failure_bound)

    def policy(self, state: Searching) -> Policy:
        """The policy with the best proved bound, or else with the most successes."""
        return self._policy(state.best.parameters) if state.proof is None else Policy(state.proof.policy)

    def _policy(self, parameters: Weights) -> Policy:
        system = self._scene.system
        return Policy(self.learner.network.graph(parameters)).fitted(system.observation_size, system.actions)

    def step(self, state: Searching) -> Searching:
        if state.training is None:
            return self._learn(state)
        if state.refining is None:
            return self._train(state, state.training)
        return self._refine(state, state.training, state.refining)

    def _restart(self, state: Searching) -> Searching:
        return replace(state, learning=self.learner.init(state.learning.attempt + 1), training=None, refining=None)

    def _learn(self, state: Searching) -> Searching:
        learning = self.learner.step(state.learning)
        trial = learning.best
        state = replace(state, learning=learning, best=trial if trial.missed <= state.best.missed else state.best)
        if not self.learner.done(learning):
            return state
        if trial.missed > max(0.1, self._claim.allowed_failure):
            return self._restart(state)
        return replace(state, training=self._certifier.init(trial, self._claim.allowed_failure, learning.attempt))

    def _train(self, state: Searching, training: Training) -> Searching:
        if self._certifier.exhausted(training):
            return self._restart(state)
        training = self._certifier.step(training)
        state = replace(state, training=training, obligations=())
        return replace(state, refining=self._refinement(state, training).init()) if training.fits else state

    def _refinement(self, state: Searching, training: Training) -> Refinement:
        row, sensitivity, room = self._certifier.candidate(training, len(state.obligations))
        core = state.obligations[0].row if state.obligations else None
        policy = self._policy(training.parameters.policy).graph
        return Refinement(Inequality(self._claim, policy, row, core), sensitivity, room)

    def _refine(self, state: Searching, training: Training, refining: Refining) -> Searching:
        refinement, index = self._refinement(state, training), len(state.obligations)
        refining = refinement.step(refining)
        if refining.counterexamples is not None or refining.work > state.budget:
            spent = refining.counterexamples is None
            found = refining.open.centres if refining.counterexamples is None else refining.counterexamples
            if DEBUG: print("  refine", index, refining.tree.boxes // 2, refining.work, "spent" if spent else "", len(found), found[:1])
            if len(found):
                return replace(
                    state,
                    training=self._certifier.confront(training, index, found),
                    refining=None,
                    budget=state.budget * (2 if spent else 1),
                    stuck=(refinement.inequality.row.kind, found[0]),
                )
        if len(refining.open.number):
            return replace(state, refining=refining)
        if DEBUG: print("  closed", index, refining.tree.boxes // 2, refining.work)
        state = replace(state, obligations=(*state.obligations, refinement.obligation(refining)), refining=None)
        if index + 1 < len(self._certifier.kinds):
            return replace(state, refining=self._refinement(state, training).init())
        return self._conclude(state, training, refinement)

    def _conclude(self, state: Searching, training: Training, refinement: Refinement) -> Searching:
        starts, bound, worst = refinement.starts()
        if DEBUG: print("  starts", bound)
        best = state.finding.failure_bound
        if bound < (np.inf if self._scene.surely else 1.0 if best is None else best):
            proof = Proof(self._claim, refinement.inequality.policy, state.obligations, starts)
            finding = verify(proof)
            if finding.failure_bound is not None:
                state = replace(state, proof=proof, finding=finding)
        return replace(state, training=self._certifier.anchor(training, worst))
