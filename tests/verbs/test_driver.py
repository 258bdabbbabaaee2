import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from martlet.driver import Driver, Status


class Counting:
    """Count to ten. Each step takes four seconds by its own clock, and the third raises the given signals."""

    def __init__(self, monkeypatch, *signals):
        self.now, self.signals = 0, signals
        monkeypatch.setattr("martlet.driver.time", SimpleNamespace(monotonic=lambda: self.now))

    def init(self):
        return 0

    def done(self, count):
        return count == 10

    def status(self, count):
        return Status("counting", str(count))

    def step(self, count):
        self.now += 4
        for number in self.signals if count == 2 else ():
            signal.raise_signal(number)
        return count + 1


def test_progress_and_checkpoints(monkeypatch):
    task, seen, saved = Counting(monkeypatch), [], []
    driver = Driver(40, seen.append)
    assert driver.run(task, saved.append) == 10
    assert driver.stopped is None  # the deadline fell on the last step
    assert [status.detail for status in seen] == list("0123456789")
    assert saved == [1, 4, 7]


def test_one_deadline_covers_every_task(monkeypatch):
    task, driver = Counting(monkeypatch), Driver(10)
    assert (driver.run(task), driver.run(task)) == (3, 0)
    assert "time limit of 10 s" in driver.stopped and not driver.interrupted


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_the_step_finish(monkeypatch, number):
    task, before = Counting(monkeypatch, number), signal.getsignal(number)
    with Driver(100) as driver:
        assert driver.run(task) == 3
    assert driver.interrupted and "interrupted" in driver.stopped
    assert signal.getsignal(number) == before


def test_a_second_signal_stops_at_once(monkeypatch):
    task, before = Counting(monkeypatch, signal.SIGINT, signal.SIGINT), signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt), Driver(100) as driver:
        driver.run(task)
    assert signal.getsignal(signal.SIGINT) == before


def test_it_runs_outside_the_main_thread(monkeypatch):
    def run(task):
        with Driver(100) as driver:
            return driver.run(task)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(run, Counting(monkeypatch)).result() == 10


def test_a_journal_skips_the_tasks_that_ended_and_goes_on_with_the_one_cut_short(monkeypatch):
    task, first, journals, seen = Counting(monkeypatch), Driver(50), [], []
    first.save = journals.append
    assert [first.run(task) for _ in range(3)] == [10, 3, 0] and first.suspended
    second = Driver(None, seen.append)
    second.journal = journals[-1]
    assert [second.run(task) for _ in range(3)] == [10, 10, 10] and second.resumed
    assert "".join(status.detail for status in seen) == "3456789" + "0123456789"
