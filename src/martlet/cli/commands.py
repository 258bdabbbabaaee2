"""The commands, and how their outcomes become exit codes."""

import sys
import traceback
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import martlet
from martlet.cli import display
from martlet.cli.frontier import frontier
from martlet.cli.options import (
    BAD_INPUT,
    CRASH,
    EXIT,
    Aim,
    Certificate,
    Json,
    MaxSteps,
    Normalize,
    Out,
    Overwrite,
    Policy,
    Probability,
    Problem,
    Rescale,
    Resume,
    Seed,
    Steps,
    Timeout,
)
from martlet.cli.places import run_folder
from martlet.cli.sweep import sweep
from martlet.driver import Status
from martlet.errors import InputError, require
from martlet.problems import SUMMARIES

app = typer.Typer(
    help="Learn a neural controller for a noisy system, and prove that it works.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _number(text: str | None) -> float | str | None:
    """The verb judges whatever is no number."""
    try:
        return text and float(text)
    except ValueError:
        return text


def _print(result: "martlet.Result", json: bool) -> None:
    if json:
        print(result.to_json(), end="", flush=True)
    else:
        display.summarise(result)


def _finish(result: "martlet.Result", json: bool) -> NoReturn:
    _print(result, json)
    raise typer.Exit(EXIT[result.verdict])


def _run(verb: str, problem: str, out: Path | None, json: bool, **options: Any) -> NoReturn:
    require(out or not options["resume"], "`--resume` needs `--out`: the folder of the run to go on with.")
    from martlet.verbs.result import Finished  # here, so that `--help` loads no NumPy

    stdout, printed = sys.stdout, False
    # Whatever the user's own code prints goes to standard error.
    with redirect_stdout(sys.stderr), run_folder(out, problem) as folder, ExitStack() as live:
        show = live.enter_context(display.progress())

        def progress(status: Status) -> None:
            """The verdict does not wait for the report."""
            nonlocal printed
            if not isinstance(status, Finished):
                return show(status)
            live.close()
            with redirect_stdout(stdout):
                _print(status.result, json)
            printed = True

        result = getattr(martlet, verb)(problem, out=folder, progress=progress, **options)
    if not printed:  # a resumed run that had finished before
        _print(result, json)
    raise typer.Exit(EXIT[result.verdict])


@app.command()
def solve(
    problem: Problem,
    out: Out = None,
    seed: Seed = 0,
    probability: Aim = None,
    timeout: Timeout = None,
    method: Annotated[
        str | None,
        typer.Option(
            help="dynamics (the default with equations), rsm (for Stability), rapcpo (with a simulator), "
            "ppo-beta, saute, cppo, respo or rc-ppo. Settings may follow: ppo-beta:beta=0.3.",
            metavar="NAME",
        ),
    ] = None,
    certificate: Certificate = "auto",
    steps: Steps = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    json: Json = False,
) -> None:
    """Learn a policy and certify it."""
    options = {"seed": seed, "probability": _number(probability), "timeout": timeout, "overwrite": overwrite}
    options["resume"] = resume
    _run("solve", problem, out, json, method=method, certificate=certificate, steps=steps, **options)


@app.command()
def verify(
    problem: Problem,
    policy: Policy,
    normalize: Normalize = None,
    rescale_actions: Rescale = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="If it is not proved as it is, change it until it is.")
    ] = False,
    out: Out = None,
    seed: Seed = 0,
    probability: Aim = None,
    timeout: Timeout = None,
    certificate: Certificate = "auto",
    max_steps: MaxSteps = 2000,
    overwrite: Overwrite = False,
    resume: Resume = False,
    json: Json = False,
) -> None:
    """Prove or refute a given policy, unchanged."""
    options = {"seed": seed, "probability": _number(probability), "timeout": timeout, "overwrite": overwrite}
    options["resume"] = resume
    given = {"policy": policy, "normalize": normalize, "rescale_actions": rescale_actions, "repair": repair}
    _run("verify", problem, out, json, certificate=certificate, max_steps=max_steps, **given, **options)


@app.command()
def simulate(
    problem: Problem,
    policy: Policy,
    normalize: Normalize = None,
    rescale_actions: Rescale = None,
    out: Out = None,
    seed: Seed = 0,
    probability: Probability = None,
    timeout: Timeout = None,
    episodes: Annotated[
        int | None, typer.Option(help="By default, enough for the claim.", metavar="N")
    ] = None,
    max_steps: MaxSteps = 2000,
    overwrite: Overwrite = False,
    resume: Resume = False,
    json: Json = False,
) -> None:
    """Test a policy by rollouts and confidence bounds."""
    options = {"seed": seed, "probability": probability, "timeout": timeout, "overwrite": overwrite}
    options["resume"] = resume
    given = {"policy": policy, "normalize": normalize, "rescale_actions": rescale_actions}
    _run("simulate", problem, out, json, episodes=episodes, max_steps=max_steps, **given, **options)


@app.command()
def check(
    proof: Annotated[Path, typer.Argument(help="A proof.martlet, or its run's folder.", metavar="PROOF")],
    problem: Annotated[
        str | None, typer.Option(help="It must be about this problem.", metavar="PROBLEM")
    ] = None,
    policy: Annotated[Path | None, typer.Option(help="It must be about this policy.", metavar="FILE")] = None,
    normalize: Normalize = None,
    rescale_actions: Rescale = None,
    probability: Probability = None,
    timeout: Annotated[
        float | None,
        typer.Option(help="Refuse the file after this long. By default 7200.", metavar="SECONDS"),
    ] = None,
    json: Json = False,
) -> None:
    """Recheck a proof with the kernel alone."""
    given: dict[str, Any] = {"policy": policy, "normalize": normalize, "rescale_actions": rescale_actions}
    with redirect_stdout(sys.stderr):
        result = martlet.check(proof, problem=problem, probability=probability, timeout=timeout, **given)
    _finish(result, json)


@app.command()
def report(folder: Annotated[Path, typer.Argument(help="A finished run's folder.", metavar="DIR")]) -> None:
    """Draw a run's report.html again, from its folder alone."""
    print(martlet.redraw(folder))


app.command()(frontier)
app.command()(sweep)


@app.command("list")
def list_problems() -> None:
    """Name the built-in problems."""
    for name, summary in SUMMARIES.items():
        print(f"{name:20}{summary}")


def main() -> None:
    try:
        app(prog_name="martlet")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except Exception:
        traceback.print_exc()
        print("Martlet crashed. This is a bug: please report it with the lines above.", file=sys.stderr)
        sys.exit(CRASH)
