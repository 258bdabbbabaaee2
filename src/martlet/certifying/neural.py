"""Train certificate networks, together with the policy, until sampled states satisfy their rows.

Every network n is in the same units: D is where n < 0, the states that must lie in D have n <= -1, and each
step must gain a margin, which is the room left for the kernel's own looseness.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.kernel.certificates import Network
from martlet.kernel.inequality import PROBABILITY, STAY, STEPS, Row
from martlet.kernel.noise import MAX_REACH
from martlet.kernel.rounding import Array
from martlet.learning import optimiser
from martlet.learning.networks import Mlp
from martlet.learning.scene import Scene
from martlet.learning.through_dynamics import Trial
from martlet.model.evaluator import Weights
from martlet.simulation.episodes import SUCCESS
from martlet.simulation.rollouts import Rollouts, closed_loop

E = lambda k, v: type(v)(os.environ.get(k, v))
UPDATES = 200  # per round
FRESH, HARD, ANCHORS = E("FRESH", 192), E("HARD", 64), 64  # states per update
DRAWS = 6  # of the noise, per state
POOL = 4096


class Knobs(NamedTuple):
    margin: float  # per step
    scale: float  # log V = scale n, in the probability row
    pad: float = 0.005  # of clearance, below which a state counts as failing
    rate: float = E("RATE", 1e-2)
    policy_rate: float = E("PRATE", 3e-4)


class Parameters(NamedTuple):
    policy: Weights
    networks: tuple[Weights, ...]  # one per row
    floor: Any  # V = n + floor, in the steps row


class Samples(NamedTuple):
    """One update's worth for one row."""

    fresh: Any
    jitter: Any
    anchors: Any
    noise: Any  # (draw, state, coordinate)
    log_weight: Any  # (draw, state)


@dataclass(frozen=True)
class Training:
    knobs: Knobs
    parameters: Parameters
    optimiser: Any
    hard: tuple[Array, ...]  # per row: the worst states of the last update
    counterexamples: tuple[Array, ...]
    anchors: Array  # initial states that the kernel found too high
    attempt: int
    limit: int  # on the steps of the rollouts that show where the policy goes
    rounds: int = 0
    fits: bool = False  # whether the samples hold well enough to ask the kernel
    lowest: float = np.inf  # loss, since the knobs last changed
    stalls: int = 0
    trained: Knobs = Knobs(0, 0)


def _put(items: tuple[Array, ...], index: int, item: Array) -> tuple[Array, ...]:
    return (*items[:index], item, *items[index + 1 :])


class CertificateLearner:
    def __init__(self, scene: Scene, policy: Mlp, rollouts: Rollouts) -> None:
        self.scene, self.policy, self._rollouts = scene, policy, rollouts
        self.kinds = (STAY, STEPS) if scene.holding else (STEPS,) if scene.surely else (PROBABILITY,)
        act = E("ACT", "tanh")
        whole = Mlp(scene.goal_centre, scene.half, scene.goal_half * 2, activation=act)
        core = Mlp(scene.goal_centre, scene.goal_half, scene.goal_half, activation=act)
        self.networks = [core if kind == STAY else whole for kind in self.kinds]
        self._train = jax.jit(self._round)

    def init(self, trial: Trial, allowed: float, attempt: int) -> Training:
        """Start from a policy. `allowed` is the failure probability to prove."""
        scene, rng = self.scene, self.scene.rng("certificate", attempt)
        knobs = Knobs(margin=E("MARGIN", 0.3) / (trial.steps + 4), scale=0.0 if scene.surely else -np.log(allowed))
        parameters = Parameters(trial.parameters, tuple(net.fresh(rng) for net in self.networks), np.float32(2.0))
        hard, none = (tuple(scene.goals[:count] for _ in self.kinds) for count in (HARD, 0))
        return Training(knobs, parameters, optimiser.start(parameters), hard, none, none[0], attempt, int(3 * trial.steps) + 50)

    def exhausted(self, state: Training) -> bool:
        return state.rounds >= E("ROUNDS", 30) * (1 + state.attempt)

    def step(self, state: Training) -> Training:
        """One round."""
        scene, knobs = self.scene, state.knobs
        rng = scene.rng("certificate", state.attempt, state.rounds)
        weights, linger = self.policy.weights(state.parameters.policy), state.limit * scene.holding
        batch = self._rollouts.run(weights, rng.choice(scene.starts, 256), state.limit, rng, 256, linger)
        visited = np.nan_to_num(np.concatenate([path[: state.limit // 3] for path in batch.paths.values()]))
        settled = batch.ends[batch.tally.outcome == SUCCESS]
        settled = settled if len(settled) else scene.goals[:1]
        starts = np.concatenate([scene.starts, np.resize(state.anchors, (512 * bool(len(state.anchors)), len(scene.half)))])
        starts = np.column_stack([starts, np.full(len(starts), -1.0)])
        if state.rounds < E("GUIDE", 2):
            won = [path[: state.limit // 3] for i, path in batch.paths.items() if batch.tally.outcome[i] == SUCCESS]
            guides = [np.column_stack([path, -1 - E("GS", 3.0) * knobs.margin * np.arange(len(path))]) for path in won]
            if guides and not scene.holding:
                starts = np.concatenate([starts, rng.choice(np.concatenate(guides), 2 * len(starts))])
        if state.rounds < E("FROZEN", 3):
            knobs = knobs._replace(policy_rate=0.0)
        samples = tuple(
            self._samples(kind, *((settled, np.column_stack([settled, np.full(len(settled), -1.0)])) if kind == STAY else (visited, starts)), found, rng)
            for kind, found in zip(self.kinds, state.counterexamples, strict=True)
        )
        out = self._train(state.parameters, state.optimiser, state.hard, Knobs(*np.array(knobs, np.float32)), samples)
        (parameters, adam, hard), (losses, worst) = jax.tree.map(np.asarray, out)
        loss, recent = float(losses[-UPDATES // 4 :].sum(axis=1).mean()), worst[-UPDATES // 8 :]
        if E("DEBUG", ""): print("  cert", state.rounds, np.round(knobs, 4).tolist(), losses[-50:].mean(0).round(4), np.median(recent, 0).round(2), recent.max(0).round(2), parameters.floor, np.bincount(batch.tally.outcome, minlength=4)[1:])
        fits = bool((recent > 1).any(axis=1).mean() <= 0.3)
        knobs = state.knobs
        stalls, lowest = (0, loss) if loss < 0.8 * state.lowest else (state.stalls + 1, state.lowest)
        if stalls >= 2:
            stalls, lowest = 0, np.inf
            knobs = knobs._replace(margin=knobs.margin * E("MD", 0.7), pad=knobs.pad * 0.8, rate=knobs.rate * 0.7, policy_rate=knobs.policy_rate * 0.7)
        return replace(
            state, knobs=knobs, parameters=parameters, optimiser=adam, hard=hard, rounds=state.rounds + 1, fits=fits, stalls=stalls, lowest=lowest, trained=state.knobs
        )

    def confront(self, state: Training, row: int, found: Array) -> Training:
        """Take in states at which the kernel could not close a row, and go on more gently."""
        found = found[:: len(found) // 512 + 1]
        kept = np.concatenate([found, state.counterexamples[row]])[:1024]
        knobs = state.knobs._replace(rate=state.knobs.rate * 0.8, policy_rate=state.knobs.policy_rate * 0.6)
        hard = np.resize(found, state.hard[row].shape)
        return replace(state, knobs=knobs, counterexamples=_put(state.counterexamples, row, kept), hard=_put(state.hard, row, hard))

    def anchor(self, state: Training, start: Array) -> Training:
        return replace(state, anchors=np.concatenate([state.anchors, start[None]]))

    def candidate(self, state: Training, index: int) -> tuple[Row, Array, float]:
        """A row for the kernel, its sensitivity to each coordinate, and the margin that training left it."""
        knobs, kind, network = state.trained, self.kinds[index], self.networks[index]
        *hidden, (matrix, bias) = parameters = state.parameters.networks[index]
        scale = knobs.scale if kind == PROBABILITY else 1.0
        level = float(state.parameters.floor) if kind == STEPS else 0.0
        stage = 0.5 * knobs.margin if kind == STEPS else 0.0
        certificate = Network(network.graph([*hidden, (matrix * scale, bias * scale + level)]))
        # The Gaussian tails must weigh less than the smallest V, which is below exp(-scale).
        reach = min(int(np.sqrt(2 * (4.5 * knobs.scale + 8))) + 1, MAX_REACH) if kind == PROBABILITY else 6
        room = -np.expm1(-scale * knobs.margin) if kind == PROBABILITY else self._margin(kind, knobs) - stage
        return Row(kind, certificate, level, float(stage), reach), network.sensitivity(parameters), float(room)

    def _margin(self, kind: str, knobs: Knobs) -> Any:
        return knobs.margin * (E("STAYM", 1.0) if kind == STAY else 1)

    def _samples(self, kind: str, visited: Array, anchors: Array, counterexamples: Array, rng: np.random.Generator) -> Samples:
        scene, states = self.scene, self.scene.system.states
        centre, half = (scene.goal_centre, 1.1 * scene.goal_half) if kind == STAY else (scene.centre, scene.half)

        def jitter(count: int, smallest: float, largest: float) -> Array:
            size = 10 ** rng.uniform(smallest, largest, (count, 1))
            return half * size * rng.standard_normal((count, len(half)))

        def uniform(centre: Array, half: Array) -> Array:
            return centre + half * rng.uniform(-1.02, 1.02, (POOL, len(half)))

        pools = [uniform(centre, half), uniform(centre, half)]
        pools += [rng.choice(visited, POOL) + jitter(POOL, -2.5, -0.5) for _ in range(2)]
        if kind != STAY:
            pools += [uniform(scene.goal_centre, np.minimum(2 * scene.goal_half, scene.half))[: POOL // 2]]
        if len(counterexamples):
            pools += [(rng.choice(counterexamples, POOL) + jitter(POOL, -4, -1.5))[: POOL // 2]]
        pool = np.clip(np.concatenate(pools), states.low, states.high)
        noise, log_weight = self._quadrature(rng)
        at = rng.integers(POOL, size=(UPDATES, FRESH + HARD))
        parts = rng.choice(pool, (UPDATES, FRESH)), rng.choice(jitter(POOL, -3, -1), (UPDATES, HARD)) * (np.arange(HARD) >= HARD * E("KEEP", 0.125))[:, None], rng.choice(anchors, (UPDATES, ANCHORS))
        draws = (array[:, at].swapaxes(0, 1) for array in (noise, log_weight))
        return Samples(*parts, *draws)

    def _quadrature(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Mirrored pairs of draws with weights. The last pair probes the extremes, which the kernel will see."""
        noise = self.scene.noise
        z = noise.standard(rng, DRAWS // 2, POOL)
        widths = np.linspace(1, 2.5, DRAWS // 2)[:, None, None]
        z = z * np.where(noise.gaussian, widths, 1.0)
        squares, count = (z[..., noise.gaussian] ** 2).sum(axis=-1), noise.gaussian.sum()
        log_weight = -np.log(sum(np.exp(squares / 2 * (1 - w**-2)) / w**count for w in widths.ravel()))
        corners = self.scene.corners(rng, 6.0, POOL)
        if self.scene.surely or not count:
            z[-1], log_weight[-1] = corners, np.log(E("CW", 0.003)) + log_weight[0]
        else:
            z[-1] = np.where(noise.gaussian, z[-1], corners)
        log_weight -= np.log(2 * np.exp(log_weight).sum(axis=0))
        return noise.centre + noise.scale * np.concatenate([z, -z]), np.concatenate([log_weight] * 2)

    def _violations(self, row: int, parameters: Parameters, knobs: Knobs, x: jax.Array, samples: Samples) -> tuple:
        """By how much each state falls short of its margin, and each anchor of n = -1."""
        scene, kind, count = self.scene, self.kinds[row], len(x)
        margin = self._margin(kind, knobs)
        before, noise = jnp.tile(x, (DRAWS, 1)), samples.noise.reshape(DRAWS * count, -1)
        if not scene.noisy_sensor:
            u = closed_loop(scene.system, self.policy.shape, self.policy.weights(parameters.policy), x, noise[:count])[0]
            raw = scene.system.advance(before, jnp.tile(u, (DRAWS, 1)), noise)
        else:
            _, raw = closed_loop(scene.system, self.policy.shape, self.policy.weights(parameters.policy), before, noise)
        after = scene.tame(raw, before)
        every = jnp.concatenate([x, after, samples.anchors[:, :-1]])

        def parts(values: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
            return values[:count], values[count:-ANCHORS].reshape(DRAWS, count), values[-ANCHORS:]

        own, later, anchored = parts(self.networks[row](parameters.networks[row], every)[:, 0])
        depth, clearance = scene.depth(every), scene.clearance(every)
        if kind == STAY:
            clearance, goal = jnp.minimum(clearance, depth), jnp.zeros(len(every), bool)
        elif scene.holding:
            core = self.networks[0](*jax.lax.stop_gradient((parameters.networks[0], every)))[:, 0]
            goal = (depth > 0.02) & (core < -0.2)
        else:
            goal = depth > 20 * knobs.pad
        (in_goal, arrived, anchor_in_goal), (clear, room, _) = parts(goal), parts(clearance)
        room = jnp.where(jnp.isfinite(raw).all(axis=1).reshape(DRAWS, count), room, -1.0)
        failing = room < knobs.pad
        leave = margin - own  # the other way to satisfy a row: take the state out of D
        push = jnp.minimum(knobs.pad - room, 1.0)
        push -= jax.lax.stop_gradient(push)  # adds nothing, but steers the policy away from failure

        if kind == PROBABILITY:
            value = jnp.where(failing, push, jnp.where(arrived, jnp.minimum(later, own - 2 * margin - 1) if E("DROP", 0) else -1e3, jnp.minimum(later, 0)))
            short = jax.nn.logsumexp(knobs.scale * value + samples.log_weight, axis=0) / knobs.scale + leave
        else:
            later = jnp.where(arrived, -parameters.floor, jnp.maximum(later, -parameters.floor)) if kind == STEPS else later
            short = later.max(axis=0) + margin
            if kind == STEPS:
                short = jnp.maximum(short, (jnp.exp(samples.log_weight) * later).sum(axis=0) + leave)
            short = jnp.where(failing.any(axis=0), leave + (push * failing).sum(axis=0), jnp.minimum(short, leave))
        exempt = in_goal | (clear < -10 * knobs.pad)
        return jnp.where(exempt, -1.0, short) / margin, jnp.where(anchor_in_goal, -1.0, anchored - samples.anchors[:, -1] + 2 * margin) / margin, own

    def _round(self, parameters: Parameters, adam: Any, hard: tuple, knobs: Knobs, samples: tuple[Samples, ...]) -> tuple:
        states = self.scene.system.states

        def loss(parameters: Parameters, hard: tuple, samples: tuple[Samples, ...]) -> tuple:
            losses, worst, harder = [], [], []
            for row, (old, new) in enumerate(zip(hard, samples, strict=True)):
                x = jnp.concatenate([new.fresh, jnp.clip(old + new.jitter, states.low, states.high)])
                short, high, own = self._violations(row, parameters, knobs, x, new)
                losses.append(jax.nn.relu(short).mean() + E("AW", 0.5) * (jax.nn.relu(high).mean() + E("AM", 0.1) * jax.nn.relu(high.max())))
                losses[-1] += (E("SHRINK", 0.0) * jax.nn.relu(0.3 - own[:FRESH]).mean() + 0.1 * jax.nn.relu(-3.5 - own).mean()) / knobs.margin
                top, at = jax.lax.top_k(jax.lax.stop_gradient(short), HARD // 2)
                worst.append(jnp.maximum(top[0], high.max() / 2))
                harder.append(jnp.tile(x[at], (2, 1)))
            tightness = E("FW", 1e-4) * jax.nn.relu(parameters.floor - 1.5) / knobs.margin
            return sum(losses) + tightness, (tuple(harder), jnp.stack(losses), jnp.stack(worst))

        def update(carry: tuple, data: tuple) -> tuple:
            (parameters, adam, hard), (samples, pace) = carry, data
            gradient, (hard, losses, worst) = jax.grad(loss, has_aux=True)(parameters, hard, samples)
            rates = Parameters(pace * knobs.policy_rate, pace * knobs.rate, pace * knobs.rate)
            return (*optimiser.descend(parameters, gradient, adam, rates), hard), (losses, worst)

        pace = np.interp(np.linspace(0, 1, UPDATES), [0, 0.1, 0.4, 0.9, 1], [0.1, 1, 1, 0.05, 0.02])
        return jax.lax.scan(update, (parameters, adam, hard), (samples, pace.astype(np.float32)))
