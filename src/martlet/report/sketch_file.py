"""report.npz: a sketch as JSON and plain arrays in a zip. It holds no code."""

from __future__ import annotations

import dataclasses
import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from martlet.errors import require
from martlet.report.sketch import Body, Cells, Curve, Map, Outline, Series, Sketch, Trail, View

FORMAT, VERSION = "martlet report", 1
RECORDS = {kind.__name__: kind for kind in (Body, Cells, Curve, Map, Outline, Series, Sketch, Trail, View)}


def dumps(sketch: Sketch) -> bytes:
    arrays: dict[str, Any] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {"array": name}
        return {"record": type(value).__name__} | {
            field.name: getattr(value, field.name) for field in dataclasses.fields(value)
        }

    text = json.dumps([FORMAT, VERSION, sketch], default=plain)
    file = io.BytesIO()
    np.savez(file, json=np.frombuffer(text.encode(), np.uint8), **arrays)
    return file.getvalue()


def read(path: Path) -> Sketch:
    """A damaged file raises OSError, MemoryError or one of the proof file's MALFORMED."""

    def restored(data: Any) -> Any:
        match data:
            case list():
                return tuple(map(restored, data))
            case {"array": name}:
                return archive[name]
            case {"record": name, **fields}:
                return RECORDS[name](**{str(key): restored(field) for key, field in fields.items()})
        return data

    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        assert archive.zip is not None
        require(sum(m.file_size for m in archive.zip.infolist()) <= path.stat().st_size, "it is packed")
        kind, version, data = json.loads(archive["json"].tobytes())
        require(version == VERSION, f"its format version is {version!r}, and this Martlet reads {VERSION}")
        sketch: Sketch = restored(data)
    require(kind == FORMAT and isinstance(sketch, Sketch), "it holds no pictures")
    return sketch
