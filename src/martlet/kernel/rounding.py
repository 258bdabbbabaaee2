"""Outward rounding in float64.

With u = 2^-53, one arithmetic operation errs by at most u |result|, plus 2^-1075 if it underflows.
NumPy's elementary functions err by at most 4 ulp, which is 8 u.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

EPS = 2.0**-48
"""32 u: the relative term, for one elementary function and a few operations around it."""

TINY = 2.0**-1000
"""The absolute floor, for any underflow. It is a normal number, so it survives flushing to zero."""


def down(x: Array) -> Array:
    """Below every real number that `x` may stand for. An overflow to +inf gives NaN."""
    return x - (EPS * np.abs(x) + TINY)


def up(x: Array) -> Array:
    return x + (EPS * np.abs(x) + TINY)


def sum_down(a: Array, b: Array) -> Array:
    """At most a + b, and equal to it where that is a float, so that edges and signs stay exact."""
    total = a + b
    part = total - a
    error = (a - (total - part)) + (b - part)  # Knuth's two-sum: a + b = total + error, or NaN
    return np.where(error >= 0, total, np.nextafter(total, -np.inf))


def sum_up(a: Array, b: Array) -> Array:
    return -sum_down(-a, -b)


def dot_error(terms: int) -> float:
    """A dot product of this many terms, in any order, errs by at most this times the sum of |terms|."""
    return EPS + terms * 2.0**-52
