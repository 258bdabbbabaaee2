"""What the terminal shows: progress on standard error, and a closing summary."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from martlet.driver import Progress, Status

if TYPE_CHECKING:
    from martlet.verbs.frontier import Frontier
    from martlet.verbs.result import Result

PLAIN_SECONDS = 5.0  # between lines about one phase, when piped
BARS = 20
COLOURS = {"proved": "green", "validated": "green", "refuted": "red", "unknown": "yellow"}


def _bars(values: list[float], top: float) -> str:
    """The whole course of a curve in a few characters, from 0 to `top`."""
    shown = values[:: -(-len(values) // BARS)]
    return "".join("▁▂▃▄▅▆▇█"[min(int(8 * value / (top or 1)), 7)] for value in shown)


def _curve(status: Status, drawn: bool) -> Iterator[str]:
    successes, costs = (
        [row[0] for row in status.curve],
        [row[1] for row in status.curve if row[1] is not None],
    )
    if successes:
        yield f"success {successes[-1]:.1%}" + drawn * f" {_bars(successes, 1)}"
    if costs:
        yield f"cost {costs[-1]:.4g}" + drawn * f" {_bars(costs, max(costs))}"


def _line(status: Status, seconds: float, drawn: bool = False) -> str:
    parts = [status.detail, *_curve(status, drawn)]
    if status.cells_open is not None:
        parts.append(f"{status.cells_open:,} open")
    if status.best_bound is not None:
        parts.append(f"best failure bound {status.best_bound:.2g}")
    details = ", ".join(filter(None, parts))
    return f"{seconds:5.1f} s  {status.phase}" + (f": {details}" if details else "")


@contextmanager
def progress() -> Iterator[Progress]:
    """One live line on a terminal; otherwise a plain line for each new phase, and every few seconds."""
    start = time.monotonic()
    if sys.stderr.isatty():
        with Console(stderr=True).status("starting") as live:
            yield lambda status: live.update(
                Text(_line(status, time.monotonic() - start, live.console.encoding == "utf-8"))
            )
        return
    printed: dict[str, float] = {}

    def plain(status: Status) -> None:
        now = time.monotonic() - start
        if status.phase not in printed or now - max(printed.values()) >= PLAIN_SECONDS:
            printed[status.phase] = now
            print(_line(status, now), file=sys.stderr, flush=True)

    yield plain


def summarise(result: Result) -> None:
    console = Console(soft_wrap=True, highlight=False)
    console.print(Text.assemble((result.verdict, f"bold {COLOURS[result.verdict]}"), ": ", result.claim))
    for label, text in result.summary():
        console.print(Text.assemble((f"  {label:14}", "dim"), text))


def tabulate(frontier: Frontier) -> None:
    from rich.table import Table

    from martlet.verbs.sentences import at_most

    table = Table("asked", "verdict", "failure bound", "cost bound", "mean cost", "seconds", box=None)
    for row in frontier.rows:
        bounds = (
            "-" if row[name] is None else at_most(row[name], 4) for name in ("failure_bound", "expected_cost")
        )
        mean = "-" if row["mean_cost"] is None else f"{row['mean_cost']:.4g}"
        verdict = Text(row["verdict"], COLOURS[row["verdict"]])
        table.add_row(repr(row["probability"]), verdict, *bounds, mean, f"{row['seconds']:.1f}")
    Console(highlight=False).print(table, Text(f"saved in {frontier.out}"), soft_wrap=True)
