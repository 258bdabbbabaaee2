"""The one loop that runs every learner and search. It alone looks at the clock."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from martlet.errors import require

if TYPE_CHECKING:
    from numpy.random import Generator

State = TypeVar("State")

CHECKPOINT_SECONDS = 10.0
INTERRUPTED = "The run was interrupted"
_SIGNALS = signal.SIGINT, signal.SIGTERM


@dataclass(frozen=True)
class Status:
    """Where a run stands. `best_bound` is the lowest failure probability that the kernel has accepted."""

    phase: str
    detail: str = ""
    cells_open: int | None = None
    best_bound: float | None = None
    curve: tuple[tuple[float, float | None], ...] = ()  # success and cost, from the first screening on
    success: float | None = None  # of the best policy so far, in learning through the dynamics


Progress = Callable[[Status], None]


class Task(Protocol[State]):
    """Work in short steps. A state is plain data that is never changed in place, and all randomness comes
    from the seed and from counts in the state, so that any state can be saved and gives the same future."""

    def init(self) -> State: ...

    def step(self, state: State) -> State: ...

    def done(self, state: State) -> bool: ...

    def status(self, state: State) -> Status: ...


def generator(seed: int, purpose: str, *counts: int) -> Generator:
    from numpy.random import default_rng  # here, so that `--help` loads no NumPy

    return default_rng([seed, *purpose.encode(), *counts])


class Driver:
    """Owns one run's deadline, progress and checkpoints. `stopped` says why a task was cut short.

    Inside `with driver:`, Ctrl-C or SIGTERM stops the task after its current step, so that the run can save
    what it has. A second one interrupts at once.

    The `journal` has the state that each task ended in, in order, and `save` gets it with the current state
    added. A run that is given such a journal skips the tasks that had ended, and goes on with the last.
    """

    def __init__(self, timeout: float | None = None, progress: Progress | None = None) -> None:
        require(
            timeout is None or (isinstance(timeout, Real) and timeout > 0),
            f"`timeout` must be a positive number of seconds, but got {timeout!r}.",
        )
        require(
            progress is None or callable(progress),
            f"`progress` must be a function that takes a status, such as print, but got {progress!r}.",
        )
        self._start, self.timeout = time.monotonic(), timeout or float("inf")
        self._handlers: dict[int, Any] = {}
        self.report: Progress = progress or (lambda status: None)
        self.stopped: str | None = None
        self.interrupted = False
        self.journal: list[Any] = []
        self.save: Callable[[list[Any]], None] | None = None
        self.resumed = False  # whether some state came from the journal of an earlier run
        self.suspended = False  # whether a task was cut short, and the journal stays as it was then
        self._tasks, self._due = 0, CHECKPOINT_SECONDS / 5

    def __enter__(self) -> Driver:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._interrupt) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _interrupt(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted, self.stopped = True, INTERRUPTED

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def run(
        self,
        task: Task[State],
        checkpoint: Callable[[State], None] | None = None,
        state: State | None = None,
        share: float = 1.0,
        pause: Callable[[State], bool] = lambda state: False,
        commit: bool = False,
    ) -> State:
        """Step until the task is done or should `pause`, the run is stopped, or a `share` of time has gone.

        It goes on from `state`, if one is given. If a step raises, the state before it gets a checkpoint.
        With `commit`, there is one before the first step, so that no resumed run can do this task afresh.
        """
        state = task.init() if state is None else state
        number, self._tasks = self._tasks, self._tasks + 1
        if number < len(self.journal) and not self.suspended:
            state, self.resumed = self.journal[number], True
            if number + 1 < len(self.journal):
                return state
        while not (task.done(state) or pause(state)):
            if self.seconds >= self.timeout and not self.stopped:
                self.stopped = f"The time limit of {self.timeout:g} s ran out"
            if self.stopped or (share < 1 and self.seconds > share * self.timeout):
                break
            if self.seconds >= self._due or commit:
                commit = False
                self._checkpoint(number, state, checkpoint)
            self.report(task.status(state))
            try:
                state = task.step(state)
            except Exception:
                if checkpoint:
                    self._checkpoint(number, state, checkpoint)
                raise
        if self.stopped and not task.done(state) and not self.suspended:
            self._checkpoint(number, state, None)
            self.suspended = True
        elif self.save and not self.suspended:
            self.journal[number:] = [state]
        return state

    def _checkpoint(self, number: int, state: State, checkpoint: Callable[[State], None] | None) -> None:
        """A large state is saved less often, so that saving takes a small share of the time."""
        start = self.seconds
        if self.save and not self.suspended:
            self.save([*self.journal[:number], state])
        if checkpoint:
            checkpoint(state)
        self._due = self.seconds + max(CHECKPOINT_SECONDS, 20 * (self.seconds - start))


def complete(task: Task[State]) -> State:
    """Run a short task to its end, whatever the clock says."""
    return Driver().run(task)
