"""Random noise and random states, drawn on the host with NumPy."""

from __future__ import annotations

from collections.abc import Callable

import jax
import numpy as np

from martlet.errors import InputError
from martlet.kernel.noise import Bounded, Gaussian, Noise, Triangular
from martlet.kernel.regions import Box, Region
from martlet.kernel.rounding import Array
from martlet.model.regions import gaps

BATCH = 4096
MAX_BATCHES = 1024


class NoiseSampler:
    """w = centre + scale z, where z lies in [-1, 1] or is standard normal."""

    def __init__(self, noise: tuple[Noise, ...]) -> None:
        self._parts = noise
        pairs = [np.empty((2, 0))]
        for part in noise:
            if isinstance(part, Bounded):
                pairs.append(np.stack([part.low + part.high, part.high - part.low]) / 2)
            elif isinstance(part, Gaussian):
                pairs.append(np.stack([part.mean, part.std]))
        self.centre, self.scale = np.hstack(pairs)
        self.gaussian = np.array([isinstance(p, Gaussian) for p in noise for _ in range(len(p))], bool)

    def standard(self, rng: np.random.Generator, *shape: int) -> Array:
        columns = [np.empty((*shape, 0))]
        for part in self._parts:
            size = (*shape, len(part))
            if isinstance(part, Gaussian):
                columns.append(rng.standard_normal(size))
            else:
                columns.append(
                    rng.random(size) - rng.random(size)
                    if isinstance(part, Triangular)
                    else rng.uniform(-1, 1, size)
                )
        return np.concatenate(columns, axis=-1)

    def draw(self, rng: np.random.Generator, *shape: int) -> Array:
        return self.centre + self.scale * self.standard(rng, *shape)


class RegionSampler:
    """States of a region, by rejection from the boxes that cover it."""

    def __init__(self, name: str, region: Region, states: Box) -> None:
        self._name = name
        self.lo, self.hi = region.cover(states.low[None], states.high[None])
        self._inside = jax.jit(lambda x: gaps(region, x) <= 0)

    def holds(self, x: Array) -> Array:
        """Which of at most BATCH states lie in the region."""
        return np.asarray(self._inside(np.resize(x, (BATCH, x.shape[1]))))[: len(x)]

    def uniform(self, rng: np.random.Generator, count: int) -> Array:
        """Uniform states. A part of lower dimension, such as a point beside a box, has no share."""
        wide = self.hi > self.lo
        top = wide.sum(axis=1) == wide.sum(axis=1).max()
        volume = np.where(wide, self.hi - self.lo, 1.0).prod(axis=1) * top

        def candidates() -> Array:
            box = rng.choice(len(volume), BATCH, p=volume / volume.sum())
            x = rng.uniform(self.lo[box], self.hi[box])
            first = (((self.lo <= x[:, None]) & (x[:, None] <= self.hi)).all(axis=2) & top).argmax(axis=1)
            return x[first == box]  # where boxes overlap, only one of them counts

        return self._collect(candidates, count)

    def spread(self, rng: np.random.Generator, count: int) -> Array:
        """States of every part alike, half of them with coordinates pushed out to faces and corners."""
        return self._collect(lambda: self.edges(rng), count)

    def edges(self, rng: np.random.Generator) -> Array:
        """BATCH candidates for `spread`. They lie in the covering boxes, and need not lie in the region."""
        box = rng.integers(len(self.lo), size=BATCH)
        share = rng.random((BATCH, self.lo.shape[1]))
        pushed = rng.random(share.shape) < rng.uniform(-1, 2, (BATCH, 1)) - 0.5
        x = rng.uniform(self.lo[box], self.hi[box])
        return np.where(pushed, np.where(share < 0.5, self.lo[box], self.hi[box]), x)

    def _collect(self, candidates: Callable[[], Array], count: int) -> Array:
        found: list[Array] = []
        total = 0
        while total < count:
            x = candidates()
            found.append(x[self.holds(x)])
            total += len(found[-1])
            if len(found) >= MAX_BATCHES and total < len(found) / 16:
                raise InputError(
                    f"`{self._name}` is empty, or too small a part of `states` to find: {total} of "
                    f"{len(found) * BATCH:,} random states lay in it. Check it, or write `Box(...) & region` "
                    "with a box that fits around it."
                )
        return np.concatenate(found)[:count]
