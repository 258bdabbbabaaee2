"""Claims and states in plain English."""

from __future__ import annotations

from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from martlet.kernel.claim import STABILITY, Claim
from martlet.kernel.proof import Finding
from martlet.kernel.regions import Ball, Box, Region, Union
from martlet.kernel.rounding import Array
from martlet.verbs.result import Change, Estimate

NOTHING = "Nothing is established about this policy."
LONGEST_REGION = 100


def point(x: Array) -> str:
    return "(" + ", ".join(f"{value:.4g}" for value in x) + ")"


def at_most(value: float, digits: int = 3) -> str:
    """An upper bound stays one when it is shortened."""
    return f"{float(Context(digits, ROUND_CEILING).create_decimal(value)):.{digits}g}"


def at_least(value: float, digits: int = 7) -> str:
    return f"{float(Context(digits, ROUND_FLOOR).create_decimal(value)):.{digits}g}"


def _named(region: Region, name: str) -> str:
    text = repr(region)
    return f"the {name} region" if len(text) > LONGEST_REGION or "Sublevel" in text else text


def proved(claim: Claim, finding: Finding) -> str:
    """What the kernel's finding shows, even where that is less than was asked."""
    if finding.failure_bound is None:
        return NOTHING
    parts = claim.initial.members if isinstance(claim.initial, Union) else [claim.initial]
    start, target = _named(claim.initial, "initial"), _named(claim.target, "target")
    if not all(isinstance(leaf, Ball | Box) for leaf in parts) or "inf" in repr(claim.initial):
        start += " within the state box"
    failing = "leaving the state box"
    if claim.unsafe is not None:
        failing = f"touching {_named(claim.unsafe, 'unsafe')} or {failing}"
    does = f"enters {target} and in the end stays there" if claim.kind == STABILITY else f"reaches {target}"
    if finding.expected_steps is not None:
        odds = f"with probability 1 and in at most {at_most(finding.expected_steps)} steps on average"
    elif finding.verdict == "proved":
        odds = f"with probability at least {claim.probability!r}"
    else:
        odds = f"except with probability at most {at_most(finding.failure_bound)}"
    return (
        f"From every state in {start}, the controlled system {does} without {failing}, {odds}, "
        "for these equations and these weights, in real arithmetic, at the sampling instants."
    )


def within(horizon: int | None) -> str:
    return f" within {horizon} steps" if horizon else ""


def measured(horizon: int | None, estimate: Estimate) -> str:
    return (
        f"On average over the starts, the policy reaches the target{within(horizon)} without failure with "
        f"probability at least {at_least(estimate.probability_low)}, at {estimate.confidence:.0%} "
        "confidence, at the sampling instants."
    )


def changed(change: Change) -> str:
    was = "was refuted" if change.given_verdict == "refuted" else "could not be proved"
    return (
        f"The policy was changed, since the one given {was}. Its actions moved by {100 * change.mean:.2g}% "
        f"of their range on average, and by {100 * change.largest:.3g}% at most in the states tried."
    )
