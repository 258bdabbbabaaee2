"""How much a proof may ask of the kernel, so that a small file cannot take all the memory or all the time.

A limit can only refuse a proof. Sizes count float64 numbers, unless they are named otherwise.
"""

import math
import time
from contextvars import ContextVar

from martlet.errors import InputError

LIMITS = {
    "bytes": 2**30,  # of the file, packed or not
    "bytes of JSON": 2**25,
    "bytes of arrays, counting each use": 2**31,
    "levels of nesting": 128,
    "coordinates": 60,  # of the state with its parameters, and of the noise
    "numbers in a box, ball or noise": 2**12,
    "parts in a region": 2**12,
    "boxes to cover a region": 2**16,
    "nodes in a graph": 2**18,
    "weights in a graph": 2**25,
    "cells in a tree": 2**24,
    "levels in a tree": 2**14,
    "axes in a grid": 6,
    "edges on an axis": 2**12,
    "cells in a grid": 2**23,  # with those beyond its ends
    "moves in a table": 2**24,  # pairs of a cell and a noise piece
    "links in a table": 2**26,  # pairs of a successor and a cell of a tree that it meets
    "numbers at once": 2**27,  # in the corners of all cells, the values for one cell, or the like
    "numbers to compute": 2**50,
    "values to sweep": 2**37,
}
CHUNK_NUMBERS = 2**25  # that a thread works on, unless one cell needs more

DEADLINE: ContextVar[float] = ContextVar("deadline", default=math.inf)
"""On the monotonic clock. Only `check` sets one, so no search depends on the clock."""


class TooLarge(InputError):
    """One of the LIMITS was passed."""


def require_at_most(what: str, count: float) -> None:
    if count > LIMITS[what]:
        raise TooLarge(f"it needs {int(count):,} {what}, and the limit is {LIMITS[what]:,}")


def require_time() -> None:
    """Every loop that a file can make long calls this."""
    if time.monotonic() > DEADLINE.get():
        raise TimeoutError
