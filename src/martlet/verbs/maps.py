"""A proof's certificate as maps."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from martlet.kernel.inequality import STEPS, Inequality
from martlet.kernel.rounding import Array
from martlet.report import sketch as drawn
from martlet.report.setting import Setting
from martlet.report.sketch import Cells, Map, Sketch, View
from martlet.report.views import Viewer, grid
from martlet.verbs.statewise import Bounds, Upper

if TYPE_CHECKING:
    from martlet.verbs.result import Result

MARKED = 32
PIXELS = {1: 512, 2: 128}  # a side, by the number of states
SLICE_PIXELS = 96
SPARSE = 0.05  # of a slice, below which it shows too little of the certificate


def _following(route: Array, view: View, states: Array) -> Array:
    """Each state with its other coordinates from the route's nearest, as the view sees them."""
    axes = list(view.axes)
    squares = (
        np.subtract.outer(states[:, axis] / width, route[:, axis] / width) ** 2
        for axis, width in zip(axes, view.high - view.low, strict=True)
    )
    moved = route[np.argmin(sum(squares), axis=1)]
    moved[:, axes] = states[:, axes]
    return moved


def _marked(sketch: Sketch, bounds: Bounds) -> Sketch:
    """With the proof's cells of starts whose bounds are highest, among those that are too high."""
    claim = bounds.proof.claim
    lo, hi = claim.initial.cover(*bounds.proof.obligations[-1].cells.cells(*claim.whole))
    middles = (lo + hi) / 2
    starts = claim.initial.may_meet(Inequality.cells(middles, middles, 0))[0]
    values = np.where(starts, bounds.failure(middles, middles), 0.0)
    worst = np.argsort(-values, kind="stable")[: min(MARKED, (values > claim.allowed_failure).sum())]
    portraits = (
        replace(view, cells=(Cells(drawn.SUSPECT, lo[worst][:, view.axes], hi[worst][:, view.axes]),))
        for view in sketch.portraits
    )
    return replace(sketch, portraits=tuple(portraits)) if len(worst) else sketch


def mapped(sketch: Sketch, result: Result) -> Sketch:
    if (proof := result.proof) is None:
        return sketch
    claim, bounds = proof.claim, Bounds(proof, result.swept)
    viewer = Viewer(Setting.of_claim(claim, sketch.names))
    if result.verdict == "unknown" and not any(view.cells for view in sketch.portraits):
        sketch = _marked(sketch, bounds)
    size, maps = viewer.setting.size, []
    uppers: dict[str, Upper] = (
        {drawn.STEPS: bounds.steps} if bounds.kind == STEPS else {drawn.FAILURE: bounds.failure}
    )
    if proof.cost is not None and claim.horizon is None and size <= 2:
        uppers[drawn.COST] = bounds.cost
    pixels = PIXELS.get(size, SLICE_PIXELS)
    for portrait in sketch.portraits:
        view = replace(viewer.view(portrait.axes, sketch.through), cells=portrait.cells)
        middles = np.linspace(view.low, view.high, 2 * pixels + 1)[1::2].T
        states = grid(sketch.through[:size], view.axes, list(middles))
        for quantity, upper in uppers.items():
            values, cut = bounds.at(upper, states), drawn.THROUGH * (size > 2)
            covered = (values > 0) & (values < (1 if quantity == drawn.FAILURE else np.inf))
            if len(sketch.route) and covered.mean() < SPARSE:  # a table covers only a tube round the episodes
                values, cut = bounds.at(upper, _following(sketch.route[:, :size], view, states)), drawn.ALONG
            allowed = claim.allowed_failure if quantity == drawn.FAILURE else None
            shown = view if cut != drawn.ALONG else replace(view, outlines=portrait.outlines)
            maps.append(Map(shown, quantity, values.reshape([pixels] * len(view.axes)), allowed, cut))
    return replace(sketch, maps=tuple(maps))
