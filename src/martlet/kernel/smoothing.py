"""Additive noise on a grid: from a table W, a table that bounds E[W(m + noise)] for every m in each cell.

The noise is centred, and its coordinates are taken one at a time. Tables are finite and not negative. Every
positive number is kept above FLOOR, so that no product underflows and 0 is a proof of 0.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from martlet.kernel import additive, forms, rules
from martlet.kernel.chunks import in_chunks
from martlet.kernel.claim import Claim
from martlet.kernel.forms import Form
from martlet.kernel.grids import Grid
from martlet.kernel.limits import require_at_most, require_time
from martlet.kernel.noise import Noise, strip_of
from martlet.kernel.rounding import EPS, Array, dot_error, down, sum_down, sum_up, up

FLOOR = 2.0**-200
FAR = 64.0  # in units of the standardised noise: every tail is below FLOOR there

SHARES = 4  # of the pieces, for as many threads
BLOCK = 48  # cells of an axis at a time

Stage = Callable[[Array], Array]


def raised(values: Array, error: float = EPS) -> Array:
    """Above values that have this relative error."""
    return np.where(values > 0, values * (1 + error) + FLOOR, np.maximum(values, 0.0))


@np.errstate(all="ignore")
def stages(claim: Claim, grid: Grid, depths: Array, reach: int) -> dict[int, Stage]:
    """By additive noise coordinate. One that moves several of the state's is halved `depths[j]` times."""
    coordinates = [(part, i) for part in claim.noise for i in range(len(part))]
    found, weights = {}, 0
    for j, (axes, column) in additive.columns(claim).items():
        part, i = coordinates[j]
        scale = rules.mul(column, part.scale(column).take(slice(i, i + 1)))
        size, edges = rules.absolute(scale), sum(len(grid.edges[axis]) for axis in axes)
        weights += 2 * edges * (edges if len(axes) == 1 else 2 ** int(depths[j]))
        require_at_most("numbers at once", weights)
        if len(axes) == 1 and size.lo.item() > 0:
            found[j] = _along(grid.edges[axes[0]], axes[0], part, size.lo.item(), size.hi.item(), reach)
        elif len(axes) > 1:
            found[j] = _aslant(grid, axes, part, scale, int(depths[j]), reach)
    return found


def _along(edges: Array, axis: int, noise: Noise, least: float, most: float, reach: int) -> Stage:
    """Noise Y on one axis, whose scale lies between `least` and `most`. With the jumps Δ of W at the edges e,

        E W(m + Y) = W(m's cell) + Σ Δ P(m + Y >= e) over later edges - Σ Δ P(m + Y < e) over earlier ones.

    By symmetry each chance is a tail at |e - m|, so it lies between those from the cell's two ends. Edges
    beyond the `reach` all count as if they were at it.
    """
    ends, blocks = np.concatenate([[-np.inf], edges, [np.inf]]), []
    error, cutoff = dot_error(4 * len(ends)), float(raised(noise.tail(np.array([reach], float))[1])[0])
    for first in range(0, len(ends) - 1, BLOCK):
        own = ends[first : first + BLOCK + 1, None]
        t = np.maximum(down(np.minimum(np.abs(own - edges) / most, FAR)), 0.0)
        close = np.flatnonzero((t < min(reach, noise.EXTENT)).any(axis=0))
        band = slice(close[0], close[-1] + 1)
        near = raised(noise.tail(t[:, band])[1]) * (1 + error)  # each term gains what the sum may lose of it
        far = noise.tail(up(np.minimum(np.abs(own - edges[band]) / least, FAR)))[0] * (1 - error)
        far[far < FLOOR] = 0.0
        later = np.arange(len(edges))[band] >= first + np.arange(len(own) - 1)[:, None]
        rises, falls = np.where(later, near[1:], -far[1:]), np.where(later, -far[:-1], near[:-1])
        blocks.append(
            (slice(first, first + BLOCK), band, np.stack([rises, falls], axis=2).reshape(len(later), -1))
        )

    def smooth(table: Array) -> Array:
        rows = np.moveaxis(table, axis, 0)
        flat = np.ascontiguousarray(rows).reshape(len(rows), -1)
        jumps = np.empty((len(edges), 2, flat.shape[1]))  # up, and down
        np.negative(np.subtract(flat[1:], flat[:-1], out=jumps[:, 0]), out=jumps[:, 1])
        np.maximum(jumps, 0.0, out=jumps)
        total = flat * (1 + error) + cutoff * (1 + error) * jumps.sum(axis=(0, 1))
        for cells, band, weights in blocks:
            total[cells] += weights @ jumps[band].reshape(-1, flat.shape[1])
        return np.moveaxis(raised(total).reshape(rows.shape), 0, axis)

    return smooth


def _aslant(grid: Grid, axes: Array, noise: Noise, scale: Form, depth: int, reach: int) -> Stage:
    """Noise that moves several axes at once. Each piece of it counts the largest value that it can reach."""
    strip = strip_of(type(noise), depth, reach, True)
    z = forms.interval(strip.lo[None, :, None] - noise.MIDDLE, strip.hi[None, :, None] - noise.MIDDLE, 0)
    shift, ranges = rules.mul(scale, z), []
    for axis, least, most in zip(axes, shift.lo, shift.hi, strict=True):
        ends = np.concatenate([[-np.inf], grid.edges[axis], [np.inf]])
        lo, hi = sum_down(ends[:-1], least), sum_up(ends[1:], most)
        ranges.append((axis, *grid.cover(axis, np.fmax(lo, -np.inf), np.fmin(hi, np.inf))))

    masses, shares = raised(strip.mass[1]), min(SHARES, len(strip.lo))

    def smooth(table: Array) -> Array:
        def share(at: Array) -> tuple[Array]:
            total = np.zeros(table.shape)
            for piece in range(at[0], len(masses), shares):
                require_time()
                reached = table
                for axis, first, last in ranges:
                    reached = _largest(reached, axis, first[piece], last[piece])
                total += np.multiply(reached, masses[piece], out=reached)
            return (total,)

        table = np.ascontiguousarray(table)
        (totals,) = in_chunks(share, [(np.arange(shares), 1)], np.empty((shares, *table.shape)))
        return raised(totals.sum(axis=0), dot_error(len(masses)))

    return smooth


def _largest(table: Array, axis: int, first: Array, last: Array) -> Array:
    """For each place along the axis, the largest of the slices from `first` to `last`.

    As in `Grid.finder`, two windows of 2^level slices make up each range.
    """
    levels = np.frexp(np.maximum(last - first, 1))[1] - 1
    windows = np.moveaxis(table, axis, 0)
    largest = np.empty(windows.shape)
    for level in range(levels.max() + 1):
        if level:
            windows = np.maximum(windows[: -(2 ** (level - 1))], windows[2 ** (level - 1) :])
        at = np.flatnonzero(levels == level)
        largest[at] = np.maximum(windows[first[at]], windows[last[at] + 1 - 2**level])
    return np.moveaxis(largest, 0, axis)
