"""A proof's certificate as maps."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from martlet.kernel.grids import Grid
from martlet.kernel.inequality import STEPS, Inequality
from martlet.kernel.proof import Proof
from martlet.kernel.rounding import Array
from martlet.kernel.tabulation import Tabulation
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
WORK = 5_000_000  # about a second of one core, where one sweep of one cell counts 1
SURVEY = 15  # sweeps that finding the successors is worth


def _affordable(proof: Proof) -> int | None:
    """With a horizon the values are not stored, and come from sweeps. How many, if not all of them."""
    table = proof.obligations[-1]
    if proof.claim.horizon is None or not isinstance(table, Tabulation):
        return None
    if isinstance(table.cells, Grid):
        moves = len(table.values)
        sweep = moves * (1 + (2.0**table.depths - 1).sum() / 12)
    else:
        sweep = moves = (2.0 ** table.depths.sum(axis=1))[table.values < 1].sum()
    sweeps = int((WORK - SURVEY * moves) // max(sweep, 1))
    return None if sweeps >= table.sweeps else max(sweeps, 0)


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


def mapped(sketch: Sketch, result: Result, patient: bool = False) -> Sketch:
    """Unless `patient`, a long horizon is cut short, and the sketch says so."""
    if (proof := result.proof) is None:
        return sketch
    claim, steps = proof.claim, None if patient else _affordable(proof)
    if steps is not None:
        extent = f"is drawn for the first {steps} steps only" if steps else "is not drawn"
        remark = (
            f"To save time, the certificate {extent}. With a proof file, `martlet report` draws it whole."
        )
        sketch = replace(sketch, remarks=(*sketch.remarks, remark))
        if not steps:
            return sketch
        table = replace(cast(Tabulation, proof.obligations[-1]), sweeps=steps)
        proof = replace(proof, claim=replace(claim, horizon=steps), obligations=(table,))
    bounds, viewer = Bounds(proof), Viewer(Setting.of_claim(claim, sketch.names))
    if result.verdict == "unknown" and steps is None and not any(view.cells for view in sketch.portraits):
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
            allowed = claim.allowed_failure if quantity == drawn.FAILURE and steps is None else None
            shown = view if cut != drawn.ALONG else replace(view, outlines=portrait.outlines)
            maps.append(Map(shown, quantity, values.reshape([pixels] * len(view.axes)), allowed, steps, cut))
    return replace(sketch, maps=tuple(maps))
