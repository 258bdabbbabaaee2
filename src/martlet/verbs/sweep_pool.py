"""Runs a sweep's jobs side by side on this machine."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from martlet.kernel.chunks import usable_cpus
from martlet.verbs.sweep_job import Job, Row, run

WAKE_SECONDS = 0.1  # Python handles signals only while its main thread is awake


def shares(cpus: Sequence[int], workers: int) -> list[Sequence[int]]:
    """Neighbouring CPUs for each worker, as evenly as can be. They overlap only if there are too few."""
    edges = [len(cpus) * i // workers for i in range(workers + 1)]
    return [cpus[edges[i] : max(edges[i + 1], edges[i] + 1)] for i in range(workers)]


class Cpus:
    """This machine's CPUs, split among so many processes at a time."""

    def __init__(self, workers: int) -> None:
        self._all = usable_cpus()
        self._free: SimpleQueue[Sequence[int]] = SimpleQueue()
        for share in shares(self._all, workers):
            self._free.put(share)

    @contextmanager
    def share(self) -> Iterator[None]:
        """Wait for a free one. The processes that this thread starts meanwhile are bound to it."""
        share = self._free.get()
        try:
            _bind(share)
            yield
        finally:
            _bind(self._all)
            self._free.put(share)


def _bind(cpus: Sequence[int]) -> None:
    # This binds the calling thread alone. Its processes inherit that, before they have any threads.
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setaffinity(0, cpus)


def run_all(
    jobs: Sequence[Job], workers: int, interrupted: Callable[[], bool], ended: Callable[[Row], None]
) -> None:
    """Start the jobs in order, and call `ended` in this thread with each row. No process outlives this."""
    if not jobs:
        return
    workers, leaving = min(workers, len(jobs)), threading.Event()
    cpus = Cpus(workers)

    def stopped() -> bool:
        return leaving.is_set() or interrupted()

    def work(job: Job) -> Row | None:
        with cpus.share():
            return None if stopped() else run(job, stopped)

    with ThreadPoolExecutor(workers) as pool:
        try:
            waiting = {pool.submit(work, job) for job in jobs}
            while waiting:
                done, waiting = wait(waiting, WAKE_SECONDS, FIRST_COMPLETED)
                for future in done:
                    if (row := future.result()) is not None:
                        ended(row)
        finally:
            leaving.set()
