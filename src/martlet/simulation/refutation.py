"""Look for a start from which a policy breaks its claim. Rounds of rollouts narrow the field; fresh ones decide."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from martlet.driver import Status
from martlet.kernel.rounding import Array
from martlet.model.evaluator import weights_of
from martlet.model.policy import Policy
from martlet.simulation.confidence import REFUTATION_RISK, lower_bound
from martlet.simulation.rollouts import Rollouts

HEATS = ((512, 8), (64, 128), (8, 1024))  # starts, and episodes from each
FINALS = (1024, 4096, 16384, 65536)  # episodes in each test of the worst start
RISK = REFUTATION_RISK / (len(FINALS) + 1)  # one more share is for the test of the average


@dataclass(frozen=True)
class Suspects:
    starts: Array  # the worst first
    rounds: int = 0
    evidence: tuple[int, int] | None = (
        None  # failures and episodes that refute the claim from the first start
    )
    failing: tuple[Array, ...] = ()


@dataclass(frozen=True)
class Refutation:
    rollouts: Rollouts
    policy: Policy
    starts: Array
    probability: float
    limit: int
    seed: tuple[int, ...]

    def init(self) -> Suspects:
        return Suspects(self.starts)

    def done(self, state: Suspects) -> bool:
        return state.evidence is not None or not len(state.starts) or state.rounds == len(HEATS) + len(FINALS)

    def status(self, state: Suspects) -> Status:
        return Status("looking for a failing start", f"{len(state.starts)} left")

    def step(self, state: Suspects) -> Suspects:
        final = state.rounds >= len(HEATS)
        count, episodes = (1, FINALS[state.rounds - len(HEATS)]) if final else HEATS[state.rounds]
        starts, rng = state.starts[:count], np.random.default_rng([*self.seed, state.rounds])
        tally, _, paths = self.rollouts.run(
            weights_of(self.policy.graph), starts.repeat(episodes, 0), self.limit, rng
        )
        failures = self.rollouts.breaks(tally.outcome).reshape(-1, episodes).sum(axis=1)
        state, allowed = replace(state, rounds=state.rounds + 1), 1 - self.probability
        if final and lower_bound(int(failures[0]), episodes, RISK) > allowed:
            return replace(state, evidence=(int(failures[0]), episodes), failing=tuple(paths.values()))
        order = np.argsort(-failures, kind="stable")
        hopeless = tally.steps.mean() > self.limit / 2 and not failures.any()
        # Past the first heat, a start stays in only if it fails nearly as often as the claim allows.
        kept = failures[order] > (allowed * episodes / 2 if state.rounds > 1 or hopeless else -1)
        return replace(state, starts=starts[order[kept]])
