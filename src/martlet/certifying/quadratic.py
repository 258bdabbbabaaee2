"""Prove a linear gain by its own quadratic."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from martlet.certifying.cells import tail_reach
from martlet.certifying.neural import MAX_CELLS
from martlet.certifying.refinement import Refinement, Refining, split_starts
from martlet.driver import Status
from martlet.kernel.certificates import Network
from martlet.kernel.claim import REACH_AVOID, SAFETY, Claim
from martlet.kernel.inequality import PROBABILITY, STAY, STEPS, Inequality, Row
from martlet.kernel.limits import TooLarge
from martlet.kernel.proof import Obligation, Proof
from martlet.kernel.rounding import Array
from martlet.learning.regulator import Design, Regulator
from martlet.learning.scene import Scene

DESIGNS = 6
MOST_CELLS = 250_000  # by a design's own estimate, which is about 16 times too low
MOST_PAIRS = 12_000_000


@dataclass(frozen=True)
class Regulating:
    hard: tuple[Array, ...] = ()  # states at which earlier designs failed
    design: Design | None = None
    refining: Refining | None = None
    obligations: tuple[Obligation, ...] = ()
    proof: Proof | None = None
    finished: bool = False


class QuadraticProver:
    def __init__(self, scene: Scene, claim: Claim) -> None:
        self._scene, self._claim, unbounded = scene, claim, scene.noise.gaussian.any()
        self._steepness = 1.4 * -np.log(claim.allowed_failure + 1e-300) * unbounded
        rows_exist = (claim.horizon is None or claim.kind == SAFETY) and not (
            unbounded and (claim.kind != REACH_AVOID or scene.surely)
        )
        self._suits = rows_exist and not claim.parameters

    @cached_property
    def _regulator(self) -> Regulator:
        return Regulator(self._scene, self._steepness)

    def init(self) -> Regulating:
        return Regulating(finished=not self._suits)

    def done(self, state: Regulating) -> bool:
        return state.finished

    def status(self, state: Regulating) -> Status:
        if state.refining is None:
            return Status("learning a linear gain")
        return Status(
            "proving a linear gain",
            f"{state.refining.tree.boxes // 2 + 1:,} cells",
            len(state.refining.open.number),
        )

    def _rows(self, design: Design) -> list[Row]:
        q, steep = Network(self._regulator.quadratic(design)), self._steepness
        level = 0.86 * design.level  # cells that straddle the level must pass too
        if self._claim.kind == SAFETY:
            return [Row(STAY, q, level)]
        if steep:
            log = Network(self._regulator.quadratic(design, steep, -steep * level))
            return [Row(PROBABILITY, log, reach=tail_reach(8 + steep * level))]
        steps = Row(STEPS, q, level, 0.15 * design.fall)
        return [steps] if self._claim.kind == REACH_AVOID else [Row(STAY, q, float(design.inner)), steps]

    def _refinement(self, design: Design, done: int) -> Refinement:
        rows = self._rows(design)[done::-1]
        inequality = Inequality(self._claim, self._regulator.policy(design).graph, *rows)
        return Refinement(
            inequality, np.linalg.norm(design.root, axis=0), 0.5 * design.fall * (self._steepness or 1)
        )

    def step(self, state: Regulating) -> Regulating:
        """Where the kernel finds a fault, the design is made again with those states among its samples."""
        if (design := state.design) is None:
            hard = np.concatenate([self._scene.starts[:1], *state.hard])
            rng = self._scene.rng("regulator", len(state.hard))
            design = self._regulator.search(hard, rng) if self._regulator.usable else None
            return replace(state, design=design, finished=design is None or design.score > np.log(MOST_CELLS))
        refinement = self._refinement(design, len(state.obligations))
        try:
            refining = refinement.step(state.refining or refinement.init())
        except TooLarge:
            return Regulating(finished=True)
        if refining.faults is not None:
            hard = np.concatenate([refining.faults[:32], refining.suspects[:64]])
            return Regulating(hard=(hard, *state.hard), finished=len(state.hard) + 1 == DESIGNS)
        if refining.work > MOST_PAIRS or refining.tree.boxes > 2 * MAX_CELLS:
            return Regulating(finished=True)
        if len(refining.open.number):
            return replace(state, refining=refining)
        obligations = (*state.obligations, refinement.obligation(refining))
        if len(obligations) < len(self._rows(design)):
            return replace(state, refining=None, obligations=obligations)
        starts = split_starts(refinement.inequality, refinement.sensitivity)[0]
        proof = Proof(self._claim, refinement.inequality.policy, obligations, starts)
        return Regulating(proof=proof, finished=True)
