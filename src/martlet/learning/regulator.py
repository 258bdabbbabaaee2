"""A linear gain about an equilibrium, with the quadratic that falls along its paths: LQR.

Networks find it hard to learn the thin ellipsoid that an unstable system needs. The weights of the LQR
problem are searched for a quadratic that holds on the true dynamics, and should take few cells to prove.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.kernel.graph import Graph
from martlet.kernel.rounding import Array
from martlet.learning.networks import single
from martlet.learning.scene import Scene
from martlet.model.builder import Builder
from martlet.model.policy import Policy

SAMPLES, TRIES = 2048, 800
BROKEN = 100.0  # the score from which a design fails at some sample


class Design(NamedTuple):
    """u = rest action - gain (x - rest), and q = |root (x - rest)|², which is at most 1 at the starts."""

    gain: Array
    root: Array
    level: float  # of q, below which it must fall
    inner: float  # and below which it lies in the target
    score: float = np.inf  # the log of about how many cells its proof takes
    fall: float = 0.0  # the least, in a step
    weakest: Array = np.empty(0)  # the samples at which it falls slowest


def _unit(rows: Array) -> Array:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


class Regulator:
    def __init__(self, scene: Scene, steepness: float) -> None:
        """Under Gaussian noise, the certificate is exp(`steepness` q)."""
        self.scene, self._steepness, system = scene, steepness, scene.system
        self._n, self._force = system.state_size, (system.actions.high - system.actions.low) / 2 + 1e-30
        self._linearised, self._probed = jax.jit(self._linearise), jax.jit(self._probe)
        centre = scene.starts.mean(axis=0) if scene.enduring else scene.goal_centre
        point, units = np.append(centre, system.actions.low + self._force), np.append(scene.half, self._force)
        ease = np.where(np.arange(len(point)) < self._n, 1.0, 100.0)  # the action moves rather than the state
        for _ in range(20):  # Gauss-Newton, to a nearby equilibrium
            gap, slopes, self._spread, seen = (
                np.nan_to_num(part).clip(-1e50, 1e50) for part in self._linearised(point)
            )
            scaled = slopes * units / scene.half[:, None]
            point = point - units * (ease * np.linalg.lstsq(scaled * ease, gap / scene.half, 1e-9)[0]).clip(
                -1, 1
            )
        self.rest, self._action = single(point[: self._n]), single(point[self._n :])
        self._a, self._b = scaled[:, : self._n] + np.eye(self._n), scaled[:, self._n :]
        self.usable = np.abs(gap / scene.half).max() < 1e-6 and np.array_equal(seen, np.eye(self._n))

    def _linearise(self, point: jax.Array) -> tuple[jax.Array, ...]:
        system, w = self.scene.system, self.scene.noise.centre

        def gap(point: jax.Array, w: jax.Array) -> jax.Array:
            return (
                system.advance(point[None, : self._n], point[None, self._n :], w[None])[0] - point[: self._n]
            )

        seen = jax.jacfwd(lambda x: system.observations(x[None], jnp.asarray(w)[None])[0])(point[: self._n])
        slopes, spread = jax.jacfwd(gap, (0, 1))(point, jnp.asarray(w))
        return gap(point, jnp.asarray(w)), slopes, spread * self.scene.noise.scale, seen

    def _probe(self, x: jax.Array, gain: jax.Array, w: jax.Array) -> tuple[jax.Array, ...]:
        """Successors without and with extreme noise, whether those are clear, and whether x has arrived."""
        scene, system = self.scene, self.scene.system
        u = jnp.clip(self._action - (x - self.rest) @ gain.T, system.actions.low, system.actions.high)
        calm, shaken = (system.advance(x, u, noise) for noise in (0 * w + scene.noise.centre, w))
        return calm, shaken, scene.clearance(shaken) > 0.003, scene.depth(x) > 0

    def _design(self, weights: Array) -> Design:
        """From the logs of the diagonals of Q and R, and of the rate at which q must at least fall."""
        from scipy.linalg import solve_discrete_are  # most runs never get here

        scene, rate = self.scene, 1 - min(np.exp(weights[-1]), 0.7)
        q, r = (np.diag(np.exp(part)) for part in np.split(weights[:-1], [self._n]))
        a, b = self._a / rate, self._b / rate
        p = solve_discrete_are(a, b, q, r)
        gain = np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a) * self._force[:, None] / scene.half
        root = np.linalg.cholesky(p).T / scene.half
        root /= max(np.linalg.norm((scene.starts - self.rest) @ root.T, axis=1).max(), 1e-9)
        reach = np.linalg.norm(np.linalg.inv(root), axis=1)  # of q <= 1, along each axis
        room = scene.goal_half - np.abs(scene.goal_centre - self.rest)
        inner = 0.9 * (np.maximum(room, 1e-9 * reach) / reach).min() ** 2
        level = 2.1 if self._steepness else 1.2
        return Design(single(gain), root, level, min(inner, 0.9))

    def _scored(self, design: Design, directions: Array, shares: Array, w: Array, hard: Array) -> Design:
        scene, n, root = self.scene, self._n, design.root
        states, inverse = scene.system.states, np.linalg.inv(root)
        least = design.level if scene.enduring else 0.6 * design.inner
        q = np.where(shares > 0.8, design.level, least * (design.level / least) ** (shares / 0.8))
        # A quarter lie near the ends of the ellipsoid along the axes, which is where it meets a box.
        tips = np.resize(np.concatenate([inverse, -inverse]), directions.shape)
        directions = np.where(
            np.arange(len(q))[:, None] < len(q) / 4, _unit(_unit(tips) + 0.1 * directions), directions
        )
        x = np.clip(self.rest + np.sqrt(q)[:, None] * directions @ inverse.T, states.low, states.high)
        within = hard[np.linalg.norm((hard - self.rest) @ root.T, axis=1) ** 2 <= design.level]
        within = within[: SAMPLES // 4]
        x[len(x) - len(within) :] = within
        calm, shaken, clear, arrived = map(np.asarray, self._probed(x, design.gain, w))
        now, after, worst = ((y - self.rest) @ root.T for y in (x, calm, shaken))
        q, noise, worst = (now**2).sum(axis=1), root @ self._spread, (worst**2).sum(axis=1)
        fall = q - (after**2).sum(axis=1) - (noise**2).sum() * (1 if self._steepness else 1 / 3)
        fall -= 2 * self._steepness * ((after @ noise) ** 2).sum(axis=1)
        if not self._steepness:  # a set that is never left has to withstand the worst noise
            fall = design.level - worst if scene.enduring else np.minimum(fall, design.level - worst)
        core = scene.holding & (q <= design.inner)
        fall, counted = np.where(core, design.inner - worst, fall), ~arrived | scene.holding | scene.enduring
        rates = np.nan_to_num(np.where(clear, fall / q, -1.0), nan=-1.0)[counted]
        leaks = (core & ~arrived).sum()
        design = design._replace(weakest=x[counted][np.argsort(rates)[:16]])
        if not len(rates) or leaks or rates.min() <= 0:
            return design._replace(
                score=BROKEN + np.minimum(-rates, 1).clip(0).sum() + (rates <= 0).sum() + leaks
            )
        skew = np.log(np.linalg.norm(root, axis=0)).sum() - np.linalg.slogdet(root)[1]
        layers = 1 + np.log(design.level / least)
        size = np.log(layers * np.mean((n / rates) ** (n / 2)))
        return design._replace(score=float(size + skew), fall=float(fall[counted & ~core].min(initial=1)))

    def _near(self, design: Design, spread: float, rng: np.random.Generator) -> Array:
        """States about its weakest ones."""
        y = (design.weakest - self.rest).repeat(32, axis=0) @ design.root.T
        y += spread * np.linalg.norm(y, axis=1, keepdims=True) * rng.standard_normal(y.shape)
        y /= np.maximum(np.linalg.norm(y, axis=1, keepdims=True) / np.sqrt(0.999 * design.level), 1)
        states = self.scene.system.states
        return np.clip(self.rest + y @ np.linalg.inv(design.root).T, states.low, states.high)

    def search(self, hard: Array, rng: np.random.Generator) -> Design | None:
        """The best that a random climb finds, if it holds at every sample and at the `hard` states."""
        scene, n = self.scene, self._n
        directions = _unit(rng.standard_normal((SAMPLES, n)))
        samples = (
            directions,
            rng.random(SAMPLES),
            scene.noise.centre + scene.noise.scale * scene.corners(rng, SAMPLES),
        )
        weights, best = np.append(np.zeros(n + len(self._force)), -4.0), None
        for done in range(TRIES):
            tried = np.clip(
                weights + rng.standard_normal(len(weights)) * 10 ** rng.uniform(-1, 0.5) * bool(done), -9, 9
            )
            try:
                with np.errstate(all="ignore"):
                    design = self._scored(self._design(tried), *samples, hard)
                    for spread in (0.2, 0.1, 0.05, 0.02):  # look harder at one that would be the best
                        if design.score < min(BROKEN, np.inf if best is None else best.score):
                            closer = self._scored(design, *samples, self._near(design, spread, rng))
                            hard = np.concatenate([closer.weakest[: 2 * (closer.score >= BROKEN)], hard])
                            design = closer._replace(
                                score=closer.score if closer.score >= BROKEN else design.score
                            )
            except ValueError:  # the linear system cannot be made to fall that fast
                continue
            if best is None or design.score < best.score:
                weights, best = tried, design
        return best if best is not None and best.score < BROKEN else None

    def policy(self, design: Design) -> Policy:
        b, system = Builder(self._n), self.scene.system
        graph = b.graph(b.linear(-design.gain, b.apply("sub", b.inputs[0], self.rest), self._action))
        return Policy(graph).fitted(system.observation_size, system.actions)

    def quadratic(self, design: Design, scale: float = 1.0, shift: float = 0.0) -> Graph:
        """scale q + shift."""
        b = Builder(self._n)
        squares = b.apply("square", b.linear(design.root, b.apply("sub", b.inputs[0], self.rest)))
        return b.graph(b.linear(np.full((1, self._n), scale), squares, shift))
