"""Why a search ended without a proof, in words."""

import numpy as np

from martlet.certifying.search import Search, Searching
from martlet.simulation.census import Count
from martlet.simulation.confidence import lower_bound
from martlet.verbs import sentences

LABORIOUS = 100_000  # an episode's steps to the power of the number of states
HOVERING = 0.002  # the share of episodes


def contradiction(count: Count) -> str:
    return (
        f"The kernel accepted a certificate, yet {count.failures} of {count.episodes} rollouts fail, one "
        f"from {sentences.point(count.failing[0][0])}. Either `step` in floating point is far from its "
        "equations, as on an edge that it only just keeps to, or this is a bug: please report it."
    )


def hovering(count: Count, limit: int, allowed: float) -> str | None:
    """Why no search is worth starting, if many more episodes run on than the claim allows to miss."""
    running = count.episodes - count.successes - count.failures
    if lower_bound(running, count.episodes) <= allowed + HOVERING:
        return None
    ends = np.concatenate([path[-(limit // 4 + 1) :] for path in count.running])
    distances = np.linalg.norm((ends - np.median(ends, axis=0)) / (ends.std(axis=0) + 1e-300), axis=1)
    return (
        f"The policy hovers short of the target: {running / count.episodes:.1%} of {count.episodes:,} "
        f"rollouts had neither arrived nor failed after {limit:,} steps, many of them near "
        f"{sentences.point(ends[distances.argmin()])}. Try `--repair` or a larger target; if it is merely "
        "slow, raise `--max-steps`."
    )


def obstacle(state: Searching, search: Search) -> str:
    """What blocked the proof, where, and what to try."""
    best, bound, allowed = state.best, state.finding.failure_bound, search.claim.allowed_failure
    advice = "Try `--repair`" if search.learner.frozen else "Try another `--seed`"
    if bound is not None:
        start = "" if state.suspects is None else f", from starts near {sentences.point(state.suspects[0])}"
        place = "" if state.stuck is None else f" It is stuck near {sentences.point(state.stuck[1][0])}."
        return (
            f"The best bound on the failure probability is {sentences.at_most(bound)}{start}, and the claim "
            f"allows {allowed:.3g}.{place} {advice}, a lower `--probability`, or more time."
        )
    if best.where is not None and best.faults > allowed:
        shares = {
            "fail": best.failed,
            "do not arrive": best.unfinished,
            "arrive but can be driven out of the target by the noise": best.adrift,
        }
        found = " and ".join(f"{share:.1%} {what}" for what, share in shares.items() if share)
        ending = f"one ends at {sentences.point(best.where)}"
        if not search.learner.frozen:
            advice = "Check that the actions can take every start to the target, or allow more time"
        if np.isnan(best.where).any():
            ending, advice = "in some, `step` gives NaN", "Guard its sqrt, log and divisions"
        elif best.adrift > best.missed:
            advice = "Try a larger target, or ReachAvoid"
        whose = "policy's" if search.learner.frozen else "best policy's"
        return f"Of the {whose} episodes, {found}; {ending}. {advice}."
    if state.stuck is not None:
        size, remedy = len(search.claim.states.low), "more time, or more room between `initial` and failure"
        cause = f"Check that `step` is defined there. {advice}, {remedy}."
        if size > 4 or best.steps**size > LABORIOUS:
            cause = (
                f"With {size} states and episodes of {best.steps:.0f} steps, a proof takes very many "
                f"cells. Try a longer time step, {remedy}. `martlet simulate` gives a confidence "
                "bound for this policy."
            )
        return (
            f"The policy does well in rollouts, but the {state.stuck[0]} inequality stayed open near "
            f"{sentences.point(state.stuck[1][0])}. {cause}"
        )
    if state.outgrown is not None:
        return f"A certificate was given up, since {state.outgrown}. Try fewer states or a smaller policy."
    status = search.status(state)
    return (
        f"It was still {status.phase}{f' ({status.detail})' if status.detail else ''}. Allow more time; "
        "with four or more states, a narrower `initial` or a larger `target` also helps."
    )
