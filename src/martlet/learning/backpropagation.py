"""Gradient descent on rollouts through `step`.

The loss of a rollout is the sum over its steps of log(1 + distance to the heart of the target), plus a price
for coming near failure. For Safety, the distance is how much nearer to failure it is than the middle of the
states. To make a policy cheaper, its cost takes over from the distance.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.kernel.rounding import Array
from martlet.learning import optimiser
from martlet.learning.networks import Network
from martlet.learning.scene import Scene
from martlet.learning.teacher import effort_at
from martlet.model.evaluator import Weights
from martlet.simulation.rollouts import closed_loop

BATCH = 64
UPDATES = 40  # per round
FIRST_HORIZON, LAST_HORIZON = 24, 768
NOISE_STEPS = 256  # drawn per round, and reused from shifted places


class Knobs(NamedTuple):
    horizon: int = FIRST_HORIZON
    rate: float = 1e-2
    decay: float = 1.0  # of the weights: a smooth policy takes far fewer cells to prove
    price: float = 5.0  # of a step at the edge of failure
    berth: float = 0.1  # the clearance below which that price sets in
    roaming: float = 0.0  # the share of rollouts that start anywhere
    blur: float = 0.0  # 0 takes the log of the distance; more gives far states more weight
    effort: Array | None = None  # from a teacher: it replaces the distance, except near the target
    shove: float = 1.0  # rollouts are pushed about by up to this share of each step, to teach recovery
    haste: float = 1.0  # the weight of the distance
    thrift: float = 0.0  # and of the cost


class Backpropagation:
    def __init__(self, scene: Scene, network: Network) -> None:
        self.scene, self.network = scene, network
        self._train = jax.jit(self._round)

    def train(
        self, parameters: Weights, adam: Any, knobs: Knobs, rng: np.random.Generator
    ) -> tuple[Weights, Any, float]:
        """One round: the new parameters, the optimiser's state and the loss."""
        data = (
            self._starts(rng, knobs),
            self._noise(rng, knobs.shove),
            rng.integers(NOISE_STEPS, size=UPDATES),
        )
        rate, decay = np.array([knobs.rate, knobs.decay], np.float32)  # so that the weights stay float32
        numbers = jax.tree.map(np.asarray, knobs._replace(rate=rate, decay=decay))
        parameters, adam, loss = jax.tree.map(np.asarray, self._train(parameters, adam, numbers, *data))
        return parameters, adam, float(loss)

    def _starts(self, rng: np.random.Generator, knobs: Knobs) -> Array:
        scene, shape = self.scene, (UPDATES, BATCH)
        states = scene.system.states
        x = rng.choice(scene.starts, shape)
        x = x + 0.05 * scene.half * rng.standard_normal(x.shape) * (rng.random((*shape, 1)) < 0.5)
        anywhere = rng.uniform(states.low, states.high, x.shape)
        x = np.where(rng.random((*shape, 1)) < knobs.roaming, anywhere, x)
        return np.clip(x, states.low, states.high)

    def _noise(self, rng: np.random.Generator, shove: float) -> Array:
        """Real noise for most rollouts. The rest get its extremes, held for long if nothing may ever fail."""
        scene = self.scene
        z, harsh = scene.noise.standard(rng, NOISE_STEPS, BATCH), BATCH // (2 if scene.surely else 4)
        for column in range(harsh):
            hold = 4 ** int(rng.integers(4)) if scene.surely else 1
            z[:, column] = np.repeat(scene.corners(rng, NOISE_STEPS // hold), hold, axis=0)
        shoves = rng.uniform(-1, 1, (NOISE_STEPS, BATCH, len(scene.half))) * rng.uniform(0, shove, (BATCH, 1))
        return np.concatenate([scene.noise.centre + scene.noise.scale * z, shoves], axis=2)

    def _advance(
        self, parameters: Weights, x: jax.Array, w: jax.Array, knobs: Knobs
    ) -> tuple[tuple, jax.Array]:
        """One step of each rollout, its loss, and how deep in the target it ends."""
        scene = self.scene
        w, shove = jnp.split(w, [scene.system.noise_size], axis=1)
        u, raw = closed_loop(scene.system, self.network.shape, self.network.weights(parameters), x, w)
        after = scene.tame(raw, x)
        after += shove * jax.lax.stop_gradient(jnp.abs(after - x))
        depth, clearance = scene.depth(after), scene.clearance(after)
        away = jax.nn.relu((0.9 if scene.holding else 0.7) - depth)
        if scene.enduring:
            away = jax.nn.relu(1 - clearance) ** 2
        loss = jnp.log1p(away) * (1 + knobs.blur * jnp.log1p(away))
        if knobs.effort is not None:
            loss = 3 * effort_at(scene, knobs.effort, after) + 0.3 * jnp.minimum(away, 1.0)
        if scene.problem.cost is not None:  # it fades across the target's edge, so that time has a gradient
            running = 1.0 if scene.enduring else jax.nn.sigmoid(-6 * scene.depth(x))
            loss = knobs.haste * loss + knobs.thrift * running * jnp.nan_to_num(scene.paid(x, u))
        danger = jax.nn.relu(1 - clearance / knobs.berth)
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
            still = alive if scene.holding or scene.enduring else alive * (depth < 0.4)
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
