"""A run's folder. It holds one run's files, each of them whole."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from filelock import FileLock, Timeout

from martlet.errors import InputError, require
from martlet.kernel.rounding import Array

RESULT, POLICY, PROOF, FAILURES, CURVE, CHECKPOINT, CURVE_SO_FAR, STATE, REPORT, SKETCH = FILES = (
    "result.json",
    "policy.onnx",
    "proof.martlet",
    "failures.csv",
    "curve.csv",
    "checkpoint.onnx",
    "checkpoint.csv",
    "checkpoint.martlet",
    "report.html",
    "report.npz",
)
_FORMULA = "=", "+", "-", "@", "\t", "\r"


def inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA) else cell


def table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> bytes:
    """Numbers as a CSV file."""
    text = io.StringIO()
    csv.writer(text).writerows([map(inert, header), *rows])
    return text.getvalue().encode()


def numbers(table: bytes) -> tuple[list[str], Array]:
    """The header and the rows of a `table`. An empty cell is NaN."""
    header, *rows = csv.reader(io.StringIO(table.decode()))
    return header, np.array([[cell or "nan" for cell in row] for row in rows], float).reshape(-1, len(header))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise InputError(
            f"Another run is writing to {path}. Wait for it, or choose another `--out`."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Choose another `--out`.") from None


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


class RunFolder:
    """Use it in a `with` block, which keeps other runs out. Without a path, it writes nothing.

    A folder that it made goes again if the run leaves it empty.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None, overwrite: bool, files: tuple[str, ...] = FILES
    ) -> None:
        require(
            path is None or isinstance(path, str | os.PathLike),
            f"`out` must be the path of a folder, but got {path!r}.",
        )
        self.path, self._overwrite, self._held = None if path is None else Path(path), overwrite, ExitStack()
        self._files = files

    def __enter__(self) -> Self:
        if self.path is None:
            return self
        with _writing(self.path), ExitStack() as held:
            for folder in (*reversed(self.path.parents), self.path):
                if not folder.exists():
                    held.callback(_remove_if_empty, folder)
            self.path.mkdir(parents=True, exist_ok=True)
            held.callback(self._unlock, held.enter_context(FileLock(self.path / ".lock", timeout=0)))
            found = [name for name in self._files if (self.path / name).exists()]
            require(
                self._overwrite or not found,
                f"{self.path} already holds {', '.join(found)}. "
                f"Choose another `--out`, or pass `--overwrite`{' or `--resume`' * (STATE in found)}.",
            )
            self._held = held.pop_all()
        return self

    @staticmethod
    def _unlock(lock: FileLock) -> None:
        if os.name != "nt":  # there, releasing it removes it
            Path(lock.lock_file).unlink(missing_ok=True)

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def finish(self, result: str, files: dict[str, bytes], resumable: bool = False) -> None:
        """result.json goes first and comes last, so that it never stands beside another run's files."""
        replaced = tuple(name for name in FILES if name != STATE)
        self.write({**files, RESULT: result.encode()}, replaced)
        if not resumable:
            self.write({}, (STATE,))

    def write(
        self, files: Mapping[str, bytes | Callable[[IO[bytes]], None]], replaced: tuple[str, ...] = ()
    ) -> None:
        """Each file appears whole or not at all. The `replaced` ones go once all the new ones are ready."""
        if self.path is None:
            return
        drafts = {name: self.path / f".{name}.part" for name in files}
        with _writing(self.path), ExitStack() as tidy:
            for name, draft in drafts.items():
                tidy.callback(draft.unlink, missing_ok=True)
                with draft.open("wb") as file:
                    content = files[name]
                    content(file) if callable(content) else file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            for name in replaced:
                (self.path / name).unlink(missing_ok=True)
            for name, draft in drafts.items():
                draft.replace(self.path / name)
