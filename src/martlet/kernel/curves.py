"""Bound rules for smooth functions of one value.

All use the chord. For any slope a, e(t) = f(t) - a t has e'' = f'', so on an interval of width w

    min(e(lo), e(hi)) - max(f'', 0) w² / 8  <=  e(t)  <=  max(e(lo), e(hi)) + max(-f'', 0) w² / 8.

Each rule gives f at the two ends, the range of f, and those two maxima (`convex` and `concave`).
"""

import numpy as np

from martlet.kernel.forms import Form, clamp, tilt, undefined_where
from martlet.kernel.rounding import EPS, TINY, Array, down, up

TWO_PI = 2 * np.pi


def chord(
    x: Form,
    ends: tuple[Array, Array],
    convex: Array | float,
    concave: Array | float,
    span: tuple[Array, Array] | None = None,
) -> Form:
    """`span` encloses the range of f; without it, f is monotone."""
    f_lo, f_hi = ends
    width = x.hi - x.lo
    slope = (f_hi - f_lo) / (width + TINY)
    left, right = f_lo - slope * x.lo, f_hi - slope * x.hi
    bend = (0.125 + 8 * EPS) * width * width + TINY
    below, above = (convex + TINY) * bend, (concave + TINY) * bend
    lo, hi = span or (down(np.minimum(f_lo, f_hi)), up(np.maximum(f_lo, f_hi)))
    e_lo, e_hi = np.minimum(left, right) - below, np.maximum(left, right) + above
    return tilt(x, slope, e_lo, e_hi, np.abs(f_lo) + np.abs(f_hi) + below + above, lo, hi)


def square(x: Form) -> Form:
    """f'' = 2."""
    ends = x.lo * x.lo, x.hi * x.hi
    lo = np.where((x.lo < 0) & (x.hi > 0), 0.0, np.maximum(down(np.minimum(*ends)), 0.0))
    return chord(x, ends, 2.0, 0.0, (lo, up(np.maximum(*ends))))


def reciprocal(x: Form) -> Form:
    """f'' = 2 / t³. Undefined where x may be 0."""
    ends = 1 / x.lo, 1 / x.hi
    y = chord(x, ends, 2 * np.maximum(ends[0], 0.0) ** 3, 2 * np.maximum(-ends[1], 0.0) ** 3)
    return undefined_where(~((x.lo > 0) | (x.hi < 0)), y)


def power(x: Form, exponent: Array) -> Form:
    """t^p for t >= 0 and a constant p > 0: f'' = p (p - 1) t^p / t², which is monotone."""
    ends = x.lo**exponent, x.hi**exponent
    ratio = np.maximum(
        *(up(up(up(f) / t) / t) for f, t in zip(ends, (np.abs(x.lo), np.abs(x.hi)), strict=True))
    )
    second = up(np.abs(exponent - 1) * up(exponent * ratio))
    y = chord(x, ends, np.where(exponent > 1, second, 0.0), np.where(exponent > 1, 0.0, second))
    return undefined_where(~(x.lo >= 0), clamp(y, 0.0, np.inf))


def sqrt(x: Form) -> Form:
    return power(x, np.array(0.5))


def exp(x: Form) -> Form:
    """f'' = f. A value that overflows is still defined."""
    ends = np.exp(x.lo), np.exp(x.hi)
    return chord(x, ends, ends[1], 0.0, (np.maximum(down(np.minimum(ends[0], 1e308)), 0.0), up(ends[1])))


def log(x: Form) -> Form:
    """f'' = -1 / t². Undefined where x may be 0 or less."""
    return undefined_where(~(x.lo > 0), chord(x, (np.log(x.lo), np.log(x.hi)), 0.0, (1 / x.lo) ** 2))


def tanh_bends(low: Array, high: Array) -> tuple[Array, Array]:
    """From tanh at the two ends. f'' = 2 y (y² - 1) with y = f, and its peaks are at y = ∓1/√3."""
    a, b = (np.minimum(np.maximum(low, peak), high) for peak in (-(3**-0.5), 3**-0.5))
    return np.maximum(2 * a * (a * a - 1), 0.0) + 4 * EPS, np.maximum(2 * b * (1 - b * b), 0.0) + 4 * EPS


def tanh(x: Form) -> Form:
    ends = np.tanh(x.lo), np.tanh(x.hi)
    convex, concave = tanh_bends(*ends)
    return chord(x, ends, convex, concave, (np.maximum(down(ends[0]), -1.0), np.minimum(up(ends[1]), 1.0)))


def _logistic(t: Array) -> Array:
    small = np.exp(-np.abs(t))
    return np.where(t < 0, small, 1.0) / (1 + small)


def _logistic_slope(x: Form) -> Array:
    """At least y (1 - y) for y the logistic function, which peaks at 0 and is at most exp(-|t|)."""
    return np.minimum(np.exp(-np.abs(np.clip(0.0, x.lo, x.hi))), 0.25)


def sigmoid(x: Form) -> Form:
    """f'' = y (1 - y) (1 - 2 y) with y = f. It has the sign of -t, and |f''| < 0.1."""
    second = np.minimum(_logistic_slope(x), 0.1)
    return clamp(chord(x, (_logistic(x.lo), _logistic(x.hi)), second * (x.lo < 0), second * (x.hi > 0)), 0, 1)


def softplus(x: Form) -> Form:
    """f'' is the slope of the logistic function."""
    ends = np.logaddexp(x.lo, 0.0), np.logaddexp(x.hi, 0.0)
    return clamp(chord(x, ends, _logistic_slope(x), 0.0), 0.0, np.inf)


def atan(x: Form) -> Form:
    """f'' = -2 t / (1 + t²)². It has the sign of -t, and |f''| <= min(0.65, 2 / |t|³)."""
    second = np.minimum(2 / np.abs(np.clip(0.0, x.lo, x.hi)) ** 3, 0.65)
    return chord(x, (np.arctan(x.lo), np.arctan(x.hi)), second * (x.lo < 0), second * (x.hi > 0))


def asin(x: Form) -> Form:
    """f'' = t / (1 - t²)^1.5, which rises. Undefined where x may leave [-1, 1]."""
    convex, concave = (np.where(t > 0, t / ((1 - t) * (1 + t)) ** 1.5, 0.0) for t in (x.hi, -x.lo))
    y = chord(x, (np.arcsin(x.lo), np.arcsin(x.hi)), convex, concave)
    return undefined_where(~((x.lo >= -1) & (x.hi <= 1)), y)


def _wave(x: Form, ends: tuple[Array, Array], peak: float) -> Form:
    """A wave with f'' = -f, whose maxima are at peak + 2 π n."""

    def may_hold(phase: float) -> Array:
        first, last = (x.lo - phase) / TWO_PI, (x.hi - phase) / TWO_PI
        return np.floor(up(last) + EPS) >= down(first) - EPS

    lo = np.where(may_hold(peak + np.pi), -1.0, np.maximum(np.minimum(*ends) - EPS, -1.0))
    hi = np.where(may_hold(peak), 1.0, np.minimum(np.maximum(*ends) + EPS, 1.0))
    return chord(x, ends, np.maximum(-lo, 0.0), np.maximum(hi, 0.0), (lo, hi))


def sin(x: Form) -> Form:
    return _wave(x, (np.sin(x.lo), np.sin(x.hi)), np.pi / 2)


def cos(x: Form) -> Form:
    return _wave(x, (np.cos(x.lo), np.cos(x.hi)), 0.0)
