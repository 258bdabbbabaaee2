"""Claims and states in plain English."""

from __future__ import annotations

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TYPE_CHECKING

import numpy as np

from martlet.kernel.claim import STABILITY, Claim
from martlet.kernel.proof import Finding
from martlet.kernel.regions import Ball, Box, Complement, Intersection, Region, Union
from martlet.kernel.rounding import Array

if TYPE_CHECKING:
    from martlet.model.problem import Problem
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


def _named(claim: Claim, region: Region, name: str) -> str:
    size = len(claim.states.low) - claim.parameters
    text = repr(_leading(region, size))
    return f"the {name} region" if len(text) > LONGEST_REGION or "Sublevel" in text else text


def _leading(region: Region, size: int) -> Region:
    """Without the coordinates that stand for parameters, where it leaves those free."""
    if isinstance(region, Union | Intersection):
        return type(region)(tuple(_leading(member, size) for member in region.members))
    if isinstance(region, Box) and np.isinf([region.low[size:], region.high[size:]]).all():
        return Box(region.low[:size], region.high[:size])
    return ~_leading(region.region, size) if isinstance(region, Complement) else region


def proved(claim: Claim, finding: Finding) -> str:
    """What the kernel's finding shows, even where that is less than was asked."""
    if finding.failure_bound is None:
        return NOTHING
    parts = claim.initial.members if isinstance(claim.initial, Union) else [claim.initial]
    start, size = _named(claim, claim.initial, "initial"), len(claim.states.low) - claim.parameters
    if not all(isinstance(leaf, Ball | Box) for leaf in parts) or "inf" in repr(
        _leading(claim.initial, size)
    ):
        start += " within the state box"
    if claim.parameters:
        start += f" and for all parameters in {Box(claim.states.low[size:], claim.states.high[size:])!r}"
    failing = "leaving the state box"
    if claim.unsafe is not None:
        failing = f"touching {_named(claim, claim.unsafe, 'unsafe')} or {failing}"
    if claim.target is None:
        does = f"runs for {claim.horizon} steps" if claim.horizon else "runs for ever"
    elif claim.kind == STABILITY:
        does = f"enters {_named(claim, claim.target, 'target')} and in the end stays there"
    else:
        does = f"reaches {_named(claim, claim.target, 'target')}{within(claim.horizon)}"
    if finding.expected_steps is not None:
        odds = f"with probability 1 and in at most {at_most(finding.expected_steps)} steps on average"
    elif finding.verdict == "proved":
        odds = (
            f"with probability at least {claim.probability!r}"
            if finding.failure_bound
            else "with probability 1"
        )
    else:
        odds = f"except with probability at most {at_most(finding.failure_bound)}"
    if finding.expected_cost is not None:
        odds += f", at a mean cost of at most {at_most(finding.expected_cost, 4)}"
    return (
        f"From every state in {start}, the controlled system {does} without {failing}, {odds}, "
        "for these equations and these weights, in real arithmetic, at the sampling instants."
    )


def within(horizon: int | None) -> str:
    return f" within {horizon} steps" if horizon else ""


def measured(problem: Problem, estimate: Estimate) -> str:
    does = (
        f"runs for {problem.horizon} steps"
        if problem.enduring
        else f"reaches the target{within(problem.horizon)}"
    )
    return (
        f"On average over the starts, the policy {does} without failure with "
        f"probability at least {at_least(estimate.probability_low)}, at {estimate.confidence:.0%} "
        "confidence, at the sampling instants."
    )


def changed(change: Change) -> str:
    was = "was refuted" if change.given_verdict == "refuted" else "could not be proved"
    return (
        f"The policy was changed, since the one given {was}. Its actions moved by {100 * change.mean:.2g}% "
        f"of their range on average, and by {100 * change.largest:.3g}% at most in the states tried."
    )
