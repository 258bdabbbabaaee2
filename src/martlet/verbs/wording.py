"""What a report says of a result."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

from martlet.errors import require
from martlet.report.page import Bar, Comparison, Words
from martlet.report.sketch import Sketch
from martlet.verbs.folder import POLICY, PROOF
from martlet.verbs.sentences import at_most

if TYPE_CHECKING:
    from martlet.verbs.result import Result

INSTANTS = "Regions are tested at the sampling instants. Nothing is said of what happens between two of them."
EXACT = (
    "The real system follows these equations, with this noise.",
    "The policy has exactly these weights, and all arithmetic is on real numbers.",
)
SAMPLED = (
    "The real system behaves like the simulation, and starts as it does.",
    "Episodes are independent, and those of the test played no part in training or selection.",
)


def _headline(result: Result, goal: str) -> str:
    odds = "probability 1" if result.probability == 1 else f"probability at least {result.probability!r}"
    asked = f"{goal}, with {odds}" if result.probability else goal
    return {
        "proved": f"From every initial state, the policy {asked}.",
        "validated": f"In simulation, on average over the starts, the policy {asked}.",
        "refuted": f"Episodes contradict the claim that the policy {asked}.",
        "unknown": f"It is not settled whether the policy {asked}.",
    }[result.verdict]


def _commands(result: Result, sketch: Sketch) -> Iterator[tuple[str, str]]:
    if result.out is None:
        return
    options, policy = result.options, ["--policy", str(result.out / POLICY)]
    problem = options.get("problem") or "PROBLEM.py"
    asked = ["--probability", repr(result.probability)] if result.probability else []
    if result.verdict == "proved":
        check = ["martlet", "check", str(result.out / PROOF), *policy]
        yield "The kernel recomputes the proof, from these files alone:", shlex.join(check)
        yield (
            "This also confirms that it is about your problem:",
            shlex.join([*check, "--problem", problem, *asked]),
        )
        return
    tested = sketch.simulated or options.get("verb") == "simulate" or result.verdict == "validated"
    again = [problem, *policy, *asked, "--seed", str((result.seed or 0) + 1)]
    again += ["--max-steps", str(options["max_steps"])] if "max_steps" in options else []
    purpose = "Test the policy on fresh episodes:" if tested else "Try to prove or refute the policy afresh:"
    yield purpose, shlex.join(["martlet", "simulate" if tested else "verify", *again])


def _chances(result: Result) -> Iterator[tuple[str, str, float, str]]:
    if result.probability is not None:
        yield "Allowed", f"{1 - result.probability:.3g}", 1 - result.probability, "asked"
    if (bound := result.failure_bound) is not None:
        yield "The kernel's bound, from every start", at_most(bound), bound, "bound"
    if (estimate := result.estimate) is not None and estimate.episodes:
        missed, most = estimate.episodes - estimate.successes, 1 - estimate.probability_low
        yield "Simulated", f"{missed:,} of {estimate.episodes:,}", missed / estimate.episodes, "simulated"
        yield f"Simulated, at most, at {estimate.confidence:.0%} confidence", at_most(most), most, "simulated"


def _comparisons(result: Result, sketch: Sketch) -> Iterator[Comparison]:
    chances = list(_chances(result))
    floor = min((math.log10(value) for _, _, value, _ in chances if value > 0), default=0) - 1
    bars = [Bar(a, b, 1 - math.log10(value) / floor if value > 0 else 0, c) for a, b, value, c in chances]
    remark = (
        "The scale is logarithmic. Simulation averages over the starts, and an unfinished episode is a miss."
    )
    if bars:
        yield Comparison("Chance to miss the specification", bars, remark)
    cost = result.estimate.mean_cost if result.estimate else None
    for title, bound, mean in (
        ("Mean steps", result.expected_steps, None if result.expected_steps is None else sketch.mean_steps),
        ("Mean cost", result.expected_cost, cost),
    ):
        top, bars = max(bound or 0, mean or 0) or 1, []
        if bound is not None:
            bars.append(Bar("The kernel's bound, from every start", at_most(bound, 4), bound / top, "bound"))
        if mean is not None:
            bars.append(Bar("Simulated", f"{mean:.4g}", mean / top, "simulated"))
        if bars:
            yield Comparison(title, bars)


def _record(result: Result, sketch: Sketch) -> list[tuple[str, str]]:
    phases = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in sketch.phases if seconds >= 0.05)
    entries = {
        "Verb": result.options.get("verb"),
        "Method": result.method,
        "Training steps": result.training_steps and f"{result.training_steps:,}",
        "Seed": result.seed,
        "Time": f"{result.seconds:.1f} s" + f" ({phases})" * bool(phases),
        "Policy SHA-256": result.policy_sha256,
        "Versions": ", ".join(f"{name} {version}" for name, version in result.versions.items()) or None,
    }
    return [(heading, str(entry)) for heading, entry in entries.items() if entry is not None]


def words(result: Result, sketch: Sketch) -> Words:
    require(result.verdict != "proved" or result.proof, "Only a result with its proof can say `proved`.")
    bounded = result.failure_bound is not None and result.verdict != "refuted"
    return Words(
        title=PurePath(result.options.get("problem") or "Martlet").name,
        verdict=result.verdict,
        headline=_headline(result, sketch.goal),
        claim=result.claim,
        reason=result.reason,
        notes=result.notes,
        assumptions=[*(EXACT if bounded else SAMPLED), INSTANTS],
        commands=list(_commands(result, sketch)),
        comparisons=list(_comparisons(result, sketch)),
        record=_record(result, sketch),
    )
