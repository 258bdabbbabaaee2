"""The networks that PPO trains, and the deterministic policy that is exported from them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.kernel.rounding import Array
from martlet.learning.networks import single
from martlet.model.builder import Builder, Value, Wires
from martlet.model.evaluator import Weights
from martlet.model.policy import Policy
from martlet.model.problem import Problem

FIRST_LOG_STD = -0.3


def fresh(rng: np.random.Generator, inputs: int, width: int, outputs: int) -> Weights:
    """Two hidden layers, and an output that starts near 0."""
    shapes = (width, inputs, 1.2, 0.35), (width, width, 1.2, 0.0), (outputs, width, 0.02, 0.0)
    return [
        (single(rng.normal(0, gain / fan**0.5, (out, fan))), single(rng.normal(0, shift, out)))
        for out, fan, gain, shift in shapes
    ]


def forward(layers: Weights, x: jax.Array, activation: Callable[..., Any] = jnp.tanh) -> jax.Array:
    for index, (matrix, bias) in enumerate(layers):
        x = (activation(x) if index else x) @ matrix.T + bias
    return x


class Senses(NamedTuple):
    """The networks see the observation, standardised by its moments so far, and some fixed sines of it."""

    count: Any
    mean: Any
    variance: Any
    waves: Any = None  # the matrix and the phases

    @property
    def scale(self) -> Any:
        """A coordinate that has not varied keeps its units."""
        spread = self.variance**0.5
        return spread + (spread <= 1e-6 * abs(self.mean)) * (abs(self.mean) + (self.mean == 0))

    def standard(self, seen: jax.Array) -> jax.Array:
        x = ((seen - self.mean) / self.scale).astype(jnp.float32)
        if self.waves is None:
            return x
        return jnp.concatenate([x, jnp.sin(forward([self.waves], seen.astype(jnp.float32)))], axis=-1)

    def joined(self, seen: jax.Array, counted: jax.Array) -> Senses:
        weight = counted.reshape(-1, 1) / (count := self.count + counted.sum() + 1e-9)
        seen = jnp.where(weight > 0, seen.reshape(len(weight), -1), 0)
        mean = self.count / count * self.mean + (weight * seen).sum(axis=0)
        before = self.count / count * (self.variance + (self.mean - mean) ** 2)
        return Senses(count, mean, before + (weight * (seen - mean) ** 2).sum(axis=0), self.waves)

    def folded(self, layers: Weights) -> Weights:
        """The same network on observations as they come. Further inputs stay as they are."""
        (matrix, bias), *rest = layers
        matrix, size = np.array(matrix, np.float64), len(self.mean)
        matrix[:, :size] /= self.scale
        return [(single(matrix), single(bias - matrix[:, :size] @ self.mean)), *rest]


class Actor(NamedTuple):
    layers: Weights
    log_std: Any


def fresh_actor(rng: np.random.Generator, inputs: int, width: int, outputs: int) -> Actor:
    return Actor(fresh(rng, inputs, width, outputs), np.full(outputs, FIRST_LOG_STD, np.float32))


class Actions:
    """A Gaussian whose draws tanh squashes into the action box, or a softmax over a Discrete space."""

    def __init__(self, problem: Problem) -> None:
        self._system, self.choices = problem.system, getattr(problem.system, "choices", None)
        box = problem.system.actions
        self._centre, self._half = single((box.high + box.low) / 2), single((box.high - box.low) / 2)
        self.size = self.choices or len(box.low)

    def output(self, layers: Weights, x: jax.Array) -> jax.Array:
        return forward(layers, x)

    def dice(self, rng: np.random.Generator, *shape: int) -> Array:
        shape = (*shape, self.size)
        return single(rng.gumbel(size=shape)) if self.choices else rng.standard_normal(shape, np.float32)

    def sample(self, output: jax.Array, log_std: jax.Array, dice: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The draw, and the action that it stands for."""
        box = self._system.actions
        if self.choices:
            choice = (output + dice).argmax(axis=-1)
            return jax.nn.one_hot(choice, self.size, dtype=jnp.float32), choice[:, None] + box.low
        draw = output + jnp.exp(log_std) * dice
        return draw, jnp.clip(self._centre + self._half * self.squash(draw), box.low, box.high)

    def squash(self, draw: jax.Array) -> jax.Array:
        return jnp.tanh(draw)

    def log_density(self, output: jax.Array, log_std: jax.Array, draw: jax.Array) -> jax.Array:
        if self.choices:
            return (jax.nn.log_softmax(output) * draw).sum(axis=-1)
        return -(0.5 * ((draw - output) * jnp.exp(-log_std)) ** 2 + log_std).sum(axis=-1)

    def entropy(self, output: jax.Array, log_std: jax.Array) -> jax.Array:
        """Up to a constant. Far into tanh's flat ends, a draw has little left."""
        if self.choices:
            return -(jax.nn.softmax(output) * jax.nn.log_softmax(output)).sum(axis=-1)
        return (jnp.minimum(log_std, 0) - jax.nn.relu(jnp.abs(output) - 2) ** 2).sum(axis=-1)

    def export(self, senses: Senses, layers: Weights, planner: Weights | None) -> Policy:
        """The likeliest action. `planner` gives the budget that is left, for an actor that takes one."""
        b = Builder(self._system.observation_size)
        x = b.inputs[0]
        if senses.waves is not None:
            x = Wires(np.concatenate([x.ids, b.apply("sin", network(b, [senses.waves], x)).ids]))
        if planner is not None:
            x = Wires(np.concatenate([x.ids, network(b, senses.folded(planner), x).ids]))
        y = network(b, senses.folded(layers), x)
        if self.choices:
            y = b.apply("add", b.argmax(y), self._system.actions.low)
        else:
            y = b.apply("add", b.apply("mul", b.apply("tanh", y), self._half), self._centre)
        return Policy(b.graph(y)).fitted(self._system.observation_size, self._system.actions)


def network(b: Builder, layers: Weights, x: Value, activation: str = "tanh") -> Wires:
    y = b.linear(layers[0][0], x, layers[0][1])
    for matrix, bias in layers[1:]:
        y = b.linear(matrix, b.apply(activation, y), bias)
    return y
