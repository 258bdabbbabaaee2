"""The problems of the RAPCPO paper, as Markdown tables.

    python benchmarks/rapcpo.py defaults     # default options, seeds 0 to 2
    python benchmarks/rapcpo.py baselines    # RAPCPO and five tuned baselines, at equal steps
    python benchmarks/rapcpo.py ablations

Finished runs are kept under --out and skipped, so an interrupted benchmark goes on where it stopped.
"""

import argparse
from pathlib import Path
from statistics import mean

import martlet as ml

# Steps, and about what a policy costs after so many, from which the baselines' budgets are tuned.
SHORT = {
    "swing-up": (5_000_000, 50.5),
    "point-goal": (3_000_000, 150),
    "fixed-wing": (8_000_000, 100),
    "safety-hopper": (1_500_000, 13.6),
    "safety-cheetah": (1_500_000, 51),
}
LONGER = {"safety-cheetah": (5_000_000, 45)}  # where no method passes in the short run
REPEATED = "swing-up", "point-goal"  # on three seeds
ABLATED = {"swing-up": 2, "fixed-wing": 1}  # seeds. Where arriving is hard, only the operators are compared
ABLATIONS = (
    *("rapcpo", "rapcpo:pull=0", "rapcpo:operator=8", "rapcpo:phi=0"),
    *(f"rapcpo:threshold={p}" for p in (0.1, 0.5, 0.9)),
)


def success(row):
    return row.successes / row.episodes if row.episodes else 0.0


def passed(row):
    return row.verdict == "validated"


def spread(values, digits):
    values = [value for value in values if value is not None]
    if len(values) < 2:
        return f"{values[0]:.{digits}f}" if values else "-"
    return f"{mean(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def line(name, label, rows, *more):
    cells = (
        f"`{name}`",
        label,
        f"{sum(map(passed, rows))} of {len(rows)}",
        spread(map(success, rows), 3),
        spread((row.mean_cost for row in rows), 1),
        spread((row.mean_cost_success for row in rows), 1),
        *more,
    )
    print(f"| {' | '.join(cells)} |", flush=True)


def defaults(name, sweep):
    rows = sweep(seeds=range(3))
    steps = spread((row.training_steps / 1e6 for row in rows), 0)
    line(name, steps, rows, f"{max(row.seconds for row in rows):.0f}")


def grids(name, cost):
    """Each baseline's settings. The first is the paper's: β = 0.1, or a policy's cost as the budget."""
    count = 3 if name == "swing-up" else 2
    same, double, triple = (f"budget={float(f'{factor * cost:.2g}'):g}" for factor in (1, 2, 3))
    yield [f"ppo-beta:{each}" for each in ("beta=0.1", "beta=0.5,gamma=0.999", "beta=1")[:count]]
    for method in ("saute", "cppo", "respo", "rc-ppo"):
        yield [f"{method}:{each}" for each in (same, f"{double},gamma=0.999", triple)[:count]]


def baselines(name, sweep):
    """Tune on seed 0: the cheapest setting that is validated, or else the one with the most successes."""
    (steps, cost), places = SHORT[name], []
    for grid in grids(name, cost):
        ranks = [
            (0, row.mean_cost) if passed(row) else (1, -success(row))
            for row in sweep(methods=grid, steps=steps)
        ]
        places.append(ranks.index(min(ranks)))
    for runs, seeds in (SHORT, 3 if name in REPEATED else 1), *[(LONGER, 1)] * (name in LONGER):
        steps, cost = runs[name]
        for method in "rapcpo", *(grid[place] for grid, place in zip(grids(name, cost), places, strict=True)):
            line(
                name,
                f"{steps / 1e6:g} | `{method}`",
                sweep(methods=[method], seeds=range(seeds), steps=steps),
            )


def ablations(name, sweep):
    for method in ABLATIONS if name in ABLATED else ["rapcpo:operator=8"] * name.startswith("safety"):
        line(
            name,
            f"`{method}`",
            sweep(methods=[method], seeds=range(ABLATED.get(name, 1)), steps=SHORT[name][0]),
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    suites = {suite.__name__: suite for suite in (defaults, baselines, ablations)}
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--only", nargs="+", choices=SHORT, default=list(SHORT), metavar="NAME")
    parser.add_argument("--out", type=Path, default=Path("martlet-runs/rapcpo"))
    given = parser.parse_args()
    labels = {
        "defaults": ["Million steps"],
        "baselines": ["Million steps", "Method"],
        "ablations": ["Method"],
    }
    head = ["Problem", *labels[given.suite], "Validated", "Success", "Cost", "Cost of successes"]
    head += ["Slowest s"] * (given.suite == "defaults")
    print(f"| {' | '.join(head)} |\n{'|---' * len(head)}|")
    for name in given.only:

        def sweep(name=name, **options):
            done = ml.sweep(name, out=given.out / name, **options)
            if done.interrupted:
                raise SystemExit(130)
            for row in done.rows:
                assert row.finished, row.reason
            return done.rows

        suites[given.suite](name, sweep)


if __name__ == "__main__":
    main()
