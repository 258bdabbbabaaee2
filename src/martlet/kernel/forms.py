"""Affine forms intersected with intervals, and the operations on them that are linear.

Arrays have the shape (coordinate, noise piece, cell). Any axis may have length 1 and broadcast, so a
value that the noise does not reach is computed once per cell.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from martlet.kernel.rounding import EPS, TINY, Array, dot_error, sum_down, sum_up, up


class Form(NamedTuple):
    """For every ξ in [-1, 1]^k, the value lies in c + G·ξ ± r and in [lo, hi].

    lo and hi are NaN where the value may be undefined. A value with no finite form has r = inf.
    """

    c: Array
    G: Array  # one more leading axis, for the k symbols
    r: Array
    lo: Array
    hi: Array
    size: Array  # at least |c| + Σ|G| + r: the scale of the next operation's rounding errors

    def take(self, at: slice | Array) -> Form:
        """Some of the coordinates."""
        return Form(self.c[at], self.G[:, at], self.r[at], self.lo[at], self.hi[at], self.size[at])


def _ball(lo: Array, hi: Array) -> tuple[Array, Array]:
    """A finite centre and a radius that cover [lo, hi]."""
    centre = 0.5 * lo + 0.5 * hi
    centre = np.where(np.isfinite(centre), centre, 0.0)
    return centre, np.maximum(hi - centre, centre - lo) * (1 + EPS)


def interval(lo: Array, hi: Array, symbols: int) -> Form:
    """The form of a value known only to lie in [lo, hi]."""
    c, r = _ball(lo, hi)
    return Form(c, np.zeros((symbols, *c.shape)), r, lo, hi, (np.abs(c) + r) * (1 + EPS))


def constant(values: Array | float, like: Form) -> Form:
    column = np.asarray(values, dtype=np.float64).reshape(-1, 1, 1)
    return interval(column, column, len(like.G))


def variables(lo: Array, hi: Array, first: int, symbols: int) -> Form:
    """The box [lo, hi], whose coordinate i is exactly c + G ξ[first + i] for some ξ in [-1, 1]."""
    form = interval(lo, hi, symbols)
    bounded = np.isfinite(form.r)
    for i in range(len(lo)):
        form.G[first + i, i] = np.where(bounded[i], form.r[i], 0.0)
    return form._replace(r=np.where(bounded, 0.0, np.inf))


def finish(c: Array, G: Array, r: Array, scale: Array, lo: Array, hi: Array) -> Form:
    """Round a rule's result outward, and let its form and its interval tighten each other.

    `scale` bounds the terms from which c and G were computed; lo and hi are already rounded.
    """
    r = (r + EPS * scale + TINY) * (1 + EPS)
    spread = (np.abs(G).sum(axis=0) + r) * (1 + dot_error(len(G)))
    size = (np.abs(c) + spread) * (1 + EPS)
    spread = spread + EPS * size
    low, high = c - spread, c + spread
    lo, hi = np.where(low > lo, low, lo), np.where(high < hi, high, hi)  # a NaN interval stays NaN
    width = hi - lo
    useful = (r + r <= width) & (size < np.inf)
    if useful.all():
        return Form(c, G, r, lo, hi, size)
    undefined = ~(width >= 0)  # a partial sum that overflows can leave lo = +inf
    plain = interval(np.where(undefined, np.nan, lo), np.where(undefined, np.nan, hi), 1)
    return choose(useful, Form(c, G, r, plain.lo, plain.hi, size), plain)


def choose(mask: Array, a: Form, b: Form) -> Form:
    return Form(*(np.where(mask, x, y) for x, y in zip(a, b, strict=True)))


def clamp(x: Form, lo: Array | float, hi: Array | float) -> Form:
    """`x`, known on other grounds to lie in [lo, hi]."""
    return x._replace(lo=np.maximum(x.lo, lo), hi=np.minimum(x.hi, hi))


def undefined_where(mask: Array, x: Form) -> Form:
    return choose(mask, constant(np.nan, x), x) if mask.any() else x


def concatenate(parts: Sequence[Form]) -> Form:
    batch = np.broadcast_shapes(*(part.c.shape[1:] for part in parts))
    return Form(
        *(
            np.concatenate([np.broadcast_to(a, a.shape[:-2] + batch) for a in field], axis=-3)
            for field in zip(*parts, strict=True)
        )
    )


def neg(x: Form) -> Form:
    return Form(-x.c, -x.G, x.r, -x.hi, -x.lo, x.size)


def add(a: Form, b: Form) -> Form:
    return finish(a.c + b.c, a.G + b.G, a.r + b.r, a.size + b.size, sum_down(a.lo, b.lo), sum_up(a.hi, b.hi))


def sub(a: Form, b: Form) -> Form:
    return add(a, neg(b))


def _times(matrix: Array, x: Array) -> Array:
    flat = matrix @ x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])
    return flat.reshape(*flat.shape[:-1], *x.shape[-2:])


def _times_radius(magnitudes: Array, radius: Array) -> Array:
    """magnitudes @ radius, where a zero weight hides an unbounded value."""
    unbounded = np.isinf(radius)
    if not unbounded.any():
        return _times(magnitudes, radius)
    reached = _times(magnitudes, unbounded.astype(np.float64)) > 0
    return _times(magnitudes, np.where(unbounded, 0.0, radius)) + np.where(reached, np.inf, 0.0)


def linear(x: Form, matrix: Array, bias: Array) -> Form:
    """W (c + G·ξ ± r) + b lies in W c + b + W G·ξ ± |W| r, and likewise for the interval."""
    error, magnitudes, bias = dot_error(matrix.shape[1]), np.abs(matrix), bias[:, None, None]
    r = _times_radius(magnitudes, x.r + error * x.size + TINY)
    centre, radius = _ball(x.lo, x.hi)
    radius = _times_radius(magnitudes, radius + error * (np.abs(centre) + radius) + TINY)
    radius = up(radius + EPS * np.abs(bias))
    centre = _times(matrix, centre) + bias
    c = _times(matrix, x.c) + bias
    return finish(c, _times(matrix, x.G), r, np.abs(bias), centre - radius, centre + radius)


def total(x: Form) -> Form:
    """The sum over the noise pieces."""
    error = dot_error(x.c.shape[1])

    def summed(array: Array) -> Array:
        return array.sum(axis=-2, keepdims=True)

    lo = summed(x.lo) - up(error * summed(np.abs(x.lo)))
    hi = summed(x.hi) + up(error * summed(np.abs(x.hi)))
    return finish(summed(x.c), summed(x.G), summed(x.r + error * x.size), np.zeros(()), lo, hi)


def tilt(x: Form, slope: Array, e_lo: Array, e_hi: Array, scale: Array, lo: Array, hi: Array) -> Form:
    """The form of f(x), given that f(t) - slope t lies in [e_lo, e_hi] for every value t of `x`.

    `scale` bounds the terms of e_lo and e_hi other than slope t, and [lo, hi] encloses f(x).
    """
    steepness = np.abs(slope)
    c, r = slope * x.c + 0.5 * (e_lo + e_hi), steepness * x.r + 0.5 * (e_hi - e_lo)
    return finish(c, slope * x.G, r, steepness * x.size + scale, lo, hi)
