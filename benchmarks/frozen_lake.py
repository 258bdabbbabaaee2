"""Redraw Figure 8 of Pan et al. (arXiv 2605.11975) with learned critics, and print how far they stray.

    python benchmarks/frozen_lake.py --seeds 10

The policy is frozen, so the only error is that of the critics.
"""

import argparse
import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from martlet import finite

PICTURE = Path(__file__).resolve().parents[1] / "docs/images/frozen-lake.png"
LAKE, POLICY = finite.frozen_lake(), finite.lake_policy()
TRUTH = finite.reach_probability(LAKE, POLICY)
SIDE, MARGIN = 8, 0.01
PLAIN, CORRECTED = "(8) without φ", "(8) with φ"
MEASURES = {
    "Mean absolute error": lambda errors: np.abs(errors).mean(-1),
    f"Cells overstated by more than {MARGIN} (%)": lambda errors: 100 * (errors > MARGIN).mean(-1),
    "Largest overstatement": lambda errors: np.maximum(errors.max(-1), 0),
}


def estimates(budgets, seeds, gamma):
    """Both estimates, each indexed by budget, seed and cell."""
    options = {"gamma": gamma, "operator": "fixed-gamma"}
    runs = [
        [finite.fit_critics(LAKE, POLICY, episodes=budget, seed=seed, **options) for seed in range(seeds)]
        for budget in budgets
    ]
    return {
        PLAIN: np.array([[-run.value / LAKE.M for run in row] for row in runs]),
        CORRECTED: np.array([[run.estimate for run in row] for row in runs]),
    }


def print_table(budgets, errors):
    print("| Episodes | Estimate | Mean absolute error | Above P | Above P + 0.01 | Largest overstatement |")
    print("|---:|---|---:|---:|---:|---:|")
    for row, budget in enumerate(budgets):
        for name, by_budget in errors.items():
            error = by_budget[row]
            print(
                f"| {budget:,} | {name} | {np.abs(error).mean():.4f} | {(error > 0).mean():.0%} "
                f"| {(error > MARGIN).mean():.1%} | {max(error.max(), 0):.3f} |"
            )


def draw_map(axes, title, values):
    shown = np.where(LAKE.unsafe, np.nan, np.abs(values)).reshape(SIDE, SIDE)
    axes.imshow(shown, cmap="Blues", vmin=0, vmax=1)
    axes.set(title=title, facecolor="0.6", xticks=range(SIDE), yticks=range(SIDE))
    for (row, column), value in np.ndenumerate(shown):
        if not np.isnan(value):
            colour = "white" if value > 0.55 else "black"
            axes.text(column, row, f"{value:.3f}", ha="center", va="center", fontsize=7.5, color=colour)


def draw_curves(axes, title, budgets, curves):
    """The mean over seeds, in a band from the lowest seed to the highest."""
    for name, values in curves.items():
        axes.plot(budgets, values.mean(1), marker="o", label=name)
        axes.fill_between(budgets, values.min(1), values.max(1), alpha=0.2)
    axes.set(title=title, xscale="log", xlabel="Episodes", ylim=(0, None))


def draw(budgets, found, errors, path):
    figure = Figure(figsize=(12, 7), dpi=100, layout="constrained")
    top, bottom = figure.subplots(2, 3, height_ratios=[3, 2])
    draw_map(top[0], "True probability (holes in grey)", TRUTH)
    for axes, (name, values) in zip(top[1:], found.items(), strict=True):
        draw_map(axes, f"{name}, {budgets[-1]:,} episodes", values[-1, 0])
    for axes, (title, measure) in zip(bottom, MEASURES.items(), strict=True):
        draw_curves(axes, title, budgets, {name: measure(error) for name, error in errors.items()})
    bottom[0].legend(frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.open(buffer).convert("RGB").quantize(256).save(path, optimize=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--budgets", type=int, nargs="+", default=[100, 300, 1000, 3000, 10000, 30000])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--gamma", type=float, default=0.98)
    parser.add_argument("--out", type=Path, default=PICTURE)
    options = parser.parse_args()
    budgets = sorted(options.budgets)
    if options.seeds < 1 or budgets[0] < 1 or not 0 < options.gamma < 1:
        parser.error("--seeds and --budgets must be at least 1, and --gamma between 0 and 1.")
    found = estimates(budgets, options.seeds, options.gamma)
    errors = {name: (values - TRUTH)[..., LAKE.free] for name, values in found.items()}
    print_table(budgets, errors)
    draw(budgets, found, errors, options.out)


if __name__ == "__main__":
    main()
