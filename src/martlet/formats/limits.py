"""How large a policy may be, so that a small file cannot ask for all the memory."""

import math
from collections.abc import Iterable
from pathlib import Path

from martlet.errors import InputError, require

MAX_BYTES = 2**28  # of a file, and of each part of a zip once unpacked
MAX_SETTINGS = 2**25  # bytes of JSON, which take many times that once parsed
MAX_NUMBERS = 2**24
MAX_STEPS = 2**18  # nodes of a graph, instructions of a pickle, or members of a zip
MAX_VECTOR = 2**16  # observations, or choices of action

MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    AssertionError,
    MemoryError,
)
"""What following a file's contents raises, where they are not what the format promises."""


def read(path: Path) -> bytes:
    try:
        require(path.stat().st_size <= MAX_BYTES, f"{path} is over the limit of {MAX_BYTES >> 20} MiB.")
        with path.open("rb") as file:
            return file.read(MAX_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def volume(shape: Iterable[int]) -> int:
    """An empty axis counts as 1, since a sum or a product over it gives a value for all the rest."""
    return math.prod(max(abs(int(side)), 1) for side in shape)


def require_few(numbers: int) -> None:
    require(numbers <= MAX_NUMBERS, f"it needs {numbers:,} numbers or more, and the limit is {MAX_NUMBERS:,}")
