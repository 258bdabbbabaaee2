"""The networks of the stabilizing-policies paper (its Table 2), and their Lipschitz constants."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from martlet.learning.networks import single
from martlet.model.evaluator import Weights

WIDTH = 128
POLICY_RATE, VALUE_RATE = 5e-5, 5e-4
POLICY_THRESHOLD, RANKING_THRESHOLD = 3.0, 8.0
LAMBDA = 1e-3


def fresh(rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
    """Small weights, to start below the thresholds. The first layer's kinks cross the box ±0.5."""
    first = rng.uniform(-0.1, 0.1, (WIDTH, inputs))
    later = rng.uniform(-0.1, 0.1, (WIDTH, WIDTH)), rng.uniform(-0.01, 0.01, (outputs, WIDTH))
    bias = (first * rng.uniform(-0.5, 0.5, first.shape)).sum(axis=1)
    return [(single(first), single(bias)), *((single(m), np.zeros(len(m), np.float32)) for m in later)]


def lipschitz(layers: Weights) -> Any:
    """The product of the layers' operator norms (Szegedy and others, 2014), in the 1-norm."""
    return math.prod(abs(matrix).sum(axis=0).max() for matrix, _ in layers)


def penalty(layers: Weights, threshold: float) -> jax.Array:
    """λ max(L - threshold, 0)"""
    return LAMBDA * jnp.maximum(lipschitz(layers) - threshold, 0)
