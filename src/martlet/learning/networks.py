"""Small networks as graphs, with their scaling inside."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from martlet.kernel.graph import Graph
from martlet.kernel.regions import Box
from martlet.kernel.rounding import Array
from martlet.model.builder import Builder
from martlet.model.evaluator import Weights, apply, weights_of

WIDTH = 32


def single(values: Array) -> Array:
    return np.asarray(values, np.float32)


class Network(ABC):
    """A graph of a fixed `shape`, whose weights come from parameters that a learner may move."""

    shape: Graph

    @abstractmethod
    def fresh(self, rng: np.random.Generator, output: float = 0.1) -> Weights:
        """Parameters to start from."""

    @abstractmethod
    def weights(self, parameters: Weights) -> Weights: ...

    def __call__(self, parameters: Weights, x: jax.Array) -> jax.Array:
        return apply(self.shape, x, weights=self.weights(parameters))

    def graph(self, parameters: Weights) -> Graph:
        layers = (tuple(array.astype(np.float64) for array in layer) for layer in self.weights(parameters))
        nodes = tuple(replace(n, data=next(layers)) if n.op == "linear" else n for n in self.shape.nodes)
        return replace(self.shape, nodes=nodes)


class Adjusted(Network):
    """A given graph. Its parameters are the changes to its layers, and it has none unless `adjustable`.

    A change is relative to the weights on the same input, and smaller in a wide layer, where many add up.
    """

    def __init__(self, graph: Graph, adjustable: bool) -> None:
        self.shape, self._adjustable = graph, adjustable
        self._own = [(single(matrix), single(bias)) for matrix, bias in weights_of(graph)]
        self._units = [
            tuple(
                single(3 * min(1, WIDTH / max(layer[0].shape)) * np.sqrt((part**2).mean(axis=0)))
                for part in layer
            )
            for layer in self._own
        ]

    def fresh(self, rng: np.random.Generator, output: float = 0.1) -> Weights:
        return jax.tree.map(np.zeros_like, self._own) if self._adjustable else []

    def weights(self, parameters: Weights) -> Weights:
        if not parameters:
            return self._own
        return jax.tree.map(lambda own, unit, change: own + unit * change, self._own, self._units, parameters)


class Mlp(Network):
    """Two hidden layers on (x - centre) / far, and with `limits` an output squashed into that box.

    The first layer's units start at, and learn at, scales from `far` down to `near`: a target may be tiny
    beside the states, and both need resolving.
    """

    def __init__(
        self, centre: Array, far: Array, near: Array, limits: Box | None = None, width: int = WIDTH
    ) -> None:
        zoom = np.clip(far / np.maximum(near, 1e-30), 1, 1e4)
        self._gain = single(zoom ** (np.linspace(-0.5, 1, width).clip(0)[:, None]))
        self._sizes = len(centre), width, width, 1 if limits is None else len(limits.low)
        b = Builder(len(centre))
        y = b.apply("mul", b.apply("sub", b.inputs[0], single(centre)), single(1 / far))
        for layer, (matrix, bias) in enumerate(self.fresh(np.random.default_rng(0))):
            y = b.linear(matrix, b.apply("tanh", y) if layer else y, bias)
        if limits is not None:
            y = b.apply("mul", b.apply("tanh", y), single((limits.high - limits.low) / 2))
            y = b.apply("add", y, single((limits.high + limits.low) / 2))
        self.shape, self._centre, self._far = b.graph(y), centre, far

    def fresh(self, rng: np.random.Generator, output: float = 0.1) -> Weights:
        """Random parameters, with the last layer scaled by `output`."""
        layers = zip(self._sizes, self._sizes[1:], (1.5, 1.0, output), (0.7, 0.1, 0.0), strict=False)
        return [
            (single(rng.normal(0, size / fan**0.5, (out, fan))), single(rng.normal(0, shift, out)))
            for fan, out, size, shift in layers
        ]

    def weights(self, parameters: Weights) -> Weights:
        (matrix, bias), *rest = parameters
        return [(matrix * self._gain, bias), *rest]

    def curvature(self, parameters: Weights) -> jax.Array:
        """In proportion to what the kernel's bounds lose on a small cell, for the square of its width."""
        (first, _), (second, _), (last, _) = self.weights(parameters)
        return (
            jnp.abs(last) @ (jnp.abs(second) @ (first**2).sum(axis=1) + ((second @ first) ** 2).sum(axis=1))
        ).sum()

    def sensitivity(self, parameters: Weights) -> Array:
        """How fast the hidden units move with each input."""
        (first, _), (second, _), _ = self.weights(parameters)
        return np.linalg.norm(second, axis=0) @ np.abs(first) / self._far
