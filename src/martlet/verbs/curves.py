"""Learning curves, from curve.csv and from the statuses that a run reported."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from martlet.report.sketch import Curve, Series
from martlet.verbs.folder import numbers
from martlet.verbs.traces import Moment

WATCHED = {
    "success": ("share of episodes that succeed", False),
    "best_bound": ("best bound on the chance to miss", True),
    "cells_open": ("open cells", False),
}


def reinforced(table: bytes) -> Iterator[Curve]:
    """The exploring policy trains, and the deterministic one is screened."""
    header, rows = numbers(table)
    columns = dict(zip(header, rows.T, strict=True))
    for name, label in (("success", WATCHED["success"][0]), ("cost", "mean cost")):
        if np.isfinite(columns[name]).any():
            series = ("policy", columns[name]), ("while exploring", columns[f"training_{name}"])
            steps = columns["steps"] / 1e6
            yield Curve("million steps", label, tuple(Series(kind, steps, y) for kind, y in series))


def reported(moments: Sequence[Moment]) -> Iterator[Curve]:
    """A figure that never changed, or came fewer than three times, is no curve."""
    for name, (label, log) in WATCHED.items():
        points = [(t, value) for t, status in moments if (value := getattr(status, name)) is not None]
        if len(points) >= 3 and len({value for _, value in points}) > 1:
            yield Curve("seconds", label, (Series("", *np.array(points, float).T),), log)


def phases(moments: Sequence[Moment], end: float) -> tuple[tuple[str, float], ...]:
    spent: dict[str, float] = defaultdict(float)
    for (_, status), (a, b) in zip(moments, pairwise([*(t for t, _ in moments), end]), strict=True):
        spent[status.phase] += max(b - a, 0.0)
    return tuple(spent.items())
