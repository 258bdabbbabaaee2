"""The command `frontier`."""

import sys
from contextlib import redirect_stdout
from json import dumps
from typing import Annotated

import typer

import martlet
from martlet.cli import display
from martlet.cli.options import EXIT, Certificate, Out, Overwrite, Problem, Seed, Timeout
from martlet.cli.places import run_folder
from martlet.errors import InputError


def frontier(
    problem: Problem,
    probabilities: Annotated[
        list[str] | None,
        typer.Option(
            "--probability",
            "--probabilities",
            help="Repeat it, or separate them by commas. By default 0.9,0.99,0.999,0.9999.",
            metavar="P,P",
        ),
    ] = None,
    out: Out = None,
    seed: Seed = 0,
    timeout: Timeout = None,
    certificate: Certificate = "auto",
    overwrite: Overwrite = False,
    json: Annotated[bool, typer.Option("--json", help="Print the rows, and nothing else.")] = False,
) -> None:
    """Tabulate and plot the proved cost against the proved probability."""
    try:
        asked = [[float(p) for p in ",".join(probabilities).split(",")]] if probabilities else []
    except ValueError:
        raise InputError(f"`--probability` takes numbers such as 0.9,0.99, not {probabilities}.") from None
    with redirect_stdout(sys.stderr), run_folder(out, problem) as folder, display.progress() as progress:
        found = martlet.frontier(
            problem,
            *asked,
            out=folder,
            seed=seed,
            timeout=timeout,
            certificate=certificate,
            overwrite=overwrite,
            progress=progress,
        )
    if json:
        print(dumps(found.rows, indent=2))
    else:
        display.tabulate(found)
    raise typer.Exit(max(EXIT[result.verdict] for result in found.results))
