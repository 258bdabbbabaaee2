"""The proof file: a zip of `proof.json` and the plain arrays that it refers to. It holds no code."""

from __future__ import annotations

import dataclasses
import hashlib
import io
import json
import math
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from martlet.errors import InputError, require
from martlet.kernel.certificates import Network, Table
from martlet.kernel.claim import Claim
from martlet.kernel.graph import Graph, Node
from martlet.kernel.grids import Grid
from martlet.kernel.inequality import Row
from martlet.kernel.limits import TooLarge, require_at_most, require_time
from martlet.kernel.noise import Gaussian, Triangular, Uniform
from martlet.kernel.partition import Partition
from martlet.kernel.proof import Obligation, Proof
from martlet.kernel.records import require_fields
from martlet.kernel.regions import Ball, Box, Complement, Intersection, Level, Union
from martlet.kernel.rounding import Array
from martlet.kernel.tabulation import Tabulation

FORMAT, VERSION = "martlet proof", 1
PACKINGS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
INLINE = 64  # arrays up to this size are written out in the JSON

_RECORDS = (Proof, Obligation, Row, Network, Table, Tabulation, Grid, Partition, Claim, Graph, Node)
_SETS = (Box, Ball, Level, Union, Intersection, Complement, Uniform, Triangular, Gaussian)
TYPES: dict[str, type] = {kind.__name__: kind for kind in _RECORDS + _SETS}
DTYPES = {"float64": "<f8", "int64": "<i8", "int8": "i1"}


def _encode(value: Any, store: Callable[[Array], Any]) -> Any:
    if isinstance(value, np.ndarray):
        return {"type": value.dtype.name, "shape": list(value.shape), "values": store(value)}
    if isinstance(value, tuple):
        return [_encode(item, store) for item in value]
    if dataclasses.is_dataclass(value):
        fields = {
            field.name: _encode(getattr(value, field.name), store) for field in dataclasses.fields(value)
        }
        return {"type": type(value).__name__, **fields}
    return {"type": "infinity"} if value == math.inf else value


def digest(part: Any) -> str:
    """The SHA-256 of a part of a proof."""
    return hashlib.sha256(repr(_encode(part, np.ndarray.tobytes)).encode()).hexdigest()


def same(a: Any, b: Any) -> bool:
    """Whether two parts of a proof would be stored alike."""
    return bool(_encode(a, np.ndarray.tobytes) == _encode(b, np.ndarray.tobytes))


def unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than the size that the member declares, which `ZipFile.read` looks at only afterwards."""
    entry = archive.getinfo(name)
    require(entry.compress_type in PACKINGS, "it is packed in an unknown way")
    with archive.open(entry) as member:
        return member.read(entry.file_size)


def _decode(document: Any, archive: zipfile.ZipFile) -> Any:
    stored, used = cache(partial(unpack, archive)), 0

    def array(kind: str, shape: list[int], values: Any) -> Array:
        nonlocal used
        if isinstance(values, str):
            values = np.frombuffer(stored(values), DTYPES[kind])
            require_at_most("bytes of arrays, counting each use", used := used + values.nbytes)
        return np.asarray(values, dtype=kind).reshape(shape)

    def decode(data: Any, depth: int) -> Any:
        require_at_most("levels of nesting", depth)
        if isinstance(data, list):
            return tuple(decode(item, depth + 1) for item in data)
        if not isinstance(data, dict):
            return data
        require_time()
        kind = data.pop("type")
        if kind == "infinity":
            return math.inf
        if kind in DTYPES:
            return array(kind, data["shape"], data["values"])
        record, fields = TYPES[kind], {name: decode(field, depth + 1) for name, field in data.items()}
        require_fields(record, fields)
        if record in _SETS:
            sizes = [field.size for field in fields.values() if isinstance(field, np.ndarray)]
            require_at_most("numbers in a box, ball or noise", max(sizes, default=0))
        return record(**fields)

    return decode(document, 0)


def dumps(proof: Proof) -> bytes:
    """The same proof always gives the same bytes."""
    names: dict[bytes, str] = {}

    def store(array: Array) -> Any:
        if array.size <= INLINE and np.isfinite(array).all():
            return array.ravel().tolist()
        return names.setdefault(array.astype(DTYPES[array.dtype.name]).tobytes(), f"arrays/{len(names)}")

    text = json.dumps({"format": FORMAT, "version": VERSION, "proof": _encode(proof, store)})
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for content, name in {text.encode(): "proof.json", **names}.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


MALFORMED = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),  # RuntimeError: encrypted, or nested too deep
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError, struct.error, MemoryError),
)


def invalid(path: Path, error: Exception) -> InputError:
    """What to raise when reading or verifying this file gave one of MALFORMED."""
    if isinstance(error, TooLarge | MemoryError):
        cause = str(error) if isinstance(error, TooLarge) else "it needs more memory than there is"
        return InputError(f"{path} is too large to check: {cause}. See docs/soundness.md.")
    cause = f"missing or unknown: {error}" if isinstance(error, KeyError) else str(error) or "it ends early"
    return InputError(f"{path} is not a valid proof file ({cause}). Get a whole copy.")


def _opened(file: IO[bytes], size: int) -> zipfile.ZipFile:
    require_at_most("bytes", size)
    return zipfile.ZipFile(file)


def read(path: Path) -> Proof:
    try:
        status = path.stat()
        require(stat.S_ISREG(status.st_mode), f"{path} is not a file. Give the path of a proof.martlet.")
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of a proof.martlet.") from None
    try:
        with file, _opened(file, status.st_size) as archive:
            require_at_most("bytes", sum(member.file_size for member in archive.infolist()))
            require_at_most("bytes of JSON", archive.getinfo("proof.json").file_size)
            data = json.loads(unpack(archive, "proof.json"))
            require(isinstance(data, dict) and data.get("format") == FORMAT, "it holds no proof")
            if data["version"] == VERSION:
                proof = _decode(data["proof"], archive)
                require(isinstance(proof, Proof), "it holds no proof")
                return proof
    except TimeoutError:
        raise
    except (*MALFORMED, OSError) as error:  # OSError: a damaged zip can ask for a place before its start
        raise invalid(path, error) from None
    raise InputError(
        f"{path} has the format version {data['version']!r}, but this Martlet reads version {VERSION}. "
        "Check it with the Martlet that wrote it, or solve the problem again."
    )
