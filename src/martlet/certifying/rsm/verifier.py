"""The mesh verifier: condition (1) at every point, with the expectation bounded by interval arithmetic.

Over a partition of the noise, that bound is Σ mass max V(x'). It lies within L_V times the pieces' radius of
the same sum at their centres, which is far cheaper. So intervals are spent only where that sum, on this
partition or a coarser one, leaves the verdict open.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from martlet.certifying.rsm.candidate import Candidate, Condition
from martlet.certifying.rsm.slopes import intervals
from martlet.driver import Status
from martlet.kernel import forms, rules
from martlet.kernel.chunks import in_chunks
from martlet.kernel.noise import split
from martlet.kernel.rounding import Array

HALVINGS, MOST_HALVINGS = 3, 8  # of the noise: for each coordinate, and in all
SLAB, BOUNDED = 2**15, 2**8  # points in a step, that are estimated or bounded
ESTIMATES, PAIRS = 2048, 256  # of a point and a piece at a time, in JAX and in the kernel
ENOUGH = 4096  # counterexamples, at which a pass ends
ROUNDING = 1e-4  # allowed for in float32 estimates, relative to 1 + V


@dataclass(frozen=True)
class Verifying:
    """Points are given by their number in the mesh."""

    candidate: Candidate
    violated: Array
    undecided: Array  # the likeliest to be violated first, once all are estimated
    excess: Array  # estimated, of the undecided
    estimated: int = 0
    bounded: int = 0


class MeshVerifier:
    def __init__(self, condition: Condition) -> None:
        self._condition, self._points, self._compiled = condition, condition.mesh.points, jax.jit(self._sum)
        weights = condition.slopes.step_noise + condition.slopes.step * condition.slopes.sensor_noise
        self._depths = [np.zeros(len(weights), np.int64)]
        for _ in range(min(HALVINGS * int(np.count_nonzero(weights)), MOST_HALVINGS)):
            last = self._depths[-1]
            self._depths.append(last + (np.arange(len(last)) == (weights / 2**last).argmax()))
        self._depths = self._depths[::-2][::-1]
        self._partitions = [split(condition.claim.noise, d, 1, True, 0) for d in self._depths]
        self.pieces = 2 ** int(self._depths[-1].sum())

    def init(self, candidate: Candidate) -> Verifying:
        return Verifying(candidate, np.empty(0, int), np.empty(0, int), np.empty(0))

    def done(self, state: Verifying) -> bool:
        seen = state.estimated == len(self._points)
        return len(state.violated) >= (1 if seen else ENOUGH) or (seen and not len(state.undecided))

    def status(self, state: Verifying) -> Status:
        left = len(self._points) - state.estimated + len(state.undecided)
        return Status("testing the mesh", f"{len(self._points):,} points", left)

    def step(self, state: Verifying) -> Verifying:
        if state.estimated < len(self._points):
            return self._screened(state)
        order = np.argsort(-state.excess, kind="stable")
        now, later = state.undecided[order[:BOUNDED]], order[BOUNDED:]
        violated = now[~(self.excess(state.candidate, self._points[now]) < 0)]
        undecided, excess = state.undecided[later], state.excess[later]
        return Verifying(
            state.candidate, violated, undecided, excess, state.estimated, state.bounded + len(now)
        )

    def excess(self, candidate: Candidate, x: Array) -> Array:
        """The upper bound on E V(x') - V(x) + τ K. Condition (1) holds where it is negative."""
        condition, noise = self._condition, self._partitions[-1]
        policy, ranking = condition.pretrainer.policy(candidate.policy), condition.graph(candidate.ranking)
        w, mass = (forms.interval(form.lo, form.hi, 0) for form in (noise.w, noise.mass))

        def chunk(at: Array) -> tuple[Array]:
            points = intervals(x[at], x[at])
            later = rules.evaluate(ranking, condition.claim.successor(policy.graph, points, w))
            return (forms.sub(forms.total(rules.mul(mass, later)), rules.evaluate(ranking, points)).hi[0, 0],)

        groups = [(np.arange(len(x)), max(PAIRS // self.pieces, 1))]
        return in_chunks(chunk, groups, np.empty(len(x)))[0] + condition.margin(candidate)

    def _sum(self, candidate: Candidate, x: jax.Array, w: jax.Array, mass: jax.Array) -> jax.Array:
        def chunk(x: jax.Array) -> jax.Array:
            now, later = self._condition.values(candidate, x, jnp.repeat(w[:, None], len(x), axis=1))
            return jnp.stack([mass @ later - now, ROUNDING * (1 + now)], axis=1)

        return jax.lax.map(chunk, x.reshape(8, -1, x.shape[1])).reshape(-1, 2)

    def _screened(self, state: Verifying) -> Verifying:
        candidate, end = state.candidate, min(state.estimated + SLAB, len(self._points))
        margin, slopes = self._condition.margin(candidate), self._condition.noise_slopes(candidate)
        at, violated, weights = np.arange(state.estimated, end), [state.violated], jax.device_put(candidate)
        for depths, noise in zip(self._depths, self._partitions, strict=True):
            w, mass = (noise.w.lo + noise.w.hi)[..., 0].T / 2, noise.mass.hi.ravel()
            size = 8 * (ESTIMATES // len(mass))
            x = np.resize(self._points[at], (len(at) // size + 1, size, self._points.shape[1]))
            excess, rounding = np.concatenate([self._compiled(weights, r, w, mass) for r in x])[: len(at)].T
            excess, radius = excess + margin, slopes @ 0.5 ** (depths + 1)
            broken = excess - rounding >= (0 if noise is self._partitions[-1] else radius)
            undecided = ~broken & ~(excess + rounding + radius < 0)
            violated.append(at[broken])
            at, excess = at[undecided], excess[undecided]
        at, excess = np.concatenate([state.undecided, at]), np.concatenate([state.excess, excess])
        return replace(state, violated=np.concatenate(violated), undecided=at, excess=excess, estimated=end)
