"""Sweep a table's values until they satisfy their row, and have stopped getting better."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from martlet.certifying.tables.iteration import LEAST, SLACK
from martlet.kernel.rounding import Array
from martlet.kernel.tabulation import COST, Sweep

PATIENCE = 8  # sweeps between looks at the bound


@dataclass(frozen=True)
class Iterating:
    values: Array
    guide: Array  # values that show where the table is loose, even if they prove nothing
    sweeps: int = 0
    watched: float = np.inf  # what has to fall for more sweeps to be worth it, and when it last did
    since: int = 0
    bound: float | None = None  # over the starts, once it is over


def begin(sweep: Sweep) -> Iterating:
    """A probability comes down from 1, and a cost goes up from 0."""
    values = sweep.first()
    return Iterating(values, np.zeros(len(values)))


@np.errstate(all="ignore")
def advance(sweep: Sweep, state: Iterating, steps: float) -> Iterating:
    """`steps` is how long the slow episodes are."""
    if sweep.claim.horizon is not None:
        return _within(sweep, state, sweep.claim.horizon, steps)
    return _cost(sweep, state, steps) if sweep.table.kind == COST else _chance(sweep, state, steps)


def _watching(state: Iterating, watched: float, gain: float) -> Iterating:
    return replace(state, watched=watched, since=state.sweeps) if watched < gain * state.watched else state


def _chance(sweep: Sweep, state: Iterating, steps: float) -> Iterating:
    """Every iterate is a certificate, unless a sweep has raised some cell."""
    after = sweep(state.values)
    state = _watching(state, bound := sweep.bound(state.values), 0.99)
    waited = state.sweeps - state.since > (PATIENCE + steps / 4 if bound < 0.99 else 30 + 3 * steps)
    if (waited or bound < 1e6 * LEAST) and state.sweeps > 1.5 * steps:
        holds = (after * (1 + SLACK / 2) < state.values)[sweep.covered & (state.values < 1)].all()
        if holds or state.sweeps > 2 * state.since + 100 + 3 * steps:
            return replace(state, guide=state.values, bound=bound if holds else 1.0)
    values = sweep.settled(after * (1 + SLACK) + LEAST)
    return replace(state, values=values, sweeps=state.sweeps + 1)


def _cost(sweep: Sweep, state: Iterating, steps: float) -> Iterating:
    """If V - E[W] is at least the stage over α in every cell, α V is a certificate.

    Each step is charged a little more, which gives that a margin where the cost is 0. Cells whose values go
    on rising are given up, and so are those that lead to them.
    """
    values, stage, after = sweep.settled(state.values), sweep.moves.fixed, sweep(state.values)
    live = sweep.covered & np.isfinite(values)
    start, paid = sweep.bound(values), stage[live & np.isfinite(stage)]
    extra = 0.01 * min(start / steps, paid.mean() if len(paid) else 0) + LEAST
    room = np.nan_to_num(values - after + stage, nan=-1)[live]
    factor = np.where(room > 0, (stage[live] + extra / 100) / room, np.inf)
    slow, scale = factor > 1.5, max(factor.max(initial=0), 1.0) * (1 + SLACK)
    state = _watching(state, slow.sum() + min(scale, 1.5) - 1, 0.97)
    guide = state.guide if np.isinf(values[sweep.covered]).any() and state.sweeps > PATIENCE else values
    stalled = state.sweeps - state.since > 3 * PATIENCE + steps
    if scale < 1.01 or (stalled and not slow.any()) or np.isinf(start):
        return replace(state, values=values * min(scale, 2), guide=guide, bound=start * scale)
    if stalled:
        after[np.flatnonzero(live)[slow]], state = np.inf, replace(state, since=state.sweeps)
    return replace(state, values=after + extra, guide=guide, sweeps=state.sweeps + 1)


def _within(sweep: Sweep, state: Iterating, horizon: int, steps: float) -> Iterating:
    """Stop short of the horizon once the kernel's bound for the rest is near the trend."""
    before, values, done = state.values, sweep(state.values), state.sweeps + 1
    guide = state.guide + sweep.settled(values)
    state = replace(state, values=values, guide=guide, sweeps=done)
    if done < horizon and (done % PATIENCE or done < min(steps, 10 * PATIENCE)):
        return state
    now, then = (sweep.bound(sweep.settled(table)) for table in (values, before))
    bound = sweep.bound(sweep.extended(before, values, horizon - done))
    trend = now + (horizon - done) * (now - then)
    waiting = sweep.first().any() and done < 30 + 3 * steps  # the target may yet come into sight
    if done == horizon or (bound <= 1.02 * trend + LEAST and not waiting):
        return replace(state, guide=guide / done, bound=bound)
    return state
