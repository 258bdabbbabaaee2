"""Quick tests, before any training, for problems that are ill-posed or that no policy can solve."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from martlet.errors import InputError, require
from martlet.kernel import forms, rules
from martlet.kernel.claim import Claim
from martlet.kernel.rounding import Array
from martlet.learning.scene import Scene
from martlet.model.problem import Problem
from martlet.model.regions import gaps
from martlet.model.sampling import BATCH, RegionSampler
from martlet.model.staging import as_vector
from martlet.simulation.episodes import failing
from martlet.simulation.rollouts import LONGEST
from martlet.verbs.sentences import point

SAMPLES = 512
FAR = 1e9  # standard deviations


def _anywhere(problem: Problem, rng: np.random.Generator) -> tuple[Array, Array]:
    states, actions = problem.equations.states, problem.equations.actions
    x, u = (rng.uniform(box.low, box.high, (SAMPLES, len(box.low))) for box in (states, actions))
    return x, u


def check_length(steps: int) -> None:
    require(
        steps <= LONGEST, f"An episode may last at most {LONGEST:,} steps. Lower `horizon` or `--max-steps`."
    )


def check_cost(problem: Problem) -> None:
    if (cost := problem.cost) is None:
        return
    x, u = _anywhere(problem, np.random.default_rng(0))
    paid = np.asarray(jax.jit(jax.vmap(lambda x, u: as_vector(cost(x, u))[0]))(x, u))
    if (paid < 0).any():
        at = np.nanargmin(paid)
        raise InputError(
            f"`cost` is {paid[at]:.4g} at x = {point(x[at])}, u = {point(u[at])}, but a cost is never "
            "negative. Square it, or add a constant."
        )


def check_starts(problem: Problem) -> None:
    """Look for a start in `unsafe`, also where the two only touch: at a corner, a face or its middle."""
    if problem.unsafe is None:
        return
    both = RegionSampler("initial", problem.initial & problem.unsafe, problem.equations.states)
    if not len(both.lo):
        return
    x = np.concatenate([(both.lo + both.hi) / 2, both.edges(np.random.default_rng(0))])[:BATCH]
    bad = both.holds(x)
    default = " Without an `initial`, every state is a start: give one." * (problem.spec.initial is None)
    require(
        not bad.any(),
        f"The start {point(x[bad.argmax()])} lies in `unsafe`, so no policy can succeed from it. "
        f"Regions are closed: leave a gap between `initial` and `unsafe`.{default}",
    )


def check_solvable(scene: Scene, claim: Claim) -> None:
    check_starts(scene.problem)
    problem, system, rng = scene.problem, scene.system, np.random.default_rng(0)
    x, u = _anywhere(problem, rng)
    w, noise = scene.noise.draw(rng, SAMPLES), scene.noise
    far = noise.centre + noise.scale * noise.gaussian * FAR * rng.standard_normal((8, *w.shape))

    def probe(starts: jax.Array, goals: jax.Array) -> tuple[jax.Array, ...]:
        def thrown(w: jax.Array) -> jax.Array:
            after = system.advance(goals[:SAMPLES] if scene.holding else starts[:SAMPLES], jnp.asarray(u), w)
            return failing(problem, after) | (scene.holding & (gaps(problem.target, after) > 0))

        lost = jax.vmap(thrown)(far).any(axis=0) & (
            scene.holding | (gaps(problem.target, starts[:SAMPLES]) > 0)
        )
        return (
            failing(problem, goals),
            lost,
            system.advance(*map(jnp.asarray, (x, u, w))),
        )

    bad_goals, lost, after = map(np.asarray, jax.jit(probe)(scene.starts, scene.goals))
    require(
        not bad_goals.all(), "`target` lies inside `unsafe`, which wins where they overlap. Move one of them."
    )
    require(
        np.isfinite(after).all(axis=1).any(),
        f"`step` gives NaN or infinity at every state tried, such as x = {point(x[0])}. Check its constants.",
    )
    if scene.surely and noise.gaussian.any() and lost.all():
        goal = "stay in the target for ever" if scene.holding else "succeed with probability 1"
        raise InputError(
            f"Gaussian noise is unbounded, and it can throw the state any distance, so no policy can {goal}. "
            "Ask for ReachAvoid with a probability below 1, or use Uniform or Triangular noise."
        )
    _check_trace(claim, x, u, w, after)


def _check_trace(claim: Claim, x: Array, u: Array, w: Array, after: Array) -> None:
    """A proof is about the graph, so the graph had better be the user's function."""
    bounds = rules.evaluate(claim.step, *(forms.interval(v.T[:, None], v.T[:, None], 0) for v in (x, u, w)))
    lo, hi, states = bounds.lo[:, 0].T, bounds.hi[:, 0].T, claim.states
    if claim.saturate:
        lo, hi = lo.clip(states.low, states.high), hi.clip(states.low, states.high)
    slack = 1e-4 * (states.high - states.low + np.abs(after))  # `step` may round to float32 on the way
    wrong = ((after < lo - slack) | (after > hi + slack)).any(axis=1)
    require(
        wrong.mean() < 0.01,
        f"`step` in floating point differs from its equations in real arithmetic, for one at "
        f"x = {point(x[wrong.argmax()])}. Avoid low-precision types, and sums in which large terms cancel.",
    )
