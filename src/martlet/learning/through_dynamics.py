"""Learn a policy through the dynamics: when to lengthen the horizon, raise a price, stop or give up."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from martlet.driver import Status
from martlet.kernel.rounding import Array
from martlet.learning import optimiser
from martlet.learning.backpropagation import FIRST_HORIZON, LAST_HORIZON, Backpropagation, Knobs
from martlet.learning.networks import Mlp, Network
from martlet.learning.scene import Scene
from martlet.learning.teacher import Teacher, can_teach
from martlet.learning.trials import Trial, try_out
from martlet.model.evaluator import Weights
from martlet.model.policy import Policy
from martlet.simulation.backends import open_plant
from martlet.simulation.rollouts import SLOTS, Rollouts


@dataclass(frozen=True)
class Learning:
    attempt: int
    knobs: Knobs
    parameters: Weights
    optimiser: Any
    best: Trial
    taught: bool
    rounds: int = 0
    lowest: float = np.inf  # loss, since the knobs last changed
    setbacks: int = 0  # how often the price of failure has been raised
    good_rounds: int = 0
    finished: bool = False
    last: Trial | None = None


def policy_network(scene: Scene) -> Mlp:
    def spread(seen: Array) -> tuple[Array, Array]:
        usable = np.where(np.isfinite(seen), seen, np.median(np.nan_to_num(seen, posinf=0, neginf=0), axis=0))
        low, high = np.quantile(usable, [0.005, 0.995], axis=0)
        return (high + low) / 2, (high - low) / 2

    (centre, near), (_, far) = spread(scene.seen_near), spread(scene.seen_far)
    return Mlp(centre, np.where(far > 1e-30, far, 1.0), near * 2, scene.system.actions)


class ThroughDynamics:
    own = True  # whether its network is Martlet's, which a planner may teach afresh
    frozen = False  # whether every attempt has the same policy
    attempts: int | None = None  # that are worth making, if they are limited

    def __init__(self, scene: Scene, network: Network | None = None, slots: int = SLOTS) -> None:
        self.scene, self.network = scene, network or policy_network(scene)
        self.rollouts = Rollouts(scene.problem, self.network.shape, open_plant(scene.problem, slots))
        self.descent = Backpropagation(scene, self.network)

    def init(self, attempt: int = 0) -> Learning:
        """The first attempt suits most problems. Later ones draw knobs, and every other has a teacher."""
        rng, knobs = self.scene.rng("policy", attempt), Knobs()
        taught = attempt % 2 == 1 and can_teach(self.scene)
        parameters = self.network.fresh(rng, 0.1 if taught or attempt == 0 else 1.0)
        if attempt > taught:
            knobs = Knobs(
                horizon=FIRST_HORIZON * 2 ** int(rng.integers(4)),
                rate=10 ** rng.uniform(-2.5, -1.8),
                decay=10 ** rng.uniform(-1.5, 0),
                price=10 ** rng.uniform(0, 1.3),
                berth=10 ** rng.uniform(-1.5, -0.6),
                roaming=0.0 if taught else rng.choice([0.0, 0.3]),
                blur=rng.uniform(),
            )
        return Learning(attempt, knobs, parameters, optimiser.start(parameters), Trial(parameters), taught)

    def done(self, state: Learning) -> bool:
        return state.finished

    def status(self, state: Learning) -> Status:
        return Status(
            "learning the policy",
            f"attempt {state.attempt + 1}, {1 - state.best.missed:.1%} succeed",
            success=1 - state.best.missed,
        )

    def step(self, state: Learning) -> Learning:
        rng, knobs = self.scene.rng("policy", state.attempt, state.rounds), state.knobs
        if state.taught and not state.rounds:
            return self._lesson(state, rng)
        parameters, adam, loss = self.descent.train(state.parameters, state.optimiser, knobs, rng)
        trial = self.try_out(parameters, knobs.horizon, rng)
        stalled = not loss < 0.97 * state.lowest
        state = replace(
            state,
            parameters=parameters,
            optimiser=adam,
            best=trial if trial.faults <= state.best.faults else state.best,
            rounds=state.rounds + 1,
            lowest=min(state.lowest, loss),
        )
        return self._adapt(state, trial, stalled)

    def policy(self, parameters: Weights) -> Policy:
        system = self.scene.system
        return Policy(self.network.graph(parameters)).fitted(system.observation_size, system.actions)

    def try_out(self, parameters: Weights, horizon: int, rng: np.random.Generator) -> Trial:
        return try_out(self.scene, self.network, self.rollouts, parameters, max(3 * horizon, 200), rng)

    @cached_property
    def _teacher(self) -> Teacher:
        return Teacher(self.scene, self.network)

    def _lesson(self, state: Learning, rng: np.random.Generator) -> Learning:
        parameters, steps, effort = self._teacher.teach(state.parameters, state.knobs.berth, rng)
        knobs = state.knobs._replace(
            horizon=int(np.clip(1.5 * steps, FIRST_HORIZON, LAST_HORIZON)),
            rate=2e-3,
            decay=0.05,
            effort=effort,
        )
        best = self.try_out(parameters, knobs.horizon, rng)
        return replace(state, knobs=knobs, parameters=parameters, best=best, rounds=1, finished=not steps)

    def _longest(self, attempt: int) -> int:
        """The horizon at which an attempt that nearly always misses gives up: early, if a teacher follows."""
        return 192 if attempt == 0 and can_teach(self.scene) else LAST_HORIZON

    def _adapt(self, state: Learning, trial: Trial, stalled: bool) -> Learning:
        knobs, longest = state.knobs, self._longest(state.attempt) if trial.missed > 0.9 else LAST_HORIZON
        needed = min(trial.steps, 48) if self.scene.enduring else 1.2 * trial.steps + 10 * self.scene.holding
        short = knobs.horizon < min(needed, longest)
        if trial.faults <= (1 - self.scene.problem.probability) / 4 and not short:
            if state.good_rounds and (stalled or state.good_rounds >= 3):
                return replace(state, finished=True)
            return replace(
                state, good_rounds=state.good_rounds + 1, knobs=knobs._replace(rate=knobs.rate * 0.7)
            )
        if state.taught and trial.missed > state.best.missed + 0.3:  # the gradient is undoing the lesson
            return replace(state, finished=True)
        if not stalled and not (short and trial.missed < 0.1):
            return state
        if short or (
            trial.unfinished >= trial.failed and trial.adrift < trial.missed and knobs.horizon < longest
        ):
            knobs = knobs._replace(horizon=min(2 * knobs.horizon, LAST_HORIZON))
        elif state.setbacks >= 3 or trial.unfinished > 0.5:
            return replace(state, finished=True)
        else:
            knobs = knobs._replace(price=knobs.price * 3, horizon=min(knobs.horizon * 3 // 2, LAST_HORIZON))
            state = replace(state, setbacks=state.setbacks + 1)
        return replace(state, knobs=knobs._replace(rate=knobs.rate * 0.8), lowest=np.inf)
