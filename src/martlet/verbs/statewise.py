"""What a proof says about runs from a given state."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from martlet.errors import InputError, require
from martlet.kernel.inequality import PROBABILITY, STEPS, Inequality
from martlet.kernel.proof import Obligation, Proof
from martlet.kernel.regions import Boxes
from martlet.kernel.rounding import Array, up
from martlet.kernel.tabulation import Sweep, Tabulation

Upper = Callable[[Array, Array], Array]
"""Bounds on W over boxes."""


class Bounds:
    """Of a proof that the kernel has accepted. A state without its parameters stands for all their values."""

    def __init__(self, proof: Proof, swept: Array | None = None) -> None:
        self.proof, self._swept, last = proof, swept, proof.obligations[-1]
        self.kind = last.row.kind if isinstance(last, Obligation) else last.kind

    def _tabulated(self, table: Tabulation, values: Array | None = None) -> Upper:
        sweep = Sweep(self.proof.claim, self.proof.policy, table)
        if values is None:
            values = sweep.proved()[0] if self.proof.claim.horizon else sweep.settled(table.values)
        return partial(sweep.upper, values)

    @cached_property
    def last(self) -> Upper:
        proof, last = self.proof, self.proof.obligations[-1]
        if isinstance(last, Tabulation):
            return self._tabulated(last, self._swept)
        rows = [
            obligation.row for obligation in proof.obligations[::-1] if isinstance(obligation, Obligation)
        ]
        return Inequality(proof.claim, proof.policy, *rows).upper

    @cached_property
    def cost(self) -> Upper:
        if self.proof.cost is None:
            raise InputError("This result has no proved bound on the cost.")
        return self._tabulated(self.proof.cost)

    def failure(self, lo: Array, hi: Array) -> Array:
        values = self.last(lo, hi)
        return values if self.kind == PROBABILITY else 1.0 * ~np.isfinite(values)

    def steps(self, lo: Array, hi: Array) -> Array:
        require(
            self.kind == STEPS,
            "This result has no proved bound on steps. That takes the verdict `proved`, for Stability or "
            "for ReachAvoid with probability 1.",
        )
        return self.last(lo, hi)

    def at(self, upper: Upper, states: ArrayLike) -> Array:
        """For one state or for each row."""
        box, hidden = self.proof.claim.states, self.proof.claim.parameters
        size = len(box.low) - hidden
        try:
            x = np.asarray(states, np.float64)
        except (TypeError, ValueError):
            x = np.empty(0)
        require(
            x.shape[-1:] in ((size,), (size + hidden,)) and np.isfinite(x).all(),
            f"Give a state of {size} finite numbers, or one such state a row, "
            f"but got {reprlib.repr(states)}.",
        )
        rows = x.reshape(-1, x.shape[-1])
        lo, hi = (
            np.hstack([rows, np.tile(side[x.shape[-1] :], (len(rows), 1))]) for side in (box.low, box.high)
        )
        return upper(lo, hi).reshape(x.shape[:-1])[()]

    def tail(self, states: ArrayLike, steps: float) -> Array:
        """Markov's inequality: P(T >= t) <= E[T] / t."""
        require(
            isinstance(steps, Real) and 0 < steps < math.inf,
            f"`steps` must be a positive number, but got {steps!r}.",
        )
        mean = self.at(self.steps, states)
        return np.minimum(up(mean / steps), 1.0) * (mean > 0)

    def region(self, probability: float | None) -> Certified:
        claim = self.proof.claim
        require(
            probability is None or (isinstance(probability, Real) and 0 < probability <= 1),
            f"`probability` must be a number in (0, 1], such as 0.999, but got {probability!r}.",
        )
        if probability is not None and claim.kind != "stability":
            claim = replace(claim, probability=float(probability))
        return Certified(self, claim.probability, claim.allowed_failure)


@dataclass(frozen=True)
class Certified:
    """The states from which success is proved with at least this probability."""

    _bounds: Bounds
    probability: float
    _allowed: float

    def contains(self, states: ArrayLike) -> Array:
        """For one state or for each row."""
        return self._bounds.at(self._bounds.failure, states) <= self._allowed

    def __contains__(self, state: ArrayLike) -> bool:
        return bool(self.contains(state).all())

    @cached_property
    def boxes(self) -> Boxes:
        """The lower and upper corners of the proof's cells that lie wholly in the set, one cell a row."""
        proof = self._bounds.proof
        lo, hi = proof.obligations[-1].cells.cells(*proof.claim.whole)
        width = (hi - lo) * 1e-9  # on a face, a table takes the larger of two cells' values
        inside = self._bounds.failure(lo + width, hi - width) <= self._allowed
        return (lo + width)[inside], (hi - width)[inside]

    def __repr__(self) -> str:
        return f"Certified(probability={self.probability!r})"
