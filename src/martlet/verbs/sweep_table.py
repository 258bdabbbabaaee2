"""What a sweep gives: its rows as CSV, and their summary over seeds."""

from __future__ import annotations

import csv
import dataclasses
import io
import json
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from martlet.verbs.folder import inert
from martlet.verbs.sweep_job import Row

CSV = "sweep.csv"


@dataclass(frozen=True)
class Group:
    """One problem, method and probability, over seeds. Every finished run weighs the same in the figures."""

    problem: str
    method: str | None
    probability: float | None
    runs: int
    passed: int  # proved or validated
    errors: int
    success_rate: float | None
    mean_cost: float | None
    mean_cost_success: float | None
    median_seconds: float | None


@dataclass(frozen=True)
class Sweep:
    """The runs that were asked for, in order. After an interruption, those that never began have no row."""

    rows: tuple[Row, ...]
    summary: tuple[Group, ...]
    interrupted: bool
    out: Path

    @property
    def csv(self) -> Path:
        return self.out / CSV

    def to_json(self) -> str:
        data = dataclasses.asdict(self)
        for row in data["rows"]:
            if row["timeout"] == math.inf:  # which JSON has no number for
                row["timeout"] = "inf"
        return json.dumps(data, indent=2, default=str, allow_nan=False) + "\n"


def summarise(rows: Sequence[Row]) -> Group:
    """Of rows that differ only in their seeds."""
    finished = [row for row in rows if row.finished]
    first, seconds = (finished or rows)[0], [row.seconds for row in finished if row.seconds is not None]
    return Group(
        first.problem,
        first.method,
        first.probability,
        runs=len(rows),
        passed=sum(row.verdict in ("proved", "validated") for row in rows),
        errors=len(rows) - len(finished),
        success_rate=_mean((row.successes or 0) / row.episodes for row in finished if row.episodes),
        mean_cost=_mean(row.mean_cost for row in finished),
        mean_cost_success=_mean(row.mean_cost_success for row in finished),
        median_seconds=statistics.median(seconds) if seconds else None,
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def to_csv(rows: Iterable[Row]) -> str:
    """Sorted, and with each folder relative to the sweep's, so that the whole can be moved."""
    text = io.StringIO()
    writer = csv.DictWriter(text, [field.name for field in dataclasses.fields(Row)])
    writer.writeheader()
    for row in sorted(rows, key=lambda r: (r.problem, r.method or "", r.probability or 0, r.seed, r.folder)):
        cells = vars(row) | {"folder": row.folder.name}
        writer.writerow({name: inert(cell) for name, cell in cells.items()})
    return text.getvalue()
