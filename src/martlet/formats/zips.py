"""Zip files held in memory, and the weights that `torch.save` puts in one."""

import io
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from martlet.errors import InputError, require
from martlet.formats import pickles
from martlet.formats.limits import MAX_BYTES, MAX_STEPS, require_few, volume
from martlet.kernel.archive import PACKINGS, unpack
from martlet.kernel.rounding import Array

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError)


class Zip:
    def __init__(self, data: bytes) -> None:
        require(data.count(b"PK\1\2") <= MAX_STEPS, f"it is over the limit of {MAX_STEPS:,} members")
        try:
            self._file = zipfile.ZipFile(io.BytesIO(data))
        except _DAMAGE:
            raise InputError("it is not a whole zip file (save or copy it again)") from None
        self.names = self._file.namelist()

    def read(self, name: str, most: int = MAX_BYTES) -> bytes:
        entry = self._file.getinfo(name)
        require(entry.file_size <= most, f"`{name}` unpacks to over the limit of {most >> 20} MiB")
        plain = entry.compress_type in PACKINGS  # the others ignore a size
        require(plain, f"`{name}` is compressed by another method than deflate")
        try:
            return unpack(self._file, name)
        except _DAMAGE:
            raise InputError(f"`{name}` in it is damaged (save or copy it again)") from None


def tensors(data: bytes, prefixes: tuple[str, ...]) -> dict[str, Array]:
    """The entries of a saved `state_dict` whose names start so."""
    require(data.startswith(b"PK"), "its weights are in the format of PyTorch before 1.6 (save it again)")
    archive = Zip(data)
    index = next((name for name in archive.names if name.endswith("/data.pkl")), None)
    if index is None:
        raise InputError("its `policy.pth` holds no weights")
    found: dict[str, Any] = pickles.loads(archive.read(index))
    found = {key: value for key, value in found.items() if key.startswith(prefixes)}
    folder, total = PurePosixPath(index).parent / "data", 0
    for key, tensor in found.items():
        (_, kind, file, *_), offset, shape, strides, *_ = tensor.args
        require(pickles.name(kind) == "FloatStorage", "its weights are not float32")
        offset, shape, strides = pickles.whole([offset])[0], pickles.whole(shape), pickles.whole(strides)
        storage = archive.read(str(folder / file))
        require_few(total := total + max(volume(shape), len(storage) // 4))
        last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        require(min((offset, *strides)) >= 0 and 4 * last < len(storage), "some of its weights are missing")
        found[key] = np.ndarray(shape, "<f4", storage, 4 * offset, [4 * n for n in strides])
    return found
