"""How large a policy may be, so that a small file cannot ask for all the memory."""

from pathlib import Path

from martlet.errors import InputError, require

MAX_BYTES = 2**28  # of a file, and of each part of a zip once unpacked
MAX_NUMBERS = 2**24
MAX_STEPS = 2**18  # nodes of a graph, or instructions of a pickle

MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    AssertionError,
)
"""What following a file's contents raises, where they are not what the format promises."""


def read(path: Path) -> bytes:
    try:
        require(path.stat().st_size <= MAX_BYTES, f"{path} is over the limit of {MAX_BYTES >> 20} MiB.")
        with path.open("rb") as file:
            return file.read(MAX_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def require_few(numbers: int) -> None:
    require(numbers <= MAX_NUMBERS, f"it needs {numbers:,} numbers or more, and the limit is {MAX_NUMBERS:,}")
