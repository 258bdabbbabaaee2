"""A policy that was learned elsewhere, in the place of a learner."""

from __future__ import annotations

from dataclasses import replace

from martlet.learning.backpropagation import LAST_HORIZON
from martlet.learning.networks import Adjusted
from martlet.learning.scene import Scene
from martlet.learning.through_dynamics import Learning, ThroughDynamics
from martlet.model.policy import Policy

ATTEMPTS = 3


class Supplied(ThroughDynamics):
    """Every attempt starts from the same weights, which stay as they are unless they are `adjustable`."""

    def __init__(self, scene: Scene, policy: Policy, adjustable: bool) -> None:
        super().__init__(scene, Adjusted(policy.graph, adjustable))

    def exhausted(self, state: Learning) -> bool:
        return state.attempt >= ATTEMPTS

    def step(self, state: Learning) -> Learning:
        trial = self.try_out(state.parameters, LAST_HORIZON, self.scene.rng("policy", state.attempt))
        return replace(state, best=trial, finished=True)
