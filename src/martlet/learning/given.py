"""A policy that was learned elsewhere, in the place of a learner."""

from __future__ import annotations

from dataclasses import replace

from martlet.driver import Status
from martlet.learning import optimiser
from martlet.learning.backpropagation import FIRST_HORIZON, LAST_HORIZON, Knobs
from martlet.learning.networks import Adjusted
from martlet.learning.scene import Scene
from martlet.learning.through_dynamics import Learning, ThroughDynamics
from martlet.learning.trials import Trial, try_out
from martlet.model.policy import Policy
from martlet.simulation.census import MAX_STEPS

SLOTS = (
    256  # episodes at a time. A user's network may be large, and the slowest episode holds up all the slots
)
FIRST_RADIUS = 0.003


class Supplied(ThroughDynamics):
    """Every attempt starts from the same weights. A certificate's training may move them if `adjustable`."""

    own, attempts = False, 3

    def __init__(
        self, scene: Scene, policy: Policy, adjustable: bool = False, limit: int = MAX_STEPS
    ) -> None:
        super().__init__(scene, Adjusted(policy.graph, adjustable), SLOTS)
        self._limit, self.frozen = limit, not adjustable

    def status(self, state: Learning) -> Status:
        return Status("simulating")

    def step(self, state: Learning) -> Learning:
        rng = self.scene.rng("policy", state.attempt)
        trial = try_out(self.scene, self.network, self.rollouts, state.parameters, self._limit, rng)
        return replace(state, best=trial, finished=True)


class Repairing(ThroughDynamics):
    """Each attempt starts from the given weights, and may move them three times as far as the one before."""

    own = False

    def __init__(self, scene: Scene, policy: Policy) -> None:
        super().__init__(scene, Adjusted(policy.graph, True), SLOTS)

    def init(self, attempt: int = 0) -> Learning:
        """Adam moves a parameter by about the rate, so the decay holds it within the radius."""
        radius = FIRST_RADIUS * 3.0 ** min(attempt, 7)
        knobs, changes = (
            Knobs(rate=min(radius / 10, 1e-2), decay=1 / radius),
            self.network.fresh(self.scene.rng("")),
        )
        return Learning(attempt, knobs, changes, optimiser.start(changes), Trial(changes), taught=False)

    def _longest(self, attempt: int) -> int:
        return min(FIRST_HORIZON * 2**attempt, LAST_HORIZON)

    def status(self, state: Learning) -> Status:
        return replace(super().status(state), phase="repairing the policy")
