"""Choose the cheapest checkpoint that will pass the final test, on episodes that are not the test's own."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from martlet.driver import Status
from martlet.learning.reinforcement.training import Candidate, Trainer, Training
from martlet.simulation.census import Census, Count
from martlet.simulation.confidence import Test


@dataclass(frozen=True)
class Choosing:
    waiting: tuple[Candidate, ...]
    others: tuple[Candidate, ...]
    count: Count = field(default_factory=Count)  # for the first that is waiting
    spent: int = 0  # steps, on those that were turned down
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
        return Choosing(tuple(hopeful), tuple(each for each in found if each not in hopeful))

    def done(self, state: Choosing) -> bool:
        return state.chosen is not None or not state.waiting

    def status(self, state: Choosing) -> Status:
        return Status("choosing a checkpoint", f"{len(state.waiting)} left")

    def step(self, state: Choosing) -> Choosing:
        candidate, *waiting = state.waiting
        census = self.census(candidate, "choosing", self._training.iterations, len(waiting))
        count, test = census.step(state.count), self.test(candidate)
        candidate = Candidate(candidate.policy, replace(count, paths=(), failing=(), running=()))
        if count.missed < test.clearing(count.episodes) or (census.done(count) and not count.missed):
            return replace(state, chosen=candidate)
        hopeless = count.missed - test.error(count.episodes) > max(test.clearing(test.episodes), 0)
        if not (hopeless or census.done(count)):
            return replace(state, count=count)
        spent, trainer = state.spent + count.steps, self._trainer
        # Once this has become dear, pass over the cheaper half of those that wait.
        skip = len(waiting) // 2 * (spent > 2 * trainer.recipe.screening * trainer.steps(self._training))
        return Choosing(tuple(waiting[skip:]), (*state.others, *waiting[:skip], candidate), spent=spent)
