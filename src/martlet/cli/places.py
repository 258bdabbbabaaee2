"""Where a command's files go."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from martlet.cli.options import RUNS
from martlet.errors import InputError


@contextmanager
def run_folder(out: Path | None, problem: str) -> Iterator[Path]:
    """The folder asked for, or a new one that goes again if the run leaves it empty."""
    if out is not None:
        yield out
        return
    for number in itertools.count(1):
        out = RUNS / f"{Path(problem).stem}-{number}"
        try:
            RUNS.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                out.mkdir()
                break
        except OSError as error:
            raise InputError(f"Cannot make {out}: {error.strerror}. Choose a folder with `--out`.") from None
    assert out is not None
    try:
        yield out
    finally:
        with suppress(OSError):
            out.rmdir()
            RUNS.rmdir()
