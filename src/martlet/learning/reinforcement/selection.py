"""Choose the cheapest checkpoint that will pass the final test, on episodes that are not the test's own."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from martlet.driver import Status
from martlet.learning.reinforcement.training import Candidate, Trainer, Training
from martlet.simulation.census import Census, Count
from martlet.simulation.confidence import Test

PLACES = 0, 1, 2, 4, 7, 12, 20  # in order of cost, of the checkpoints that are tried
MARGIN = 2.3  # standard deviations, by which a checkpoint must clear the test


@dataclass(frozen=True)
class Choosing:
    waiting: tuple[Candidate, ...]
    others: tuple[Candidate, ...]
    count: Count = field(default_factory=Count)  # for the first that is waiting
    chosen: Candidate | None = None

    @property
    def best(self) -> Candidate:
        """The chosen one, or else the likeliest to succeed."""
        return self.chosen or _likeliest((*self.others, *self.waiting))


def _likeliest(candidates: tuple[Candidate, ...]) -> Candidate:
    return max(reversed(candidates), key=lambda each: (each.count.successes + 1) / (each.count.episodes + 4))


class Selection:
    def __init__(self, trainer: Trainer, training: Training) -> None:
        self._trainer, self._training = trainer, training

    def test(self, candidate: Candidate) -> Test:
        length = candidate.count.steps / max(candidate.count.episodes, 1)
        return self._trainer.test(self._training.iterations, length)

    def census(self, candidate: Candidate, purpose: str, *counts: int) -> Census:
        return self._trainer.census(candidate.policy, self.test(candidate).episodes, purpose, *counts)

    def init(self) -> Choosing:
        found = self._training.candidates or (Candidate(self._trainer.policy(self._training), Count()),)
        hopeful = [each for each in reversed(found) if each.count.missed <= self.test(each).tolerated]
        hopeful.sort(key=lambda each: each.count.cost_of_successes / each.count.successes)
        tried = [each for i, each in enumerate(hopeful) if i in PLACES or each is _likeliest(found)]
        return Choosing(tuple(tried), tuple(each for each in found if each not in tried))

    def done(self, state: Choosing) -> bool:
        return state.chosen is not None or not state.waiting

    def status(self, state: Choosing) -> Status:
        return Status("choosing a checkpoint", f"{len(state.waiting)} left")

    def step(self, state: Choosing) -> Choosing:
        candidate, *waiting = state.waiting
        census = self.census(candidate, "choosing", self._training.iterations, len(waiting))
        count, (episodes, tolerated) = census.step(state.count), self.test(candidate)
        candidate = Candidate(candidate.policy, replace(count, paths=(), failing=()))

        def error(*samples: int) -> float:
            return math.sqrt(tolerated * (1 - tolerated) * sum(1 / size for size in samples))

        room = tolerated - count.missed
        if room > MARGIN * error(count.episodes, episodes) or (census.done(count) and not count.missed):
            return replace(state, chosen=candidate)
        if census.done(count) or room + error(count.episodes) < min(
            MARGIN * error(episodes, episodes), tolerated
        ):
            return Choosing(tuple(waiting), (*state.others, candidate))
        return replace(state, count=count)
