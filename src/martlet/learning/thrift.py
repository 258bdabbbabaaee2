"""Make a working policy cheaper, by the gradient of its rollouts' cost."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from martlet.driver import Status
from martlet.learning import optimiser
from martlet.learning.backpropagation import FIRST_HORIZON, LAST_HORIZON, Knobs
from martlet.learning.through_dynamics import Learning, ThroughDynamics
from martlet.learning.trials import Trial

ROUNDS = 12
CAUTIONS = (
    Knobs(decay=0.02, price=3.0, berth=0.04, haste=0.03, shove=0.15),
    Knobs(decay=0.1, price=5.0, berth=0.08, haste=0.1, shove=0.4),
    Knobs(decay=0.3, price=10.0, berth=0.12, haste=0.4, shove=0.8),
)
"""From the cheapest to the easiest to prove."""


@dataclass(frozen=True)
class Thrift:
    learner: ThroughDynamics
    start: Trial
    caution: int
    allowed: float  # chance to miss

    def init(self) -> Learning:
        parameters, scene = self.start.parameters, self.learner.scene
        roaming = 0.15 * scene.noise.gaussian.any()  # then a bound on the cost has to cover every state
        knobs = CAUTIONS[self.caution]._replace(rate=5e-3, roaming=roaming)
        return Learning(
            self.caution, knobs, parameters, optimiser.start(parameters), self.start, False, last=self.start
        )

    def done(self, state: Learning) -> bool:
        return state.rounds >= ROUNDS

    def status(self, state: Learning) -> Status:
        return Status("lowering the cost", f"{state.best.cost:.4g}")

    def step(self, state: Learning) -> Learning:
        """The cost is weighed as if a step had cost 1. Misses raise the price of failure, or that of time."""
        scene, last, knobs = self.learner.scene, state.last or self.start, state.knobs
        rng, steps = scene.rng("thrift", self.caution, state.rounds), state.best.steps
        knobs = knobs._replace(
            horizon=int(np.clip(4 * steps + 20, FIRST_HORIZON, 100 if scene.enduring else LAST_HORIZON)),
            thrift=self.start.steps / (self.start.cost + 1e-300),
            rate=0.85 * knobs.rate,
            price=knobs.price * (2 if last.failed + last.adrift > self.allowed / 4 else 1),
            haste=knobs.haste * (2 if last.unfinished + last.adrift > self.allowed / 4 else 1),
        )
        parameters, adam, _ = self.learner.descent.train(state.parameters, state.optimiser, knobs, rng)
        trial = self.learner.try_out(parameters, knobs.horizon, rng)
        better = trial.faults <= max(self.allowed / 3, self.start.faults) and trial.cost < state.best.cost
        return replace(
            state,
            knobs=knobs,
            parameters=parameters,
            optimiser=adam,
            best=trial if better else state.best,
            last=trial,
            rounds=state.rounds + 1,
        )
