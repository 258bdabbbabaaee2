"""A policy and a ranking function V, and the condition (1) that they must meet at each point of the mesh:

E V(f(x, π(x), w)) < V(x) - τ K,   K = L_V (L_f (L_π + 1) + 1).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax

from martlet.certifying.rsm.mesh import discretise
from martlet.certifying.rsm.slopes import measure
from martlet.kernel.claim import Claim
from martlet.kernel.graph import Graph
from martlet.learning import relu
from martlet.learning.reinforcement.actor import network
from martlet.learning.reinforcement.pretraining import Pretrainer
from martlet.learning.scene import Scene
from martlet.model.builder import Builder
from martlet.model.evaluator import Weights, apply
from martlet.simulation.rollouts import closed_loop


class Candidate(NamedTuple):
    policy: Weights
    ranking: Weights


class Condition:
    def __init__(self, scene: Scene, claim: Claim, tau: float | None, iterations: int) -> None:
        self.scene, self.claim = scene, claim
        self.mesh, self.slopes = discretise(claim, tau, scene.rng("mesh")), measure(claim)
        self.pretrainer = Pretrainer(scene, self.slopes.seen_centre, self.slopes.seen_width, iterations)
        shapes = self.fresh(self.pretrainer.init().layers)
        self._policy, self._ranking = self.pretrainer.policy(shapes.policy).graph, self.graph(shapes.ranking)

    def fresh(self, policy: Weights) -> Candidate:
        return Candidate(policy, relu.fresh(self.scene.rng("ranking"), len(self.scene.centre), 1))

    def graph(self, ranking: Weights) -> Graph:
        b = Builder(len(self.scene.centre))
        x = b.apply("div", b.apply("sub", b.inputs[0], self.scene.centre), 2 * self.scene.half)
        return b.graph(b.apply("softplus", network(b, ranking, x, "relu")))

    def margin(self, candidate: Candidate) -> Any:
        """τ K. What the policy observes may change faster than the state, so L_π includes the sensor."""
        policy, ranking = map(relu.lipschitz, candidate)
        return self.mesh.tau * ranking * (self.slopes.step * (policy * self.slopes.sensor + 1) + 1)

    def noise_slopes(self, candidate: Candidate) -> Any:
        """The most that V(x') can change over the range of each coordinate of the noise."""
        (policy, ranking), slopes = map(relu.lipschitz, candidate), self.slopes
        return ranking * (slopes.step_noise + slopes.step * policy * slopes.sensor_noise)

    def values(self, candidate: Candidate, x: jax.Array, w: jax.Array) -> tuple[jax.Array, jax.Array]:
        """V(x) by state, and V(x') by draw and state."""

        def ranking(x: jax.Array) -> jax.Array:
            return apply(self._ranking, x, weights=candidate.ranking)[:, 0]

        after = jax.vmap(lambda w: closed_loop(self.scene.system, self._policy, candidate.policy, x, w)[1])(w)
        return ranking(x), ranking(after.reshape(-1, x.shape[1])).reshape(w.shape[:2])
