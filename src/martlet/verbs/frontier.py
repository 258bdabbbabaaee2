"""`frontier`: the proved cost at each of several probabilities."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from martlet.driver import INTERRUPTED, Progress, Status
from martlet.errors import require
from martlet.verbs.folder import RunFolder, table
from martlet.verbs.loading import PathLike, as_problem
from martlet.verbs.result import Result
from martlet.verbs.solve import solve

if TYPE_CHECKING:
    from martlet.model.problem import Problem

PROBABILITIES = 0.9, 0.99, 0.999, 0.9999
TABLE, PICTURE = "frontier.csv", "frontier.png"
COLUMNS = "probability", "verdict", "failure_bound", "expected_cost", "mean_cost", "seconds", "folder"


@dataclass(frozen=True)
class Frontier:
    """`results` has one run of `solve` for each probability, from the lowest to the highest."""

    results: tuple[Result, ...]
    out: Path | None = None

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [
            {name: getattr(result, name, None) for name in COLUMNS}
            | {
                "mean_cost": result.estimate and result.estimate.mean_cost,
                "folder": result.out and result.out.name,
            }
            for result in self.results
        ]

    def plot(self) -> Any:
        """A Matplotlib figure of the proved and the simulated cost against the proved chance of failure."""
        from martlet.report.frontier import figure  # here, since Matplotlib is slow to load

        return figure(self.rows)


def frontier(
    problem: Problem | PathLike,
    probabilities: Iterable[float] = PROBABILITIES,
    *,
    out: PathLike | None = None,
    seed: int = 0,
    timeout: float | None = None,
    certificate: str = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Frontier:
    """Solve `problem` at each probability, with `timeout` seconds for each.

    `out` receives frontier.csv, frontier.png and one run's folder for each probability.
    """
    from martlet.report.pictures import png

    require(
        isinstance(probabilities, Iterable) and not isinstance(probabilities, str),
        f"`probabilities` must be a list, such as [0.9, 0.99], but got {probabilities!r}.",
    )
    problem = as_problem(problem, None)
    asked = sorted({problem.asking(p).probability for p in probabilities})
    require(asked, "Give at least one probability.")
    require(problem.equations and problem.cost, "A frontier needs a cost. Give the Problem a `cost(x, u)`.")
    with RunFolder(out, overwrite, files=(TABLE, PICTURE)) as folder:
        places = {p: folder.path and folder.path / f"p{p!r}" for p in asked}
        for place in places.values():  # refuse before the first run, and not after it
            with RunFolder(place, overwrite):
                pass
        found = Frontier((), folder.path)
        for p, place in places.items():
            options: dict[str, Any] = {"seed": seed, "timeout": timeout, "certificate": certificate}
            told = progress and partial(_prefixed, progress, p)
            result = solve(problem, probability=p, out=place, overwrite=overwrite, progress=told, **options)
            found = replace(found, results=(*found.results, result))
            folder.write({TABLE: table(COLUMNS, (row.values() for row in found.rows))}, (PICTURE,))
            if INTERRUPTED in f"{result.reason} {result.notes}":
                break
        if folder.path is not None:
            folder.write({PICTURE: png(found.plot())})
    return found


def _prefixed(progress: Progress, probability: float, status: Status) -> None:
    progress(replace(status, phase=f"at {probability!r}, {status.phase}"))
