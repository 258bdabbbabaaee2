"""A proof, and the only code that can say `proved`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from martlet.errors import require
from martlet.kernel.claim import REACH_AVOID, STABILITY, Claim
from martlet.kernel.graph import Graph
from martlet.kernel.inequality import PROBABILITY, STAY, STEPS, Inequality, Row
from martlet.kernel.partition import Partition
from martlet.kernel.rounding import Array

BATCH = 2**18  # cells at a time, to bound memory

ROWS: dict[str, list[tuple[str, ...]]] = {REACH_AVOID: [(PROBABILITY,), (STEPS,)], STABILITY: [(STAY, STEPS)]}
"""The lists of obligations that prove each kind of claim."""


@dataclass(frozen=True, eq=False)
class Obligation:
    row: Row
    cells: Partition  # of the states
    depths: Array  # (cell, noise coordinate): how often the noise is halved there


@dataclass(frozen=True, eq=False)
class Proof:
    claim: Claim
    policy: Graph
    obligations: tuple[Obligation, ...]
    starts: Partition  # of the boxes that cover the initial states


@dataclass(frozen=True)
class Finding:
    """The kernel's answer. The bounds hold from every initial state, even if they fall short of the claim."""

    verdict: str = "unknown"
    reason: str | None = None
    failure_bound: float | None = None
    expected_steps: float | None = None


def _where(lo: Array, hi: Array) -> str:
    return " x ".join(f"[{a:.6g}, {b:.6g}]" for a, b in zip(lo, hi, strict=True))


def verify(proof: Proof) -> Finding:
    """Recompute everything that the claim rests on. A malformed proof raises InputError."""
    claim, core = proof.claim, None
    kinds = tuple(obligation.row.kind for obligation in proof.obligations)
    require(kinds in ROWS[claim.kind], f"the obligations {kinds} do not prove {claim.kind}")
    for obligation in proof.obligations:
        inequality = Inequality(claim, proof.policy, obligation.row, core)
        lo, hi = obligation.cells.cells(*claim.whole)
        require(obligation.depths.shape[:1] == (len(lo),), "the cells do not match their noise")
        active = ~inequality.exempt(lo, hi)
        lo, hi = lo[active], hi[active]
        parts = (np.array_split(array, len(lo) // BATCH + 1) for array in (lo, hi, obligation.depths[active]))
        holds = np.concatenate([inequality.bounds(*part).margin <= 0 for part in zip(*parts, strict=True)])
        if not holds.all():
            first = np.argmin(holds)
            return Finding(
                reason=f"The {obligation.row.kind} inequality does not hold on {np.sum(~holds)} of "
                f"{len(holds)} cells, such as {_where(lo[first], hi[first])}."
            )
        core = obligation.row  # only a stay row has another after it

    lo, hi = proof.starts.cells(*claim.initial.cover(*claim.whole))
    require(len(lo), "no initial state lies in the states")
    values = inequality.values(lo, hi)
    if not np.isfinite(values).all():
        first = np.argmin(np.isfinite(values))
        return Finding(reason=f"The certificate does not cover the starts in {_where(lo[first], hi[first])}.")
    bound = float(values.max())
    if kinds[-1] == STEPS:
        return Finding("proved", failure_bound=0.0, expected_steps=bound)
    if bound <= (allowed := claim.allowed_failure):
        return Finding("proved", failure_bound=bound)
    reason = f"The failure probability is bounded by {bound:.3g}, but the claim allows {allowed:.3g}."
    return Finding(reason=reason, failure_bound=bound)
