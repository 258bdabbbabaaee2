"""The experiment of the stabilizing-policies paper, on `linear-stability`.

    python benchmarks/rsm.py table     # its Table 1, and a row for the default method
    python benchmarks/rsm.py figure    # its Figure 1
    python benchmarks/rsm.py speed     # both verifiers on one policy and certificate, and both whole methods

Finished runs of `table` are kept under --out and skipped, so it goes on where it stopped.
"""

import argparse
from pathlib import Path
from statistics import median

import martlet as ml

PROBLEM = "linear-stability"
PAPER = {50: (10, 10), 40: (9, 10), 30: (6, 7), 20: (0, 1), 0: (0, 0)}  # of 10, frozen and trainable


def line(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def middle(values):
    values = [value for value in values if value is not None]
    return f"{median(values):.1f}" if values else "-"


def sweep(given, method):
    seeds = range(given.seeds)
    done = ml.sweep(PROBLEM, out=given.out, methods=[method], seeds=seeds, timeout=given.timeout)
    if done.interrupted:
        raise SystemExit(130)
    for row in done.rows:
        assert row.finished, row.reason
    return done.rows


def table(given):
    def proved(rows):
        return sum(row.verdict == "proved" for row in rows)

    line("PPO iterations", "Policy", "Paper", "Passed the test", "Median s to pass", "Proved", "Out of time")
    line(*["---"] * 7)
    for iterations, counts in PAPER.items():
        for frozen, count in zip((1, 0), counts, strict=True):
            rows = sweep(given, f"rsm:ppo={iterations},frozen={frozen},rounds={given.rounds}")
            times = [row.paper_test_seconds for row in rows]
            late = sum("time limit" in (row.reason or "") for row in rows)
            passed, policy = len(rows) - times.count(None), "frozen" if frozen else "trainable"
            line(iterations, policy, count, passed, middle(times), proved(rows), late)
    rows = sweep(given, None)
    late = sum("time limit" in (row.reason or "") for row in rows)
    line("Default method", "random", "-", "-", "-", proved(rows), late)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    suites = {suite.__name__: suite for suite in (table,)}
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--timeout", type=float, default=60, help="seconds, for each run")
    parser.add_argument("--rounds", type=int, default=15, help="of the learner and the verifier, at most")
    parser.add_argument("--out", type=Path, default=Path("martlet-runs/rsm"))
    given = parser.parse_args()
    suites[given.suite](given)


if __name__ == "__main__":
    main()
