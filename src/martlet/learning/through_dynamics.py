"""Learn a policy by differentiating rollouts through `step`.

The loss of a rollout is the sum over its steps of log(1 + distance to the heart of the target), plus a price
for coming near failure. The horizon grows until episodes finish; a run that stalls starts afresh.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.driver import Status
from martlet.kernel.rounding import Array
from martlet.learning import optimiser
from martlet.learning.networks import Mlp
from martlet.learning.scene import Scene
from martlet.model.evaluator import Weights
from martlet.simulation.episodes import FAILURE, SUCCESS
from martlet.simulation.rollouts import SLOTS, Rollouts, closed_loop

BATCH = 64
UPDATES = 40  # per round
FIRST_HORIZON, LAST_HORIZON = 24, 768
NOISE_STEPS = 256  # drawn per round, and reused from shifted places
DEBUG = os.environ.get("DEBUG")


class Knobs(NamedTuple):
    horizon: int = FIRST_HORIZON
    rate: float = 1e-2
    price: float = 5.0  # of a step at the edge of failure
    berth: float = 0.1  # the clearance below which that price sets in
    roaming: float = 0.0  # the share of rollouts that start anywhere
    blur: float = 0.0  # 0 measures distance in the target's widths, 1 in the states'


class Trial(NamedTuple):
    """How a policy did on real episodes."""

    parameters: Weights
    failed: float = 1.0
    unfinished: float = 0.0
    steps: float = 1.0  # that the slow successes take

    @property
    def missed(self) -> float:
        return self.failed + self.unfinished


@dataclass(frozen=True)
class Learning:
    attempt: int
    knobs: Knobs
    parameters: Weights
    optimiser: Any
    best: Trial
    rounds: int = 0
    lowest: float = np.inf  # loss, since the knobs last changed
    stalls: int = 0
    changes: int = 0
    good_rounds: int = 0
    finished: bool = False


def policy_network(scene: Scene) -> Mlp:
    def spread(seen: Array) -> tuple[Array, Array]:
        usable = np.where(np.isfinite(seen), seen, np.median(np.nan_to_num(seen, posinf=0, neginf=0), axis=0))
        low, high = np.quantile(usable, [0.005, 0.995], axis=0)
        return (high + low) / 2, (high - low) / 2

    (centre, near), (_, far) = spread(scene.seen_near), spread(scene.seen_far)
    return Mlp(centre, np.where(far > 1e-30, far, 1.0), near * 2, scene.system.actions, os.environ.get("PACT", "tanh"))


class ThroughDynamics:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.network = scene, policy_network(scene)
        self.rollouts = Rollouts(scene.problem, self.network.shape)
        self._train = jax.jit(self._round)

    def init(self, attempt: int = 0) -> Learning:
        rng = self.scene.rng("policy", attempt)
        parameters = self.network.fresh(rng, 0.1 if attempt % 2 == 0 else 1.0)
        knobs = Knobs()
        if attempt:
            knobs = Knobs(
                horizon=FIRST_HORIZON * 2 ** int(rng.integers(4)),
                rate=10 ** rng.uniform(-2.5, -1.8),
                price=10 ** rng.uniform(0, 1.5),
                berth=10 ** rng.uniform(-1.5, -0.6),
                roaming=rng.choice([0.0, 0.5]),
                blur=rng.uniform(),
            )
        return Learning(attempt, knobs, parameters, optimiser.start(parameters), Trial(parameters))

    def done(self, state: Learning) -> bool:
        return state.finished

    def status(self, state: Learning) -> Status:
        return Status("learning the policy", f"attempt {state.attempt + 1}, {1 - state.best.missed:.1%} succeed")

    def step(self, state: Learning) -> Learning:
        rng, knobs = self.scene.rng("policy", state.attempt, state.rounds), state.knobs
        data = self._starts(rng, knobs), self._noise(rng), rng.integers(NOISE_STEPS, size=UPDATES)
        numbers = Knobs(np.int32(knobs.horizon), *np.array(knobs[1:], np.float32))
        out = self._train(state.parameters, state.optimiser, numbers, *data)
        parameters, adam, loss = jax.tree.map(np.asarray, out)
        trial = self.trial(parameters, rng, max(4 * knobs.horizon, 200))
        if DEBUG: print("  policy", state.attempt, state.rounds, np.round(knobs, 3).tolist(), round(float(loss), 3), np.round(trial[1:], 3))
        state = replace(
            state,
            parameters=parameters,
            optimiser=adam,
            best=trial if trial.missed <= state.best.missed else state.best,
            rounds=state.rounds + 1,
            lowest=min(state.lowest, float(loss)),
            stalls=0 if loss < 0.97 * state.lowest else state.stalls + 1,
        )
        return self._adapt(state, trial)

    def _adapt(self, state: Learning, trial: Trial) -> Learning:
        knobs = state.knobs
        if trial.missed <= (1 - self.scene.problem.probability) / 4:
            if state.good_rounds and (state.stalls or state.good_rounds >= 3):
                return replace(state, finished=True)
            return replace(state, good_rounds=state.good_rounds + 1, knobs=knobs._replace(rate=knobs.rate * 0.7))
        if state.stalls < 1:
            return state
        if state.changes >= 7:
            return replace(state, finished=True)
        if trial.failed > trial.unfinished and knobs.horizon >= trial.steps and trial.missed < 1:
            knobs = knobs._replace(price=knobs.price * 3, rate=knobs.rate * 0.8)
        elif knobs.horizon < LAST_HORIZON:
            knobs = knobs._replace(horizon=knobs.horizon * 2, rate=knobs.rate * 0.8)
        else:
            return replace(state, finished=True)
        return replace(state, knobs=knobs, lowest=np.inf, stalls=0, changes=state.changes + 1)

    def trial(self, parameters: Weights, rng: np.random.Generator, limit: int) -> Trial:
        starts = rng.choice(self.scene.starts, SLOTS)
        weights = self.network.weights(parameters)
        tally = self.rollouts.run(weights, starts, limit, rng).tally
        times = tally.steps[tally.outcome == SUCCESS]
        if self.scene.holding:
            tally = self.rollouts.run(weights, starts, limit, rng, linger=limit).tally
        won, failed = tally.outcome == SUCCESS, float(np.mean(tally.outcome == FAILURE))
        steps = max(float(np.quantile(times, 0.99)), 1.0) if len(times) else 1.0
        return Trial(parameters, failed, float(np.mean(~won & (tally.outcome != FAILURE))), steps)

    def _starts(self, rng: np.random.Generator, knobs: Knobs) -> Array:
        scene, shape = self.scene, (UPDATES, BATCH)
        states = scene.system.states
        x = rng.choice(scene.starts, shape)
        x = x + 0.02 * scene.half * rng.standard_normal(x.shape) * (rng.random((*shape, 1)) < 0.5)
        anywhere = rng.uniform(states.low, states.high, x.shape)
        x = np.where(rng.random((*shape, 1)) < knobs.roaming, anywhere, x)
        return np.clip(x, states.low, states.high)

    def _noise(self, rng: np.random.Generator) -> Array:
        """Real noise for most rollouts. The rest get its extremes, held for long if nothing may ever fail."""
        scene = self.scene
        z, harsh = scene.noise.standard(rng, NOISE_STEPS, BATCH), BATCH // (2 if scene.surely else 4)
        for column in range(harsh):
            hold = 4 ** int(rng.integers(4)) if scene.surely else 1
            z[:, column] = np.repeat(scene.corners(rng, 2.0, NOISE_STEPS // hold), hold, axis=0)
        return scene.noise.centre + scene.noise.scale * z

    def _advance(self, parameters: Weights, x: jax.Array, w: jax.Array, knobs: Knobs) -> tuple[tuple, jax.Array]:
        """One step of each rollout, its loss, and how deep in the target it ends."""
        scene = self.scene
        _, raw = closed_loop(scene.system, self.network.shape, self.network.weights(parameters), x, w)
        after = scene.tame(raw, x)
        depth = scene.depth(after)
        away = jax.nn.relu((0.9 if scene.holding else 0.7) - depth)
        loss = jnp.log1p(away) * (1 + knobs.blur * jnp.log1p(away))
        danger = jax.nn.relu(1 - scene.clearance(after) / knobs.berth)
        loss += knobs.price * jnp.where(danger < 1, danger**2, 2 * danger - 1)
        return (after, loss), depth

    def _gradient(self, parameters: Weights, x: jax.Array, noise: jax.Array, shift: jax.Array, knobs: Knobs) -> tuple:
        """Backpropagation through time, written out so that one compiled loop serves every horizon."""
        scene = self.scene

        def advance(parameters: Weights, x: jax.Array, t: jax.Array) -> tuple[tuple, jax.Array]:
            return self._advance(parameters, x, noise[(t + shift) % NOISE_STEPS], knobs)

        def forward(carry: tuple) -> tuple:
            t, x, alive, path, living, total = carry
            (after, loss), depth = advance(parameters, x, t)
            path, living = path.at[t].set(x), living.at[t].set(alive)
            still = alive if scene.holding else alive * (depth < 0.4)
            return t + 1, after, still, path, living, total + (loss * alive).mean()

        path, living = jnp.zeros((LAST_HORIZON, *x.shape)), jnp.zeros((LAST_HORIZON, BATCH))
        length, _, _, path, living, total = jax.lax.while_loop(
            lambda carry: (carry[0] < knobs.horizon) & carry[2].any(),
            forward,
            (0, x, jnp.ones(BATCH), path, living, 0.0),
        )

        def backward(i: jax.Array, carry: tuple) -> tuple:
            (pull, gradient), t = carry, length - 1 - i
            _, vjp, _ = jax.vjp(lambda parameters, x: advance(parameters, x, t), parameters, path[t], has_aux=True)
            change, pull = vjp((pull, living[t]))
            # An unstable rollout's gradient explodes. No rollout may pull much harder than the typical one.
            pull = jnp.where(jnp.isfinite(pull), pull, 0.0)
            size = jnp.linalg.norm(pull * scene.half, axis=1, keepdims=True) + 1e-20
            typical = jnp.exp((jnp.log1p(size[:, 0]) * living[t]).sum() / (living[t].sum() + 1e-6))
            pull *= jnp.minimum(1.0, jnp.minimum(10 * typical, 1e6) / size)
            return pull, jax.tree.map(lambda a, b: a + jnp.where(jnp.isfinite(b), b, 0.0), gradient, change)

        zero = jax.tree.map(jnp.zeros_like, (x, parameters))
        return jax.lax.fori_loop(0, length, backward, zero)[1], total

    def _round(self, parameters: Weights, adam: Any, knobs: Knobs, starts: Array, noise: jax.Array, shifts: Array) -> tuple:
        def update(carry: tuple, data: tuple) -> tuple:
            parameters, adam = carry
            gradient, loss = self._gradient(parameters, data[0], noise, data[1], knobs)
            parameters, adam = optimiser.descend(parameters, gradient, adam, knobs.rate)
            return (jax.tree.map(lambda p: p * (1 - 0.05 * knobs.rate), parameters), adam), loss

        (parameters, adam), loss = jax.lax.scan(update, (parameters, adam), (starts, shifts))
        return parameters, adam, loss[UPDATES // 2 :].mean()
