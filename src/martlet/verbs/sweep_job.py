"""One run of a sweep: what is asked, the process that does it, and the row that it leaves."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from martlet.driver import INTERRUPTED
from martlet.verbs.folder import RESULT, RunFolder

SOLVE = [sys.executable, "-P", "-m", "martlet", "solve"]  # -P: no imports from the working folder
LOG, ROW = "log.txt", "row.json"
ERROR = "error"
POLL_SECONDS, GRACE_SECONDS = 0.02, 5.0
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

    def row(self, **found: Any) -> Row:
        asked = {name: value for name, value in vars(self).items() if name in Row.__dataclass_fields__}
        return Row(**{**asked, "folder": self.folder, **found})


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


def run(job: Job, stopped: Callable[[], bool]) -> Row:
    """Run it in a process of its own, until it ends or `stopped()`. Whatever goes wrong becomes the row."""
    try:
        job.folder.mkdir(exist_ok=True)
        row = _attempt(job, stopped)
    except OSError as error:
        row = job.row(verdict=ERROR, reason=f"The run could not be made: {error}.")
    if job.folder.is_dir():
        fields = {name: value for name, value in vars(row).items() if name != "folder"}
        SweepFolder(job.folder).save(ROW, json.dumps(fields, indent=2) + "\n")
    return row


def _attempt(job: Job, stopped: Callable[[], bool]) -> Row:
    changed = job.row(verdict=ERROR, reason=f"{job.problem} changed during the sweep. Start the sweep again.")
    if _changed(job):
        return changed
    (job.folder / RESULT).unlink(missing_ok=True)
    command = [*SOLVE, *job.arguments, f"--out={job.folder}", "--overwrite", "--json"]
    environment, start = os.environ | {"PYTHONIOENCODING": "utf-8"}, time.monotonic()
    with (job.folder / LOG).open("wb") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
    try:
        peak_mb = _wait(process, stopped)
    finally:
        _stop(process)
    seconds = round(time.monotonic() - start, 2)
    if stopped():  # whatever its verdict, since it may have been cut short
        row = job.row(verdict=ERROR, reason=f"{INTERRUPTED}.")
    else:
        row = changed if _changed(job) else _outcome(job, process.returncode)
    return dataclasses.replace(row, seconds=seconds, peak_mb=peak_mb)


def _changed(job: Job) -> bool:
    return job.file is not None and sha256(job.file) != job.problem_sha256


def _wait(process: subprocess.Popen[bytes], stopped: Callable[[], bool]) -> float | None:
    """Until it ends or `stopped()`. Returns its peak megabytes, where the platform tells."""
    while not stopped():
        if sys.platform == "win32":
            if process.poll() is not None:
                break
        else:
            ended, status, usage = os.wait4(process.pid, os.WNOHANG)
            if ended:
                import resource

                process.returncode = os.waitstatus_to_exitcode(status)
                if sys.platform == "darwin":
                    return round(usage.ru_maxrss / 1e6, 1)
                # Linux counts a child's peak from its parent's, which hides any lower one.
                hidden = usage.ru_maxrss <= resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
                return None if hidden else round(usage.ru_maxrss * 1024 / 1e6, 1)
        time.sleep(POLL_SECONDS)
    return None


def _stop(process: subprocess.Popen[bytes]) -> None:
    """If it still runs, it has a moment to save what it has."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    process.kill()
    process.wait()


def _outcome(job: Job, code: int) -> Row:
    # From the file, since native libraries may print on standard output too.
    result = None
    if code in (0, 1, 3):
        with suppress(FileNotFoundError, ValueError):
            result = json.loads((job.folder / RESULT).read_bytes())
    if result is None:
        return job.row(verdict=ERROR, reason=_failure(code, job.folder / LOG))
    if any(INTERRUPTED in text for text in (result["reason"] or "", *result["notes"])):
        return job.row(verdict=ERROR, reason=f"{INTERRUPTED}.")
    return job.row(
        method=job.method or result.get("method"),
        **{name: result.get(name) for name in ("training_steps", "paper_test_seconds")},
        **{name: result[name] for name in ("verdict", "failure_bound", "reason")},
        **{name: (result["estimate"] or {}).get(name) for name in _MEASURED},
    )


def _failure(code: int, log: Path) -> str:
    """Why a process left no result, in one line."""
    if code < 0:
        memory = " If memory ran out, lower `--jobs`." if code == -9 else ""
        return f"The run was killed by signal {-code}.{memory}"
    if code == 130:
        return f"{INTERRUPTED}."
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 65536, 0))
        text = file.read().decode(errors="replace")
    if code == 2 and len(parts := re.split("(?m)^[Ee]rror: ", text)) > 1:
        return " ".join(parts[-1].split())
    raised = re.findall(r"(?m)^[\w.]+(?:Error|Exception)\b.*", text)
    cause = f" ({raised[-1].strip()})" if raised else ""
    return f"The run ended with exit code {code} and no result{cause}. See {LOG} in its folder."
