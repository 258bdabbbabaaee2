"""Lines 5 to 19 of Algorithm 1: minimise the loss (2), test the mesh, and sample where the test fails."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from martlet.certifying.rsm.candidate import Candidate, Condition
from martlet.certifying.rsm.settings import Settings
from martlet.certifying.rsm.verifier import MeshVerifier, Verifying
from martlet.driver import Status
from martlet.kernel.rounding import Array
from martlet.learning import optimiser, relu
from martlet.learning.networks import single
from martlet.model.evaluator import Weights

SAMPLES = 16  # N: successors that a point starts with, and gains as a counterexample
UPDATES, BATCH, DRAWS = 2000, 128, 4  # in a round; points in an update; successors of each
POOL = 2**16  # of noise draws


@dataclass(frozen=True)
class Looping:
    """A point's successors are a run of draws in the pool, so they follow the policy as it changes."""

    candidate: Candidate
    optimiser: Any
    additions: Array  # by point: how often it has gained successors
    rounds: int = 0
    verifying: Verifying | None = None
    tested: Verifying | None = None  # the last pass that ended

    @property
    def passed(self) -> bool:
        return self.tested is not None and not len(self.tested.violated)


class Loop:
    def __init__(self, condition: Condition, settings: Settings, policy: Weights) -> None:
        self._condition, self._settings, self._policy = condition, settings, policy
        self._scene, self._points = condition.scene, condition.mesh.points
        self.verifier, self._train = MeshVerifier(condition), jax.jit(self._round)
        self._pool = self._scene.noise.draw(self._scene.rng("successors"), POOL)

    def init(self) -> Looping:
        candidate = self._condition.fresh(self._policy)
        return Looping(candidate, optimiser.start(candidate), np.zeros(len(self._points), np.int32))

    def done(self, state: Looping) -> bool:
        return state.passed or (state.verifying is None and state.rounds == self._settings.rounds)

    def status(self, state: Looping) -> Status:
        if state.verifying is not None:
            return self.verifier.status(state.verifying)
        return Status("training the ranking function", f"round {state.rounds + 1}")

    def step(self, state: Looping) -> Looping:
        if state.verifying is None:
            return self._trained(state)
        found = self.verifier.step(state.verifying)
        if not self.verifier.done(found):
            return replace(state, verifying=found)
        additions = state.additions.copy()
        additions[np.concatenate([found.violated, found.undecided])] += 1
        return replace(state, additions=additions, verifying=None, tested=found)

    def _trained(self, state: Looping) -> Looping:
        """Half of each batch is from past counterexamples. The first round leaves the policy alone."""
        candidate, adam = state.candidate, state.optimiser
        if len(self._points):
            rng, found = self._scene.rng("ranking", state.rounds + 1), np.flatnonzero(state.additions)
            at = rng.integers(len(self._points), size=(UPDATES, BATCH))
            if len(found):
                shares = state.additions[found] / state.additions.sum()
                at[:, ::2] = rng.choice(found, at[:, ::2].shape, p=shares)
            drawn = rng.integers(SAMPLES * (1 + state.additions[at, None]), size=(*at.shape, DRAWS))
            w = self._pool[(at[..., None] * 7919 + drawn) % POOL].swapaxes(1, 2)
            rates = Candidate(*single(np.array([relu.POLICY_RATE * (state.rounds > 0), relu.VALUE_RATE])))
            candidate, adam = jax.tree.map(
                np.asarray, self._train(candidate, adam, rates, self._points[at], w)
            )
        verifying = self.verifier.init(candidate)
        return replace(
            state, candidate=candidate, optimiser=adam, rounds=state.rounds + 1, verifying=verifying
        )

    def loss(self, candidate: Candidate, x: jax.Array, w: jax.Array) -> jax.Array:
        """(2). K counts as a constant, or else a flat V would be the minimum."""
        if self._settings.frozen:
            candidate = candidate._replace(policy=jax.lax.stop_gradient(candidate.policy))
        now, later = self._condition.values(candidate, x, w)
        margin = jax.lax.stop_gradient(self._condition.margin(candidate))
        penalties = map(relu.penalty, candidate, (relu.POLICY_THRESHOLD, relu.RANKING_THRESHOLD))
        return jnp.maximum(later.mean(axis=0) - now + margin, 0).mean() + sum(penalties)

    def _round(self, candidate: Candidate, adam: Any, rates: Candidate, x: jax.Array, w: jax.Array) -> tuple:
        def update(carry: tuple, data: tuple) -> tuple:
            (candidate, adam), (pace, *batch) = carry, data
            paced = Candidate(*(pace * rate for rate in rates))
            return optimiser.descend(candidate, jax.grad(self.loss)(candidate, *batch), adam, paced), None

        pace = np.linspace(2, 0, UPDATES, dtype=np.float32).clip(max=1) ** 2  # so that a round settles
        return jax.lax.scan(update, (candidate, adam), (pace, x, w))[0]
