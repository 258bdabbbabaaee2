"""What a Dask worker does with one job: unpack it, run it as a local sweep would, and send back its files."""

from __future__ import annotations

import dataclasses
import os
import re
import threading
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import Reschedule, get_worker
from distributed.core import Status

from martlet.errors import require
from martlet.verbs.folder import FILES, REPORT, STATE
from martlet.verbs.sweep_job import Job, run
from martlet.verbs.sweep_parcel import Parcel
from martlet.verbs.sweep_pool import Cpus
from martlet.verbs.sweep_process import LOG

RETURNED = *(name for name in FILES if name not in (STATE, REPORT)), LOG
_MISSING = r"FileNotFoundError|ModuleNotFoundError|No such file|not found|[Ee]rror opening file"
_HINT = " If that is one of your files, send it to the workers with `--include`."
_NANNYS = "MALLOC_TRIM_THRESHOLD_"  # with it, glibc maps fresh pages for each of the kernel's arrays

_cpus, _making_cpus = cache(Cpus), threading.Lock()


@dataclass(frozen=True)
class Reply:
    """Nothing in it is checked yet."""

    error: str | None
    files: dict[str, bytes]
    seconds: float | None = None
    peak_mb: float | None = None


def settings(job: Job) -> dict[str, Any]:
    """A job without its paths, which may be those of another operating system."""
    return {name: value for name, value in dataclasses.asdict(job).items() if name not in ("out", "file")}


def work(wanted_version: str, asked: dict[str, Any], parcel: Parcel) -> Reply:
    worker = get_worker()
    require(
        version("martlet") == wanted_version,
        f"The worker {worker.address} has Martlet {version('martlet')}, not {wanted_version}.",
    )
    task, unwanted = worker.state.tasks[worker.get_current_task()], threading.Event()

    def stopped() -> bool:
        # Dask never stops a task that has begun. It marks it, when its client cancels it or goes away.
        if task.state == "cancelled" or worker.status in (Status.closing, Status.closed):
            unwanted.set()
        return unwanted.is_set()

    with _making_cpus:
        cpus = _cpus(worker.state.nthreads)
    with TemporaryDirectory(dir=worker.local_directory, ignore_cleanup_errors=True) as scratch, cpus.share():
        out = Path(scratch).resolve()
        parcel.unpack(root := out / "sent")
        job = Job(out=out, file=None if parcel.problem is None else root / parcel.problem, **asked)
        environment = {name: value for name, value in os.environ.items() if name != _NANNYS}
        row = run(job, stopped, environment=environment, cwd=root / parcel.working_folder)
        if stopped():
            raise Reschedule  # for another worker, if it is still wanted
        files = {name: file.read_bytes() for name in RETURNED if (file := job.folder / name).is_file()}
    error = None if row.finished else (row.reason or "").replace(str(root), "")
    if error and job.file and re.search(_MISSING, error):
        error += _HINT
    return Reply(error, files, row.seconds, row.peak_mb)
