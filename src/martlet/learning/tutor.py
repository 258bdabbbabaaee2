"""Teach a plan to a network: first on the plan's own paths, then on those that the network strays to."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from martlet.learning.fitting import Fitter
from martlet.learning.networks import Network
from martlet.learning.planner import Plan, Planner
from martlet.model.evaluator import Weights
from martlet.model.regions import gaps
from martlet.simulation.episodes import failing

PUPILS, UPDATES = 8192, 2000


class Tutor:
    def __init__(self, planner: Planner, network: Network) -> None:
        self.planner, self._network, self._scene = planner, network, planner.scene
        self._walk, self._act = jax.jit(self._examples), jax.jit(self._chosen)
        self._fit = Fitter(self._regret, UPDATES)

    def _chosen(self, parameters: Weights, x: jax.Array, w: jax.Array) -> jax.Array:
        return self._network(parameters, jnp.nan_to_num(self._scene.system.observations(x, w))).astype(
            x.dtype
        )

    def _examples(
        self,
        plan: Plan,
        followed: jax.Array,
        starts: jax.Array,
        lengths: jax.Array,
        noise: jax.Array,
        others: jax.Array,
    ) -> tuple:
        """States on the paths of the `followed` actions and the `others`, with the plan's word on them."""
        scene, planner = self._scene, self.planner
        widths = jnp.linspace(1, 2.5, len(starts))[:, None] if scene.noise.gaussian.any() else 1.5

        def over(x: jax.Array) -> jax.Array:
            return failing(scene.problem, x) | (gaps(scene.problem.target, x) <= 0)

        def step(t: int, x: jax.Array) -> jax.Array:
            w = scene.noise.centre + scene.noise.scale * widths * jnp.roll(noise, 997 * t, axis=0)
            after = scene.system.advance(x, planner.action(followed, x), w)
            return jnp.where((t < lengths)[:, None], jnp.where(over(after)[:, None], starts, after), x)

        x = jnp.concatenate([jax.lax.fori_loop(0, lengths.max(), step, starts), others])
        u, expected = planner.action(plan.actions, x), planner.expected(plan.values, plan.prices.failure)
        return x, u, planner.worth(expected, x, u), ~over(x), expected

    def _regret(self, parameters: Weights, batch: tuple, fixed: tuple, done: jax.Array) -> jax.Array:
        """First the distance from the plan's action, then more and more what the network's would lose."""
        (x, w, u, worth, weight), (expected, unit, begun), box = batch, fixed, self._scene.system.actions
        chosen, done = self._chosen(parameters, x, w), begun + (1 - begun) * done
        distance = (((chosen - u) / (box.high - box.low + 1e-30)) ** 2).sum(axis=1)
        regret = jnp.log1p(jax.nn.relu((self.planner.worth(expected, x, chosen) - worth) / unit + 0.1))
        return (weight * (done * regret + 4 * (1.02 - done) ** 2 * distance)).mean()

    def teach(
        self, plan: Plan, pupil: tuple[Weights, Plan] | None, small: float, rng: np.random.Generator
    ) -> tuple[Weights, Plan]:
        """A network's parameters, and its own actions as a plan. It goes on from an earlier `pupil`."""
        scene, states, nodes = self._scene, self._scene.system.states, self.planner.nodes
        parameters, followed = pupil or (self._network.fresh(rng), plan)
        parts = []
        for actions in (plan.actions, followed.actions):
            lengths, starts = (
                rng.integers(int(1.2 * plan.steps) + 2, size=PUPILS),
                rng.choice(scene.starts, PUPILS),
            )
            others, noise = (
                rng.uniform(states.low, states.high, starts.shape),
                scene.noise.standard(rng, PUPILS),
            )
            *found, expected = map(np.asarray, self._walk(plan, actions, starts, lengths, noise, others))
            parts.append(found)
        x, u, worth, live = map(np.concatenate, zip(*parts, strict=True))
        examples = (
            x,
            scene.noise.draw(rng, len(x)),
            u,
            worth,
            live * np.tile(np.repeat([1.0, 0.3], PUPILS), 2),
        )
        fixed = expected, plan.cost / plan.steps + plan.prices.time, 0.5 * (pupil is not None)
        parameters = self._fit(parameters, examples, rng, fixed)
        actions = np.asarray(self._act(parameters, nodes, np.tile(scene.noise.centre, (len(nodes), 1))))
        return parameters, self.planner.judge(plan._replace(actions=actions), small)
