"""What a proof says about the number of steps from a given state."""

from __future__ import annotations

import math
import reprlib
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from martlet.errors import InputError, require
from martlet.kernel.inequality import STEPS, Inequality
from martlet.kernel.proof import Proof
from martlet.kernel.rounding import Array, up


def expected_steps(proof: Proof | None, states: ArrayLike) -> Array:
    """The kernel's bound W(x), for one state or for each row."""
    if proof is None or proof.obligations[-1].row.kind != STEPS:
        raise InputError(
            "This result has no proved bound on steps. That takes the verdict `proved`, for Stability or "
            "for ReachAvoid with probability 1."
        )
    size, (*core, row) = len(proof.claim.states.low), (obligation.row for obligation in proof.obligations)
    try:
        x = np.asarray(states, np.float64)
    except (TypeError, ValueError):
        x = np.empty(0)
    require(
        x.shape[-1:] == (size,) and np.isfinite(x).all(),
        f"Give a state of {size} finite numbers, or one such state a row, but got {reprlib.repr(states)}.",
    )
    rows = x.reshape(-1, size)
    return Inequality(proof.claim, proof.policy, row, *core).upper(rows, rows).reshape(x.shape[:-1])[()]


def tail(proof: Proof | None, states: ArrayLike, steps: float) -> Array:
    """Markov's inequality: P(T >= t) <= E[T] / t."""
    require(
        isinstance(steps, Real) and 0 < steps < math.inf,
        f"`steps` must be a positive number, but got {steps!r}.",
    )
    mean = expected_steps(proof, states)
    return np.minimum(up(mean / steps), 1.0) * (mean > 0)
