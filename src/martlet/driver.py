"""The one loop that runs every learner and search. It alone looks at the clock."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

State = TypeVar("State")

CHECKPOINT_SECONDS = 10.0


@dataclass(frozen=True)
class Status:
    """Where a run stands. `best_bound` is the lowest failure probability proved so far."""

    phase: str
    detail: str = ""
    cells_open: int | None = None
    best_bound: float | None = None


class Task(Protocol[State]):
    """Work in short steps. A state is plain data that is never changed in place, and all randomness comes
    from the seed and from counts in the state, so that any state can be saved and gives the same future."""

    def init(self) -> State: ...

    def step(self, state: State) -> State: ...

    def done(self, state: State) -> bool: ...

    def status(self, state: State) -> Status: ...


class Driver:
    """Owns one run's deadline, progress and checkpoints. `stopped` says why a task was cut short."""

    def __init__(self, timeout: float, progress: Callable[[Status], None] | None = None) -> None:
        self._start, self._timeout = time.monotonic(), timeout
        self.report = progress or (lambda status: None)
        self.stopped: str | None = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def allow(self, seconds: float) -> None:
        """Leave at least this long for a closing task, even after a stop."""
        self._timeout = self.seconds + seconds if self.stopped else max(self._timeout, self.seconds + seconds)
        self.stopped = None

    def run(self, task: Task[State], checkpoint: Callable[[State], None] | None = None) -> State:
        """Step until the task is done, the time is up or Ctrl-C is pressed. Returns the last whole state."""
        state, saved = task.init(), self.seconds
        try:
            while not (self.stopped or task.done(state)):
                self.report(task.status(state))
                if self.seconds >= self._timeout:
                    self.stopped = f"The time limit of {self._timeout:g} s ran out"
                    break
                state = task.step(state)
                if checkpoint and self.seconds - saved >= CHECKPOINT_SECONDS:
                    checkpoint(state)
                    saved = self.seconds
        except KeyboardInterrupt:
            self.stopped = "The run was interrupted"
        return state
