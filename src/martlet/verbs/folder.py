"""A run's folder. It holds one run's files, each of them whole."""

from __future__ import annotations

import csv
import errno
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


Contents = Mapping[str, bytes | Callable[[IO[bytes]], None]]


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise InputError(
            f"Another run is writing to {path}. Wait for it, or choose another `--out`."
        ) from None
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "Make room, or choose" if full else "Choose"
        raise InputError(
            f"Cannot write to {path}: {error.strerror or error}. {fix} another `--out`."
        ) from None


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _draft(folder: Path, name: str, stage: str = "part") -> Path:
    return folder / f".{name}.{stage}"


def _put_in_place(folder: Path, names: Iterable[str]) -> None:
    """Replace a run's files by their drafts. The name of result.json's draft says how far that has come."""
    ready, cleared = _draft(folder, RESULT, "ready"), _draft(folder, RESULT, "cleared")
    if ready.exists():
        for name in (RESULT, *(name for name in FILES if name != STATE)):
            (folder / name).unlink(missing_ok=True)
        ready.replace(cleared)
    if cleared.exists():
        for name in names:
            with suppress(FileNotFoundError):
                _draft(folder, name).replace(folder / name)
        cleared.replace(folder / RESULT)


def _write_drafts(folder: Path, files: Contents, tidy: ExitStack) -> None:
    for name, content in files.items():
        tidy.callback(_remove, _draft(folder, name))
        with _draft(folder, name).open("wb") as file:
            content(file) if callable(content) else file.write(content)
            file.flush()
            os.fsync(file.fileno())


def _remove(file: Path) -> None:
    with suppress(OSError):
        file.unlink()


class RunFolder:
    """Use it in a `with` block, which keeps other runs out. Without a path, it writes nothing.

    A folder that it made goes again if the run leaves it empty. A run that is killed while it finishes leaves
    the earlier result whole, or else all of its own as drafts, which the next run there puts in place.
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
            _put_in_place(self.path, FILES)
            for name in {*FILES, *self._files}:
                _draft(self.path, name).unlink(missing_ok=True)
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
            _remove(Path(lock.lock_file))

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def finish(self, result: str, files: dict[str, bytes], resumable: bool = False) -> None:
        """result.json goes first and comes last, so that it never stands beside another run's files."""
        if self.path is None:
            return
        with _writing(self.path):
            with ExitStack() as tidy:
                _write_drafts(self.path, {**files, RESULT: result.encode()}, tidy)
                tidy.pop_all()
            _draft(self.path, RESULT).replace(_draft(self.path, RESULT, "ready"))
            _put_in_place(self.path, files)
        if not resumable:
            self.write({}, (STATE,))

    def write(self, files: Contents, replaced: tuple[str, ...] = ()) -> None:
        """Each file appears whole or not at all. The `replaced` ones go once all the new ones are ready."""
        if self.path is None:
            return
        with _writing(self.path), ExitStack() as tidy:
            _write_drafts(self.path, files, tidy)
            for name in replaced:
                (self.path / name).unlink(missing_ok=True)
            for name in files:
                _draft(self.path, name).replace(self.path / name)
