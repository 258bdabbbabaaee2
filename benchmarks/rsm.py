"""The experiment of the stabilizing-policies paper, on `linear-stability`.

    python benchmarks/rsm.py table     # its Table 1, and a row for the default method
    python benchmarks/rsm.py figure    # its Figure 1
    python benchmarks/rsm.py speed     # both verifiers on one policy and certificate, and both whole methods

Finished runs of `solve` are kept under --out and skipped, so `table` goes on where it stopped.
"""

import argparse
import json
import math
import time
from pathlib import Path
from statistics import median

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

import martlet as ml
from martlet.certifying.refinement import Refinement
from martlet.certifying.rsm.candidate import Condition
from martlet.certifying.rsm.loop import Loop
from martlet.certifying.rsm.settings import Settings
from martlet.driver import Driver, complete
from martlet.kernel.certificates import Network
from martlet.kernel.inequality import STEPS, Inequality, Row
from martlet.learning.reinforcement.pretraining import HORIZON
from martlet.learning.scene import Scene
from martlet.model.precision import float64
from martlet.simulation.rollouts import Rollouts
from martlet.verbs.loading import as_problem

PROBLEM = "linear-stability"
PICTURE = Path(__file__).resolve().parents[1] / "docs/images/rsm-trajectories.png"
SAMPLE = 2048  # mesh points, on which interval arithmetic without shortcuts is timed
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


def run(given, iterations, seed):
    """Algorithm 1, as `solve` runs it. Gives its condition, its loop and the loop's last state."""
    problem = as_problem(PROBLEM, None)
    claim = problem.claim
    condition = Condition(Scene(problem, claim, seed), claim, None, iterations)
    loop = Loop(condition, Settings(rounds=given.rounds), complete(condition.pretrainer).layers)
    return condition, loop, complete(loop)


def draw(axes, condition, layers, title):
    scene, policy = condition.scene, condition.pretrainer.policy(layers).graph
    starts = np.stack(np.meshgrid(*[np.linspace(-0.48, 0.48, 6)] * 2), axis=-1).reshape(-1, 2)
    rollouts, rng = Rollouts(scene.problem, policy), scene.rng("figure")
    batch = rollouts.run(layers, starts, HORIZON, rng, keep=len(starts), linger=HORIZON)
    axes.add_patch(Rectangle((-0.2, -0.2), 0.4, 0.4, color="#dcefdc"))
    for path in batch.paths.values():
        axes.plot(*path.T, color="tab:blue", linewidth=0.6, alpha=0.6)
    axes.plot(*starts.T, ".", color="tab:blue", markersize=3)
    axes.plot(*batch.ends.T, "x", color="tab:orange")
    axes.set(title=title, xlim=(-0.53, 0.53), ylim=(-0.53, 0.53), xlabel="x1", aspect="equal")


@float64()
def figure(given):
    picture = Figure(figsize=(10, 7), dpi=90, layout="constrained")
    panels = picture.subplots(2, 3, sharex=True, sharey=True)
    for (top, bottom), iterations in zip(panels.T, (0, 20, 30), strict=True):
        condition, loop, state = run(given, iterations, 0)
        outcome = f"{'passed in' if state.passed else 'no pass in'} {state.rounds} rounds"
        draw(top, condition, loop.init().candidate.policy, f"Before: {iterations} PPO iterations")
        draw(bottom, condition, state.candidate.policy, f"After: {outcome}")
        top.set_xlabel("")
    for axes in panels[:, 0]:
        axes.set_ylabel("x2")
    picture.savefig(PICTURE)
    Image.open(PICTURE).convert("RGB").quantize(64).save(PICTURE, optimize=True)


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def refined(condition, candidate):
    """The default verifier, on a `steps` row with the paper's V, that covers every state."""
    row = Row(STEPS, Network(condition.graph(candidate.ranking)), level=1e6, stage=1e-6)
    inequality = Inequality(condition.claim, condition.pretrainer.policy(candidate.policy).graph, row)
    refinement = Refinement(inequality, 1 / condition.scene.half, float(condition.margin(candidate)))
    state = refinement.init()
    while len(state.open.number):
        state = refinement.step(state)
        assert state.faults is None, state.faults
    return state


@float64()
def speed(given):
    line("Seed", "Mesh points", "Mesh s", "Without shortcuts s", "Cells", "Pairs", "Default s", "Ratios")
    line(*["---"] * 8)
    for seed in range(given.seeds):
        condition, loop, state = run(given, 50, seed)
        if not state.passed:
            line(seed, "no pass", *["-"] * 6)
            continue
        verifier, candidate, points = loop.verifier, state.candidate, condition.mesh.points
        _, mesh = timed(Driver(math.inf).run, verifier, None, verifier.init(candidate))
        plain = timed(verifier.excess, candidate, points[:SAMPLE])[1] * len(points) / SAMPLE
        found, default = timed(refined, condition, candidate)
        counts = f"{found.tree.boxes // 2 + 1:,}", f"{found.work:,}"
        ratios = f"{mesh / default:.1f}, {plain / default:.0f}"
        line(seed, f"{len(points):,}", f"{mesh:.2f}", f"{plain:.0f}", *counts, f"{default:.3f}", ratios)

    print()
    line("Seed", "rsm passes its test, s", "The default has its proof, s", "Ratio")
    line(*["---"] * 4)
    for paper, ours in zip(sweep(given, f"rsm:rounds={given.rounds}"), sweep(given, None), strict=True):
        seconds = json.loads((ours.folder / "result.json").read_text())["seconds"]
        both = paper.paper_test_seconds, seconds if ours.verdict == "proved" else None
        line(paper.seed, *(middle([each]) for each in both), f"{both[0] / both[1]:.1f}" if all(both) else "-")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    suites = {suite.__name__: suite for suite in (table, figure, speed)}
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--timeout", type=float, default=60, help="seconds, for each run")
    parser.add_argument("--rounds", type=int, default=15, help="of the learner and the verifier, at most")
    parser.add_argument("--out", type=Path, default=Path("martlet-runs/rsm"))
    given = parser.parse_args()
    suites[given.suite](given)


if __name__ == "__main__":
    main()
