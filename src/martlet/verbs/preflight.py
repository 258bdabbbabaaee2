"""Quick tests, before any training, for problems that are ill-posed or that no policy can solve."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from martlet.errors import InputError, require
from martlet.kernel import additive, forms, rules
from martlet.kernel.claim import MAX_HORIZON, REACH_AVOID, Claim
from martlet.kernel.graph import Graph
from martlet.kernel.rounding import Array
from martlet.learning.scene import Scene
from martlet.model.problem import Problem
from martlet.model.regions import gaps
from martlet.model.sampling import BATCH, RegionSampler
from martlet.simulation.episodes import failing
from martlet.verbs.sentences import point

SAMPLES = 512
FAR = 1e9  # standard deviations
HALVINGS = 60
LOOKAHEAD = 200  # steps


def _boxes(lo: Array, hi: Array) -> forms.Form:
    return forms.interval(lo.T[:, None], hi.T[:, None], 0)


def _bounds(graph: Graph, *boxes: tuple[Array, Array]) -> tuple[Array, Array]:
    found = rules.evaluate(graph, *(_boxes(lo, hi) for lo, hi in boxes))
    shape = len(boxes[0][0]), graph.size
    return np.broadcast_to(found.lo[:, 0].T, shape), np.broadcast_to(found.hi[:, 0].T, shape)


def check_length(steps: int) -> None:
    require(steps <= MAX_HORIZON, f"An episode may last at most {MAX_HORIZON:,} steps. Lower `--max-steps`.")


def check_cost(claim: Claim) -> None:
    """Halve the boxes of states and actions in which the cost may be lowest, and try their middles."""
    if (cost := claim.cost) is None:
        return
    n, states, actions = len(claim.states.low), claim.states, claim.actions
    lo, hi = np.append(states.low, actions.low)[None], np.append(states.high, actions.high)[None]
    for halving in range(HALVINGS):
        middle = lo / 2 + hi / 2
        paid = _bounds(cost, *((part, part) for part in np.hsplit(middle, [n])))[1][:, 0]
        if (paid < 0).any():
            at = np.nanargmin(paid)
            raise InputError(
                f"`cost` is {paid[at]:.4g} at x = {point(middle[at, :n])}, u = {point(middle[at, n:])}, but "
                "a cost is never negative. Square it, or add a constant to it: that sum can be bounded."
            )
        least = _bounds(cost, (lo[:, :n], hi[:, :n]), (lo[:, n:], hi[:, n:]))[0][:, 0]
        suspects = np.flatnonzero(~(least >= 0))
        kept, axis = suspects[np.argsort(paid[suspects])[:SAMPLES]], halving % lo.shape[1]
        if not len(kept):
            return
        lo, hi = np.tile(lo[kept], (2, 1)), np.tile(hi[kept], (2, 1))
        lo[: len(kept), axis] = hi[len(kept) :, axis] = middle[kept, axis]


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
    check_cost(claim)
    check_starts(scene.problem)
    problem, system, rng = scene.problem, scene.system, np.random.default_rng(0)
    x, u = (rng.uniform(box.low, box.high, (SAMPLES, len(box.low))) for box in (claim.states, claim.actions))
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
        scene.enduring or not bad_goals.all(),
        "`target` lies inside `unsafe`, which wins where they overlap. Move one of them.",
    )
    require(
        np.isfinite(after).all(axis=1).any(),
        f"`step` gives NaN or infinity at every state tried, such as x = {point(x[0])}. Check its constants.",
    )
    if scene.surely and noise.gaussian.any():
        _check_bounded(
            scene, claim, lost.all() or (scene.enduring and bad_goals.any() and _diffuses(scene, claim))
        )
    _check_trace(claim, x, u, w, after)
    if claim.kind == REACH_AVOID and claim.horizon is not None:
        _check_deadline(scene, claim, claim.horizon)


def _diffuses(scene: Scene, claim: Claim) -> bool:
    """Whether additive Gaussian noise can take any state to any other."""
    size = len(claim.states.low) - claim.parameters
    matrix = np.zeros((len(claim.states.low), claim.noise_size))
    for j, (axes, column) in additive.columns(claim).items():
        matrix[axes, j] = column.c.ravel() * scene.noise.scale[j] * scene.noise.gaussian[j]
    return bool(np.linalg.matrix_rank(matrix / scene.half[:, None]) == size)


def _check_bounded(scene: Scene, claim: Claim, doomed: object) -> None:
    goal, nearest = "succeed with probability 1", "a probability below 1"
    if scene.holding:
        goal, nearest = "stay in the target for ever", "ReachAvoid with a probability below 1"
    elif scene.enduring and claim.horizon is None:
        goal, nearest = "stay safe for ever", "Safety with a `horizon` and a probability below 1"
    require(
        not doomed,
        f"Gaussian noise is unbounded, and it can throw the state any distance, so no policy can {goal}. "
        f"Ask for {nearest}, or use Uniform or Triangular noise.",
    )


def _check_deadline(scene: Scene, claim: Claim, horizon: int) -> None:
    """Enclose where any actions, and all but negligible noise, can take some of the starts."""
    starts, noise = scene.starts[:64], scene.noise
    reach = noise.scale * np.where(noise.gaussian, 8.0, 1 + 1e-9)
    others = [
        (claim.actions.low[None], claim.actions.high[None]),
        ((noise.centre - reach)[None], (noise.centre + reach)[None]),
    ]
    lo, hi, short, steps = starts, starts, np.ones(len(starts), bool), 0
    assert claim.target is not None
    while steps <= LOOKAHEAD and (short & ~claim.target.may_meet(_boxes(lo, hi))[0]).any():
        short &= ~claim.target.may_meet(_boxes(lo, hi))[0]
        lo, hi = (
            side.clip(claim.states.low, claim.states.high) for side in _bounds(claim.step, (lo, hi), *others)
        )
        steps += 1
    require(
        steps <= horizon,
        f"From the start {point(starts[short.argmax()])}, no actions reach the target in fewer than {steps} "
        f"steps, but the horizon is {horizon}. Raise `horizon` to {steps} or more, or leave it out.",
    )


def _check_trace(claim: Claim, x: Array, u: Array, w: Array, after: Array) -> None:
    """A proof is about the graph, so the graph had better be the user's function."""
    (lo, hi), states = _bounds(claim.step, (x, x), (u, u), (w, w)), claim.states
    if claim.saturate:
        lo, hi = lo.clip(states.low, states.high), hi.clip(states.low, states.high)
    slack = 1e-4 * (states.high - states.low + np.abs(after))  # `step` may round to float32 on the way
    wrong = ((after < lo - slack) | (after > hi + slack)).any(axis=1)
    require(
        wrong.mean() < 0.01,
        f"`step` in floating point differs from its equations in real arithmetic, for one at "
        f"x = {point(x[wrong.argmax()])}. Avoid low-precision types, and sums in which large terms cancel.",
    )
