"""Find the prices at which a plan just meets an aim for the risk, and teach that plan to a network."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from martlet.driver import Status
from martlet.learning.planner import Plan, Prices
from martlet.learning.through_dynamics import ThroughDynamics
from martlet.learning.trials import Trial
from martlet.learning.tutor import Tutor
from martlet.model.evaluator import Weights

BISECTIONS, HURRIES, LESSONS = 5, 8, 4
LEAST_HASTE = 0.02  # the price of a step, in typical costs. Without one, the cheapest policy may never arrive


@dataclass(frozen=True)
class Bargaining:
    plans: tuple[Plan, ...] = ()
    low: float = 0.0  # prices of failure that are too low, and high enough
    high: float = np.inf
    tries: int = 0
    chosen: Plan | None = None
    pupils: tuple[tuple[Weights, Plan], ...] = ()  # networks, and how they do in the planner's model
    trial: Trial | None = None


@dataclass(frozen=True)
class Pricing:
    learner: ThroughDynamics
    tutor: Tutor
    aim: float  # for the chance to miss
    haste: float  # multiplies the least price of a step
    attempt: int

    def init(self) -> Bargaining:
        return Bargaining()

    def done(self, state: Bargaining) -> bool:
        return state.trial is not None

    def status(self, state: Bargaining) -> Status:
        last = state.plans[-1:]
        return Status("planning", "".join(f"risk {plan.risk:.2g}" for plan in last))

    def step(self, state: Bargaining) -> Bargaining:
        scene = self.learner.scene
        rng = scene.rng("pricing", self.attempt, len(state.plans), len(state.pupils), state.chosen is None)
        if state.chosen is not None:
            return self._lesson(state, state.chosen, rng)
        prices, last = self._prices(state), state.plans[-1] if state.plans else None
        plan = self.tutor.planner.plan(prices, last, self.aim / 100, rng)
        state = replace(state, plans=(*state.plans, plan))
        if state.high == np.inf:
            if (
                scene.problem.horizon
                and plan.late > max(plan.failed, self.aim / 2)
                and len(state.plans) < HURRIES
            ):
                return state
            state = replace(state, low=3 * self._outlay(plan), high=prices.failure)
        elif plan.risk <= self._limit(state):
            state = replace(state, high=prices.failure, tries=state.tries + 1)
        else:
            state = replace(state, low=prices.failure, tries=state.tries + 1)
        if state.tries < BISECTIONS and state.high > 2 * state.low:
            return state
        return replace(state, chosen=self._choice(state))

    def _lesson(self, state: Bargaining, plan: Plan, rng: np.random.Generator) -> Bargaining:
        """Until the network does about as well as the plan, or well enough."""
        pupil = self.tutor.teach(plan, state.pupils[-1] if state.pupils else None, self.aim / 100, rng)
        pupils, enough = (*state.pupils, pupil), max(self.aim, 1.3 * plan.risk)
        good = pupil[1].risk <= enough and self._outlay(pupil[1]) <= 1.03 * self._outlay(plan)
        if not good and len(pupils) < LESSONS:
            return replace(state, pupils=pupils)
        parameters, _ = min(pupils, key=lambda pupil: (max(pupil[1].risk, enough), self._outlay(pupil[1])))
        return replace(
            state, plans=(), pupils=(), trial=self.learner.try_out(parameters, int(plan.steps), rng)
        )

    def _outlay(self, plan: Plan) -> float:
        return plan.cost + plan.prices.time * plan.steps

    def _prices(self, state: Bargaining) -> Prices:
        """First so high a price of failure that little else counts, then the lowest, then between."""
        if not state.plans:
            unit, free = self.tutor.planner.unit, self.learner.scene.problem.cost is None
            return Prices(
                unit * min(100 / self.aim, 1e11), unit * self.haste * (1.0 if free else LEAST_HASTE)
            )
        prices = state.plans[-1].prices
        if state.high == np.inf:
            return prices._replace(time=prices.time * max(5, (prices.failure / prices.time) ** 0.25))
        return prices._replace(failure=float(np.sqrt(state.low * state.high)) if state.tries else state.low)

    def _limit(self, state: Bargaining) -> float:
        """The aim, unless no plan comes near it."""
        least = min(plan.risk for plan in state.plans)
        return max(self.aim, least + 0.05 * min(least, 1 - least))

    def _choice(self, state: Bargaining) -> Plan:
        """The safest of the plans that cost hardly more than the cheapest that will do."""
        plans = [plan for plan in state.plans if plan.risk <= self._limit(state)]
        free = self.learner.scene.problem.cost is None
        price = self._outlay if free else lambda plan: plan.cost
        affordable = min(map(price, plans)) * (1.3 if free else 1.012)
        return min((plan for plan in plans if price(plan) <= affordable), key=lambda plan: plan.risk)
