"""A proof's certificate as maps."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from martlet.kernel.grids import Grid
from martlet.kernel.inequality import STEPS
from martlet.kernel.proof import Proof
from martlet.kernel.tabulation import Tabulation
from martlet.report import sketch as drawn
from martlet.report.setting import Setting
from martlet.report.sketch import Map, Sketch
from martlet.report.views import Viewer, grid
from martlet.verbs.statewise import Bounds

PIXELS = {1: 512, 2: 128}  # a side, by the number of states
SLICE_PIXELS = 80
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


def mapped(sketch: Sketch, proof: Proof, patient: bool = False) -> Sketch:
    """Unless `patient`, a long horizon is cut short, and the sketch says so."""
    claim, steps = proof.claim, None if patient else _affordable(proof)
    if steps is not None:
        shown = f"is drawn for the first {steps} steps only" if steps else "is not drawn"
        remark = f"To save time, the certificate {shown}. With a proof file, `martlet report` draws it whole."
        sketch = replace(sketch, remarks=(*sketch.remarks, remark))
        if not steps:
            return sketch
        table = replace(proof.obligations[-1], sweeps=steps)  # type: ignore[call-arg]
        proof = replace(proof, claim=replace(claim, horizon=steps), obligations=(table,))
    bounds, viewer = Bounds(proof), Viewer(Setting.of_claim(claim, sketch.names))
    size, maps = viewer.setting.size, []
    uppers = {drawn.STEPS: bounds.steps} if bounds.kind == STEPS else {drawn.FAILURE: bounds.failure}
    if proof.cost is not None and claim.horizon is None and size <= 2:
        uppers[drawn.COST] = bounds.cost
    pixels = PIXELS.get(size, SLICE_PIXELS)
    for portrait in sketch.portraits:
        view = replace(viewer.view(portrait.axes, sketch.through), cells=portrait.cells)
        middles = np.linspace(view.low, view.high, 2 * pixels + 1)[1::2].T
        states = grid(sketch.through[:size], view.axes, list(middles))
        for quantity, upper in uppers.items():
            values = bounds.at(upper, states).reshape([pixels] * len(view.axes))
            allowed = claim.allowed_failure if quantity == drawn.FAILURE and steps is None else None
            maps.append(Map(view, quantity, values, allowed, steps))
    return replace(sketch, maps=tuple(maps))
