"""Make a result's sketch, from its run or from what its folder holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from martlet.kernel.archive import MALFORMED
from martlet.kernel.regions import Box
from martlet.kernel.rounding import Array
from martlet.model.names import as_names
from martlet.report import facts, sketch_file
from martlet.report.setting import Setting
from martlet.report.sketch import EPISODE, FAILING, RUNNING, STUCK, SUSPECT, Cells, Sketch
from martlet.report.views import Viewer
from martlet.verbs import curves
from martlet.verbs.folder import CURVE, FAILURES, SKETCH, numbers
from martlet.verbs.traces import Moment

if TYPE_CHECKING:
    from martlet.model.problem import Problem
    from martlet.verbs.result import Result

SHOWN, SHOWN_LONG, LONG = 30, 10, 150  # episodes that are drawn; and if they have more steps than LONG


def _failures(table: bytes) -> list[Array]:
    rows = numbers(table)[1]
    return np.split(rows[:, 2:], np.flatnonzero(np.diff(rows[:, 0])) + 1)


def _paths(result: Result, files: Mapping[str, bytes]) -> list[tuple[str, Array]]:
    count, failing = result.traces.count, _failures(files[FAILURES]) if FAILURES in files else []
    if count is None:
        return [(FAILING, path) for path in failing]
    missed = {path.tobytes() for path in (*count.failing, *count.running)}
    shown = SHOWN_LONG if count.steps > LONG * count.episodes else SHOWN
    usual = [path for path in count.paths if path.tobytes() not in missed] if count.successes else []
    kinds = {EPISODE: usual[:shown], RUNNING: count.running[:shown], FAILING: failing or count.failing}
    return [(kind, path) for kind, paths in kinds.items() for path in paths]


def _stuck(result: Result) -> Iterator[Cells]:
    """The cells of the best proof that hold the states which the search named, or else just those states."""
    proof, traces = result.proof, result.traces
    for kind, states in ((SUSPECT, traces.suspects), (STUCK, traces.stuck)):
        if states is None or result.verdict != "unknown":
            continue
        lo = hi = states = np.atleast_2d(states)
        if proof is not None:
            lo, hi = proof.obligations[-1].cells.cells(*proof.claim.whole)
            at = [((lo <= x) & (x <= hi)).all(axis=1).argmax() for x in states]
            lo, hi = lo[at], hi[at]
        yield Cells(kind, lo, hi)


def _viewed(sketch: Sketch, viewer: Viewer) -> Sketch:
    if viewer.setting.claim is None and not len(viewer.visited):
        return replace(sketch, names=viewer.setting.names)
    portraits = tuple(map(viewer.view, viewer.pairs()))
    return replace(sketch, names=viewer.setting.names, portraits=portraits, through=viewer.start)


def _described(sketch: Sketch, setting: Setting) -> Sketch:
    return replace(sketch, goal=facts.goal(setting), facts=facts.facts(setting))


def _learned(files: Mapping[str, bytes], moments: Sequence[Moment] = ()) -> tuple[curves.Curve, ...]:
    return *(curves.reinforced(files[CURVE]) if CURVE in files else ()), *curves.reported(moments)


def of_run(problem: Problem, result: Result, files: Mapping[str, bytes], moments: Sequence[Moment]) -> Sketch:
    """All but the maps, which need only the proof."""
    from martlet.model.simulator import MujocoSimulator  # here, since a stored run is drawn without JAX

    setting, count = Setting.of(problem), result.traces.count
    viewer = Viewer(setting, _paths(result, files), tuple(_stuck(result)))
    sketch = Sketch(
        result.policy_sha256,
        simulated=setting.claim is None,
        curves=_learned(files, moments),
        phases=curves.phases(moments, result.seconds),
        mean_steps=count.steps / count.episodes if count and count.episodes else None,
    )
    if isinstance(problem.system, MujocoSimulator):
        from martlet.report.body import body  # here, since MuJoCo is an extra

        sketch = replace(sketch, body=body(problem.system.model, viewer))
    return _viewed(_described(sketch, setting), viewer)


def of_stored(result: Result) -> Sketch:
    """With a proof, the words on the problem come from its claim, and stored maps are left out."""
    remark = f"This run has no {SKETCH}, so only what its other files hold is drawn."
    if result.out is not None and (result.out / SKETCH).exists():
        try:
            sketch = sketch_file.read(result.out / SKETCH)
            if sketch.policy_sha256 == result.policy_sha256:
                if result.proof is None:
                    return sketch
                setting = Setting.of_claim(result.proof.claim, _names(result, sketch.names))
                return _described(replace(sketch, maps=(), remarks=()), setting)
            remark = f"{SKETCH} is left out, since it is about another policy."
        except (*MALFORMED, OSError, MemoryError) as error:
            remark = f"{SKETCH} is left out, since it cannot be read ({error})."
    return replace(_salvaged(result), remarks=(remark,) if result.out else ())


def _names(result: Result, names: Sequence[str] | None = None) -> tuple[str, ...]:
    assert result.proof is not None
    claim = result.proof.claim
    return as_names(SKETCH, names, len(claim.states.low) - claim.parameters, claim.parameters)


def _salvaged(result: Result) -> Sketch:
    out = result.out
    files = {name: (out / name).read_bytes() for name in (FAILURES, CURVE) if out and (out / name).exists()}
    sketch, paths = Sketch(result.policy_sha256, curves=_learned(files)), _paths(result, files)
    if result.proof is not None:
        setting = Setting.of_claim(result.proof.claim, _names(result))
        return _viewed(_described(sketch, setting), Viewer(setting))
    if not paths:
        return sketch
    names = tuple(numbers(files[FAILURES])[0][2:])
    far = np.full(len(names), np.inf)
    return _viewed(sketch, Viewer(Setting("", None, names, Box(-far, far), {}, len(names)), paths))
