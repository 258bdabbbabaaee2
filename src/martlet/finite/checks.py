"""Checks on the tables and numbers that callers pass in."""

import reprlib
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from martlet.errors import InputError, require

Array = NDArray[Any]


def numbers(name: str, value: object) -> Array:
    """A finite float64 copy."""
    try:
        found = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"`{name}` must be a rectangular array of numbers, but got {reprlib.repr(value)}."
        ) from None
    require(np.isfinite(found).all(), f"`{name}` must be finite, but got {reprlib.repr(value)}.")
    return found


def table(name: str, value: object, *shapes: tuple[int, ...]) -> Array:
    """A finite float64 copy that has one of the shapes, where () is a single number."""
    found = numbers(name, value)
    wanted = " or ".join(f"have shape {shape}" if shape else "be one number" for shape in shapes)
    require(found.shape in shapes, f"`{name}` must {wanted}, but has shape {found.shape}.")
    return found


def distributions(name: str, rows: Array) -> Array:
    """Probabilities along the last axis, rescaled to take out rounding."""
    require((rows >= 0).all(), f"`{name}` holds {rows.min():g}. Probabilities must not be negative.")
    sums = rows.sum(-1)
    worst = np.unravel_index(np.abs(sums - 1).argmax(), sums.shape)
    place = f"{name}[{', '.join(map(str, worst))}]" if worst else name
    require(abs(sums[worst] - 1) <= 1e-6, f"`{place}` adds up to {sums[worst]:.7g}. Make it add up to 1.")
    return rows / sums[..., None]


def require_discount(gamma: float) -> None:
    require(
        isinstance(gamma, Real) and 0 < gamma < 1,
        f"`gamma` must lie strictly between 0 and 1, such as 0.99, but got {gamma!r}.",
    )


def require_positive(name: str, value: float) -> None:
    require(
        isinstance(value, Real) and 0 < value < np.inf,
        f"`{name}` must be a positive number, but got {value!r}.",
    )


def require_whole(name: str, value: int, least: int) -> None:
    require(
        isinstance(value, Integral) and value >= least,
        f"`{name}` must be a whole number, at least {least}, but got {value!r}.",
    )
