"""Each part of a sketch, drawn on one Matplotlib axes. No text is read as mathematics."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, MaxNLocator

from martlet.kernel.rounding import Array
from martlet.report import sketch
from martlet.report.sketch import Body, Curve, Map, View

COLOURS = {
    sketch.INITIAL: "#e0a000",
    sketch.TARGET: "#009e73",
    sketch.UNSAFE: "#d55e00",
    sketch.EPISODE: "#0072b2",
    sketch.RUNNING: "#8a5fbf",
    sketch.FAILING: "#b0002a",
    sketch.STUCK: "#e6007e",
    sketch.SUSPECT: "#111111",
}
QUANTITIES = {
    sketch.FAILURE: "bound on the chance to miss",
    sketch.STEPS: "bound on the mean steps",
    sketch.COST: "bound on the mean cost",
}
UNCOVERED = "#e4e4e4"
DECADES = 4  # that a map goes below the allowed failure
POWERS = FuncFormatter(lambda power, _: f"{10.0**power:.2g}")


def _labels(axes: Axes, x: str, y: str) -> None:
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)
    axes.locator_params(nbins=5)


def _frame(axes: Axes, view: View) -> None:
    _labels(axes, *view.labels)
    axes.set(xlim=(view.low[0], view.high[0]), ylim=(view.low[1], view.high[1]))


def _regions(axes: Axes, view: View, filled: bool, upright: bool = False) -> None:
    """A view of one coordinate has it `upright`, or else along the bottom."""
    band = axes.get_yaxis_transform() if upright else axes.get_xaxis_transform()
    for outline in view.outlines:
        colour = COLOURS[outline.kind]
        points = outline.points
        if upright:  # against time, where the initial region holds only at the beginning
            points = points[:, ::-1] * [0.025 if outline.kind == sketch.INITIAL else 1, 1]
        patch = PathPatch(
            Path(points, outline.codes),
            facecolor=(colour, 0.3 * filled),
            edgecolor=colour,
            linewidth=1.2 if filled else 1.6,
            label=outline.kind,
            transform=axes.transData if len(view.labels) == 2 else band,
        )
        axes.add_artist(patch)


def _trails(axes: Axes, view: View) -> None:
    """An episode that leaves the window has its last state drawn on the edge."""
    for kind in (sketch.EPISODE, sketch.RUNNING, sketch.FAILING):
        lines = []
        for trail in (trail for trail in view.trails if trail.kind == kind):
            points = np.clip(trail.points, view.low, view.high)
            line = points if len(view.labels) == 2 else np.column_stack([trail.steps, points])
            lines.append(line[np.isfinite(line).all(axis=1)])
        if not (lines := [line for line in lines if len(line)]):
            continue
        colour = COLOURS[kind]
        alpha = 0.55 if np.mean([len(line) for line in lines]) < 100 else 0.35
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.8, alpha=alpha, label=kind))
        starts, ends = (np.array([line[end] for line in lines]).T for end in (0, -1))
        axes.plot(*starts, "o", color=colour, markersize=3, markerfacecolor="white", clip_on=False)
        marker, size = ("x", 6) if kind == sketch.FAILING else (".", 4)
        axes.plot(*ends, marker, color=colour, markersize=size, clip_on=False)


def _cells(axes: Axes, view: View, upright: bool = False) -> None:
    """Cells can be too small to see, so each has a mark too."""
    for cells in view.cells:
        colour, middles = COLOURS[cells.kind], ((cells.low + cells.high) / 2).T
        style: dict[str, Any] = {"color": colour, "markerfacecolor": "none", "label": cells.kind}
        style |= {"marker": "o", "ms": 13, "mew": 2} if cells.kind == sketch.STUCK else {"marker": "+"}
        if len(view.labels) == 2:
            corners = np.stack([cells.low, cells.high], axis=1)[:, [[0, 0], [1, 0], [1, 1], [0, 1]], [0, 1]]
            axes.add_collection(PolyCollection(list(corners), facecolors=[(colour, 0.2)], edgecolors=colour))
        else:
            style["transform"] = axes.get_yaxis_transform() if upright else axes.get_xaxis_transform()
            middles = np.array([middles[0], np.full(len(cells.low), 0.04)])[:: -1 if upright else 1]
        axes.plot(*middles, linestyle="", zorder=5, **style)


def portrait(view: View, axes: Axes) -> None:
    """Episodes among the regions. One coordinate is drawn against time."""
    line = len(view.labels) == 1
    _regions(axes, view, True, upright=line)
    _trails(axes, view)
    _cells(axes, view, upright=line)
    if line:
        _labels(axes, "step", view.labels[0])
        last = max((trail.steps[-1] for trail in view.trails), default=0)
        axes.set(xlim=(0, max(last, 1)), ylim=(view.low[0], view.high[0]))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    else:
        _frame(axes, view)


def _shown(bound: Map) -> Array:
    """Chances as powers of ten. NaN where the certificate says nothing."""
    if bound.quantity != sketch.FAILURE:
        return np.where(np.isfinite(bound.values), bound.values, np.nan)
    floor = 10.0 ** (np.round(np.log10(bound.allowed or 1e-8)) - DECADES)
    return np.where(bound.values < 1, np.log10(np.clip(bound.values, floor, 1)), np.nan)


def certificate(bound: Map, axes: Axes) -> None:
    view, values, chance = bound.view, _shown(bound), bound.quantity == sketch.FAILURE
    label = QUANTITIES[bound.quantity]
    middles = [
        np.linspace(low, high, 2 * count + 1)[1::2]
        for low, high, count in zip(view.low, view.high, values.shape[::-1], strict=True)
    ]
    level = np.log10(bound.allowed) if bound.allowed else None
    dashes: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1, "label": "allowed to miss"}
    finite = values[np.isfinite(values)]
    least = finite.min() if len(finite) else -1.0 * chance
    ticks = FuncFormatter(lambda power, _: "≤ " * bool(power <= least + 1e-9) + POWERS(power, None))
    if len(view.labels) == 1:
        axes.plot(*middles, values, color="#222222", drawstyle="steps-mid", label="bound")
        _labels(axes, view.labels[0], label)
        axes.set_xlim(view.low[0], view.high[0])
        nothing = np.isnan(values)
        band = axes.get_xaxis_transform()
        axes.fill_between(middles[0], 0, 1, where=nothing, color=UNCOVERED, transform=band, zorder=0)
        if level is not None:
            axes.axhline(level, **dashes)
        scale = axes.yaxis
    else:
        image = axes.imshow(
            values,
            colormaps["YlGnBu_r"].with_extremes(bad=UNCOVERED),
            vmin=least if chance else 0,
            vmax=0 if chance else finite.max(initial=0) or 1,
            extent=(view.low[0], view.high[0], view.low[1], view.high[1]),
            origin="lower",
            aspect="auto",
            interpolation="none",
        )
        powers = np.nan_to_num(values)
        if level is not None and powers.min() < level < powers.max():
            axes.contour(*middles, powers, [level], colors="black", linestyles="--", linewidths=1)
            axes.plot([], [], **dashes)
        _frame(axes, view)
        bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=label)
        scale = bar.ax.yaxis
    if chance:
        scale.set_ticks(np.arange(np.ceil(least), 1, max(-least // 5, 1)))
        scale.set_major_formatter(ticks)
    if np.isnan(values).any():
        axes.add_artist(PathPatch(Path([view.low[:1].repeat(2)]), color=UNCOVERED, label="no bound"))
    if bound.cut:
        axes.set_title(f"slice {bound.cut}", fontsize="medium", parse_math=False)
    _regions(axes, view, False)
    _cells(axes, view)


def body(figure: Body, axes: Axes) -> None:
    """The later an instant, the darker the body."""
    _regions(axes, figure.view, True)
    _trails(axes, figure.view)
    for limbs, shade in zip(figure.limbs, np.linspace(0.78, 0.2, len(figure.limbs)), strict=True):
        along = limbs[:, 1] - limbs[:, 0]
        across = along[:, ::-1] * [-1, 1] * (figure.radii / np.maximum(np.hypot(*along.T), 1e-12))[:, None]
        sides = np.concatenate([limbs + across[:, None], limbs[:, ::-1] - across[:, None]], axis=1)
        style: dict[str, Any] = {"facecolors": str(shade), "zorder": 1.5}
        axes.add_collection(PolyCollection(list(sides), **style))
        widths, ends = 2 * figure.radii.repeat(2), limbs.reshape(-1, 2)
        style |= {"units": "xy", "offsets": ends, "offset_transform": axes.transData}
        axes.add_collection(EllipseCollection(widths, widths, 0, **style))
    _frame(axes, figure.view)
    axes.set_aspect("equal")


def curve(drawn: Curve, axes: Axes) -> None:
    joins = "steps-post" if drawn.log else "default"  # a bound stands until a better one comes
    for series, colour in zip(drawn.series, ("#0072b2", "#9a9a9a"), strict=False):
        y = np.log10(np.where(series.y > 0, series.y, np.nan)) if drawn.log else series.y
        axes.plot(
            series.x, y, ".-" if len(y) < 40 else "-", color=colour, label=series.label, drawstyle=joins
        )
    _labels(axes, drawn.x_label, drawn.y_label)
    if drawn.log:
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_formatter(POWERS)
