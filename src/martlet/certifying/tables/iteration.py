"""Values on a chain. A solver fixes the adversary's choices, sweeps many times, and lets it choose anew."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from martlet.certifying.tables.chain import Chain
from martlet.kernel.rounding import Array

LEAST = 1e-30  # chance that is told from 0
SLACK = 1e-5  # relative: far above the kernel's rounding
LINKS_PER_WORK, PRODUCTS_PER_WORK = 2000, 25_000  # in a choice, and in a sweep


class Solved(NamedTuple):
    values: Array
    work: float
    stage: float | None = None  # what every cell gains in a step, if the values satisfy their row


def chances(chain: Chain, values: Array, steps: float) -> Solved:
    """Move the values towards the chance of failing or never arriving. It is 0 where no noise does harm."""
    trapped, work = chain.trapped(values == 1), 0.0
    moving = chain.free & ~trapped
    for _ in range(4):
        step = chain.against(np.where(trapped, 2.0, values))
        for sweep in range(int(steps) + 25 + 10 * chain.links.nnz // (step.nnz + 5000)):
            before, values = values, np.where(moving, step @ values + chain.risk, values)
            if (
                sweep % 16 == 15
                and (abs(values - before) <= 1e-4 * np.minimum(values, 1 - values) + LEAST).all()
            ):
                break
        work += chain.links.nnz / LINKS_PER_WORK + sweep * step.nnz / PRODUCTS_PER_WORK
    harmed = chain.leading_to(np.where(chain.free, values > 0.8, values > 0))
    return Solved(np.where(trapped, 1.0, np.where(harmed, values.clip(LEAST, 1 - 1e-9), 0.0)), work)


def settle(chain: Chain, values: Array, steps: float, stage: float, counting: bool) -> Solved:
    """Iterate V <- stage + E[W] until V - E[W] is positive in every cell.

    If it is `counting` steps, it goes on a while for a margin near the stage, which gives the best bound.
    If not, V is a probability: it stops at 1, where nothing is claimed, and has a relative margin too.
    """
    work, slack = 0.0, SLACK * (not counting)
    for done in range(1, 41):
        step = chain.against(values)
        margins = values - (step @ values + chain.risk) * (1 + slack / 2)
        margin = float(margins[counting | (values < 1)].min(initial=stage))
        if margin > stage * (0.95 if counting and done < 20 else 0.01):
            return Solved(values, work, margin)
        sweeps = min(10 * done + int(steps), 300)
        for _ in range(sweeps):
            values = step @ values + chain.risk + stage
            values = values if counting else np.minimum(values * (1 + slack), 1.0)
        work += chain.links.nnz / LINKS_PER_WORK + sweeps * step.nnz / PRODUCTS_PER_WORK
    return Solved(values, work)
