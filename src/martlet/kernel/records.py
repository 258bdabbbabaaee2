"""Each field of a proof must hold what its annotation says: a record that merely looks alike may do less."""

from __future__ import annotations

import dataclasses
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from martlet.errors import InputError
from martlet.kernel.rounding import Array

_hints = cache(get_type_hints)


def _fits(value: Any, hint: Any) -> bool:
    kind = type(value)
    if kind is hint or hint == Array:
        return kind in (hint, np.ndarray)
    if isinstance(hint, UnionType):
        return any(_fits(value, option) for option in get_args(hint))
    if get_origin(hint) is tuple:
        return kind is tuple and all(_fits(item, get_args(hint)[0]) for item in value)
    return kind.__module__.startswith("martlet.kernel.") and isinstance(value, hint)


def require_fields(kind: type, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        if not _fits(value, _hints(kind)[name]):
            raise InputError(f"`{name}` of a {kind.__name__} holds a value of the wrong type")


def require_typed(value: Any) -> None:
    """Of a record and of everything in it."""
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        require_fields(type(value), fields)
        value = tuple(fields.values())
    if isinstance(value, tuple):
        for item in value:
            require_typed(item)
