"""The rows of the inequality as training losses.

Every network n is in the same units: D is where n < 0, states that must lie in D have n <= -1, and each step
must gain a margin, which is the room left for the kernel's own looseness.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.kernel.inequality import PROBABILITY, STAY, STEPS
from martlet.learning.networks import Mlp, Network
from martlet.learning.scene import Scene
from martlet.model.evaluator import Weights
from martlet.simulation.rollouts import closed_loop

BAND = 0.1  # the rows are trained up to n = BAND, a little beyond D
LOWEST = -2.5  # n is held above this, so that V stays above the Gaussian tails
STARTS = 32  # initial states per update
CORE_DEPTH = 0.1  # a state counts as in the core where its network is this far below 0


class Knobs(NamedTuple):
    margin: float  # per step
    scale: float  # log V = scale n, in the probability row
    rate: float
    pad: float = 0.005  # the clearance below which a state counts as failing
    policy_rate: float = 1e-3
    mining: float = 0.1  # the weight of a hard state beside a fresh one


class Style(NamedTuple):
    """A kind of certificate."""

    width: int
    zoom: float  # the finest units resolve at least this many parts of the states
    margin: float  # per step, times the length of a slow episode
    slope: float  # of the guides, in margins per step
    rate: float
    smoothing: float  # the weight of the network's curvature
    lift: float
    patience: int  # rounds without progress before the demands are eased


SMOOTH = Style(width=32, zoom=1, margin=0.4, slope=2, rate=1e-2, smoothing=0.01, lift=0.02, patience=2)
"""Quick to train and to check."""

SHARP = Style(width=64, zoom=8, margin=0.1, slope=15, rate=5e-3, smoothing=0, lift=0, patience=4)
"""Follows ridges and winding paths, at several times the cost."""


class Parameters(NamedTuple):
    policy: Weights
    networks: tuple[Weights, ...]  # one per row
    floor: Any  # V = n + floor, in the steps row


class Examples(NamedTuple):
    """One update's worth, for one row."""

    fresh: Any
    jitter: Any  # for the hard states
    anchors: Any  # the first STARTS must lie in D; the rest only guide
    ceilings: Any  # n must lie below these at the anchors
    noise: Any  # (draw, state, coordinate)
    log_weight: Any  # (draw, state)


class Rows:
    """The obligations that a problem needs, each with its network."""

    def __init__(self, scene: Scene, policy: Network, style: Style) -> None:
        self.scene, self.policy, self.style = scene, policy, style
        # With four states or more, cells grow with the square of the curvature, and samples lie far apart.
        self.crowd = 1 if len(scene.half) < 4 else 2
        self._smoothing = style.smoothing * (1 if self.crowd == 1 else 1.5 if scene.surely else 15)
        self.kinds: tuple[str, ...] = (STEPS,) if scene.surely else (PROBABILITY,)
        if scene.holding or scene.enduring:
            self.kinds = (STAY,) if scene.enduring else (STAY, STEPS)
        near = np.minimum(2 * scene.goal_half, scene.half / style.zoom)
        whole = Mlp(scene.goal_centre, scene.half, near, width=style.width)
        core = Mlp(scene.goal_centre, scene.goal_half, scene.goal_half, width=style.width)
        self.networks = [core if kind == STAY else whole for kind in self.kinds]

    def _successors(self, policy: Weights, x: jax.Array, noise: jax.Array) -> jax.Array:
        system, shape, weights = self.scene.system, self.policy.shape, self.policy.weights(policy)
        before, draws = jnp.tile(x, (len(noise), 1)), noise.reshape(len(noise) * len(x), -1)
        if self.scene.noisy_sensor:
            return closed_loop(system, shape, weights, before, draws)[1]
        u, _ = closed_loop(system, shape, weights, x, noise[0])
        return system.advance(before, jnp.tile(u, (len(noise), 1)), draws)

    def shortfalls(
        self, row: int, parameters: Parameters, knobs: Knobs, x: jax.Array, examples: Examples
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """n at the states, how far each falls short of its margin, and how far each anchor is too high."""
        scene, kind, margin = self.scene, self.kinds[row], knobs.margin
        draws, count = examples.log_weight.shape
        raw = self._successors(parameters.policy, x, examples.noise)
        every = jnp.concatenate([x, scene.tame(raw, jnp.tile(x, (draws, 1))), examples.anchors])

        def parts(values: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
            at_x, at_successors, at_anchors = jnp.split(values, [count, count + draws * count])
            return at_x, at_successors.reshape(draws, count), at_anchors

        own, later, anchored = parts(self.networks[row](parameters.networks[row], every)[:, 0])
        depth, clearance = scene.depth(every), scene.clearance(every)
        if kind == STAY:
            clearance, goal = jnp.minimum(clearance, depth), jnp.zeros(len(every), bool)
        elif scene.holding:
            core = self.networks[0](*jax.lax.stop_gradient((parameters.networks[0], every)))[:, 0]
            goal = (depth > knobs.pad) & (core < -CORE_DEPTH)
        else:
            goal = depth > 20 * knobs.pad
        (in_goal, arrived, anchor_in_goal), (clear, room, _) = parts(goal), parts(clearance)
        room = jnp.where(jnp.isfinite(raw).all(axis=1).reshape(draws, count), room, -1.0)
        failing = room < knobs.pad
        steer = jnp.where(failing, jnp.minimum(-room, 1.0), 0.0)
        steer -= jax.lax.stop_gradient(steer)  # adds nothing, but turns the policy away from failure

        if kind == PROBABILITY:  # log E[W(x')] + margin <= log V(x)
            value = jnp.where(failing, BAND + steer, jnp.where(arrived, -1e3, jnp.minimum(later, BAND)))
            short = jax.nn.logsumexp(knobs.scale * value + examples.log_weight, axis=0) / knobs.scale - own
        else:  # no successor leaves D; for steps, also E[W(x')] + margin <= V(x)
            if kind == STEPS:
                later = jnp.where(arrived, -parameters.floor, jnp.maximum(later, -parameters.floor))
            short = later.max(axis=0) - jax.nn.relu(own)
            if kind == STEPS:
                short = jnp.maximum(short, (jnp.exp(examples.log_weight) * later).sum(axis=0) - own)
            leave = BAND - own  # the other way to satisfy a row: take the state out of D
            doomed = failing.any(axis=0) | ((kind == STAY) & (clear < 0))  # a core ends inside the target
            short = jnp.where(doomed, leave + steer.sum(axis=0), jnp.minimum(short, leave))
        exempt = in_goal | ((kind != STAY) & (clear < -10 * knobs.pad))
        high = anchored - examples.ceilings + 2 * margin
        return own, jnp.where(exempt, -margin, short + margin), jnp.where(anchor_in_goal, -margin, high)

    def loss(
        self, row: int, parameters: Parameters, knobs: Knobs, hard: jax.Array, examples: Examples
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The loss, the worst shortfall in D, both in margins, and the hard states for the next update.

        Each hard state is a search of its own: it gives way to a nearby or a fresh state that is worse.
        """
        states, fresh = self.scene.system.states, len(examples.fresh)
        x = jnp.concatenate([examples.fresh, hard, jnp.clip(hard + examples.jitter, states.low, states.high)])
        own, short, high = self.shortfalls(row, parameters, knobs, x, examples)
        weight = jnp.where(jnp.arange(len(x)) < fresh, 1.0, knobs.mining)
        over = jax.nn.relu(short)
        loss = (weight * (over + 5 * over**2)).mean() + 0.1 * jax.nn.relu(LOWEST - own).mean()
        # On a plateau the shortfalls' gradients cancel. A slight lift takes it out of D.
        loss -= (
            self.style.lift
            * (weight * (short > knobs.margin / 2) * (own - jax.lax.stop_gradient(own))).mean()
        )
        loss += 0.4 * jax.nn.relu(high).mean() + 0.04 * jax.nn.relu(high[:STARTS].max())
        smoothness = (
            self._smoothing * knobs.margin * jnp.log1p(self.networks[row].curvature(parameters.networks[row]))
        )
        loss += smoothness - jax.lax.stop_gradient(smoothness)  # steers, but does not count against progress
        if self.kinds[row] == STEPS:  # the lower the floor, the tighter the bound on steps
            loss += 1e-4 * jax.nn.relu(parameters.floor - 1.2)

        harm = jax.lax.stop_gradient(jnp.where(own > 0, jnp.minimum(short, knobs.margin / 2), short))
        rivals = harm.reshape(-1, len(hard)).argmax(axis=0) * len(hard) + jnp.arange(len(hard))
        return loss / knobs.margin, jnp.maximum(harm.max(), high[:STARTS].max() / 2) / knobs.margin, x[rivals]
