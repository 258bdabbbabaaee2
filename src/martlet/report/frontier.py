"""The picture of a frontier."""

from typing import Any

from matplotlib.figure import Figure

CERTAIN = 1e-12  # where a failure bound of 0 is drawn, with all below it


def figure(rows: list[dict[str, Any]]) -> Figure:
    """Each proved policy at its own bound on failure, marked with the probability that was asked of it."""
    drawing = Figure(figsize=(6.4, 4), layout="constrained")
    axes, proved = drawing.subplots(), [row for row in rows if row["verdict"] == "proved"]
    proved.sort(key=lambda row: row["failure_bound"])
    risks = [max(row["failure_bound"], CERTAIN) for row in proved]
    for name, label, style in (
        ("expected_cost", "proved bound", "o-"),
        ("mean_cost", "simulated mean", "x:"),
    ):
        axes.plot(
            risks, [float("nan") if row[name] is None else row[name] for row in proved], style, label=label
        )
    for i, (risk, row) in enumerate(zip(risks, proved, strict=True)):
        place = risk, row["expected_cost"] or row["mean_cost"] or 0
        axes.annotate(repr(row["probability"]), place, (4, -12 if i % 2 else 6), textcoords="offset points")
    axes.set(xscale="log", xlabel="proved bound on the probability of failure", ylabel="cost of an episode")
    axes.set_xlim(max(risks, default=1) * 3, min(risks, default=CERTAIN) / 3)
    axes.margins(y=0.12)
    axes.legend()
    return drawing
