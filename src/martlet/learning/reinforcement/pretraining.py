"""PPO on the reward "inside the target", as in appendix A.4 of the stabilizing-policies paper."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from martlet.driver import Status
from martlet.learning import optimiser, relu
from martlet.learning.networks import single
from martlet.learning.reinforcement.actor import Actions, Actor, Senses, forward, fresh, network
from martlet.learning.reinforcement.calibration import Scales
from martlet.learning.reinforcement.collector import Collector
from martlet.learning.reinforcement.method import Lesson, Method, Steps
from martlet.learning.reinforcement.ppo import CLUES, Knobs, Learner, Networks, Ppo
from martlet.learning.reinforcement.recipes import PROVABLE
from martlet.learning.reinforcement.returns import centred, lambda_return
from martlet.learning.scene import Scene
from martlet.model.builder import Builder
from martlet.model.evaluator import Weights
from martlet.model.policy import Policy
from martlet.model.regions import gaps
from martlet.simulation.plant import Equations

EPISODES, HORIZON, GAMMA = 30, 200, 0.99
ANNEALING = (1, 50), (0.5, 0.05)  # iterations, and the standard deviations at them
FIRST_EPOCHS, EPOCHS = (10, 20), (5, 5)  # of both networks, then of the policy alone
RECIPE = PROVABLE._replace(window=HORIZON, minibatch=500, rehearsal=0.0)


class Fixed(Senses):
    def joined(self, seen: jax.Array, counted: jax.Array) -> Senses:
        return self


class Unsquashed(Actions):
    """A ReLU network with no output activation, and a standard deviation that is not learned."""

    def output(self, layers: Weights, x: jax.Array) -> jax.Array:
        return forward(layers, x, jax.nn.relu)

    def squash(self, draw: jax.Array) -> jax.Array:
        return draw

    def log_density(self, output: jax.Array, log_std: jax.Array, draw: jax.Array) -> jax.Array:
        return super().log_density(output, jax.lax.stop_gradient(log_std), draw)

    def export(self, senses: Senses, layers: Weights, planner: Weights | None = None) -> Policy:
        """The scaling has nodes of its own, so that the graph's weights are `layers`."""
        b = Builder(self._system.observation_size)
        x = b.apply("div", b.apply("sub", b.inputs[0], single(senses.mean)), single(senses.scale))
        y = b.apply("add", b.apply("mul", network(b, layers, x, "relu"), self._half), self._centre)
        return Policy(b.graph(y)).fitted(self._system.observation_size, self._system.actions)


@dataclass(frozen=True)
class Occupancy(Method):
    """The advantage is the discounted count of steps in the target, where g = 0, less its prediction."""

    critics: ClassVar[int] = 1

    def assess(self, steps: Steps, values: jax.Array, duals: Any, rethink: Callable[..., Any]) -> Lesson:
        returns = lambda_return(1 - steps.g[:-1], values[0], steps.over, GAMMA, lam=1.0)
        return Lesson((centred(returns - values[0, :-1], steps.running),), (returns,))


class Regularised(Ppo):
    """The critic sees the observation alone, and the actor pays for a large Lipschitz constant."""

    def init(self, rng: np.random.Generator) -> Learner:
        senses, size = self._scales.senses, self._actions.size
        actor = Actor(relu.fresh(rng, len(senses.mean), size), np.zeros(size, np.float32))
        critic = fresh(rng, len(senses.mean), relu.WIDTH, 1)
        optimisers = optimiser.start(actor), optimiser.start(critic)
        return Learner(Networks(actor, critic, None), optimisers, senses)

    def _values(self, critic: Weights, inputs: jax.Array) -> jax.Array:
        return jnp.moveaxis(forward(critic, inputs[..., CLUES:], jax.nn.relu), -1, 0)

    def _actor_gradient(self, actor: Actor, batch: tuple, bonus: jax.Array) -> tuple[Actor, jax.Array]:
        gradient, moved = super()._actor_gradient(actor, batch, bonus)
        pull = jax.grad(relu.penalty)(actor.layers, relu.POLICY_THRESHOLD)
        return gradient._replace(layers=jax.tree.map(jnp.add, gradient.layers, pull)), moved


@dataclass(frozen=True)
class Pretraining:
    learner: Learner
    iterations: int = 0

    @property
    def layers(self) -> Weights:
        return self.learner.networks.actor.layers


class Pretrainer:
    """The policy sees (observation - `centre`) / `width`. Episodes start anywhere in the states."""

    def __init__(self, scene: Scene, centre: Any, width: Any, iterations: int) -> None:
        self._scene, self._iterations, problem = scene, iterations, scene.problem
        self._senses, self._actions = Fixed(np.float64(0), centre, width**2), Unsquashed(problem)
        plant = Equations(scene.system, scene.system.states, EPISODES)
        self._collector = Collector(problem, plant, HORIZON, RECIPE, self._actions, linger=HORIZON + 1)

        def outside(x: jax.Array) -> jax.Array:
            inside = gaps(problem.target, x.reshape(-1, x.shape[-1])) <= 0
            return 1 - inside.reshape(x.shape[:-1]).astype(jnp.float32)

        scales = Scales(self._senses, outside, outside, 1.0, 1)
        self._ppo = Regularised(Occupancy(), self._collector, scales, HORIZON, RECIPE)

    def policy(self, layers: Weights) -> Policy:
        return self._actions.export(self._senses, layers)

    def init(self) -> Pretraining:
        return Pretraining(self._ppo.init(self._scene.rng("pretraining")))

    def done(self, state: Pretraining) -> bool:
        return state.iterations >= self._iterations

    def status(self, state: Pretraining) -> Status:
        return Status("pre-training the policy", f"iteration {state.iterations + 1} of {self._iterations}")

    def step(self, state: Pretraining) -> Pretraining:
        rng, networks = self._scene.rng("pretraining", state.iterations + 1), state.learner.networks
        log_std = np.log(np.interp(state.iterations + 1, *ANNEALING))
        actor = Actor(state.layers, np.full(self._actions.size, log_std, np.float32))
        learner = state.learner._replace(networks=networks._replace(actor=actor))
        _, window = self._collector.collect(self._collector.idle(), actor, self._senses, rng)
        knobs = Knobs(relu.POLICY_RATE, relu.VALUE_RATE, entropy=0.0, unit=1.0, duals=())
        epochs = EPOCHS if state.iterations else FIRST_EPOCHS
        return Pretraining(self._ppo.update(learner, window, knobs, rng, *epochs)[0], state.iterations + 1)
