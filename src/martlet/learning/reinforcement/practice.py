"""Spend the simulator's steps where there is most to learn, and keep count of how episodes end."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from martlet.kernel.rounding import Array
from martlet.learning.reinforcement.collector import Slots, Window
from martlet.simulation.episodes import FAILURE, RUNNING, SUCCESS, TIMED_OUT, Tally

PERILS = 512
LEAD = 3, 32  # window steps before a failure, from which it is rehearsed


class Practice(NamedTuple):
    """The first four are sums over the episodes that ended, in which older ones fade."""

    episodes: float = 1e-9
    misses: float = 1e-9
    failures: float = 0.0
    cost: float = 0.0
    usual: float = np.inf  # steps, that the slower successes take
    perils: Any = ()  # states shortly before recent failures

    @property
    def rates(self) -> tuple[float, float, float]:
        """The misses, failures and cost for each recent episode."""
        return self.misses / self.episodes, self.failures / self.episodes, self.cost / self.episodes


def abandon(practice: Practice, slots: Slots, rng: np.random.Generator) -> tuple[Slots, Array]:
    """While misses are common, drop half the episodes that are far overdue, such as a robot on its back.

    This falls between two windows, so the critics take it as a cut and not as an end.
    """
    tally = slots.tally
    dropped = (tally.outcome == RUNNING) & (tally.steps > 1.5 * practice.usual) & (practice.rates[0] > 0.15)
    dropped &= rng.random(len(dropped)) < 0.5
    return slots._replace(tally=tally._replace(outcome=np.where(dropped, TIMED_OUT, tally.outcome))), dropped


def review(
    practice: Practice, window: Window, dropped: Array, rehearsing: int, aim: float, rng: np.random.Generator
) -> tuple[Practice, Tally]:
    """Also gives the episodes that ended. The first `rehearsing` slots start from perils and do not count."""
    over = window.after.tally.outcome != RUNNING
    over[-1] |= dropped
    counted = over & (np.arange(len(dropped)) >= rehearsing)
    ended = Tally(*(np.nan_to_num(field[counted]) for field in window.after.tally))
    won, failed = ended.outcome == SUCCESS, ended.outcome == FAILURE
    kept = float(np.clip(1 - len(won) * aim / 8, 0.5, 0.9))  # a memory of about 8 misses
    news = len(won), (~won).sum(), failed.sum(), ended.cost.sum()
    episodes, misses, failures, cost = (kept * a + float(b) for a, b in zip(practice[:4], news, strict=True))

    usual, perils = practice.usual, practice.perils
    if len(lengths := ended.steps[won & (ended.steps > 0)]) >= 3:
        slow = float(np.quantile(lengths, 0.8))
        usual = slow if usual == np.inf else 0.8 * usual + 0.2 * slow
    if rehearsing:
        step, slot = np.nonzero(counted & (window.after.tally.outcome == FAILURE))
        clock = np.arange(len(over))[:, None]
        began = np.maximum.accumulate(clock * (window.before.tally.steps == 0), axis=0)
        lead = np.minimum(rng.integers(*LEAD, len(step)), step - began[step, slot])
        found = window.before.x[step - lead, slot][lead >= LEAD[0]]
        perils = np.concatenate([found, np.reshape(perils, (-1, found.shape[1]))])[:PERILS]
    return Practice(episodes, misses, failures, cost, usual, perils), ended
