"""Learn a policy by differentiating rollouts through `step`.

The loss of a rollout is the sum over its steps of log(1 + distance to the heart of the target), plus a price
for coming near failure. The horizon grows until episodes finish; a run that stalls starts afresh.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.driver import Status
from martlet.kernel.rounding import Array
from martlet.learning import optimiser
from martlet.learning.networks import Mlp
from martlet.learning.scene import Scene
from martlet.learning.teacher import Teacher, can_teach, effort_at
from martlet.learning.trials import Trial, try_out
from martlet.model.evaluator import Weights
from martlet.model.policy import Policy
from martlet.simulation.rollouts import SLOTS, Rollouts, closed_loop

BATCH = 64
UPDATES = 40  # per round
FIRST_HORIZON, LAST_HORIZON = 24, 768
NOISE_STEPS = 256  # drawn per round, and reused from shifted places
SHOVE = (
    1.0  # rollouts are pushed about by up to this share of each step, so that the policy learns to recover
)


class Knobs(NamedTuple):
    horizon: int = FIRST_HORIZON
    rate: float = 1e-2
    decay: float = 1.0  # of the weights: a smooth policy takes far fewer cells to prove
    price: float = 5.0  # of a step at the edge of failure
    berth: float = 0.1  # the clearance below which that price sets in
    roaming: float = 0.0  # the share of rollouts that start anywhere
    blur: float = 0.0  # 0 takes the log of the distance; more gives far states more weight
    effort: Array | None = None  # from a teacher: it replaces the distance, except near the target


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


def policy_network(scene: Scene) -> Mlp:
    def spread(seen: Array) -> tuple[Array, Array]:
        usable = np.where(np.isfinite(seen), seen, np.median(np.nan_to_num(seen, posinf=0, neginf=0), axis=0))
        low, high = np.quantile(usable, [0.005, 0.995], axis=0)
        return (high + low) / 2, (high - low) / 2

    (centre, near), (_, far) = spread(scene.seen_near), spread(scene.seen_far)
    return Mlp(centre, np.where(far > 1e-30, far, 1.0), near * 2, scene.system.actions)


class ThroughDynamics:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.network = scene, policy_network(scene)
        self.rollouts = Rollouts(scene.problem, self.network.shape)
        self._train = jax.jit(self._round)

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
            "learning the policy", f"attempt {state.attempt + 1}, {1 - state.best.missed:.1%} succeed"
        )

    def step(self, state: Learning) -> Learning:
        rng, knobs = self.scene.rng("policy", state.attempt, state.rounds), state.knobs
        if state.taught and not state.rounds:
            return self._lesson(state, rng)
        data = self._starts(rng, knobs), self._noise(rng), rng.integers(NOISE_STEPS, size=UPDATES)
        rate, decay = np.array([knobs.rate, knobs.decay], np.float32)
        numbers = jax.tree.map(np.asarray, knobs._replace(rate=rate, decay=decay))
        out = self._train(state.parameters, state.optimiser, numbers, *data)
        parameters, adam, loss = jax.tree.map(np.asarray, out)
        trial = self.try_out(parameters, knobs.horizon, rng)
        stalled = not loss < 0.97 * state.lowest
        state = replace(
            state,
            parameters=parameters,
            optimiser=adam,
            best=trial if trial.faults <= state.best.faults else state.best,
            rounds=state.rounds + 1,
            lowest=min(state.lowest, float(loss)),
        )
        return self._adapt(state, trial, stalled)

    def policy(self, parameters: Weights) -> Policy:
        system = self.scene.system
        return Policy(self.network.graph(parameters)).fitted(system.observation_size, system.actions)

    def paths(self, trial: Trial) -> list[Array]:
        """Some episodes of a policy."""
        weights, rng = self.network.weights(trial.parameters), self.scene.rng("paths")
        batch = self.rollouts.run(
            weights, self.scene.starts[:SLOTS], int(3 * trial.steps) + 50, rng, keep=SLOTS
        )
        return list(batch.paths.values())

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

    def _adapt(self, state: Learning, trial: Trial, stalled: bool) -> Learning:
        knobs = state.knobs
        # Where a teacher can take over, the first attempt gives up early.
        longest = 192 if state.attempt == 0 and trial.missed > 0.9 and can_teach(self.scene) else LAST_HORIZON
        short = knobs.horizon < min(1.2 * trial.steps + 10 * self.scene.holding, longest)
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

    def _starts(self, rng: np.random.Generator, knobs: Knobs) -> Array:
        scene, shape = self.scene, (UPDATES, BATCH)
        states = scene.system.states
        x = rng.choice(scene.starts, shape)
        x = x + 0.05 * scene.half * rng.standard_normal(x.shape) * (rng.random((*shape, 1)) < 0.5)
        anywhere = rng.uniform(states.low, states.high, x.shape)
        x = np.where(rng.random((*shape, 1)) < knobs.roaming, anywhere, x)
        return np.clip(x, states.low, states.high)

    def _noise(self, rng: np.random.Generator) -> Array:
        """Real noise for most rollouts. The rest get its extremes, held for long if nothing may ever fail."""
        scene = self.scene
        z, harsh = scene.noise.standard(rng, NOISE_STEPS, BATCH), BATCH // (2 if scene.surely else 4)
        for column in range(harsh):
            hold = 4 ** int(rng.integers(4)) if scene.surely else 1
            z[:, column] = np.repeat(scene.corners(rng, NOISE_STEPS // hold), hold, axis=0)
        shoves = rng.uniform(-1, 1, (NOISE_STEPS, BATCH, len(scene.half))) * rng.uniform(0, SHOVE, (BATCH, 1))
        return np.concatenate([scene.noise.centre + scene.noise.scale * z, shoves], axis=2)

    def _advance(
        self, parameters: Weights, x: jax.Array, w: jax.Array, knobs: Knobs
    ) -> tuple[tuple, jax.Array]:
        """One step of each rollout, its loss, and how deep in the target it ends."""
        scene = self.scene
        w, shove = jnp.split(w, [scene.system.noise_size], axis=1)
        _, raw = closed_loop(scene.system, self.network.shape, self.network.weights(parameters), x, w)
        after = scene.tame(raw, x)
        after += shove * jax.lax.stop_gradient(jnp.abs(after - x))
        depth = scene.depth(after)
        away = jax.nn.relu((0.9 if scene.holding else 0.7) - depth)
        loss = jnp.log1p(away) * (1 + knobs.blur * jnp.log1p(away))
        if knobs.effort is not None:
            loss = 3 * effort_at(scene, knobs.effort, after) + 0.3 * jnp.minimum(away, 1.0)
        danger = jax.nn.relu(1 - scene.clearance(after) / knobs.berth)
        loss += knobs.price * jnp.where(danger < 1, danger**2, 1 + 2 * jnp.log(jnp.maximum(danger, 1)))
        return (after, loss), depth

    def _gradient(
        self, parameters: Weights, x: jax.Array, noise: jax.Array, shift: jax.Array, knobs: Knobs
    ) -> tuple:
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
            _, vjp, _ = jax.vjp(
                lambda parameters, x: advance(parameters, x, t), parameters, path[t], has_aux=True
            )
            change, pull = vjp((pull, living[t]))
            # An unstable rollout's gradient explodes. No rollout may pull much harder than the typical one.
            pull = jnp.where(jnp.isfinite(pull), pull, 0.0)
            size = jnp.linalg.norm(pull * scene.half, axis=1, keepdims=True) + 1e-20
            typical = jnp.exp((jnp.log1p(size[:, 0]) * living[t]).sum() / (living[t].sum() + 1e-6))
            pull *= jnp.minimum(1.0, jnp.minimum(10 * typical, 1e6) / size)
            return pull, jax.tree.map(lambda a, b: a + jnp.where(jnp.isfinite(b), b, 0.0), gradient, change)

        zero = jax.tree.map(jnp.zeros_like, (x, parameters))
        return jax.lax.fori_loop(0, length, backward, zero)[1], total

    def _round(
        self, parameters: Weights, adam: Any, knobs: Knobs, starts: Array, noise: jax.Array, shifts: Array
    ) -> tuple:
        def update(carry: tuple, data: tuple) -> tuple:
            parameters, adam = carry
            gradient, loss = self._gradient(parameters, data[0], noise, data[1], knobs)
            parameters, adam = optimiser.descend(parameters, gradient, adam, knobs.rate)
            return (jax.tree.map(lambda p: p * (1 - knobs.decay * knobs.rate), parameters), adam), loss

        loss: jax.Array
        (parameters, adam), loss = jax.lax.scan(update, (parameters, adam), (starts, shifts))
        return parameters, adam, loss[UPDATES // 2 :].mean()
