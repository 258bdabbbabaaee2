"""`sweep`: solve every combination of problems, methods, probabilities and seeds."""

from __future__ import annotations

import dataclasses
import itertools
import math
import os
from collections.abc import Iterable
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

from martlet.driver import Driver, Progress, Status
from martlet.errors import InputError, require
from martlet.kernel.chunks import usable_cpus
from martlet.verbs.loading import PathLike, as_count
from martlet.verbs.sweep_job import Job, Row, SweepFolder, saved_rows, sha256
from martlet.verbs.sweep_pool import run_all
from martlet.verbs.sweep_table import CSV, Sweep, summarise, to_csv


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
    progress: Progress | None = None,
) -> Sweep:
    """Run `solve` on every combination, `jobs` processes at a time; by default one for each usable CPU.

    `out` receives a folder for each run, and sweep.csv. Runs that have finished there are skipped. A run that
    fails becomes a row with the verdict `error`. At Ctrl-C it stops its processes and returns what it has.
    """
    driver = Driver(math.inf, progress)
    require(isinstance(out, str | os.PathLike), f"`out` must be the path of a folder, but got {out!r}.")
    out, workers = Path(out), len(usable_cpus()) if jobs is None else as_count("jobs", jobs, 1)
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
    return _complete(list(asked.values()), out, workers, driver)


def _complete(jobs: list[Job], out: Path, workers: int, driver: Driver) -> Sweep:
    folder = SweepFolder(out)
    with driver, folder:
        rows = saved_rows(out)
        left = [job for job in jobs if job.folder not in rows or not rows[job.folder].finished]
        count = itertools.count(len(jobs) - len(left) + 1)

        def ended(row: Row) -> None:
            rows[row.folder] = row
            folder.save(CSV, to_csv(rows.values()))
            driver.report(Status(f"run {next(count)} of {len(jobs)}", f"{row.verdict}, {row.folder.name}"))

        folder.save(CSV, to_csv(rows.values()))
        driver.report(Status("sweeping", f"{len(left)} to run, {len(jobs) - len(left)} finished before"))
        run_all(left, workers, lambda: driver.interrupted, ended)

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
