"""Train with PPO for a round of steps, and screen the deterministic policy on the way."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from martlet.driver import Status, complete, generator
from martlet.learning.reinforcement.calibration import calibrate
from martlet.learning.reinforcement.collector import Collector, Slots, Window
from martlet.learning.reinforcement.method import Method, News
from martlet.learning.reinforcement.ppo import Knobs, Learner, Ppo
from martlet.learning.reinforcement.practice import Practice, abandon, review
from martlet.learning.reinforcement.recipes import recipe_for
from martlet.model.policy import Policy
from martlet.model.problem import Problem
from martlet.simulation.census import Census, Count
from martlet.simulation.confidence import Test, planned_test
from martlet.simulation.plant import Equations, Plant
from martlet.simulation.rollouts import Rollouts

SCREENINGS = 40  # in a round, at most
OPEN_HORIZON = 400  # for training, where the problem has none
HIGHEST_RATE = 3e-3


class Point(NamedTuple):
    """One row of the learning curve. The exploring policy trains; the deterministic one is screened."""

    steps: int
    success: float
    cost: float | None
    training_success: float
    training_cost: float | None


@dataclass(frozen=True, eq=False)
class Candidate:
    policy: Policy
    count: Count  # of its episodes so far


@dataclass(frozen=True)
class Training:
    learner: Learner
    slots: Slots
    duals: tuple[float, ...]
    unit: float  # of cost
    ends: int  # the iteration at which this round will end
    began: int = 0
    iterations: int = 0
    rate: float = 1e-3
    practice: Practice = field(default_factory=Practice)
    handicap: float = 1.0  # how many times as often the exploring policy misses as the deterministic one
    screen_at: int = 1
    curve: tuple[Point, ...] = ()
    candidates: tuple[Candidate, ...] = ()


class Trainer:
    """It trains on one of the `plants` and screens on the other, for a success rate of `probability`."""

    def __init__(
        self,
        problem: Problem,
        probability: float,
        method: Method,
        plants: tuple[Plant, Plant],
        steps: int | None,
        seed: int,
    ) -> None:
        self.problem, self.horizon, self._seed = problem, problem.horizon or OPEN_HORIZON, seed
        self._probability, self.recipe = probability, (recipe := recipe_for(problem))
        self._collector = Collector(problem, plants[0], self.horizon, recipe)
        scales = calibrate(
            problem, self._collector, self.horizon, recipe.waves, generator(self._seed, "scales")
        )
        self._hold, self._method = scales.hold, method.scaled(scales.cost)
        self._batch = recipe.rows(scales.hold) * plants[0].slots * scales.hold
        self._round = max((steps or recipe.steps(self.horizon, scales.hold)) // self._batch, 1)
        test = self.test(self._round, self.horizon / 2)
        self._aim = max(0.8 * test.clearing(test.episodes), 0.1 * (1 - probability))
        self._ppo = Ppo(self._method, self._collector, scales, self.horizon, recipe)
        learner = self._ppo.init(generator(self._seed, "networks"))
        self._first = Training(learner, self._collector.idle(), method.duals, scales.cost, self._round)
        self._begun = isinstance(plants[0], Equations)
        self._rollouts = Rollouts(problem, self.policy(self._first).graph, plants[1])

    def steps(self, state: Training) -> int:
        return state.iterations * self._batch

    def test(self, iterations: int, length: float) -> Test:
        """The test that is worth its cost after so much training, for episodes of about this length."""
        trained = iterations * self._batch
        return planned_test(
            self._probability, self.recipe.testing * trained / self.horizon, trained / max(length, 1)
        )

    def policy(self, state: Training) -> Policy:
        (actor, _, planner), _, senses = state.learner
        return self._collector.actions.export(senses, actor.layers, planner)

    def census(self, policy: Policy, episodes: int, purpose: str, *counts: int) -> Census:
        """Episodes that no other purpose shares."""
        seed, starts = (self._seed, *purpose.encode(), *counts), self._rollouts.plant.starts
        return Census(self._rollouts, policy, starts, episodes, self.horizon, seed, purpose)

    def init(self) -> Training:
        return self._first

    def again(self, state: Training) -> Training:
        """One more round, as long as all before it, from where they ended."""
        return replace(
            state, began=state.iterations, ends=state.iterations + max(state.iterations, self._round)
        )

    def done(self, state: Training) -> bool:
        return state.iterations >= state.ends

    def status(self, state: Training) -> Status:
        detail = f"{self.steps(state) / 1e6:.1f} of {state.ends * self._batch / 1e6:.1f} million steps"
        return Status("learning", detail, curve=tuple((point.success, point.cost) for point in state.curve))

    def step(self, state: Training) -> Training:
        rng, learner = generator(self._seed, "training", state.iterations), state.learner
        left = (state.ends - state.iterations) / (state.ends - state.began)
        left *= 0.4 if state.began else 1  # later rounds go on more gently
        if not self._begun:  # a resumed run's simulator knows nothing of the episodes that were under way
            state, self._begun = replace(state, slots=self._collector.idle()), True
        slots, window = self._collector.collect(
            state.slots,
            learner.networks.actor,
            learner.senses,
            rng,
            self._hold,
            self._method.purse,
            state.practice.perils,
        )
        if not state.iterations:  # or else every slot would time out at the same step, ever after
            head_start = rng.integers(np.maximum(self.horizon - slots.tally.steps, 1))
            slots = slots._replace(tally=slots.tally._replace(steps=slots.tally.steps + head_start))
        knobs = Knobs(
            state.rate, 2e-3 * (0.15 + 0.85 * left), self.recipe.entropy * left**2, state.unit, state.duals
        )
        learner, moved = self._ppo.update(learner, window, knobs, rng)
        wanted = self.recipe.divergence * (0.05 + 0.95 * min(2 * left, 1))
        rate = np.clip(state.rate * np.clip(wanted / (moved + 1e-12), 0.1, 2) ** 0.3, 1e-6, HIGHEST_RATE)
        state = replace(
            state, learner=learner, slots=slots, rate=float(rate), iterations=state.iterations + 1
        )
        state = self._adapted(state, window, rng)
        return self._screened(state) if state.iterations >= min(state.screen_at, state.ends) else state

    def _adapted(self, state: Training, window: Window, rng: np.random.Generator) -> Training:
        slots, dropped = abandon(state.practice, state.slots, rng)
        practice, ended = review(state.practice, window, dropped, self._collector.rehearsing, self._aim, rng)
        aim, pace = (
            min(self._aim * state.handicap, (1 + self._aim) / 2),
            1 / max(state.ends - state.began, 50),
        )
        news = News(*practice.rates, aim, ended, state.iterations / self._round, pace)
        unit = state.unit * float(np.clip(news.cost / state.unit, 0.5, 2)) ** 0.1 if news.cost else state.unit
        duals = self._method.adapt(state.duals, news)
        return replace(state, slots=slots, practice=practice, duals=duals, unit=unit)

    def _screened(self, state: Training) -> Training:
        policy, slots, priced = self.policy(state), self._rollouts.plant.slots, self.problem.cost is not None
        episodes = slots * math.ceil(min(4 / self._aim / slots, 16))
        count = complete(self.census(policy, episodes, "screening", state.iterations))
        miss, (training_miss, _, training_cost) = 1 - count.successes / episodes, state.practice.rates
        costs = (count.cost / episodes, training_cost) if priced else (None, None)
        point = Point(self.steps(state), 1 - miss, costs[0], 1 - training_miss, costs[1])
        surprise = (training_miss + self._aim) / (miss + self._aim) / ((1 + state.handicap) / 2)
        length, due = state.ends - state.began, count.steps / self.recipe.screening / self._batch
        wait = max(int(np.clip(due, length / SCREENINGS, length / 6)), 1)
        return replace(
            state,
            handicap=float(np.clip(state.handicap * surprise**0.5, 0.2, 20)),
            screen_at=state.iterations + wait,
            curve=(*state.curve, point),
            candidates=(
                *state.candidates,
                Candidate(policy, replace(count, paths=(), failing=(), running=())),
            ),
            ends=state.iterations if not priced and miss <= self._aim / 2 else state.ends,
        )
