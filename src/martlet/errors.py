"""The one error that blames the input, and checks that raise it."""

from __future__ import annotations

import reprlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command line exits with 2."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def vectors(owner: str, *, infinite: bool = False, **named: object) -> list[NDArray[Any]]:
    """The named arguments of `owner` as read-only float64 vectors of one length."""
    import numpy as np

    found = []
    for name, value in named.items():
        got = f"but got {reprlib.repr(value)}."
        try:
            vector = np.array(value, dtype=np.float64, ndmin=1)
        except (TypeError, ValueError):
            vector = np.empty(0)
        require(
            value is not None and vector.ndim == 1 and vector.size,
            f"{owner}: `{name}` must be a flat list with one number per coordinate, {got}",
        )
        require(not np.isnan(vector).any(), f"{owner}: `{name}` must not hold NaN, {got}")
        require(infinite or np.isfinite(vector).all(), f"{owner}: `{name}` must be finite, {got}")
        vector.flags.writeable = False
        found.append(vector)
    lengths = " and ".join(f"`{name}` has {len(v)}" for name, v in zip(named, found, strict=True))
    require(len({len(v) for v in found}) == 1, f"{owner}: {lengths} coordinates. Give them the same length.")
    return found


def require_ordered(owner: str, low: NDArray[Any], high: NDArray[Any]) -> None:
    for i, (a, b) in enumerate(zip(low, high, strict=True)):
        require(
            a <= b,
            f"{owner}: low is above high in coordinate {i} ({a:g} > {b:g}). "
            "The first list holds every lower bound and the second every upper bound.",
        )
