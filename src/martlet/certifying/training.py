"""Train certificate networks, together with the policy, until sampled states satisfy their rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from martlet.certifying import examples
from martlet.certifying.cells import tail_reach
from martlet.certifying.losses import LOWEST, Examples, Knobs, Parameters, Rows, Style
from martlet.kernel.certificates import Network
from martlet.kernel.inequality import PROBABILITY, STEPS, Row
from martlet.kernel.rounding import Array
from martlet.learning import networks, optimiser
from martlet.learning.scene import Scene
from martlet.learning.trials import Trial
from martlet.model.evaluator import Weights
from martlet.simulation.rollouts import Rollouts

UPDATES = 200  # per round
STAGE = 0.2  # of the margin, in the steps row. The rest is room for the kernel
KEPT = 1024  # counterexamples per row


@dataclass(frozen=True)
class Training:
    attempt: int
    limit: int  # on the steps of the rollouts that show where the policy goes
    knobs: Knobs  # of the last round
    parameters: Parameters
    optimiser: Any
    hard: tuple[Array, ...]  # per row
    counterexamples: tuple[Array, ...]  # per row, from the kernel
    anchors: Array  # initial states that the kernel found too high
    trusted: tuple[Weights, float]  # the last policy that did well in rollouts, and the share that it missed
    rounds: int = 0
    worst: float = np.inf  # shortfall, in margins, in most of the last updates: above 1, a row is broken
    lowest: float = np.inf  # loss, since the knobs last changed
    stalls: int = 0
    setbacks: int = 0  # stalls far from a fit. Near one, a smaller margin may be all that it takes


def _put(items: tuple[Array, ...], index: int, item: Array) -> tuple[Array, ...]:
    return (*items[:index], item, *items[index + 1 :])


class CertificateLearner:
    def __init__(self, scene: Scene, policy: networks.Network, rollouts: Rollouts, style: Style) -> None:
        self.scene, self.rows, self._rollouts = scene, Rows(scene, policy, style), rollouts
        self._train = jax.jit(self._round)

    def init(self, trial: Trial, allowed: float, attempt: int) -> Training:
        """Start from a policy. `allowed` is the failure probability to prove."""
        scene, rng = self.scene, self.scene.rng("certificate", attempt)
        style, scale = self.rows.style, 0.0 if scene.surely else max(-np.log(allowed), 0.1)
        knobs = Knobs(style.margin / (trial.steps + 4), scale, style.rate)
        fresh = tuple(network.fresh(rng) for network in self.rows.networks)
        parameters = Parameters(trial.parameters, fresh, np.float32(2.0))
        hard, none = (
            tuple(scene.goals[:count] for _ in fresh) for count in (self.rows.crowd * examples.HARD, 0)
        )
        limit, trusted = int(3 * trial.steps) + 50, (trial.parameters, trial.missed)
        return Training(
            attempt, limit, knobs, parameters, optimiser.start(parameters), hard, none, none[0], trusted
        )

    def exhausted(self, state: Training) -> bool:
        return state.setbacks > 4 + state.attempt // 2 or state.rounds >= 80 + 10 * state.attempt

    def step(self, state: Training) -> Training:
        """One round."""
        scene, rng = self.scene, self.scene.rng("certificate", state.attempt, state.rounds)
        state, seen = self._surveyed(self._eased(state), rng)
        slope = self.rows.style.slope * state.knobs.margin
        drawn = tuple(
            examples.draw(scene, kind, seen, found, state.anchors, slope, UPDATES, self.rows.crowd, rng)
            for kind, found in zip(self.rows.kinds, state.counterexamples, strict=True)
        )
        knobs = Knobs(*np.array(state.knobs, np.float32))
        out = self._train(state.parameters, state.optimiser, state.hard, knobs, drawn)
        (parameters, adam, hard), (losses, worst) = jax.tree.map(np.asarray, out)
        loss = float(losses[-UPDATES // 4 :].sum(axis=1).mean())
        worst = float(np.quantile(np.nan_to_num(worst[-UPDATES // 8 :], nan=9).max(axis=1), 0.7))
        better = loss < 0.8 * state.lowest
        return replace(
            state,
            parameters=parameters,
            optimiser=adam,
            hard=hard,
            rounds=state.rounds + 1,
            worst=worst,
            lowest=loss if better else state.lowest,
            stalls=0 if better or worst <= 1 else state.stalls + 1,
        )

    def _eased(self, state: Training) -> Training:
        """Once the loss stalls: ask for less, step more finely, and attend more to the hard states."""
        if state.stalls < self.rows.style.patience:
            return state
        margin, scale, rate, pad, policy_rate, mining = state.knobs
        knobs = Knobs(0.75 * margin, scale, 0.8 * rate, 0.8 * pad, 0.8 * policy_rate, min(1.5 * mining, 0.5))
        return replace(
            state, knobs=knobs, stalls=0, lowest=np.inf, setbacks=state.setbacks + (state.worst > 1.5)
        )

    def _surveyed(self, state: Training, rng: np.random.Generator) -> tuple[Training, examples.Survey]:
        """See where the policy goes. If an immature certificate has led it astray, take that back."""

        def look(policy: Weights) -> examples.Survey:
            return examples.survey(
                self.scene, self._rollouts, self.rows.policy.weights(policy), state.limit, rng
            )

        seen, (trusted, missed) = look(state.parameters.policy), state.trusted
        if seen.missed <= 2 * missed + 0.02:
            return replace(state, trusted=(state.parameters.policy, missed)), seen
        knobs = state.knobs._replace(policy_rate=state.knobs.policy_rate / 4)
        parameters = state.parameters._replace(policy=trusted)
        return replace(state, knobs=knobs, parameters=parameters), look(trusted)

    def confront(self, state: Training, row: int, found: Array) -> Training:
        """Take in states at which the kernel could not close a row, and go on more gently."""
        knobs = state.knobs._replace(
            rate=max(state.knobs.rate * 0.75, 0.2 * self.rows.style.rate),
            policy_rate=state.knobs.policy_rate * 0.6,
        )
        return replace(
            state,
            knobs=knobs,
            counterexamples=_put(
                state.counterexamples, row, np.concatenate([found, state.counterexamples[row]])[:KEPT]
            ),
            hard=_put(state.hard, row, np.resize(found, state.hard[row].shape)),
            stalls=0,
        )

    def anchor(self, state: Training, start: Array) -> Training:
        """Take in an initial state at which the kernel found the certificate too high."""
        return replace(state, anchors=np.concatenate([state.anchors, start[None]]))

    def candidate(self, state: Training, index: int) -> tuple[Row, Array, float]:
        """A row for the kernel, its sensitivity to each coordinate, and the margin that training left it."""
        knobs, kind, network = state.knobs, self.rows.kinds[index], self.rows.networks[index]
        *hidden, (matrix, bias) = parameters = state.parameters.networks[index]
        scale = float(knobs.scale) if kind == PROBABILITY else 1.0
        level = float(state.parameters.floor) if kind == STEPS else 0.0
        stage = STAGE * knobs.margin if kind == STEPS else 0.0
        certificate = Network(network.graph([*hidden, (matrix * scale, bias * scale + level)]))
        reach = tail_reach(8 - LOWEST * scale)  # far below V
        room = -np.expm1(-scale * knobs.margin) if kind == PROBABILITY else knobs.margin - stage
        return (
            Row(kind, certificate, level, float(stage), reach),
            network.sensitivity(parameters),
            float(room),
        )

    def _round(
        self, parameters: Parameters, adam: Any, hard: tuple, knobs: Knobs, drawn: tuple[Examples, ...]
    ) -> tuple:
        def loss(parameters: Parameters, hard: tuple, drawn: tuple[Examples, ...]) -> tuple:
            rows = (self.rows.loss(i, parameters, knobs, hard[i], drawn[i]) for i in range(len(hard)))
            losses, worst, harder = zip(*rows, strict=True)
            return sum(losses), (harder, jnp.stack(losses), jnp.stack(worst))

        def update(carry: tuple, data: tuple) -> tuple:
            (parameters, adam, hard), (drawn, pace) = carry, data
            gradient, (hard, losses, worst) = jax.grad(loss, has_aux=True)(parameters, hard, drawn)
            rates = Parameters(*(pace * rate for rate in (knobs.policy_rate, knobs.rate, knobs.rate)))
            return (*optimiser.descend(parameters, gradient, adam, rates), hard), (losses, worst)

        pace = np.interp(np.linspace(0, 1, UPDATES), [0, 0.1, 0.4, 0.9, 1], [0.1, 1, 1, 0.05, 0.02])
        return jax.lax.scan(update, (parameters, adam, hard), (drawn, pace.astype(np.float32)))
