"""Fit a network to fixed examples, in one compiled loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from martlet.learning import optimiser
from martlet.model.evaluator import Weights

BATCH = 256

Loss = Callable[[Weights, Any, Any, jax.Array], jax.Array]
"""(parameters, a batch of examples, what stays fixed, the share of the updates that is done) -> loss"""


class Fitter:
    def __init__(self, loss: Loss, updates: int) -> None:
        self._updates = updates

        def descend(
            parameters: Weights, adam: Any, examples: Any, fixed: Any, *schedule: jax.Array
        ) -> Weights:
            def update(carry: tuple, now: tuple) -> tuple:
                at, done = now
                gradient = jax.grad(loss)(
                    carry[0], jax.tree.map(lambda rows: rows[at], examples), fixed, done
                )
                return optimiser.descend(carry[0], gradient, carry[1], 1e-2 - 0.97e-2 * done), None

            return jax.lax.scan(update, (parameters, adam), schedule)[0][0]

        self._descend = jax.jit(descend)

    def __call__(
        self, parameters: Weights, examples: tuple, rng: np.random.Generator, fixed: Any = ()
    ) -> Weights:
        batches = rng.integers(len(examples[0]), size=(self._updates, BATCH))
        done = np.linspace(0, 1, self._updates, dtype=np.float32)
        fitted = self._descend(parameters, optimiser.start(parameters), examples, fixed, batches, done)
        return jax.tree.map(np.asarray, fitted)
