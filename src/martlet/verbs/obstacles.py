"""Why `solve` ended without a proof, in words."""

import numpy as np

from martlet.certifying.search import Search, Searching
from martlet.simulation.census import Count
from martlet.verbs import sentences


def contradiction(count: Count) -> str:
    return (
        f"The kernel accepted a certificate, yet {count.failures} of {count.episodes} rollouts fail, one "
        f"from {sentences.point(count.failing[0][0])}. Either `step` in floating point is far from its "
        "equations, as on an edge that it only just keeps to, or this is a bug: please report it."
    )


def obstacle(state: Searching, search: Search) -> str:
    """What blocked the proof, where, and what to try."""
    best, bound, allowed = state.best, state.finding.failure_bound, search.claim.allowed_failure
    if bound is not None:
        return (
            f"The best bound on the failure probability is {sentences.at_most(bound)}, and the claim allows "
            f"{allowed:.3g}. Try a lower `--probability`, or allow more time."
        )
    if best.where is not None and best.faults > allowed:
        shares = {
            "fail": best.failed,
            "do not arrive": best.unfinished,
            "arrive but can be driven out of the target by the noise": best.adrift,
        }
        found = " and ".join(f"{share:.1%} {what}" for what, share in shares.items() if share)
        ending = f"one ends at {sentences.point(best.where)}"
        advice = "Check that the actions can take every start to the target, or allow more time."
        if np.isnan(best.where).any():
            ending, advice = "in some, `step` gives NaN", "Guard its sqrt, log and divisions."
        elif best.adrift > best.missed:
            advice = "Try a larger target, or ReachAvoid."
        return f"Of the best policy's episodes, {found}; {ending}. {advice}"
    if state.stuck is not None:
        return (
            f"The policy does well in rollouts, but the {state.stuck[0]} inequality stayed open near "
            f"{sentences.point(state.stuck[1])}. Check that `step` is defined there; then try more "
            "time, another `--seed`, or more room between `initial` and failure."
        )
    status = search.status(state)
    return (
        f"It was still {status.phase}{f' ({status.detail})' if status.detail else ''}. Allow more time; "
        "with four or more states, a narrower `initial` or a larger `target` also helps."
    )
