"""The `sweep` command, and its table."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

import martlet
from martlet.cli import display
from martlet.cli.options import EXIT, RUNS, Certificate, Steps, Timeout
from martlet.errors import require

if TYPE_CHECKING:
    from martlet.verbs.sweep_table import Sweep

RUN_FAILED, INTERRUPTED = 4, 130
MAX_SEEDS = 100_000
FOLDER = RUNS / "sweep"


def sweep(
    problems: Annotated[
        list[str], typer.Argument(help="Python files, or names from `martlet list`.", metavar="PROBLEM...")
    ],
    out: Annotated[
        Path, typer.Option(help="The sweep's folder. Runs that finished there are skipped.", metavar="DIR")
    ] = FOLDER,
    seeds: Annotated[str, typer.Option(help="Such as 0-2 or 0,3,5.", metavar="LIST")] = "0",
    method: Annotated[
        list[str] | None, typer.Option(help="As for `solve`. Repeat it for several.", metavar="NAME")
    ] = None,
    probability: Annotated[
        list[float] | None, typer.Option(help="As for `solve`. Repeat it for several.", metavar="P")
    ] = None,
    steps: Steps = None,
    certificate: Certificate = "auto",
    timeout: Timeout = None,
    jobs: Annotated[
        int | None,
        typer.Option(help="Runs at a time; by default one for each CPU, or each worker thread.", metavar="N"),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Run on the workers of this Dask scheduler.", metavar="ADDRESS")
    ] = None,
    include: Annotated[
        list[Path] | None,
        typer.Option(help="A file or folder that the workers need. Repeat it for several.", metavar="PATH"),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the rows and the summary as JSON.")] = False,
) -> None:
    """Solve many problems, methods and seeds, into one table."""
    with display.progress() as progress:
        result = martlet.sweep(
            problems,
            out=out,
            seeds=parse_seeds(seeds),
            methods=method or [None],
            probabilities=probability or [None],
            steps=steps,
            certificate=certificate,
            timeout=timeout,
            jobs=jobs,
            scheduler=scheduler,
            include=include or [],
            progress=progress,
        )
    if json:
        sys.stdout.write(result.to_json())
    else:
        _show(result)
    if result.interrupted:
        raise typer.Exit(INTERRUPTED)
    raise typer.Exit(max(EXIT.get(row.verdict, RUN_FAILED) for row in result.rows))


def parse_seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part.strip())
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        require(span, f"`--seeds` must be numbers or rising ranges, such as 0-2 or 0,3,5, but got {text!r}.")
        require(len(seeds) + len(span) <= MAX_SEEDS, f"`--seeds` names over {MAX_SEEDS:,} seeds. Name fewer.")
        seeds += span
    return seeds


def _show(result: "Sweep") -> None:
    table = Table(box=None, pad_edge=False)
    for title in ("problem", "method"):
        table.add_column(title, overflow="fold")
    for title in ("probability", "passed", "success", "cost", "cost of successes", "median s"):
        table.add_column(title, justify="right", overflow="fold")
    for group in result.summary:
        cells = [
            (group.problem, ""),
            (group.method, ""),
            (group.probability, ""),
            (f"{group.passed} of {group.runs}", ""),
            (_percent(group.success_rate), ""),
            (group.mean_cost, ".4g"),
            (group.mean_cost_success, ".4g"),
            (group.median_seconds, ".1f"),
        ]
        table.add_row(*(_plain("-" if value is None else format(value, form)) for value, form in cells))
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 10_000)
    console.print(table)
    lines = [f"error in {row.folder.name}: {row.reason}" for row in result.rows if not row.finished]
    if result.interrupted:
        lines.append("The sweep was interrupted. The same command goes on from here.")
    for line in (*lines, f"saved in {result.csv}"):
        console.print(_plain(line), soft_wrap=True)


def _percent(rate: float | None) -> str | None:
    """Never 100% if an episode failed."""
    return None if rate is None else f"{rate if rate == 1 else min(rate, 0.9999):.2%}"


def _plain(text: str) -> Text:
    """Neither markup nor terminal codes."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text))
