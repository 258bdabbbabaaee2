"""Look for a start from which a policy breaks its claim. Heats narrow the field; fresh rollouts decide."""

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
FINALS = (1024, *[4096] * 16)  # fresh episodes from the worst start; each round tests their running total
ROUNDS = (*HEATS, *((1, episodes) for episodes in FINALS))
RISK = REFUTATION_RISK / (2 * len(ROUNDS) + 1)  # a run may search twice, and test the average


@dataclass(frozen=True)
class Suspects:
    starts: Array  # the worst first
    rounds: int = 0
    failures: int = 0  # from the first start, of `episodes` that may count against it
    episodes: int = 0
    rate: float = 0.0  # its failure probability is at least this, allowing for every start and round
    failing: tuple[Array, ...] = ()  # its paths, once they refute the claim


@dataclass(frozen=True)
class Refutation:
    rollouts: Rollouts
    policy: Policy
    starts: Array
    probability: float
    limit: int
    seed: tuple[int, ...]
    linger: int = 0  # steps in which the target ends no episode

    def init(self) -> Suspects:
        return Suspects(self.starts)

    def done(self, state: Suspects) -> bool:
        return bool(state.failing) or not len(state.starts) or state.rounds == len(ROUNDS)

    def status(self, state: Suspects) -> Status:
        return Status("looking for a failing start", f"{len(state.starts)} left")

    def step(self, state: Suspects) -> Suspects:
        (count, episodes), allowed = ROUNDS[state.rounds], 1 - self.probability
        starts, rng = state.starts[:count], np.random.default_rng([*self.seed, state.rounds])
        tally, _, paths = self.rollouts.run(
            weights_of(self.policy.graph), starts.repeat(episodes, 0), self.limit, rng, linger=self.linger
        )
        broken = self.rollouts.breaks(tally.outcome)
        failures, paths = broken.reshape(-1, episodes).sum(axis=1), {i: paths[i] for i in paths if broken[i]}
        state = replace(state, rounds=state.rounds + 1)
        if count == 1 or (allowed == 0 and paths):  # at probability 1, any failure is a counterexample
            at = max((i // episodes for i in paths), key=lambda start: failures[start], default=0)
            hits, trials = state.failures + int(failures[at]), state.episodes + episodes
            rate = lower_bound(hits, trials, RISK / len(starts))
            failing = tuple(path for i, path in paths.items() if i // episodes == at and rate > allowed)
            kept = starts[[at]] if hits > allowed * trials / 2 else starts[:0]
            return Suspects(kept, state.rounds, hits, trials, rate, failing)
        order = np.argsort(-failures, kind="stable")
        hopeless = tally.steps.mean() > self.limit / 2 and not failures.any()
        # Past the first heat, a start stays in only if it fails nearly as often as the claim allows.
        kept = failures[order] > (allowed * episodes / 2 if state.rounds > 1 or hopeless else -1)
        return replace(state, starts=starts[order[kept]])
