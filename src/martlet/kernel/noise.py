"""Noise with independent coordinates, and its split into pieces with enclosed masses and means."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from martlet.errors import require, require_ordered, vectors
from martlet.kernel import forms, rules
from martlet.kernel.forms import Form
from martlet.kernel.rounding import EPS, Array, down, up

MAX_DEPTH = 12
"""A coordinate is halved at most this often, and so is the noise as a whole."""

MAX_REACH = 32
"""Gaussian noise is split up to at most this many standard deviations."""

ERFC_ERROR = 2.0**-36  # relative; rounding the argument at 32 deviations alone costs 2^-42


def require_reach(reach: int) -> None:
    require(type(reach) is int and 1 <= reach <= MAX_REACH, "the Gaussian reach is out of range")


def require_depths(depths: Array, cells: int, noise: int) -> None:
    require(depths.shape == (cells, noise) and depths.dtype == np.int8, "the cells do not match their noise")
    require((depths >= 0).all() and (depths.sum(axis=1) <= MAX_DEPTH).all(), "the noise is split wrongly")


class Strip(NamedTuple):
    """One standardised coordinate z, cut into pieces. In each, ξ in [-1, 1] runs from `lo` to `hi`.

    `mass` and `mean` (of ξ) hold a lower and an upper bound. `proxy` bounds the variance of ξ under every
    exponential tilt, so that E exp(g ξ) <= exp(g mean + proxy g² / 2). It is at most 1/3 because all three
    densities are log-concave, as are their tilts, and the flat one has the most variance of any such.
    """

    lo: Array
    hi: Array
    mass: Array
    mean: Array
    proxy: float


def _enclose(values: Array) -> Array:
    return np.stack([down(values), up(values)])


def _about(values: Array, error: float) -> Array:
    return np.stack([values * (1 - error), values * (1 + error)])


class Noise(ABC):
    """Independent coordinates of one kind. Each is symmetric about the MIDDLE of its standardised form."""

    MIDDLE: ClassVar[float]
    EXTENT: ClassVar[float]  # how far from it they can lie

    @abstractmethod
    def __len__(self) -> int: ...

    @staticmethod
    @abstractmethod
    def strip(depth: int, reach: int) -> Strip:
        """2^depth pieces of equal width."""

    @staticmethod
    @abstractmethod
    def tail(t: Array) -> Array:
        """A lower and an upper bound on P(z - MIDDLE >= t), for t >= 0. An upper bound of 0 is exact."""

    @abstractmethod
    def scale(self, like: Form) -> Form:
        """The noise's change for a unit of z."""

    @abstractmethod
    def rescale(self, z: Form) -> Form:
        """The noise, from its standardised coordinates."""


@dataclass(init=False, eq=False)
class Bounded(Noise):
    """low + (high - low) z, for z in [0, 1]."""

    MIDDLE = EXTENT = 0.5

    low: Array
    high: Array

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = vectors(type(self).__name__, low=low, high=high)
        require_ordered(type(self).__name__, self.low, self.high)

    def __len__(self) -> int:
        return len(self.low)

    def scale(self, like: Form) -> Form:
        return forms.sub(forms.constant(self.high, like), forms.constant(self.low, like))

    def rescale(self, z: Form) -> Form:
        low, high = forms.constant(self.low, z), forms.constant(self.high, z)
        return forms.clamp(forms.add(low, rules.mul(self.scale(z), z)), low.lo, high.hi)


class Uniform(Bounded):
    """Each coordinate is uniform between `low` and `high`."""

    @staticmethod
    def tail(t: Array) -> Array:
        return _about(np.maximum(0.5 - t, 0.0), EPS)

    @staticmethod
    def strip(depth: int, reach: int) -> Strip:
        edges = np.arange(2**depth + 1) / 2**depth
        return Strip(edges[:-1], edges[1:], _enclose(np.diff(edges)), np.zeros((2, 2**depth)), 1 / 3)


class Triangular(Bounded):
    """Each coordinate has the symmetric triangular density between `low` and `high`."""

    @staticmethod
    def tail(t: Array) -> Array:
        return _about(2 * np.maximum(0.5 - t, 0.0) ** 2, EPS)

    @staticmethod
    def strip(depth: int, reach: int) -> Strip:
        """With density a at one end of a piece and b at the other, the mean of ξ is (b - a) / 3 (a + b)."""
        whole = Uniform.strip(depth, reach)
        if depth == 0:
            return whole._replace(proxy=1 / 6)  # the mean of two uniform draws
        a, b = (4 * np.minimum(z, 1 - z) for z in (whole.lo, whole.hi))
        return whole._replace(
            mass=_enclose((a + b) / 2 ** (depth + 1)), mean=_enclose((b - a) / (3 * (a + b)))
        )


@dataclass(init=False, eq=False)
class Gaussian(Noise):
    """Each coordinate is normal, with this mean and standard deviation."""

    MIDDLE, EXTENT = 0.0, math.inf

    mean: Array
    std: Array

    def __init__(self, mean: ArrayLike, std: ArrayLike) -> None:
        self.mean, self.std = vectors("Gaussian", mean=mean, std=std)
        require((self.std >= 0).all(), f"Gaussian: `std` cannot be negative, but got {self.std.tolist()}.")

    def __len__(self) -> int:
        return len(self.mean)

    @staticmethod
    def tail(t: Array) -> Array:
        near, tail = t <= MAX_REACH, np.full(t.shape, math.erfc(MAX_REACH / math.sqrt(2)))
        tail[near] = np.fromiter(map(math.erfc, (t[near] / math.sqrt(2)).tolist()), np.float64)
        return _about(tail / 2, ERFC_ERROR) * [near, np.ones_like(near)]

    def scale(self, like: Form) -> Form:
        return forms.constant(self.std, like)

    def rescale(self, z: Form) -> Form:
        return forms.add(forms.constant(self.mean, z), rules.mul(self.scale(z), z))

    @staticmethod
    def strip(depth: int, reach: int) -> Strip:
        """Pieces of [-reach, reach]. On [a, b] the mean of z is (φ(a) - φ(b)) / mass, its variance <= 1."""
        half = reach / 2**depth
        edges = np.arange(2**depth + 1) * (2 * half) - reach
        proxy = min(1 / 3, 1 / half**2)
        if depth == 0:
            mass = 1 - 2 * Gaussian.tail(edges[1:])[::-1]
            return Strip(
                edges[:1], edges[1:], np.stack([down(mass[0]), up(mass[1])]), np.zeros((2, 1)), proxy
            )
        right = edges[2 ** (depth - 1) :]
        density = np.exp(-right * right / 2) / math.sqrt(2 * math.pi) * [[1 - ERFC_ERROR], [1 + ERFC_ERROR]]
        mass, moment = (bounds[:, :-1] - bounds[::-1, 1:] for bounds in (Gaussian.tail(right), density))
        centre = moment / mass[::-1]  # the slack in ERFC_ERROR covers these few operations
        mean = np.clip((centre - (right[:-1] + half)) / half, -1, 1)
        mean = np.stack([down(mean[0]), up(mean[1])])
        both = np.hstack([mass[:, ::-1], mass]), np.hstack([-mean[::-1, ::-1], mean])
        return Strip(edges[:-1], edges[1:], *both, proxy)


@lru_cache(maxsize=256)
def strip_of(kind: type[Noise], depth: int, reach: int, whole: bool) -> Strip:
    strip = kind.strip(depth, reach)
    if not (whole and issubclass(kind, Gaussian)):
        return strip
    lo, hi, mass = strip.lo.copy(), strip.hi.copy(), strip.mass.copy()
    lo[0], hi[-1] = -np.inf, np.inf  # an unbounded piece carries no symbol, so its mean plays no part
    mass[1, [0, -1]] = up(mass[1, [0, -1]] + 2 * Gaussian.tail(np.array([reach]))[1])
    return strip._replace(lo=lo, hi=hi, mass=mass)


class Pieces(NamedTuple):
    """A split of the noise. Its symbols come after those of the state."""

    w: Form  # (coordinate, piece, 1)
    mass: Form  # (1, piece, 1)
    mean: list[Form]  # per coordinate, as `mass`
    proxy: Array  # per coordinate
    missing: float  # bounds the mass that lies in no piece


@np.errstate(all="ignore")
def split(
    noise: tuple[Noise, ...], depths: Array, reach: int, whole: bool, states: int, held: Array | None = None
) -> Pieces:
    """Halve coordinate i `depths[i]` times. Gaussian tails past `reach` are left out unless `whole`.

    A coordinate that is `held` is not noise here: it stays in its middle.
    """
    kinds = [type(part) for part in noise for _ in range(len(part))]
    held = np.zeros(len(kinds), bool) if held is None else held
    strips = [
        Strip(np.array([kind.MIDDLE]), np.array([kind.MIDDLE]), np.ones((2, 1)), np.zeros((2, 1)), 0.0)
        if still
        else strip_of(kind, int(depth), reach, whole)
        for kind, depth, still in zip(kinds, depths, held, strict=True)
    ]
    symbols, count = states + len(strips), 2 ** int(depths[~held].sum())
    index = np.indices([len(s.lo) for s in strips]).reshape(len(strips), count)

    def bounds(pair: Array, at: Array) -> Form:
        return forms.interval(pair[0, at].reshape(1, -1, 1), pair[1, at].reshape(1, -1, 1), symbols)

    lo = np.array([s.lo[at] for s, at in zip(strips, index, strict=True)]).reshape(-1, count, 1)
    hi = np.array([s.hi[at] for s, at in zip(strips, index, strict=True)]).reshape(-1, count, 1)
    z = forms.variables(lo, hi, states, symbols)
    ends = np.cumsum([len(part) for part in noise])
    parts = [part.rescale(z.take(slice(end - len(part), end))) for part, end in zip(noise, ends, strict=True)]
    mass = forms.constant(1.0, z)
    for strip, at in zip(strips, index, strict=True):
        mass = rules.mul(mass, bounds(strip.mass, at))
    # `variables` widens a piece by a rounding error, which draws the mean of its symbol towards 0 as much.
    means = [np.stack([down(s.mean[0]) - 2.0**-46, up(s.mean[1]) + 2.0**-46]) for s in strips]
    tails = 0 if whole else 2 * sum(issubclass(kinds[i], Gaussian) for i in np.flatnonzero(~held))
    return Pieces(
        forms.concatenate(parts) if parts else z,
        mass,
        [bounds(mean, at) for mean, at in zip(means, index, strict=True)],
        up(np.array([s.proxy for s in strips])),
        tails * float(Gaussian.tail(np.array([reach]))[1, 0]),
    )
