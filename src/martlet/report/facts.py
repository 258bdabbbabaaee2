"""A problem in plain words, with the names of its states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from martlet.kernel.claim import REACH_AVOID, STABILITY
from martlet.kernel.regions import Ball, Box, Complement, Intersection, Region, Union
from martlet.model.names import numbered
from martlet.report.setting import Setting
from martlet.report.sketch import INITIAL

LONGEST = 600
NORMS = {1.0: " in the 1-norm", 2.0: "", np.inf: " in each coordinate"}


def _number(value: float) -> str:
    return f"{value:.12g}"


def _side(name: str, low: float, high: float) -> str:
    if low == high:
        return f"{name} = {_number(low)}"
    if np.isinf(high):
        return f"{name} ≥ {_number(low)}" * bool(np.isfinite(low))
    return f"{_number(low)} ≤ " * bool(np.isfinite(low)) + f"{name} ≤ {_number(high)}"


def _described(region: Region, names: Sequence[str]) -> str:
    if isinstance(region, Box):
        return ", ".join(filter(None, map(_side, names, region.low, region.high))) or "every state"
    if isinstance(region, Ball):
        centre = ", ".join(map(_side, names, region.center, region.center))
        return f"within {_number(region.radius)} of {centre}{NORMS[region.norm]}"
    if isinstance(region, Union | Intersection):
        joint = " or " if isinstance(region, Union) else " and "
        return joint.join(f"({_described(member, names)})" for member in region.members)
    if isinstance(region, Complement):
        return f"not ({_described(region.region, names)})"
    return "where a function in the problem is at most 0"


def _noise(part: Any) -> str:
    numbers = (f"{field.name}={getattr(part, field.name).tolist()}" for field in fields(part))
    return f"{type(part).__name__}({', '.join(numbers)})"


def goal(setting: Setting) -> str:
    """What follows "The policy"."""
    steps = setting.horizon
    if setting.kind == STABILITY:
        return "brings the system to the target and in the end keeps it there, without failure"
    if setting.kind == REACH_AVOID:
        return "reaches the target without failure" + (f" within {steps:,} steps" if steps else "")
    return "avoids failure " + (f"for {steps:,} steps" if steps else "for ever")


def facts(setting: Setting) -> tuple[tuple[str, str], ...]:
    names, size, claim, states = setting.names, setting.size, setting.claim, setting.states
    found = {} if INITIAL in setting.regions else {"Initial": "from the simulator's reset"}
    found |= {name.title(): _described(region, names) for name, region in setting.regions.items()}
    if np.isfinite(states.low).any():
        edge = "The state is clipped to these" if claim and claim.saturate else "Leaving these is a failure"
        found["States"] = f"{_described(states, names[:size])}. {edge}."
    if size < len(names):
        box = Box(states.low[size:], states.high[size:])
        found["Parameters"] = (
            f"{_described(box, names[size:])}. Fixed for an episode, and hidden from the policy."
        )
    if claim is not None:
        actions = numbered(len(claim.actions.low), "u")
        found["Actions"] = f"{_described(claim.actions, actions)}. The policy's output is clipped to these."
        noise = ", ".join(map(_noise, claim.noise))
        found["Noise"] = f"{noise}. Independent, and drawn afresh at each step." if noise else "none"
    return tuple((name, text[:LONGEST] + "…" * (len(text) > LONGEST)) for name, text in found.items())
