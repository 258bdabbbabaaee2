"""The mesh: every state outside the target is closer than τ to one of its points."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from martlet.certifying.rsm.slopes import intervals
from martlet.errors import require
from martlet.kernel.claim import Claim
from martlet.kernel.rounding import Array

FINEST = 0.002  # by default, unless that takes more than USUAL_POINTS
USUAL_POINTS, MOST_POINTS = 2**20, 2**24


class Mesh(NamedTuple):
    tau: float  # in the 1-norm, where every side of the states has length 1
    points: Array  # in random order


def discretise(claim: Claim, tau: float | None, rng: np.random.Generator) -> Mesh:
    """The centres of a grid's cells, but for cells inside the target. With m a side, n / 2 m < τ."""
    low, high, n = claim.states.low, claim.states.high, len(claim.states.low)

    def finest(points: int) -> float:
        return 1.01 * n / 2 / math.floor(points ** (1 / n))

    tau = tau or max(FINEST, finest(USUAL_POINTS))
    require(
        n / 2 / tau < math.floor(MOST_POINTS ** (1 / n) + 1e-9),
        f"A mesh of {tau:g} over {n} states has more than {MOST_POINTS:,} points. "
        f"Set `mesh` to {finest(MOST_POINTS):.3g} or more, or use the default method.",
    )
    side, kept = math.floor(n / 2 / tau) + 1, []
    for numbers in np.array_split(rng.permutation(side**n), side**n // USUAL_POINTS + 1):
        index = np.stack(np.unravel_index(numbers, [side] * n), axis=1)
        lo, hi = (low + (high - low) * (index + end) / side for end in (0, 1))
        inside = np.broadcast_to(claim.arrived(intervals(lo, hi)), (1, len(lo)))[0]
        kept.append((lo + hi)[~inside] / 2)
    return Mesh(tau, np.concatenate(kept))
