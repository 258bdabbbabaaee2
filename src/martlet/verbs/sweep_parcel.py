"""The files that go to a worker with a problem. Nothing of the problem is run to find them."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from martlet.errors import InputError, require
from martlet.verbs.loading import PathLike

MAX_MEGABYTES = 100


@dataclass(frozen=True)
class Parcel:
    """Paths are this machine's, less their root, so that the files lie alike under any folder."""

    problem: str | None  # None for a built-in one
    working_folder: str
    files: dict[str, bytes]

    def unpack(self, root: Path) -> None:
        (root / self.working_folder).mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)


def pack(problems: Iterable[Path | None], include: Iterable[PathLike]) -> dict[Path | None, Parcel]:
    """For each problem file: itself, the included files, and what these import from the problem's folder."""
    here = _rootless(Path.cwd())
    try:
        included = {file for path in include for file in _named(path)}
        require(
            sum(file.stat().st_size for file in included) <= MAX_MEGABYTES * 1e6,
            f"`include` names over {MAX_MEGABYTES} MB, which would be sent with every run. Name less.",
        )
        shared = _read(included)
        return {
            problem: Parcel(None, here, {})
            if problem is None
            else Parcel(_rootless(problem), here, shared | _read(_modules(problem, included)))
            for problem in problems
        }
    except OSError as error:
        raise InputError(f"Cannot send {error.filename} to the workers: {error.strerror}.") from None


def _rootless(path: Path) -> str:
    return path.relative_to(path.anchor).as_posix()


def _read(files: Iterable[Path]) -> dict[str, bytes]:
    return {_rootless(file): file.read_bytes() for file in sorted(files)}


def _named(path: PathLike) -> Iterator[Path]:
    """A file, or those in a folder that are not hidden."""
    require(isinstance(path, str | os.PathLike), f"`include` must be a list of paths, but it holds {path!r}.")
    require(
        os.path.isfile(path) or os.path.isdir(path),
        f"`include` names {path}, which is no file or folder. Give its path from the working folder.",
    )
    given = Path(os.path.abspath(path))
    # Past a linked folder, a problem may reach it from the working folder or from its own resolved path.
    for place in {given, given.parent.resolve() / given.name}:
        if place.is_file():
            yield place
        for folder, folders, names in os.walk(place):
            folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
            files = (Path(folder, name) for name in names if not name.startswith("."))
            yield from filter(Path.is_file, files)


def _modules(problem: Path, included: set[Path]) -> set[Path]:
    found, waiting = set(), {problem, *(file for file in included if file.suffix == ".py")}
    while waiting:
        found.add(file := waiting.pop())
        waiting |= set(filter(Path.is_file, _imported(file, problem.parent))) - found
    return found


def _imported(file: Path, home: Path) -> Iterator[Path]:
    """Where its import statements would find modules, with `home` first on the path.

    The standard library's modulefinder fails on packages without an __init__.py.
    """
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # which the run will explain
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            start, names = home, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = Path(os.path.normpath(file.joinpath(*[".."] * node.level))) if node.level else home
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for name in names if start.is_relative_to(home) else ():
            place = start
            for part in name.split("."):
                place /= part
                yield from (place.with_suffix(".py"), place / "__init__.py")
