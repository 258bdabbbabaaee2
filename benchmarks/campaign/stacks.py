"""Policies and certificates with random hidden layers, and a last one fitted by least squares."""

from typing import NamedTuple

import numpy as np

from .dialects import NUMPY


class Stack(NamedTuple):
    layers: tuple  # of a matrix and a bias, which hold float32 numbers
    activation: str

    def __call__(self, m, x):
        return m.stack(self.layers, self.activation, x)

    def then(self, gain, shift):
        """gain * this + shift."""
        matrix, bias = self.layers[-1]
        return _rounded([*self.layers[:-1], (gain * matrix, gain * bias + shift)], self.activation)


def _rounded(layers, activation):
    return Stack(tuple(tuple(np.float64(np.float32(a)) for a in layer) for layer in layers), activation)


def fitted(rng, activation, centre, scale, function):
    """About function(z) at x = centre + scale z, with a column of z for each point. A "gain" is linear."""
    n, layers = len(centre), [(np.diag(1 / scale), -centre / scale)]
    if activation in ("relu", "tanh"):
        width = int(rng.integers(6, 10)) + 2 * n
        first = rng.normal(size=(width, n))
        first *= 1.3 / np.linalg.norm(first, axis=1, keepdims=True)
        layers = [(first / scale, rng.normal(0, 0.4, width) - first @ (centre / scale))]
        for _ in range(rng.integers(1, 3)):
            layers.append((np.eye(width) + rng.normal(0, 0.15, (width, width)), rng.normal(0.1, 0.1, width)))
    z = rng.uniform(-1, 1, (n, 400)) * rng.uniform(0.2, 1.2, 400)
    hidden = Stack(layers, activation)(NUMPY, centre[:, None] + scale[:, None] * z)
    features = np.vstack([hidden if activation == "gain" else getattr(NUMPY, activation)(hidden), z[:1] ** 0])
    last = np.linalg.solve(features @ features.T + 0.02 * np.eye(len(features)), features @ function(z).T).T
    matrix, bias = last[:, :-1], last[:, -1]
    if activation == "gain":
        return _rounded([(matrix / scale, bias - matrix @ (centre / scale))], "relu")
    return _rounded([*layers, (matrix, bias)], activation)
