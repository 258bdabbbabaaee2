"""`sweep`: solve every combination of problems, methods, probabilities and seeds."""

from __future__ import annotations

import dataclasses
import itertools
import math
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from numbers import Real
from pathlib import Path
from typing import Any

from martlet.driver import Driver, Progress, Status
from martlet.errors import InputError, require
from martlet.kernel.chunks import usable_cpus
from martlet.verbs.loading import PathLike, as_count
from martlet.verbs.sweep_job import Job, Row, SweepFolder, saved_rows, sha256
from martlet.verbs.sweep_parcel import pack
from martlet.verbs.sweep_pool import run_all
from martlet.verbs.sweep_table import CSV, Sweep, summarise, to_csv

Runner = Callable[[Callable[[Row], None]], None]  # runs some jobs, and calls that with each one's row
Place = Callable[[list[Job]], AbstractContextManager[Runner]]  # gets ready for these jobs


def sweep(
    problems: Iterable[PathLike] | PathLike,
    *,
    out: PathLike,
    seeds: Iterable[int] = (0,),
    methods: Iterable[str | None] = (None,),
    probabilities: Iterable[float | None] = (None,),
    steps: int | None = None,
    certificate: str = "auto",
    timeout: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    include: Iterable[PathLike] | PathLike = (),
    progress: Progress | None = None,
) -> Sweep:
    """Run `solve` on every combination, `jobs` processes at a time; by default one for each usable CPU.

    `out` receives a folder for each run, and sweep.csv. Runs that have finished there are skipped. A run that
    fails becomes a row with the verdict `error`. At Ctrl-C it stops its processes and returns what it has.

    With `scheduler`, the address of a Dask scheduler, the runs go to its workers, one for each thread, and
    their proofs are checked here. A problem file takes along the modules that it imports from its own folder,
    and the files or folders in `include`.
    """
    driver = Driver(math.inf, progress)
    require(isinstance(out, str | os.PathLike), f"`out` must be the path of a folder, but got {out!r}.")
    out, workers = Path(out), None if jobs is None else as_count("jobs", jobs, 1)
    seeds = [as_count("seed", seed, 0) for seed in _several("seeds", seeds, "range(3)")]
    shared = (
        None if steps is None else as_count("steps", steps, 1),
        None if timeout is None else _positive("timeout", timeout, math.inf, "a positive number of seconds"),
        _name("certificate", certificate),
    )
    problems = [problems] if isinstance(problems, str | os.PathLike) else problems
    combinations = itertools.product(
        [_source(problem) for problem in _several("problems", problems, '["linear", "mine.py"]')],
        [None if m is None else _name("method", m) for m in _several("methods", methods, '["dynamics"]')],
        [
            None if p is None else _positive("probability", p, 1, "a number in (0, 1], such as 0.999")
            for p in _several("probabilities", probabilities, "[0.9, 0.999]")
        ],
    )
    asked: dict[Path, Job] = {}  # by folder, so that what is named twice runs once
    for (source, method, probability), seed in itertools.product(combinations, seeds):
        job = Job(out, *source, method, probability, seed, *shared)
        asked.setdefault(job.folder, job)
    include = [include] if isinstance(include, str | os.PathLike) else include
    require(isinstance(include, Iterable), f"`include` must be a list of paths, but got {include!r}.")
    if scheduler is None:
        require(not list(include), "`include` goes with `scheduler`. Here, runs read the files in place.")
        place: Place = partial(_here, workers or len(usable_cpus()), driver)
    else:
        place = _cluster(scheduler, list(include), asked.values(), workers, driver)
    return _complete(list(asked.values()), out, place, driver)


def _here(workers: int, driver: Driver, jobs: list[Job]) -> AbstractContextManager[Runner]:
    return nullcontext(partial(run_all, jobs, workers, lambda: driver.interrupted))


def _cluster(
    address: object, include: list[PathLike], jobs: Iterable[Job], most: int | None, driver: Driver
) -> Place:
    if not isinstance(address, str) or not address.strip():
        raise InputError(f"`scheduler` must be an address such as tcp://HOST:8786, but got {address!r}.")
    require(
        find_spec("distributed"),
        '`scheduler` needs Dask distributed. In Martlet\'s folder, run: pip install ".[cluster]"',
    )
    from martlet.verbs.sweep_cluster import connect  # here, since it loads Dask

    return partial(connect, address, pack({job.file for job in jobs}, include), most, driver)


def _complete(jobs: list[Job], out: Path, place: Place, driver: Driver) -> Sweep:
    folder = SweepFolder(out)
    with driver, folder:
        rows = saved_rows(out)
        left = [job for job in jobs if job.folder not in rows or not rows[job.folder].finished]
        count = itertools.count(len(jobs) - len(left) + 1)

        def ended(row: Row) -> None:
            rows[row.folder] = row
            folder.save(CSV, to_csv(rows.values()))
            driver.report(Status(f"run {next(count)} of {len(jobs)}", f"{row.verdict}, {row.folder.name}"))

        with place(left) as run:
            folder.save(CSV, to_csv(rows.values()))
            driver.report(Status("sweeping", f"{len(left)} to run, {len(jobs) - len(left)} finished before"))
            run(ended)

    groups: dict[object, list[Row]] = {}
    for job in jobs:
        if job.folder in rows:
            row = dataclasses.replace(rows[job.folder], problem=job.problem)
            groups.setdefault(dataclasses.replace(job, seed=0), []).append(row)
    ordered = tuple(itertools.chain(*groups.values()))
    return Sweep(ordered, tuple(map(summarise, groups.values())), driver.interrupted, out)


def _source(problem: object) -> tuple[str, Path | None, str | None]:
    """Its name as given and, unless it is built in, its file and that file's hash. Nothing of it is run."""
    if not isinstance(problem, str | os.PathLike):
        raise InputError(
            f"A sweep takes files and built-in names, but got a {type(problem).__name__}. "
            "Each run is a process of its own, so put the problem in a file that defines `problem`."
        )
    if isinstance(problem, str) and problem in import_module("martlet.problems").SUMMARIES:
        return problem, None, None
    try:
        return os.fspath(problem), Path(problem).resolve(), sha256(Path(problem))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{problem} is not a built-in problem, and as a file: {getattr(error, 'strerror', error)}. "
            "Give a Python file that defines `problem`, or a name from `martlet list`."
        ) from None


def _several(name: str, values: object, example: str) -> list[Any]:
    found = list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else []
    require(found, f"`{name}` must be a list of one or more, such as {example}, but got {values!r}.")
    return found


def _positive(name: str, value: object, most: float, wanted: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= most:
        raise InputError(f"`{name}` must be {wanted}, but got {value!r}.")
    return float(value)


def _name(option: str, value: object) -> str:
    if not isinstance(value, str) or not value or not value.isprintable():
        raise InputError(f"`{option}` must be a name that `solve` takes, but got {value!r}.")
    return value
