"""The PPO core: from a window of experience to better networks, compiled as one program."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from martlet.learning import optimiser
from martlet.learning.reinforcement.actor import Actor, Senses, forward, fresh, fresh_actor
from martlet.learning.reinforcement.calibration import Scales
from martlet.learning.reinforcement.collector import Collector, Window, actor_inputs, budget_left
from martlet.learning.reinforcement.method import Method, Steps
from martlet.learning.reinforcement.recipes import Recipe
from martlet.learning.reinforcement.returns import spread
from martlet.model.evaluator import Weights
from martlet.simulation.episodes import FAILURE, RUNNING, SUCCESS

CLIP = 0.2
CLUES = 5  # that the critics see before the actor's inputs


class Networks(NamedTuple):
    actor: Actor
    critic: Weights
    planner: Weights | None  # guesses the budget left from the observation, for the methods that keep one


class Learner(NamedTuple):
    networks: Networks
    optimisers: tuple[Any, Any]
    senses: Senses


class Knobs(NamedTuple):
    actor_rate: Any
    critic_rate: Any
    entropy: Any
    unit: Any  # of cost
    duals: Any


class Ppo:
    """The critics also see g, the room to failure and the time left. For them too, a time-out is an end."""

    def __init__(
        self, method: Method, collector: Collector, scales: Scales, horizon: int, recipe: Recipe
    ) -> None:
        self._method, self._scales, self._horizon, self._recipe = method, scales, horizon, recipe
        self._actions, self._plant = collector.actions, collector.plant
        self._budget = method.purse.unit if method.purse else None
        self._waves = slice(len(scales.senses.mean), len(scales.senses.mean) + recipe.waves)
        self._compiled = jax.jit(self._update)

    def init(self, rng: np.random.Generator) -> Learner:
        recipe, size, budgeted = self._recipe, self._waves.start, self._budget is not None
        actor = fresh_actor(rng, size + budgeted, recipe.actor_width, self._actions.size)
        (matrix, bias), *rest = actor.layers
        actor = actor._replace(
            layers=[(np.insert(matrix, np.full(recipe.waves, size), 0, axis=1), bias), *rest]
        )
        critic = fresh(rng, CLUES + self._waves.stop + budgeted, recipe.critic_width, self._method.critics)
        planner = fresh(rng, self._waves.stop, recipe.actor_width, 1) if budgeted else None
        optimisers = optimiser.start(actor), optimiser.start((critic, planner))
        return Learner(Networks(actor, critic, planner), optimisers, self._scales.senses)

    def update(
        self, learner: Learner, window: Window, knobs: Knobs, rng: np.random.Generator, *epochs: int
    ) -> tuple[Learner, float]:
        """Also gives the KL divergence that the policy moved by.

        `epochs` replace the recipe's: those of all networks, then those of the actor alone.
        """
        size, minibatch = window.running.size, self._recipe.minibatch
        order = [
            np.array([rng.permutation(size) for _ in range(count)], np.int32).reshape(-1, minibatch)
            for count in epochs or [self._recipe.epochs]
        ]
        knobs = Knobs(*(np.array(value, np.float32) for value in knobs))
        last_noise = self._plant.noise(rng, self._plant.slots)
        learner, moved = jax.tree.map(np.asarray, self._compiled(learner, window, last_noise, knobs, order))
        return learner, float(moved)

    def _values(self, critic: Weights, inputs: jax.Array) -> jax.Array:
        outputs = forward(critic, inputs, lambda x: jax.nn.leaky_relu(x, 0.05))
        return self._method.values(jnp.moveaxis(outputs, -1, 0), inputs[..., 0])

    def _study(self, learner: Learner, window: Window, last_noise: jax.Array, knobs: Knobs) -> tuple:
        """Each step's inputs, with what the method makes of it."""
        before, after, critic = window.before, window.after, learner.networks.critic
        slots = jax.tree.map(lambda a, b: jnp.concatenate([a, b[-1:]]), before, after)
        seen = jnp.concatenate([window.seen, self._plant.observe(after.x[-1], last_noise)[None]])
        x = jnp.nan_to_num(actor_inputs(learner.senses, seen, slots, self._budget), posinf=0, neginf=0)
        g, outcome = self._scales.g(slots.x), after.tally.outcome
        clock = (2 * slots.tally.steps / self._horizon - 1).astype(jnp.float32)
        daring = jnp.broadcast_to(window.daring[0].mean(axis=-1), g.shape)
        clues = jnp.stack([g, 4 * g - 1, 4 * self._scales.room(slots.x) - 2.4, 1.7 * clock, daring], axis=-1)
        inputs = jnp.concatenate([clues, jnp.clip(x, -10, 10)], axis=-1)
        steps = Steps(
            running=window.running,
            over=outcome != RUNNING,
            won=outcome == SUCCESS,
            failed=outcome == FAILURE,
            g=g,
            g_after=jnp.where(outcome == SUCCESS, -1, self._scales.g(after.x)),
            cost=jnp.nan_to_num(after.tally.cost - before.tally.cost).astype(jnp.float32),
            spent=before.tally.cost.astype(jnp.float32),
            left=budget_left(slots, self._budget or 1),
            left_after=budget_left(after, self._budget or 1),
            unit=knobs.unit,
        )

        def rethink(left: jax.Array) -> jax.Array:
            return self._values(critic, inputs[:-1].at[..., -1].set(left))

        lesson = self._method.assess(steps, self._values(critic, inputs), knobs.duals, rethink)
        advantages = jnp.stack(lesson.advantages, axis=-1) * window.running[..., None]
        advantages /= spread(advantages.sum(axis=-1), window.running)
        targets = jnp.stack(lesson.targets, axis=-1, dtype=jnp.float32)
        counted = [window.running * weight for weight in lesson.weights or [1] * len(lesson.targets)]
        weights = jnp.stack(counted, axis=-1, dtype=jnp.float32)
        acted = x[:-1], window.draw, window.daring
        density = self._density(learner.networks.actor, *acted)[0]
        return (*acted, density, advantages), (inputs[:-1], targets, weights, lesson.budgets)

    def _density(
        self, actor: Actor, x: jax.Array, draw: jax.Array, daring: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        output = self._actions.output(actor.layers, x)
        return self._actions.log_density(output, actor.log_std + daring, draw), output

    def _actor_gradient(self, actor: Actor, batch: tuple, bonus: jax.Array) -> tuple[Actor, jax.Array]:
        """One gradient for each advantage A, of -min(r A, clip(r, 1 - ε, 1 + ε) A), then combined."""
        x, draw, daring, old, advantages = batch
        flat, unflatten = ravel_pytree(actor)

        def terms(flat: jax.Array) -> tuple[jax.Array, jax.Array]:
            actor = unflatten(flat)
            density, output = self._density(actor, x, draw, daring)
            return density, self._actions.entropy(output, actor.log_std)

        (density, entropy), pull = jax.vjp(terms, flat)
        change = jnp.clip(density - old, -10, 2)
        ratio, gradients = jnp.exp(change), []
        for index, advantage in enumerate(advantages.T):
            free = jnp.where(advantage > 0, ratio < 1 + CLIP, ratio > 1 - CLIP)
            explore = jnp.full_like(entropy, bonus * (index == advantages.shape[1] - 1))
            gradients.append(-pull((free * ratio * advantage, explore))[0] / len(x))
        return unflatten(self._method.combine(jnp.stack(gradients))), (ratio - 1 - change).mean()

    def _critic_loss(self, networks: tuple[Weights, Weights | None], batch: tuple) -> jax.Array:
        (critic, planner), (inputs, targets, weights, budgets) = networks, batch
        loss = (weights * (self._values(critic, inputs).T - targets) ** 2).sum(axis=1).mean()
        if planner is None:
            return loss
        return loss + (weights[:, 0] * (forward(planner, inputs[:, CLUES:-1])[:, 0] - budgets) ** 2).mean()

    def _update(
        self, learner: Learner, window: Window, last_noise: jax.Array, knobs: Knobs, order: list[jax.Array]
    ) -> tuple[Learner, jax.Array]:
        data = self._study(learner, window, last_noise, knobs)
        data = jax.tree.map(lambda rows: rows.reshape(-1, *rows.shape[2:]), data)

        def descend(alone: bool, carry: tuple, rows: jax.Array) -> tuple:
            ((actor, *critics), adams), batch = carry, jax.tree.map(lambda column: column[rows], data)
            gradient, moved = self._actor_gradient(actor, batch[0], knobs.entropy)
            actor, first = optimiser.descend(actor, gradient, adams[0], knobs.actor_rate)
            (matrix, bias), *rest = actor.layers
            matrix = matrix.at[:, self._waves].multiply(1 - self._recipe.decay * knobs.actor_rate)
            actor = actor._replace(layers=[(matrix, bias), *rest])
            if alone:
                return (Networks(actor, *critics), (first, adams[1])), moved
            slope = jax.grad(self._critic_loss)(tuple(critics), batch[1])
            critics, second = optimiser.descend(tuple(critics), slope, adams[1], knobs.critic_rate)
            return (Networks(actor, *critics), (first, second)), moved

        moved: jax.Array
        networks, adams, _ = learner
        for phase, rows in enumerate(order):
            (networks, adams), moved = jax.lax.scan(partial(descend, phase > 0), (networks, adams), rows)
        senses = learner.senses.joined(window.seen, window.running)
        return Learner(networks, adams, senses), moved[-len(moved) // 4 :].mean()
