"""Regions, each as Martlet is given it and as a formula of its own that is at most 0 inside."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

import martlet as ml

from .dialects import NUMPY, for_jax
from .operations import formula


class Shape(NamedTuple):
    region: object
    gap: Callable
    boxes: tuple = ()  # pairs of corners, whose sides are worth a visit

    def holds(self, x):
        return self.gap(NUMPY, x) <= 0

    def __or__(self, other):
        gap = lambda m, x: m.min(self.gap(m, x), other.gap(m, x))  # noqa: E731
        return Shape(self.region | other.region, gap, self.boxes + other.boxes)

    def __and__(self, other):
        return (~(~self | ~other))._replace(region=self.region & other.region)

    def __invert__(self):
        return Shape(~self.region, lambda m, x: -self.gap(m, x), self.boxes)


class Frame(NamedTuple):
    """Units: x = centre + scale z. Shapes are given in z."""

    centre: np.ndarray
    scale: np.ndarray

    def outer(self, z):
        return self.centre + self.scale * z

    def inner(self, x):
        return [(t - c) / s for t, c, s in zip(x, self.centre.tolist(), self.scale.tolist(), strict=True)]

    def box(self, low, high):
        low, high = self.outer(low), self.outer(high)
        sides = [(i, s, float(e)) for s, ends in ((-1, low), (1, high)) for i, e in enumerate(ends)]

        def gap(m, x):
            return reduce(m.max, [s * (x[i] - end) for i, s, end in sides if np.isfinite(end)])

        return Shape(ml.Box(low, high), gap, ((low, high),))

    def slab(self, low, high):
        """Bounded in the first coordinate alone."""
        free = np.full(len(self.scale) - 1, np.inf)
        return self.box(np.append(low, -free), np.append(high, free))

    def halves(self, low, high, at):
        """A box, given as two that touch."""
        first = np.arange(len(self.scale)) == 0
        pair = self.box(low, np.where(first, at, high)) | self.box(np.where(first, at, low), high)
        return self.box(low, high)._replace(region=pair.region)

    def ball(self, rng, middle, radius):
        """A sublevel set, unless all coordinates have the same unit."""
        if np.ptp(self.scale):
            return self.blob(rng, middle, radius)
        centre, size = self.outer(middle).tolist(), float(radius * self.scale[0])
        norm = float(rng.choice([1, 2, np.inf]))

        def gap(m, x):
            parts = [m.abs(t - c) for t, c in zip(x, centre, strict=True)]
            if norm == 2:
                return m.sqrt(sum(t * t for t in parts)) - size
            return (sum(parts) if norm == 1 else reduce(m.max, parts)) - size

        return Shape(ml.Ball(centre, size, norm), gap, self.box(middle - radius, middle + radius).boxes)

    def blob(self, rng, middle, radius):
        """A ball that a random formula dents."""
        dent, limit = formula(rng, len(self.scale), 1), float(radius) ** 2

        def gap(m, x):
            z = self.inner(x)
            distance = sum(m.square(t - c) for t, c in zip(z, middle.tolist(), strict=True))
            return distance - limit + 0.2 * limit * m.tanh(dent(m, z))

        return Shape(ml.Sublevel(for_jax(gap)), gap, self.box(middle - radius, middle + radius).boxes)
