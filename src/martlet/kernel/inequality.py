"""The one inequality, V(x) >= stage + E[W(x')] on D, bounded over cells of states.

A certificate N gives V and D. D holds the states where N < level that are neither failures nor in the goal.

    row          V          level   stage      W in the goal   W at failures and wherever else N >= level
    probability  exp(N)     0       2^-30 V    0               1
    steps        max(N, 0)  given   given      0               infinite
    stay         0          given   0          (no goal)       infinite; leaving a target is a failure

The goal is the target, or the D of a `stay` row (a core). An undefined successor counts as a failure.
N must be bounded on every cell that may meet D, which keeps the probability row's stage away from 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from martlet.errors import require
from martlet.kernel import curves, forms, rules
from martlet.kernel.certificates import Certificate, Network
from martlet.kernel.chunks import THREADS, alike, in_chunks
from martlet.kernel.claim import Claim
from martlet.kernel.effort import Effort
from martlet.kernel.forms import Form
from martlet.kernel.graph import Graph
from martlet.kernel.noise import Pieces, require_depths, require_reach, split
from martlet.kernel.regions import Region
from martlet.kernel.rounding import Array, dot_error, up

PROBABILITY, STEPS, STAY = "probability", "steps", "stay"
SHRINK = 1 - 2.0**-30  # of V at each step, in the probability row
CHUNK = 2048  # pairs of a cell and a noise piece at a time


@dataclass(frozen=True, eq=False)
class Row:
    kind: str
    certificate: Certificate
    level: float = 0.0
    stage: float = 0.0
    reach: int = 8  # where Gaussian tails begin, in standard deviations

    def __post_init__(self) -> None:
        require(self.kind in (PROBABILITY, STEPS, STAY), "an obligation is of an unknown kind")
        require(type(self.level) is float and np.isfinite(self.level), "a level is not a finite number")
        require(self.kind != PROBABILITY or self.level == 0, "a probability certificate has level 0")
        require(type(self.stage) is float and np.isfinite(self.stage), "a stage is not a finite number")
        require(self.stage > 0 if self.kind == STEPS else self.stage == 0, "a stage is out of range")
        require_reach(self.reach)


class Spread(NamedTuple):
    """What widens each cell's successors, at its largest over the noise pieces. It only guides the search."""

    influence: Array  # (cell, symbol, coordinate): |G|
    slack: Array  # (cell, coordinate): r

    @classmethod
    def of(cls, after: Form) -> Spread:
        return cls(np.abs(after.G).max(axis=2).transpose(2, 0, 1), after.r.max(axis=1).T)


class Bounds(NamedTuple):
    margin: Array  # per cell. The inequality holds where it is at most 0
    spread: Spread


class Successors(NamedTuple):
    """Per cell and noise piece."""

    lo: Array
    hi: Array
    may_fail: Array
    in_goal: Array
    spread: Spread


@dataclass(frozen=True, eq=False)
class Inequality:
    claim: Claim
    policy: Graph
    row: Row
    core: Row | None = None

    def __post_init__(self) -> None:
        self.claim.require_fit(self.policy)
        require(self.row.certificate.fits(len(self.claim.states.low)), "a certificate has the wrong sizes")

    @cached_property
    def effort(self) -> Effort:
        certificates = [row.certificate for row in (self.row, self.core) if row is not None]
        return self.claim.effort(self.policy, *(c.graph for c in certificates if isinstance(c, Network)))

    def _each(self, cells: int) -> list[tuple[Array, int]]:
        self.effort.require_few(cells)
        return [(np.arange(cells), self.effort.chunk(CHUNK))]

    @property
    def home(self) -> Region:
        """What a core lies in."""
        return self.claim.states if self.claim.target is None else self.claim.target

    def may_fail(self, x: Form) -> Array:
        failing = self.claim.may_fail(x)
        return failing | ~self.home.contains(x) if self.row.kind == STAY else failing

    def in_goal(self, x: Form) -> Array:
        """True only where all of `x` is in the goal, unless it fails."""
        if self.core is None:
            return self.claim.arrived(x) & (self.row.kind != STAY)
        inside = self.home.contains(x)
        if len(at := np.flatnonzero(inside.any(axis=0))):
            near = Form(*(field[..., at] if field.shape[-1] > 1 else field for field in x))
            inside[:, at] &= self.core.certificate(near).hi[0] < self.core.level
        return inside

    def exempt(self, lo: Array, hi: Array) -> Array:
        """True only for cells that hold no state of D."""

        def chunk(at: Array) -> tuple[Array]:
            x = self.cells(lo[at], hi[at], noise=0)
            outside = self.in_goal(x) | (self.row.certificate(x).lo[0] >= self.row.level)
            if self.row.kind == STAY:
                outside = outside | ~self.home.may_meet(x)
            if self.claim.unsafe is not None:
                outside = outside | self.claim.unsafe.contains(x)
            return (np.broadcast_to(outside, (1, len(at)))[0],)

        return in_chunks(chunk, self._each(len(lo)), np.zeros(len(lo), bool))[0]

    def values(self, lo: Array, hi: Array) -> Array:
        """As `upper`, but 0 for a box that holds no initial state."""
        return self.upper(lo, hi, self.claim.initial)

    def upper(self, lo: Array, hi: Array, within: Region | None = None) -> Array:
        """Upper bounds on W over each box, in steps for that row."""

        def chunk(at: Array) -> tuple[Array]:
            x = self.cells(lo[at], hi[at], noise=0)
            top = self.row.certificate(x).hi[0]
            if self.row.kind == PROBABILITY:
                value, worst = np.minimum(up(np.exp(top)), 1.0), 1.0
            elif self.row.kind == STEPS:
                value, worst = up(np.maximum(top, 0.0) / self.row.stage), np.inf
            else:
                value, worst = np.zeros(()), np.inf
            value = np.where(self.in_goal(x), 0.0, np.where(top < self.row.level, value, worst))
            value = np.where(self.may_fail(x), worst, value)
            return (value[0] if within is None else np.where(within.may_meet(x), value, 0.0)[0],)

        return in_chunks(chunk, self._each(len(lo)), np.full(len(lo), np.inf))[0]

    def pieces(self, depths: Array) -> Pieces:
        """Only the probability row may leave Gaussian tails out, since it can charge for them."""
        whole = self.row.kind != PROBABILITY
        return split(self.claim.noise, depths, self.row.reach, whole, len(self.claim.states.low))

    def successors(self, lo: Array, hi: Array, noise: Pieces) -> Successors:
        """The enclosures that `bounds` works from, for a search to build a certificate on."""
        (cells, n), count = lo.shape, noise.w.c.shape[1]

        def chunk(at: Array) -> tuple[Array, ...]:
            after = self.claim.successor(self.policy, self.cells(lo[at], hi[at], len(noise.mean)), noise.w)
            return after.lo.T, after.hi.T, self.may_fail(after).T, self.in_goal(after).T, *Spread.of(after)

        empty = *np.empty((2, cells, count, n)), *np.empty((2, cells, count), bool)
        found = in_chunks(
            chunk, [(np.arange(cells), self.effort.chunk(4 * CHUNK, count))], *empty, *self._spread(cells)
        )
        return Successors(found[0], found[1], found[2], found[3], Spread(*found[4:]))

    def bounds(self, lo: Array, hi: Array, depths: Array) -> Bounds:
        """Bound the inequality on each cell, with noise coordinate i halved `depths[cell, i]` times."""
        cells, k = len(lo), self.claim.noise_size
        require_depths(depths, cells, k)
        pieces = lru_cache(THREADS)(lambda *kind: self.pieces(np.array(kind, np.int64)))

        def chunk(at: Array) -> tuple[Array, ...]:
            x, noise = self.cells(lo[at], hi[at], k), pieces(*depths[at[0]].tolist())
            after = self.claim.successor(self.policy, x, noise.w)
            return self._margin(x, after, noise), *Spread.of(after)

        groups = [(at, self.effort.chunk(CHUNK, 2 ** int(depths[at[0]].sum()))) for at in alike(depths)]
        margin, *spread = in_chunks(chunk, groups, np.full(cells, np.nan), *self._spread(cells))
        return Bounds(margin, Spread(*spread))

    def _spread(self, cells: int) -> Spread:
        n = len(self.claim.states.low)
        return Spread(np.zeros((cells, n + self.claim.noise_size, n)), np.zeros((cells, n)))

    @staticmethod
    def cells(lo: Array, hi: Array, noise: int) -> Form:
        lo, hi = (np.ascontiguousarray(side.T)[:, None] for side in (lo, hi))
        return forms.variables(lo, hi, 0, len(lo) + noise)

    def _margin(self, x: Form, after: Form, noise: Pieces) -> Array:
        own, next_ = self.row.certificate(x), self.row.certificate(after)
        failing, arrived = self.may_fail(after)[None], self.in_goal(after)[None]
        if self.row.kind == PROBABILITY:
            margin = _probability_margin(own, next_, failing, arrived, noise)
        else:
            # Every successor must be in the goal or stay under the level, which x is under.
            escape = np.minimum(up(next_.hi - self.row.level), forms.sub(next_, own).hi)
            escape = np.where(failing, np.inf, np.where(arrived, -1.0, escape)).max(axis=(0, 1))
            margin = escape
            if self.row.kind == STEPS:
                excess = _steps_margin(own, next_, arrived, noise, self.row.stage)
                margin = np.where(escape <= 0, excess, np.maximum(escape, excess))
        return np.where(np.isfinite(margin) & np.isfinite(own.lo + own.hi)[0, 0], margin, np.inf)


def _average(y: Form, noise: Pieces) -> Form:
    """Encloses E[y] within each piece: the noise's symbols take their conditional means."""
    first = len(y.G) - len(noise.mean)
    G = y.G.copy()
    G[first:] = 0
    unknown = np.full((1, 1, 1), np.inf)
    mean = y._replace(G=G, lo=-unknown, hi=unknown)
    for g, xi in zip(y.G[first:], noise.mean, strict=True):
        mean = forms.add(mean, rules.mul(forms.interval(g, g, len(G)), xi))
    return forms.clamp(mean, y.lo, y.hi)


def _probability_margin(own: Form, next_: Form, failing: Array, arrived: Array, noise: Pieces) -> Array:
    """E[W(x')] / V(x) - SHRINK, from one upper bound per piece that is affine in the state's symbols."""
    change = forms.sub(next_, own)
    g = change.G[len(change.G) - len(noise.mean) :]
    spread = up((noise.proxy.reshape(-1, 1, 1, 1) * g * g).sum(axis=0) * (0.5 + dot_error(len(g))))
    averaged = forms.add(_average(change, noise), forms.interval(spread, spread, len(change.G)))
    worst_case = forms.interval(change.hi, change.hi, len(change.G))
    exponent = forms.choose(averaged.hi <= change.hi, averaged, worst_case)
    certain = forms.neg(own)  # W <= 1 everywhere
    exponent = forms.choose(~failing & (exponent.hi < certain.hi), exponent, certain)
    ratio = forms.choose(arrived & ~failing, forms.constant(0.0, own), curves.exp(exponent))
    expected = forms.total(rules.mul(noise.mass, ratio))
    if noise.missing:
        expected = forms.add(expected, rules.mul(forms.constant(noise.missing, own), curves.exp(certain)))
    return expected.hi[0, 0] - SHRINK


def _steps_margin(own: Form, next_: Form, arrived: Array, noise: Pieces, stage: float) -> Array:
    """stage + E[W(x')] - V(x)."""
    later = forms.choose(arrived, forms.constant(0.0, own), _average(rules.relu(next_), noise))
    return forms.sub(forms.total(rules.mul(noise.mass, later)), rules.relu(own)).hi[0, 0] + stage
