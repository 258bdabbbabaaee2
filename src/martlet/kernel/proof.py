"""A proof, and the only code that can say `proved`."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from martlet.errors import require
from martlet.kernel.claim import REACH_AVOID, SAFETY, STABILITY, Claim
from martlet.kernel.graph import Graph
from martlet.kernel.inequality import PROBABILITY, STAY, STEPS, Inequality, Row
from martlet.kernel.limits import CHUNK_NUMBERS
from martlet.kernel.noise import require_depths
from martlet.kernel.partition import Partition
from martlet.kernel.records import require_typed
from martlet.kernel.rounding import Array
from martlet.kernel.tabulation import COST, Sweep, Tabulation

BATCH = 2**18  # cells at a time, to bound memory
TABULATED = "tabulated probability"

ROWS: dict[tuple[str, bool], list[tuple[str, ...]]] = {
    (REACH_AVOID, False): [(PROBABILITY,), (STEPS,), (TABULATED,)],
    (REACH_AVOID, True): [(TABULATED,)],
    (SAFETY, False): [(STAY,), (STAY, PROBABILITY)],
    (SAFETY, True): [(STAY,), (STAY, PROBABILITY), (TABULATED,)],
    (STABILITY, False): [(STAY, STEPS)],
}
"""The lists of obligations that prove each kind of claim, without and with a horizon."""


@dataclass(frozen=True, eq=False)
class Obligation:
    row: Row
    cells: Partition  # of the states
    depths: Array  # (cell, noise coordinate): how often the noise is halved there


@dataclass(frozen=True, eq=False)
class Proof:
    claim: Claim
    policy: Graph
    obligations: tuple[Obligation | Tabulation, ...]
    starts: Partition | None = None  # of the boxes that cover the initial states. A tabulation needs none
    cost: Tabulation | None = None


@dataclass(frozen=True)
class Finding:
    """The kernel's answer. The bounds hold from every initial state, even if they fall short of the claim."""

    verdict: str = "unknown"
    reason: str | None = None
    failure_bound: float | None = None
    expected_steps: float | None = None
    expected_cost: float | None = None
    swept: Array | None = field(default=None, compare=False)  # a tabulation's bounds on failure, by cell


class _Open(Exception):
    """Why an obligation does not hold."""


def _where(lo: Array, hi: Array) -> str:
    return " x ".join(f"[{a:.6g}, {b:.6g}]" for a, b in zip(lo, hi, strict=True))


def _require_none(kind: str, broken: Array, lo: Array, hi: Array) -> None:
    if len(broken):
        raise _Open(
            f"The {kind} inequality does not hold on {len(broken)} of {len(lo)} cells, such as "
            f"{_where(lo[broken[0]], hi[broken[0]])}."
        )


def verify(proof: Proof) -> Finding:
    """Recompute everything that the claim rests on. A malformed proof raises InputError."""
    require_typed(proof)
    claim, last = proof.claim, proof.obligations[-1:]
    claim.require_fit(proof.policy)
    claim.require_constant_parameters()
    kinds = tuple(
        o.row.kind if isinstance(o, Obligation) else f"tabulated {o.kind}" for o in proof.obligations
    )
    require(
        kinds in ROWS[claim.kind, claim.horizon is not None],
        f"the obligations {kinds} do not prove {claim.kind}{' with a horizon' * bool(claim.horizon)}",
    )
    require(proof.cost is None or proof.cost.kind == COST, "the table of costs is of another kind")
    try:
        bound, swept = (
            _tabulated(proof, last[0]) if isinstance(last[0], Tabulation) else (_by_cells(proof), None)
        )
        cost = None if proof.cost is None else _tabulated(proof, proof.cost)[0]
    except _Open as error:
        return Finding(reason=str(error))
    failure, steps = (0.0, bound) if kinds[-1] == STEPS else (bound, None)
    if failure <= (allowed := claim.allowed_failure):
        return Finding("proved", None, failure, steps, cost, swept)
    reason = f"The failure probability is bounded by {bound:.3g}, but the claim allows {allowed:.3g}."
    return Finding("unknown", reason, failure, steps, cost, swept)


def _tabulated(proof: Proof, table: Tabulation) -> tuple[float, Array]:
    """The bound on W over the initial states, and in each cell."""
    sweep = Sweep(proof.claim, proof.policy, table)
    values, broken = sweep.proved()
    _require_none(table.kind, broken, sweep.lo, sweep.hi)
    if not np.isfinite(bound := sweep.bound(values)):
        raise _Open(f"The table of the {table.kind} does not cover the starts.")
    return bound, values


def _by_cells(proof: Proof) -> float:
    """The bound on W over the initial states, in the last row."""
    claim, core, n = proof.claim, None, len(proof.claim.states.low)
    batch = min(BATCH, CHUNK_NUMBERS // (n * (n + claim.noise_size)))
    for obligation in proof.obligations:
        assert isinstance(obligation, Obligation)
        inequality = Inequality(claim, proof.policy, obligation.row, core)
        lo, hi = obligation.cells.cells(*claim.whole)
        require_depths(obligation.depths, len(lo), claim.noise_size)
        active = ~inequality.exempt(lo, hi)
        lo, hi, depths = lo[active], hi[active], obligation.depths[active]
        inequality.effort.require_few((2.0 ** depths.sum(axis=1)).sum())
        parts = (np.array_split(array, len(lo) // batch + 1) for array in (lo, hi, depths))
        holds = np.concatenate([inequality.bounds(*part).margin <= 0 for part in zip(*parts, strict=True)])
        _require_none(obligation.row.kind, np.flatnonzero(~holds), lo, hi)
        core = obligation.row  # only a stay row has another after it

    if proof.starts is None:
        raise _Open("The proof does not divide the starts.")
    lo, hi = proof.starts.cells(*claim.initial.cover(*claim.whole))
    require(len(lo), "no initial state lies in the states")
    values = inequality.values(lo, hi)
    if not np.isfinite(values).all():
        first = np.argmin(np.isfinite(values))
        raise _Open(f"The certificate does not cover the starts in {_where(lo[first], hi[first])}.")
    return float(values.max())
