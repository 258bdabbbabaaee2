"""Measure, and rewrite the tables of docs/benchmarks.md: python benchmarks/proofs [SECTION ...]

Finished runs are kept under --out and skipped. Delete that folder to measure again.
"""

import argparse
import re
import sys
from pathlib import Path
from statistics import median

from bench import HERE, MARTLET, Bench

ROOT = HERE.parents[1]
PAGE = ROOT / "docs/benchmarks.md"
BUILT_IN = {  # with logRASM's published seconds
    **{"linear": 42, "linear-hard": 175, "pendulum": 137, "collision": 137, "triple-integrator": 517},
    **dict.fromkeys(("planar-robot", "drone-4d", "two-link", "drone-6d")),
    **dict.fromkeys(("linear-stability", "pendulum-stability", "linear-4d-stability")),
}
SHARES = "import", "compile", "learn", "prove", "rest"


def proved(runs):
    return [run for run in runs if run.get("verdict") == "proved"]


def figure(value, spec=".3g"):
    return "-" if value is None else format(value, spec)


def built_in(bench):
    yield (
        "Problem",
        "Proved",
        "Median s",
        "Slowest s",
        "`check` s",
        "Peak MB",
        "Cores busy",
        "logRASM s",
        "Ratio",
    )
    for name, peer in BUILT_IN.items():
        runs = [bench.solve(f"{name}-{seed}", name, f"--seed={seed}") for seed in range(5)]
        seconds, checked = median(run["seconds"] for run in runs), bench.check(f"{name}-0")
        assert checked.get("verdict") == runs[0]["verdict"] or not proved(runs[:1]), name
        times = (
            f"{value:.1f}" for value in (seconds, max(run["seconds"] for run in runs), checked["seconds"])
        )
        load = f"{max(run['mb'] for run in runs):.0f}", f"{median(run['busy'] for run in runs):.1f}"
        yield (
            f"`{name}`",
            f"{len(proved(runs))} of 5",
            *times,
            *load,
            figure(peer),
            figure(peer and peer / seconds, ".0f"),
        )


COSTS = "Verdict", "Seconds", "`check` s", "Failure bound", "Failures in rollouts", "Cost bound", "Mean cost"


def costs(bench, name, problem, *options):
    run = bench.solve(name, problem, *options)
    estimate, times = run["estimate"], (f"{each['seconds']:.1f}" for each in (run, bench.check(name)))
    failures = f"{estimate['episodes'] - estimate['successes']} of {estimate['episodes']:,}"
    paid = figure(run["expected_cost"]), figure(estimate["mean_cost"])
    return run["verdict"], *times, figure(run["failure_bound"], ".2g"), failures, *paid


def shortcut(bench):
    yield "Probability", "Seed", *COSTS
    for p in (0.95, 0.999):
        for seed in range(3):
            yield (
                p,
                seed,
                *costs(bench, f"shortcut-{p}-{seed}", "shortcut", f"--probability={p}", f"--seed={seed}"),
            )


def examples(bench):
    yield "Example", *COSTS
    for path in sorted((ROOT / "examples").glob("*.py")):
        if "ml.System(" in path.read_text():
            yield f"`{path.stem}`", *costs(bench, f"example-{path.stem}", path)


def verbs(bench):
    yield "Verb", "Input", "Command line s", "Python s", *(f"{share} %" for share in SHARES)
    for name in ("linear", "drone-6d"):
        run = bench.solve(f"{name}-0", name, "--seed=0")
        policy, calls = f"{name}-0/policy.onnx", {"solve": (run, f"{name!r}, progress=watch")}
        for verb, options in (("verify", {}), ("simulate", {"episodes": 100_000})):
            flags = [f"--{key}={value}" for key, value in options.items()]
            command = (
                *MARTLET,
                verb,
                name,
                f"--policy={policy}",
                f"--out={verb}-{name}",
                "--overwrite",
                *flags,
            )
            calls[verb] = (
                bench.run(f"{verb}-{name}", *command),
                f"{name!r}, {policy!r}, progress=watch, **{options}",
            )
        calls["check"] = bench.check(f"{name}-0"), f"'{name}-0'"
        for verb, (run, arguments) in calls.items():
            yield (
                verb,
                f"`{name}`",
                *_beside(run, bench.python(f"python-{verb}-{name}", f"ml.{verb}({arguments})")),
            )
    thermostat, asked = str(ROOT / "examples/thermostat.py"), [0.9, 0.9999]
    run = bench.run(
        "frontier",
        *MARTLET,
        "frontier",
        thermostat,
        "--probability=0.9,0.9999",
        "--out=frontier",
        "--overwrite",
    )
    yield (
        "frontier",
        "`thermostat`, 2 runs",
        *_beside(
            run, bench.python("python-frontier", f"ml.frontier({thermostat!r}, {asked}, progress=watch)")
        ),
    )
    bench.solve("warming", "linear", "--seed=1", cache="cache")
    alone = {
        ("solve", "`linear`, warm cache"): bench.solve("warm", "linear", cache="cache"),
        ("sweep", "`linear`, 4 seeds"): bench.run(
            "sweep", *MARTLET, "sweep", "linear", "--seeds=0-3", "--out=sweep"
        ),
        ("report", "`linear`"): bench.run("report", *MARTLET, "report", "linear-0"),
        ("list", ""): bench.run("list", *MARTLET, "list"),
        ("--help", ""): bench.run("help", *MARTLET, "--help"),
    }
    for names, run in alone.items():
        assert run["code"] == 0, names
        yield *names, f"{run['seconds']:.2f}", *[""] * (1 + len(SHARES))


def _beside(command, python):
    shares = (f"{100 * python['shares'][name] / sum(python['shares'].values()):.0f}" for name in SHARES)
    return f"{command['seconds']:.1f}", f"{python['seconds']:.1f}", *shares


def drawn(bench):
    yield "States", "Proved", "Seconds for those", "Peak MB"
    for n in range(2, 7):
        files = {
            f"drawn-{i}": bench.file(f"drawn_{i}", "drawn", f"problem({i})") for i in range(n - 2, 20, 5)
        }
        runs = [bench.solve(name, file, "--timeout=30") for name, file in files.items()]
        times = ", ".join(f"{seconds:.0f}" for seconds in sorted(run["seconds"] for run in proved(runs)))
        yield n, f"{len(proved(runs))} of {len(runs)}", times or "-", f"{max(run['mb'] for run in runs):.0f}"


def growth(bench):
    yield "Proof", "`check` s", "Peak MB"
    bench.run("grown", sys.executable, HERE / "grown.py", bench.out)
    for name in ("base", "cells", "weights", "horizon"):
        run = bench.check(f"{name}.martlet")
        assert run["failure_bound"] is not None, name
        yield (
            "The base" if name == "base" else f"Ten times the {name}",
            f"{run['seconds']:.1f}",
            f"{run['mb']:.0f}",
        )


SECTIONS = {section.__name__: section for section in (built_in, shortcut, examples, verbs, drawn, growth)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--out", type=Path, default=Path("martlet-runs/benchmarks"))
    given = parser.parse_args()
    for name in given.sections or SECTIONS:
        header, *rows = (f"| {' | '.join(map(str, row))} |" for row in SECTIONS[name](Bench(given.out)))
        table = "\n".join([header, "|---" * (header.count(" | ") + 1) + "|", *rows])
        text = re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", rf"\g<1>{table}\n", PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(text, encoding="utf-8")


main()
