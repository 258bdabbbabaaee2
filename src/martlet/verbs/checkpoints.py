"""checkpoint.martlet: the states of a run's tasks, as JSON and plain arrays in a zip. It holds no code.

A record is stored by the name of its class and of its fields, so those names are part of the format.
"""

from __future__ import annotations

import dataclasses
import io
import json
import sys
import zipfile
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import jax
import numpy as np
from scipy.sparse import csr_array

from martlet.errors import InputError, require
from martlet.kernel.archive import MALFORMED, unpack

FORMAT, VERSION = "martlet checkpoint", 1
FOREIGN = "ScaleByAdamState", "EmptyState"  # the records that are Optax's


def _encode(value: Any, arrays: dict[int, Any]) -> Any:
    """`arrays` gathers the arrays by identity, since states share most of theirs."""
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        arrays.setdefault(id(value), (len(arrays), value))
        return {"scalar" if isinstance(value, np.generic) else "array": arrays[id(value)][0]}
    if isinstance(value, csr_array):
        return {"sparse": _encode([value.data, value.indices, value.indptr], arrays), "shape": value.shape}
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        kind: Any = type(value)
        names = kind._fields if isinstance(value, tuple) else [f.name for f in dataclasses.fields(value)]
        name = kind.__name__ if kind.__name__ in FOREIGN else f"{kind.__module__}.{kind.__name__}"
        return {"record": name, "fields": {name: _encode(getattr(value, name), arrays) for name in names}}
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    return [_encode(item, arrays) for item in value] if isinstance(value, list) else value


def _record(name: str) -> Any:
    """Only a class of plain data, from a module of Martlet's that the run has loaded anyway."""
    module, _, short = name.rpartition(".")
    known = module.startswith("martlet.") or name in FOREIGN
    kind = getattr(sys.modules.get(module or "optax"), short, None) if known else None
    require(
        isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")),
        f"unknown: {name}",
    )
    return kind


def _decode(data: Any, arrays: list[Any]) -> Any:
    match data:
        case list():
            return [_decode(item, arrays) for item in data]
        case {"array": number}:
            return arrays[number]
        case {"scalar": number}:
            return arrays[number][()]
        case {"sparse": parts, "shape": shape}:
            matrix = csr_array(tuple(_decode(parts, arrays)), shape=tuple(shape))
            matrix.check_format()  # SciPy would otherwise follow a bad index out of its arrays
            return matrix
        case {"record": name, "fields": fields}:
            return _record(name)(**{name: _decode(field, arrays) for name, field in fields.items()})
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
    return data


def write(run: dict[str, Any], states: list[Any], file: IO[bytes]) -> None:
    """`run` says which run the states belong to."""
    arrays: dict[int, Any] = {}
    text = json.dumps({"format": FORMAT, "version": VERSION, "run": run, "states": _encode(states, arrays)})
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("checkpoint.json", text)
        for number, array in arrays.values():
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(array), allow_pickle=False)


def _array(content: bytes) -> Any:
    """Unlike `np.load`, it allocates nothing on the word of a header."""
    file = io.BytesIO(content)
    require(np.lib.format.read_magic(file) == (1, 0), "an array is of an unknown format")
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
    require(dtype.itemsize, "an array has no type")
    order: Any = "F" if fortran else "C"
    return np.frombuffer(content, dtype, offset=file.tell()).reshape(shape, order=order).copy(order)


def read(path: Path) -> tuple[dict[str, Any], list[Any]]:
    try:
        require(path.is_file(), "it is not a file")
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            require(sum(m.file_size for m in members) <= path.stat().st_size, "it is packed")
            data = json.loads(unpack(archive, "checkpoint.json"))
            require(data["format"] == FORMAT, "it holds no checkpoint")
            require(data["version"] == VERSION, f"its format version is {data['version']!r}, not {VERSION}")
            arrays = [_array(unpack(archive, f"{i}.npy")) for i in range(len(members) - 1)]
            return dict(data["run"]), list(_decode(data["states"], arrays))
    except (*MALFORMED, OSError, SyntaxError, TokenError) as error:
        raise InputError(
            f"Cannot resume from {path} ({error}). Pass `--overwrite` in place of `--resume` to start afresh."
        ) from None
