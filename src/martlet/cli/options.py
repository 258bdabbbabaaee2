"""The options that several commands share, and the exit codes."""

from pathlib import Path
from typing import Annotated

import typer

EXIT = {"proved": 0, "validated": 0, "refuted": 1, "unknown": 3}
BAD_INPUT, CRASH = 2, 70
RUNS = Path("martlet-runs")

PROBLEM_HELP = "A Python file that defines `problem`, or a name from `martlet list`."
Problem = Annotated[str, typer.Argument(help=PROBLEM_HELP, metavar="PROBLEM")]
Policy = Annotated[Path, typer.Option(help="An ONNX file, or a Stable-Baselines3 .zip.", metavar="FILE")]
Normalize = Annotated[
    Path | None, typer.Option(help="The VecNormalize file that the policy was trained with.", metavar="FILE")
]
Rescale = Annotated[
    bool | None,
    typer.Option(
        "--rescale-actions/--no-rescale-actions",
        help="Whether the policy's outputs in [-1, 1] are to be stretched to the problem's actions.",
    ),
]
Out = Annotated[
    Path | None, typer.Option(help=f"The run's folder; by default a new one in {RUNS}/.", metavar="DIR")
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same run.", metavar="N")]
Probability = Annotated[float | None, typer.Option(help="In place of the problem's own.", metavar="P")]
Aim = Annotated[
    str | None,
    typer.Option(
        "--probability",
        help="In place of the problem's own, or max for the highest that can be proved.",
        metavar="P",
    ),
]
Timeout = Annotated[
    float | None,
    typer.Option(
        help="Stop then, and save the best so far. By default 600, or 1800 for a simulator.",
        metavar="SECONDS",
    ),
]
Steps = Annotated[int | None, typer.Option(help="Environment steps for reinforcement learning.", metavar="N")]
Certificate = Annotated[str, typer.Option(help="auto, neural or table.", metavar="KIND")]
MaxSteps = Annotated[int, typer.Option(help="Cut episodes off, without a horizon.", metavar="N")]
Json = Annotated[bool, typer.Option("--json", help="Print result.json, and nothing else.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier run in the folder.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with the run in the folder, if there is one.")]
