"""One run of a sweep: what is asked, and the row that it leaves."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from martlet.driver import INTERRUPTED
from martlet.verbs.folder import RESULT, RunFolder
from martlet.verbs.sweep_process import LOG, MARTLET, execute

SOLVE = [*MARTLET, "solve"]
ROW = "row.json"
ERROR = "error"
LONGEST_DEFAULT_TIMEOUT, SPARE_SECONDS = 1800.0, 300.0
_MEASURED = "episodes", "successes", "probability_low", "mean_cost", "mean_cost_success"


@dataclass(frozen=True, kw_only=True)
class Row:
    """One line of sweep.csv. A setting is None where it was left to the problem."""

    problem: str
    method: str | None
    probability: float | None
    seed: int
    verdict: str  # that of `solve`, or error
    failure_bound: float | None = None
    episodes: int | None = None
    successes: int | None = None
    probability_low: float | None = None
    mean_cost: float | None = None
    mean_cost_success: float | None = None
    training_steps: int | None = None
    paper_test_seconds: float | None = None
    seconds: float | None = None  # of the whole process
    peak_mb: float | None = None
    reason: str | None = None
    steps: int | None
    timeout: float | None
    certificate: str
    problem_sha256: str | None
    folder: Path

    @property
    def finished(self) -> bool:
        return self.verdict != ERROR


@dataclass(frozen=True)
class Job:
    """All that decides a run. `problem` is as the user wrote it; `file` is None for a built-in one."""

    out: Path
    problem: str
    file: Path | None
    problem_sha256: str | None
    method: str | None
    probability: float | None
    seed: int
    steps: int | None
    timeout: float | None
    certificate: str

    @property
    def arguments(self) -> list[str]:
        names = "seed", "method", "probability", "steps", "timeout"
        options = {name: getattr(self, name) for name in names}
        options["certificate"] = None if self.certificate == "auto" else self.certificate
        given = [f"--{name}={value}" for name, value in options.items() if value is not None]
        return [str(self.file or self.problem), *given]

    @cached_property
    def folder(self) -> Path:
        """Its words are for people, and safe on any file system. Its hash keeps different jobs apart."""
        key = hashlib.sha256(json.dumps([self.problem_sha256, *self.arguments]).encode()).hexdigest()
        texts = self.file.stem if self.file else self.problem, self.method or ""
        words = [re.sub("[^a-z0-9]+", "-", text.lower())[:32].strip("-") for text in texts]
        words += [f"p{self.probability}" if self.probability else "", f"seed{self.seed}", key[:12]]
        return self.out / "-".join(filter(None, words))

    @property
    def patience(self) -> float:
        """Seconds after which its process counts as hung. `solve` looks at the clock only between steps."""
        return 2 * (self.timeout or LONGEST_DEFAULT_TIMEOUT) + SPARE_SECONDS

    def row(self, **found: Any) -> Row:
        asked = {name: value for name, value in vars(self).items() if name in Row.__dataclass_fields__}
        return Row(**{**asked, "folder": self.folder, **found})

    def error(self, reason: str) -> Row:
        return self.row(verdict=ERROR, reason=reason)

    def finding(self, result: dict[str, Any]) -> Row:
        """The row for this result.json."""
        if any(INTERRUPTED in text for text in (result["reason"] or "", *result["notes"])):
            return self.error(f"{INTERRUPTED}.")
        return self.row(
            method=self.method or result.get("method"),
            **{name: result.get(name) for name in ("training_steps", "paper_test_seconds")},
            **{name: result[name] for name in ("verdict", "failure_bound", "reason")},
            **{name: (result["estimate"] or {}).get(name) for name in _MEASURED},
        )

    def outdated(self) -> Row | None:
        """An error, if the problem's file is no longer the one that was asked for."""
        if self.file is None or sha256(self.file) == self.problem_sha256:
            return None
        return self.error(f"{self.problem} changed during the sweep. Start the sweep again.")


class SweepFolder(RunFolder):
    """A sweep's folder, or that of one of its runs. What is there already stays."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path, overwrite=True)

    def save(self, name: str, text: str) -> None:
        self.write({name: text.encode(errors="backslashreplace")})


def sha256(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def saved_rows(out: Path) -> dict[Path, Row]:
    """By folder, the row of every run in `out`. A damaged row is no row, so that its job runs again."""
    rows = {}
    for path in out.glob(f"*/{ROW}"):
        with suppress(OSError, ValueError, TypeError):
            rows[path.parent] = Row(**json.loads(path.read_bytes()), folder=path.parent)
    return rows


def record(job: Job, attempt: Callable[[], Row]) -> Row:
    """Make its folder, fill that by `attempt`, and save the row there."""
    try:
        job.folder.mkdir(exist_ok=True)
        row = attempt()
    except OSError as error:
        row = job.error(f"The run could not be made: {error}.")
    if job.folder.is_dir():
        fields = {name: value for name, value in vars(row).items() if name != "folder"}
        SweepFolder(job.folder).save(ROW, json.dumps(fields, indent=2) + "\n")
    return row


def run(job: Job, stopped: Callable[[], bool], **options: Any) -> Row:
    """Run it in a process of its own, until it ends or `stopped()`. Whatever goes wrong becomes the row.

    The `options` are those of `execute`.
    """
    return record(job, lambda: job.outdated() or _solve(job, stopped, options))


def _solve(job: Job, stopped: Callable[[], bool], options: dict[str, Any]) -> Row:
    (job.folder / RESULT).unlink(missing_ok=True)
    command = [*SOLVE, *job.arguments, f"--out={job.folder}", "--overwrite", "--json"]
    end, result = execute(command, job.folder / LOG, job.patience, stopped, **options), None
    if end.answered:
        # From the file, since native libraries may print on standard output too.
        with suppress(FileNotFoundError, ValueError):
            result = json.loads((job.folder / RESULT).read_bytes())
    row = job.outdated() or (job.error(end.failure()) if result is None else job.finding(result))
    return dataclasses.replace(row, seconds=end.seconds, peak_mb=end.peak_mb)
