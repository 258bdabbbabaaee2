"""Runs a sweep's jobs on the workers of a Dask scheduler."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client, Future, KilledWorker, Security, rpc

from martlet.driver import INTERRUPTED, Driver, Status
from martlet.errors import InputError
from martlet.kernel.chunks import usable_cpus
from martlet.verbs.sweep_job import Job, Row, record
from martlet.verbs.sweep_parcel import Parcel
from martlet.verbs.sweep_pool import WAKE_SECONDS, Cpus
from martlet.verbs.sweep_return import receive
from martlet.verbs.sweep_roster import Roster
from martlet.verbs.sweep_worker import Reply, settings, work

CONNECT_SECONDS = 5.0


@contextmanager
def connect(
    address: str, parcels: dict[Path | None, Parcel], most: int | None, driver: Driver, jobs: list[Job]
) -> Iterator[Callable[[Callable[[Row], None]], None]]:
    """Gives a function that runs the jobs, `most` at a time, and calls its argument with each row."""
    if not jobs:
        yield lambda ended: None
        return
    with ExitStack() as held:
        log = logging.getLogger("distributed.client")  # which prints tracebacks for what is told below
        held.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        client = _client(address)
        held.callback(client.close)
        roster = Roster(client, address, driver)
        with _connected(client, address):
            roster.require_ready()
        yield _Dispatch(client, address, roster, parcels, most or len(jobs), driver, jobs).run


def _client(address: str) -> Client:
    try:
        with futures.ThreadPoolExecutor(1) as aside:  # since this thread may have a loop, as in a notebook
            kind = aside.submit(asyncio.run, _identify(address)).result()
        if kind != "Scheduler":
            raise ValueError(f"that is a {kind}")
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, ImportError) as error:
        cause = str(error).rstrip(".") or f"no answer in {CONNECT_SECONDS:g} s"
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {cause}. "
            "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from None


async def _identify(address: str) -> str:
    """Whatever its timeout, a Client waits for ever on a port that accepts and then says nothing."""
    arguments = Security().get_connection_args("client")
    async with asyncio.timeout(CONNECT_SECONDS), rpc(address, connection_args=arguments) as server:
        return str((await server.identity())["type"])


@contextmanager
def _connected(client: Client, address: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # A client without its scheduler raises several kinds, depending on how far it is with closing.
        if client.status == "running" and not isinstance(error, OSError):
            raise
        raise _lost(address) from None


def _lost(address: str) -> InputError:
    return InputError(
        f"Lost the connection to the scheduler {address}, or it was restarted. Once it is back, run the same "
        "command: finished runs are kept."
    )


class _Dispatch:
    """Sends a job only when a thread is free for it, and fetches its files as soon as it ends.

    So a worker holds nothing but the runs in progress, which Dask starts again elsewhere if it is lost.
    """

    def __init__(
        self,
        client: Client,
        address: str,
        roster: Roster,
        parcels: dict[Path | None, Parcel],
        most: int,
        driver: Driver,
        jobs: list[Job],
    ) -> None:
        self._client, self._address, self._roster, self._driver = client, address, roster, driver
        self._parcels, self._most, self._waiting = parcels, most, deque(jobs)
        self._sent: dict[Future, Job] = {}
        self._arriving: dict[futures.Future[Row], Future] = {}
        self._cpus, self._leaving = Cpus(len(usable_cpus())), threading.Event()

    def run(self, ended: Callable[[Row], None]) -> None:
        trouble = None
        with futures.ThreadPoolExecutor(len(self._waiting)) as pool:
            try:
                while self._waiting or self._sent or self._arriving:
                    if trouble or self._driver.interrupted:
                        self._cancel()  # and what has finished is still checked and kept
                    elif self._waiting or self._running():
                        try:
                            self._send()
                        except InputError as error:
                            trouble = error
                    for task in [task for task in self._sent if task.done()]:
                        if task.cancelled() and not (trouble or self._driver.interrupted):
                            trouble = _lost(self._address)
                        self._arriving[pool.submit(self._take, self._sent.pop(task), task)] = task
                    for arrival in [arrival for arrival in self._arriving if arrival.done()]:
                        del self._arriving[arrival]
                        ended(arrival.result())
                    time.sleep(WAKE_SECONDS)
            finally:
                self._leaving.set()
                self._cancel()
        if trouble:
            raise trouble

    def _running(self) -> list[Future]:
        """With those that run again, because their worker was lost before their files had come."""
        return [task for task in (*self._sent, *self._arriving.values()) if not task.done()]

    def _send(self) -> None:
        with _connected(self._client, self._address):
            threads = self._roster.threads()
            free = min(self._most, sum(threads.values())) - len(self._running())
            for _ in range(min(free, len(self._waiting))):
                job = self._waiting.popleft()
                task = self._client.submit(
                    work,
                    self._roster.version,
                    settings(job),
                    self._parcels[job.file],
                    pure=False,
                    workers=list(threads),
                    allow_other_workers=True,  # such as the successors of those, if all are lost
                )
                self._sent[task] = job

    def _cancel(self) -> None:
        self._waiting.clear()
        if running := self._running():
            self._client.cancel(running)
        if any(task.status == "finished" for task in self._arriving.values()) and not self._leaving.is_set():
            self._driver.report(Status("stopping", "checking the runs that have finished"))

    def _take(self, job: Job, task: Future) -> Row:
        reply = _fetch(task)
        with self._cpus.share():
            return record(job, lambda: receive(job, reply, self._leaving.is_set))


def _fetch(task: Future) -> Reply:
    try:
        reply: Reply = task.result()
    except futures.CancelledError:
        return Reply(f"{INTERRUPTED}.", {})
    except KilledWorker as error:
        lost = f"{error.allowed_failures + 1} workers were lost during this run"
        return Reply(f"{lost}, the last being {error.last_worker.address}. See their logs.", {})
    except Exception as error:  # whatever the task raised there
        return Reply(f"The run failed on its worker: {type(error).__name__}: {error}", {})
    return reply
