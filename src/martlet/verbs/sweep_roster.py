"""Which of a Dask cluster's machines can run this Martlet's jobs."""

from __future__ import annotations

import time
from importlib.metadata import PackageNotFoundError, version

from distributed import Client

from martlet.driver import Driver, Status
from martlet.errors import require
from martlet.verbs.sweep_pool import WAKE_SECONDS

FIRST_SECONDS, LATER_SECONDS = 10.0, 300.0  # without a worker: before the first run, and after


class Roster:
    """Asks each worker once for its Martlet, by a function of the standard library, which it must have."""

    def __init__(self, client: Client, address: str, driver: Driver) -> None:
        self.version = version("martlet")
        self._client, self._address, self._driver = client, address, driver
        self._faults: dict[str, str | None] = {}
        self._last_seen = time.monotonic()

    def require_ready(self) -> None:
        try:  # the scheduler unpickles every task
            found = self._client.run_on_scheduler(version, "martlet")
        except PackageNotFoundError as error:
            found = error
        faults = [self._fault(f"The scheduler {self._address}", found)]
        while not (any(faults) or self._driver.interrupted):
            threads = self.threads(FIRST_SECONDS)
            faults = list(self._faults.values())
            if threads:
                break
            time.sleep(WAKE_SECONDS)
        require(
            not any(faults),
            f"{' '.join(filter(None, faults))} Install Martlet {self.version} there, "
            "with the extra `cluster`, and restart it.",
        )

    def threads(self, patience: float | None = None) -> dict[str, int]:
        """Of each fit worker that is there now. Raises InputError if there has been none for too long."""
        present = self._client.nthreads()
        if new := [worker for worker in present if worker not in self._faults]:
            for worker, found in self._client.run(version, "martlet", workers=new, on_error="return").items():
                if isinstance(found, str | PackageNotFoundError):  # else it is out of reach for now
                    self._faults[worker] = self._fault(f"The worker {worker}", found)
                    if fault := self._faults[worker]:
                        self._driver.report(Status("leaving out a worker", fault))
        fit = {worker: count for worker, count in present.items() if self._faults.get(worker, "") is None}
        if fit:
            self._last_seen = time.monotonic()
        else:
            self._driver.report(Status("waiting for workers"))
            patience = LATER_SECONDS if patience is None else patience
            require(
                time.monotonic() - self._last_seen < patience,
                f"The scheduler {self._address} has had no workers for {patience:g} s. Start some with "
                f"`dask worker {self._address}`, then run the same command: finished runs are kept.",
            )
        return fit

    def _fault(self, who: str, found: object) -> str | None:
        if found == self.version:
            return None
        return f"{who} has {f'Martlet {found}' if isinstance(found, str) else 'no Martlet'}."
