"""What the coordinates of a state are called."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence

from martlet.errors import require

LONGEST = 60


def numbered(count: int, letter: str = "x") -> tuple[str, ...]:
    return tuple(f"{letter}{i}" for i in range(count))


def is_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip()) and name.isprintable() and len(name) <= LONGEST


def as_names(owner: str, names: Sequence[str] | None, states: int, parameters: int = 0) -> tuple[str, ...]:
    """One name for each state, and then for each parameter. Those that are not given are numbered."""
    default = numbered(states) + numbered(parameters, "p")
    if names is None:
        return default
    wanted = f"{states} for the states" + f", and then perhaps {parameters} for the parameters" * bool(
        parameters
    )
    require(
        isinstance(names, list | tuple) and len(names) in (states, len(default)),
        f"{owner}: `names` must be a list of strings, {wanted}, but got {reprlib.repr(names)}.",
    )
    for name in names:
        require(
            is_name(name),
            f"{owner}: a name must be one line of 1 to {LONGEST} characters, but got {reprlib.repr(name)}.",
        )
    found = (*names, *default[len(names) :])
    require(len(set(found)) == len(found), f"{owner}: `names` must differ, but they are {list(found)}.")
    return found
