"""Which searches to run, and in what order: for any proof, for the cheapest policy, or for the safest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from decimal import ROUND_CEILING, Context, Decimal
from functools import cached_property

from martlet.certifying.quadratic import QuadraticProver
from martlet.certifying.search import Search, Searching
from martlet.certifying.tabulating.prover import Costing
from martlet.driver import Driver
from martlet.kernel.claim import Claim
from martlet.kernel.proof import verify
from martlet.learning.given import Supplied
from martlet.learning.planner import Planner, can_plan
from martlet.learning.pricing import Pricing
from martlet.learning.thrift import CAUTIONS, Thrift
from martlet.learning.through_dynamics import ThroughDynamics
from martlet.learning.tutor import Tutor
from martlet.model.policy import Policy

BRISK = 25.0  # times the usual price of a step
PLANS = 4  # at ever higher prices
IMPROVING = 0.7  # of the time limit, for bettering a proof that stands. The rest is for its cost and checks
SMALLEST = 1e-14  # failure probability that a float below 1 can state with some digits

Pause = Callable[[Searching], bool]


def _bound(state: Searching) -> float:
    return 1.0 if state.finding.failure_bound is None else state.finding.failure_bound


class Strategy:
    """`keep` is given the best policy so far from time to time."""

    def __init__(
        self,
        learner: ThroughDynamics,
        claim: Claim,
        certificate: str,
        driver: Driver,
        keep: Callable[[Policy], None],
    ) -> None:
        self.search, self._driver, self._keep = Search(learner, claim, certificate), driver, keep
        self._learner, self._claim, self._certificate = learner, claim, certificate
        ending = claim.target is not None or claim.horizon is not None
        self._boundable = claim.cost is not None and ending

    def _run(
        self, search: Search, state: Searching, share: float = 1.0, pause: Pause = lambda state: False
    ) -> Searching:
        """A search that may use all of the time has no proof to fall back on."""
        keep = (lambda state: self._keep(search.policy(state))) if share == 1 else None
        state = self._driver.run(search, keep, state, share, lambda state: state.proved or pause(state))
        if state.proved:
            return search.rest(self._driver.run(search, keep, state, IMPROVING))
        return state if pause(state) else search.rest(state)

    @property
    def _wants_plan(self) -> bool:
        """Only where there is something to weigh: a cost, a deadline, or noise that has no worst case."""
        scene, claim = self._learner.scene, self._claim
        wanted = claim.cost is not None or claim.horizon is not None or scene.noise.gaussian.any()
        return bool(wanted) and self._learner.own and can_plan(scene)

    @cached_property
    def _tutor(self) -> Tutor:
        return Tutor(Planner(self._learner.scene), self._learner.network)

    def cheapest(self) -> Searching:
        """Without a cost, the first policy that is proved."""
        if self._claim.cost is None and self._wants_plan and self._linear is not None:
            return self._linear
        state, ideal = self._planned(self.search)
        if not state.proved:
            state = self._searched(self.search.learning_from(state))
        if not state.proved or self._claim.cost is None:
            return state
        self._keep(self.search.policy(state))
        improvable = self._learner.own and state.best.parameters and not ideal  # a linear gain has none
        cheaper = self._thrifty(state) if improvable else state
        bounded = self.with_cost(cheaper)
        if bounded.finding.expected_cost is not None or not self._boundable:
            return bounded
        # A policy that dawdles is cheap, but its cost is hard to bound.
        brisker = state if cheaper is not state else self._planned(self.search, haste=BRISK)[0]
        brisker = self.with_cost(brisker)
        return bounded if brisker.finding.expected_cost is None else brisker

    @cached_property
    def _linear(self) -> Searching | None:
        """A linear gain, if it is proved. With fewer than three states, networks are as quick."""
        search = self.search
        if len(self._claim.states.low) < 3 or not self._learner.own or self._certificate != "auto":
            return None
        proof = self._driver.run(QuadraticProver(search.scene, self._claim)).proof
        if proof is None or (finding := verify(proof)).verdict != "proved":
            return None
        gain = Supplied(search.scene, Policy(proof.policy))
        return replace(search.init(), proof=proof, finding=finding, best=gain.step(gain.init()).best)

    def _searched(self, state: Searching) -> Searching:
        """A linear gain gets its turn before the networks' long search."""
        search = self.search
        state = self._run(search, state, pause=search.delayed)
        if state.proved or self._linear is None:
            return state if state.proved else self._run(search, state)
        if self._claim.cost is None or state.learning.best.cost > 0.95 * self._linear.best.cost:
            return self._linear
        self._keep(search.policy(self._linear))
        once = Search(self._learner, self._claim, self._certificate, state.learning.attempt + 1)
        found = self._run(once, state, IMPROVING)
        return found if found.proved else self._linear

    def _planned(
        self, search: Search, aim: float | None = None, haste: float = 1.0
    ) -> tuple[Searching, bool]:
        """Raise the prices until the proof passes. Also says whether a cheaper policy is unlikely."""
        state, allowed = search.init(), search.claim.allowed_failure
        aim = aim or max(allowed * (0.7 if self._claim.cost is not None else 0.02), 1e-9)
        for attempt in range(PLANS if self._wants_plan else 0):
            found = self._driver.run(Pricing(self._learner, self._tutor, aim, haste, attempt))
            if found.trial is None or found.chosen is None:
                break
            before, plan, trial = _bound(state), found.chosen, found.trial
            state = self._run(search, search.offered(state, trial))
            if state.proved:
                return state, attempt == 0 and plan.risk <= aim and trial.cost < 1.04 * plan.cost
            if attempt and (plan.risk > 2 * aim or _bound(state) >= before > 0.5):
                break
            vague = _bound(state) >= min(before, 0.5) or (self._claim.horizon and plan.late > plan.failed)
            aim = max(min(aim, plan.risk) * min(max(allowed / _bound(state), 0.01), 0.5), 1e-12)
            haste *= 6 if vague else 1
        return state, False

    def _thrifty(self, state: Searching) -> Searching:
        for caution in range(len(CAUTIONS)):
            thrift = Thrift(self._learner, state.best, caution, self._claim.allowed_failure)
            trial = self._driver.run(thrift, share=IMPROVING).best
            if trial.cost < 0.98 * state.best.cost:
                found = self._run(self.search, self.search.offered(self.search.init(), trial), IMPROVING)
                if found.proved and found.best.cost < state.best.cost:
                    return found
        return state

    def with_cost(self, state: Searching) -> Searching:
        """Add a bound on the cost to a proof."""
        proof, trial = state.proof, state.best
        if proof is None or not state.proved or not self._boundable:
            return state
        costing = Costing(proof, trial)
        whole = costing.proof(self._driver.run(costing))
        if whole is None or (finding := verify(whole)).verdict != "proved":
            return state
        return replace(state, proof=whole, finding=finding)

    def safest(self) -> Searching:
        """Ask for ever less risk, and in the end make `search` claim what the best proof shows."""

        def asking(allowed: float, attempts: int | None) -> Search:
            claim = replace(self._claim, probability=1 - allowed)
            return Search(self._learner, claim, self._certificate, attempts, thorough=True)

        best = self._planned(asking(0.99, None), 1e-12)[0]
        if not best.proved:
            search = asking(0.9, None)
            best = self._run(search, search.learning_from(best))
        if not (going := best.proved):
            return best
        while going and _bound(best) > SMALLEST:
            self._keep(self.search.policy(best))
            search = asking(max(_bound(best) / 20, SMALLEST), 1)
            found = self._run(search, search.init(), IMPROVING)
            going, best = found.proved, min(best, found, key=_bound)
        assert best.proof is not None
        risk = Context(3, ROUND_CEILING).create_decimal(max(_bound(best), SMALLEST) + 2e-16)
        claim = replace(self._claim, probability=float(1 - risk * Decimal(_bound(best) > 0)))
        self.search, proof = Search(self._learner, claim, self._certificate), replace(best.proof, claim=claim)
        return self.with_cost(replace(best, proof=proof, finding=verify(proof)))
