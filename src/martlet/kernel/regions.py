"""Closed sets of states, as data.

Each region is {g <= 0} for some g. `gap` encloses that g, and only the signs of its bounds carry meaning.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from martlet.errors import InputError, require, require_ordered, vectors
from martlet.kernel import curves, forms, rules
from martlet.kernel.forms import Form
from martlet.kernel.graph import Graph
from martlet.kernel.limits import require_at_most, require_time
from martlet.kernel.rounding import TINY, Array, sum_down, sum_up

Boxes = tuple[Array, Array]
"""Lower and upper corners, one box a row."""


class Region(ABC):
    """A closed set of states. Combine regions with `|`, `&` and `~`."""

    @abstractmethod
    def gap(self, x: Form) -> tuple[Array, Array]:
        """Bounds on g(x), with the shape (piece, cell). NaN where g may be undefined."""

    def contains(self, x: Form) -> Array:
        """True only where every value of `x` lies in the region."""
        with np.errstate(all="ignore"):
            return self.gap(x)[1] <= 0

    def may_meet(self, x: Form) -> Array:
        """False only where no value of `x` lies in the region."""
        with np.errstate(all="ignore"):
            return ~(self.gap(x)[0] > 0)

    def cover(self, lo: Array, hi: Array) -> Boxes:
        """Parts of the given boxes that hold all of the region's states in them."""
        return lo, hi

    def __or__(self, other: Region) -> Region:
        return Union(_members(Union, self, other))

    def __and__(self, other: Region) -> Region:
        return Intersection(_members(Intersection, self, other))

    def __invert__(self) -> Region:
        return Complement(self)

    def __bool__(self) -> bool:
        raise InputError("Regions do not combine with `or`, `and` or `not`. Write a | b, a & b or ~a.")


def _members(kind: type[Union | Intersection], *regions: Region) -> tuple[Region, ...]:
    for region in regions:
        require(isinstance(region, Region), f"A region combines only with regions, but got {region!r}.")
    return tuple(m for region in regions for m in (region.members if isinstance(region, kind) else [region]))


def _narrow(lo: Array, hi: Array, low: Array, high: Array) -> Boxes:
    lo, hi = np.maximum(lo, low), np.minimum(hi, high)
    kept = (lo <= hi).all(axis=1)
    return lo[kept], hi[kept]


@dataclass(init=False, eq=False)
class Box(Region):
    """The states with low <= x <= high. A side may be infinite, and a box may have no width."""

    low: Array
    high: Array

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = vectors("Box", infinite=True, low=low, high=high)
        require_ordered("Box", self.low, self.high)
        require(
            (self.low < np.inf).all() and (self.high > -np.inf).all(),
            "Box: low cannot be +inf, nor high -inf. Write an open side as low=-inf or high=inf.",
        )

    def gap(self, x: Form) -> tuple[Array, Array]:
        """g = max(low - x, x - high). The difference of two floats has the exact sign."""
        low, high = self.low[:, None, None], self.high[:, None, None]
        least = np.maximum(low - x.hi, x.lo - high).max(axis=0)
        most = np.maximum(low - x.lo, x.hi - high).max(axis=0)
        return least, most

    def cover(self, lo: Array, hi: Array) -> Boxes:
        return _narrow(lo, hi, self.low, self.high)

    def __repr__(self) -> str:
        return f"Box({self.low.tolist()}, {self.high.tolist()})"


@dataclass(init=False, eq=False)
class Ball(Region):
    """The states within `radius` of `center`, in the 1-, 2- or infinity-norm."""

    center: Array
    radius: float
    norm: float

    def __init__(self, center: ArrayLike, radius: float, norm: float = 2) -> None:
        (self.center,) = vectors("Ball", center=center)
        (radii,) = vectors("Ball", radius=radius)
        require(
            len(radii) == 1 and radii[0] >= 0, f"Ball: `radius` must be one number >= 0, but got {radius}."
        )
        require(
            isinstance(norm, Real) and norm in (1, 2, np.inf),
            f"Ball: `norm` must be 1, 2 or math.inf, but got {norm!r}. For other shapes, use Sublevel.",
        )
        self.radius, self.norm = float(radii[0]), float(norm)

    def gap(self, x: Form) -> tuple[Array, Array]:
        """g = |x - center| - radius, with both squared in the 2-norm."""
        size = curves.square if self.norm == 2 else rules.absolute
        offsets = size(forms.sub(x, forms.constant(self.center, x)))
        coordinates = [offsets.take(slice(i, i + 1)) for i in range(len(self.center))]
        distance = reduce(rules.maximum if self.norm == np.inf else forms.add, coordinates)
        g = forms.sub(distance, size(forms.constant(self.radius, x)))
        return g.lo[0], g.hi[0]

    def cover(self, lo: Array, hi: Array) -> Boxes:
        radius = np.array(self.radius)
        return _narrow(lo, hi, sum_down(self.center, -radius), sum_up(self.center, radius))

    def __repr__(self) -> str:
        norm = "" if self.norm == 2 else f", norm={self.norm:g}"
        return f"Ball({self.center.tolist()}, {self.radius}{norm})"


@dataclass(frozen=True, eq=False)
class Level(Region):
    """A traced `Sublevel`."""

    g: Graph

    def gap(self, x: Form) -> tuple[Array, Array]:
        g, shape = rules.evaluate(self.g, x), x.lo.shape[1:]  # a constant g has only one value
        return np.broadcast_to(g.lo[0], shape), np.broadcast_to(g.hi[0], shape)

    def __repr__(self) -> str:
        return "Sublevel(g)"


def _combine(join: np.ufunc, members: tuple[Region, ...], x: Form) -> tuple[Array, Array]:
    least, most = zip(*(member.gap(x) for member in members), strict=True)
    return reduce(join, least), reduce(join, most)


@dataclass(frozen=True, eq=False)
class Union(Region):
    members: tuple[Region, ...]

    def gap(self, x: Form) -> tuple[Array, Array]:
        return _combine(np.minimum, self.members, x)

    def cover(self, lo: Array, hi: Array) -> Boxes:
        parts, count = [], 0
        for member in self.members:
            require_time()
            parts.append(member.cover(lo, hi))
            require_at_most("boxes to cover a region", count := count + len(parts[-1][0]))
        lows, highs = zip(*parts, strict=True)
        return np.concatenate(lows), np.concatenate(highs)

    def __repr__(self) -> str:
        return f"({' | '.join(map(repr, self.members))})"


@dataclass(frozen=True, eq=False)
class Intersection(Region):
    members: tuple[Region, ...]

    def gap(self, x: Form) -> tuple[Array, Array]:
        return _combine(np.maximum, self.members, x)

    def cover(self, lo: Array, hi: Array) -> Boxes:
        for member in self.members:
            lo, hi = member.cover(lo, hi)
        return lo, hi

    def __repr__(self) -> str:
        return f"({' & '.join(map(repr, self.members))})"


@dataclass(frozen=True, eq=False)
class Complement(Region):
    """What lies outside a region, with the boundary.

    States with g = 0 may be met and are never counted as contained, which is safe whichever side they are on.
    """

    region: Region

    def gap(self, x: Form) -> tuple[Array, Array]:
        least, most = self.region.gap(x)
        return -most, np.where(least == 0, TINY, -least)

    def __invert__(self) -> Region:
        return self.region

    def __repr__(self) -> str:
        return f"~{self.region!r}"


def leaves(region: Region) -> list[Region]:
    """The boxes, balls and sublevel sets that a region is made of."""
    if isinstance(region, Union | Intersection):
        return [leaf for member in region.members for leaf in leaves(member)]
    return leaves(region.region) if isinstance(region, Complement) else [region]
