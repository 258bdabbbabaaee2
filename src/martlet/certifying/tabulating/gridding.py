"""Lay a grid over the states: fine where the policy goes and the values are steep."""

from __future__ import annotations

import numpy as np

from martlet.certifying.tables.division import surveyor
from martlet.certifying.terrain import Terrain
from martlet.kernel import additive
from martlet.kernel.claim import Claim
from martlet.kernel.grids import Grid
from martlet.kernel.inequality import PROBABILITY
from martlet.kernel.noise import MAX_DEPTH
from martlet.kernel.regions import Box, Complement, Intersection, Region, Union
from martlet.kernel.rounding import Array
from martlet.kernel.tabulation import COST, Tabulation
from martlet.model.sampling import NoiseSampler

BINS = 512
SIDE = 2048  # cells, at most: smoothing along an axis takes the square of this
EVEN = {PROBABILITY: 0.25, COST: 0.5}  # the share of each axis's cells that is spread evenly


def lay(claim: Claim, kind: str, terrain: Terrain, size: int, guide: Tabulation | None) -> Tabulation:
    """About `size` pairs of a cell and a noise piece, shared out by what each coordinate's width loses.

    `guide` holds values from a coarser grid, in which a start's is about 1.
    """
    low, high = claim.states.low, claim.states.high
    visited = terrain.visited[:: len(terrain.visited) // 4096 + 1].clip(low, high)
    slopes = np.tile(terrain.sensitivity, (len(visited), 1))
    if guide is not None and (found := _slopes(guide, visited)).any():
        slopes = found + EVEN[kind] ** 2 * slopes * (found / terrain.sensitivity).mean(axis=0).max()
    # Σ slope * width is least, for a given number of cells, when their density follows the root of the slope.
    densities = [np.sqrt(_spread(visited[:, i], slopes[:, i], low[i], high[i])) for i in range(len(low))]
    lengths = [density.mean() ** 2 * BINS * span for density, span in zip(densities, high - low, strict=True)]

    inequality, added = surveyor(claim, PROBABILITY, terrain), additive.columns(claim)
    some, whole = visited[:: len(visited) // 256 + 1], np.zeros(claim.noise_size, np.int8)
    spread = inequality.successors(some, some, inequality.pieces(whole)).spread
    influence = np.nan_to_num(spread.influence[:, len(low) :] + spread.slack[:, None], posinf=0)
    pulls = 2 * np.minimum(influence, high - low).mean(axis=0) @ slopes.sum(axis=0)
    pulls[list(added)] = 0
    # The outer pieces of Gaussian noise have no end, so they must have little mass.
    unbounded = NoiseSampler(claim.noise).gaussian & (pulls > 0)
    fewest = np.where(unbounded, 2.0 ** min(3, (MAX_DEPTH - 4) // max(unbounded.sum(), 1)), 1.0)
    counts = _shares(np.concatenate([lengths, pulls]), np.append([4.0] * len(low), fewest), size, len(low))
    depths = np.log2(counts[len(low) :]).astype(np.int8)
    if slanted := [j for j, (axes, _) in added.items() if len(axes) > 1]:
        finest = int(np.clip(np.log2(counts[: len(low)].max()) - 2, 4, 6 if kind == COST else 7))
        depths[slanted] = min(finest, (MAX_DEPTH - depths.sum()) // len(slanted))
    reach = terrain.reach(claim) if depths.any() else 10  # without pieces, a long one costs little
    grid = Grid(
        tuple(_edges(claim, i, density, counts[i], EVEN[kind]) for i, density in enumerate(densities))
    )
    return Tabulation(kind, grid, depths[None], np.zeros(np.prod(grid.shape)), reach)


def _slopes(guide: Tabulation, x: Array) -> Array:
    """Of the values where they are small, and of their logarithm where they are large."""
    assert isinstance(guide.cells, Grid)
    table, edges = np.log1p(guide.values).reshape(guide.cells.shape), guide.cells.edges
    at = tuple(e[1:-1].searchsorted(x[:, i]) for i, e in enumerate(edges))
    slopes = np.zeros(x.shape)
    for i, e in enumerate(edges):
        below, above = np.maximum(at[i] - 2, 0), np.minimum(at[i] + 2, len(e) - 2)
        ends = [table[(*at[:i], place, *at[i + 1 :])] for place in (below, above)]
        slopes[:, i] = np.abs(ends[1] - ends[0]) / (e[above + 1] - e[below])
    return slopes


def _spread(x: Array, weights: Array, low: float, high: float) -> Array:
    """A histogram, blurred at several widths, since rare paths stray from the ones that were seen."""
    counts, offsets = np.histogram(x, BINS, (low, high), weights=weights)[0], np.linspace(-1, 1, BINS - 1) / 2
    bells = [np.exp(-((offsets / width) ** 2) / 2) for width in (0.004, 0.015, 0.05)]
    return np.convolve(counts, np.mean([bell / bell.sum() for bell in bells], axis=0), "same")


def _shares(lengths: Array, counts: Array, size: int, states: int) -> Array:
    """Counts in proportion to the lengths, with a product of about `size`. Those of noise are powers of 2."""
    steps = np.where(np.arange(len(lengths)) < states, 1.1, 2.0)
    while counts.prod() < size:
        room = np.append(
            counts[:states] < SIDE, [counts[states:].prod() < 2 ** (MAX_DEPTH - 2)] * len(counts)
        )
        gains = lengths / counts / np.sqrt(steps) * room[: len(counts)]
        if not gains.max() > 0:
            break
        counts[gains.argmax()] *= steps[gains.argmax()]
    return counts.round().astype(int)


def _edges(claim: Claim, axis: int, density: Array, count: int, even: float) -> Array:
    """The regions' boxes give edges too. Those of `unsafe` lie just outside it, since it is closed."""
    low, high = claim.states.low[axis], claim.states.high[axis]
    mass = np.cumsum(np.append(0, (1 - even) * density / density.sum() + even / BINS))
    edges = [np.interp(np.linspace(0, 1, count + 1)[1:-1], mass, np.linspace(low, high, BINS + 1))]
    for region, outward in ((claim.target, 0), (claim.unsafe, 1)):
        for box, sign in [] if region is None else _boxes(region, outward):
            sides = np.array([box.low[axis], box.high[axis]])
            edges += [np.nextafter(sides, [-sign * np.inf, sign * np.inf]) if sign else sides]
    return np.unique(np.concatenate([[low, high], *edges[:256]]).clip(low, high))


def _boxes(region: Region, outward: int) -> list[tuple[Box, int]]:
    """The boxes of a region, each with the way to move its sides. A complement holds none of its sides."""
    if isinstance(region, Union | Intersection):
        return [found for member in region.members for found in _boxes(member, outward)]
    if isinstance(region, Complement):
        return _boxes(region.region, -1 if outward > 0 else 1)
    return [(region, outward)] if isinstance(region, Box) else []
