"""Time `martlet solve` and `martlet check` as whole processes, one at a time, and print a Markdown table.

    python benchmarks/solve.py built-in --seeds 5
    python benchmarks/solve.py assorted --timeout 120

Finished runs are kept under --out and skipped, so an interrupted benchmark goes on where it stopped.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


def timed(*arguments):
    """The result, the wall seconds and the peak megabytes of one command."""
    start = time.monotonic()
    command = [sys.executable, "-m", "martlet", *map(str, arguments), "--json"]
    paths = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONPATH": paths}) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return json.loads(output), time.monotonic() - start, usage.ru_maxrss * MAXRSS_UNIT / 1e6


def measure(problem, folder, seed, options):
    record = folder / "measured.json"
    if not record.exists():
        result, seconds, megabytes = timed(
            "solve", problem, "--seed", seed, "--out", folder, "--overwrite", *options
        )
        run = {"proved": result["verdict"] == "proved", "seconds": seconds, "megabytes": megabytes}
        if run["proved"]:
            checked, run["check"], _ = timed("check", folder)
            assert checked["verdict"] == "proved", checked["reason"]
        record.write_text(json.dumps(run))
    return json.loads(record.read_text())


def row(name, runs):
    proved = [run for run in runs if run["proved"]]
    times = [run["seconds"] for run in proved]
    figures = (statistics.median(times), max(times), max(run["check"] for run in proved)) if proved else ()
    cells = [f"{figure:.1f}" for figure in figures] or ["-"] * 3
    memory = f"{max(run['megabytes'] for run in runs):.0f}"
    return f"| `{name}` | {len(proved)} of {len(runs)} | {' | '.join(cells)} | {memory} |"


def problems(suite, out):
    """By name, what to pass to `martlet solve`."""
    if suite == "built-in":
        from martlet.problems import SUMMARIES

        return {name: name for name in SUMMARIES}
    if suite == "examples":
        return {path.stem: path for path in sorted((HERE.parent / "examples").glob("*.py"))}
    from assorted import PROBLEMS

    for name in PROBLEMS:
        (out / f"{name}.py").write_text(f"from assorted import PROBLEMS\n\nproblem = PROBLEMS[{name!r}]()\n")
    return {name: out / f"{name}.py" for name in PROBLEMS}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=["built-in", "examples", "assorted"])
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--timeout", default="600")
    parser.add_argument("--certificate", default="auto")
    parser.add_argument("--out", type=Path, default=Path("martlet-runs/benchmarks"))
    given = parser.parse_args()
    out = given.out / f"{given.suite}-{given.certificate}-{given.timeout}s"
    out.mkdir(parents=True, exist_ok=True)
    options = ["--timeout", given.timeout, "--certificate", given.certificate]

    print(
        "| Problem | Proved | Median s | Slowest s | Slowest `check` s | Peak MB |\n|---|---|---|---|---|---|"
    )
    for name, problem in problems(given.suite, out).items():
        if name in (given.only or [name]):
            runs = [measure(problem, out / f"{name}-{seed}", seed, options) for seed in range(given.seeds)]
            print(row(name, runs), flush=True)


if __name__ == "__main__":
    main()
