"""Read pickles as data. Nothing that one names is imported or called: each name becomes an empty class."""

from __future__ import annotations

import io
import pickle
import pickletools
from typing import Any

import numpy as np

from martlet.errors import InputError, require
from martlet.formats.limits import MAX_STEPS
from martlet.kernel.rounding import Array

MAX_TUPLE = 2**12
_UNHASHED = "LIST", "DICT", "REDUCE", "NEWOBJ", "OBJ", "INST"
"""What these make is hashed by its identity, or not at all."""
_FILLING = "APPEND", "SETITEM", "ADDITEMS", "BUILD"
"""These leave the object that they fill on the stack."""


class Inert(dict[Any, Any]):
    """Stands for any object, and only records how it was to be made."""

    origin = "unknown"  # the module and name of its class, or of the function that makes it
    args: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *args: Any, **_: Any) -> Inert:
        self = super().__new__(cls)
        self.args = args
        return self

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *_: Any, **__: Any) -> Inert:
        return Inert()

    __hash__ = object.__hash__  # type: ignore[assignment]
    append = extend = add = __call__


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Inert]:
        return type("Inert", (Inert,), {"origin": f"{module}.{name}"})

    def persistent_load(self, key: Any) -> Any:
        return key


def _inspect(data: bytes) -> None:
    """The unpickler allocates whatever lengths and places are declared, and hashes tuples of any size.

    So follow its stack first, with the size that each tuple has once the parts that it shares are copied.
    """
    frames: list[list[int]] = [[]]  # a new one at each mark
    memo: dict[Any, int] = {}
    for count, (op, arg, _) in enumerate(pickletools.genops(data)):
        place = (arg or 0) if op.name.endswith("PUT") else 0
        require(max(count, place) < MAX_STEPS, f"it is over the limit of {MAX_STEPS:,} instructions")
        require(op.name != "FRAME" or (arg or 0) <= len(data), "it is cut short")
        if op.name == "MARK":
            frames.append([])
        elif op.name.endswith(("PUT", "MEMOIZE")):
            memo[len(memo) if arg is None else arg] = frames[-1][-1]
        elif op.name.endswith("GET"):
            frames[-1].append(memo[arg])
        else:
            marked = pickletools.markobject in op.stack_before
            taken = frames.pop() if marked else []
            below = op.stack_before.index(pickletools.markobject) if marked else len(op.stack_before)
            taken += [frames[-1].pop() for _ in range(below)]
            size = 1 + sum(taken) + (arg.bit_length() // 64 if isinstance(arg, int) else 0)
            size = taken[-1] if op.name.startswith(_FILLING) else 1 if op.name.startswith(_UNHASHED) else size
            require(
                size <= MAX_TUPLE or not op.stack_after, f"a tuple is over the limit of {MAX_TUPLE:,} parts"
            )
            frames[-1] += [size] * len(op.stack_after)


def loads(data: bytes) -> Any:
    try:
        _inspect(data)
        return _Unpickler(io.BytesIO(data)).load()
    except (pickle.UnpicklingError, EOFError, ValueError, LookupError) as error:
        raise InputError(f"a pickle in it cannot be read ({error})") from None


def name(value: Any) -> str:
    """The bare name of a stand-in's class."""
    return value.origin.rpartition(".")[2]


def whole(values: Any) -> list[int]:
    """Sizes or places, for an array."""
    fine = len(values) <= 64 and all(type(value) is int and abs(value) < 2**63 for value in values)
    require(fine, "the shape of some weights is not a few whole numbers")
    return list(values)


def numbers(value: Any) -> Array:
    """A Python number, or a NumPy scalar or array, as float64."""
    if isinstance(value, int | float):
        return np.array(value, np.float64)
    match name(value), value.args, value.state:
        case "scalar", (kind, data), _:
            shape = ()
        case ("_frombuffer", (data, kind, shape, *_), _) | ("_reconstruct", _, (_, shape, kind, _, data)):
            pass
        case _:
            raise InputError(f"it holds a `{value.origin}` where numbers belong")
    dtype = np.dtype("".join((kind.state[1], kind.args[0])))
    require(dtype.kind in "fiub", f"it holds an array of {dtype} where numbers belong")
    return np.frombuffer(data, dtype).reshape(shape).astype(np.float64)


def is_single(array: Inert) -> bool:
    """Whether a NumPy array is of float32."""
    kind = array.args[1] if name(array) == "_frombuffer" else array.state[2]
    return kind.args[0] == "f4"
