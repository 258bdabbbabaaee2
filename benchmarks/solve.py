"""Time `martlet solve` and `martlet check` as whole processes, one at a time, and print a Markdown table.

    python benchmarks/solve.py built-in --seeds 5
    python benchmarks/solve.py assorted --timeout 120

Finished runs are kept under --out and skipped, so an interrupted benchmark goes on where it stopped.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import martlet as ml

HERE = Path(__file__).resolve().parent
SIMULATORS = {"swing-up", "point-goal", "fixed-wing", "safety-hopper", "safety-cheetah"}  # never proved


def check_seconds(folder):
    """The wall time of `martlet check`, which is kept beside the proof."""
    record = folder / "check-seconds.txt"
    if not record.exists():
        start = time.monotonic()
        command = [sys.executable, "-m", "martlet", "check", folder]
        checked = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        assert checked.returncode == 0, checked.stdout
        record.write_text(f"{time.monotonic() - start}\n")
    return float(record.read_text())


def row(name, runs):
    proved = [run for run in runs if run.verdict == "proved"]
    times, checks = [run.seconds for run in proved], [check_seconds(run.folder) for run in proved]
    figures = (statistics.median(times), max(times), max(checks)) if proved else ()
    cells = [f"{figure:.1f}" for figure in figures] or ["-"] * 3
    peaks = [run.peak_mb for run in runs if run.peak_mb]
    memory = f"{max(peaks):.0f}" if peaks else "-"
    return f"| `{name}` | {len(proved)} of {len(runs)} | {' | '.join(cells)} | {memory} |"


def problems(suite, out):
    """By name, what to pass to `ml.sweep`."""
    if suite == "built-in":
        from martlet.problems import SUMMARIES

        return {name: name for name in SUMMARIES if name not in SIMULATORS}
    if suite == "examples":
        return {
            path.stem: path
            for path in sorted((HERE.parent / "examples").glob("*.py"))
            if "ml.System(" in path.read_text()
        }
    from assorted import PROBLEMS

    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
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
    parser.add_argument("--timeout", type=float, default=600)
    parser.add_argument("--certificate", default="auto")
    parser.add_argument("--out", type=Path, default=Path("martlet-runs/benchmarks"))
    given = parser.parse_args()
    out = given.out / given.suite
    out.mkdir(parents=True, exist_ok=True)
    options = {"seeds": range(given.seeds), "timeout": given.timeout, "certificate": given.certificate}

    print(
        "| Problem | Proved | Median s | Slowest s | Slowest `check` s | Peak MB |\n|---|---|---|---|---|---|"
    )
    for name, problem in problems(given.suite, out).items():
        if name in (given.only or [name]):
            sweep = ml.sweep([problem], out=out, jobs=1, **options)
            if sweep.interrupted:
                sys.exit(130)
            for run in sweep.rows:
                if not run.finished:
                    print(f"{run.folder}: {run.reason}", file=sys.stderr)
            print(row(name, sweep.rows), flush=True)


if __name__ == "__main__":
    main()
