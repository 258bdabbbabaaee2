"""Make a result's sketch, from its run or from what its folder holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from martlet.kernel.archive import MALFORMED
from martlet.kernel.regions import Box
from martlet.kernel.rounding import Array
from martlet.model.names import as_names
from martlet.report import facts, sketch_file
from martlet.report.setting import Setting
from martlet.report.sketch import EPISODE, FAILING, RUNNING, STUCK, SUSPECT, TARGET, UNSAFE, Cells, Sketch
from martlet.report.views import Viewer, thinned
from martlet.verbs import curves
from martlet.verbs.folder import CURVE, FAILURES, SKETCH, numbers
from martlet.verbs.traces import Moment

if TYPE_CHECKING:
    from martlet.model.problem import Problem
    from martlet.simulation.census import Count
    from martlet.verbs.result import Result

SHOWN, SHOWN_LONG, LONG = 30, 10, 150  # episodes that are drawn; and if they have more steps than LONG


def _failures(files: Mapping[str, bytes]) -> list[tuple[str, Array]]:
    if FAILURES not in files:
        return []
    rows = numbers(files[FAILURES])[1]
    return [(FAILING, path) for path in np.split(rows[:, 2:], np.flatnonzero(np.diff(rows[:, 0])) + 1)]


def _successes(setting: Setting, count: Count) -> list[Array]:
    """A count sets only its first misses apart. The others are told by where they end."""
    missed = {path.tobytes() for path in (*count.failing, *count.running)}
    paths = [path for path in count.paths if path.tobytes() not in missed] if count.successes else []
    if not paths or len(missed) == count.episodes - count.successes:
        return paths
    ends, regions = np.array([path[-1] for path in paths]), setting.regions
    fine = setting.gap(setting.states, ends) <= 0
    if UNSAFE in regions:
        fine &= setting.gap(regions[UNSAFE], ends) > 0
    if TARGET in regions:
        fine &= setting.gap(regions[TARGET], ends) <= 0
    return list(compress(paths, fine))


def _paths(setting: Setting, count: Count | None, files: Mapping[str, bytes]) -> list[tuple[str, Array]]:
    if count is None:
        return _failures(files)
    shown, usual = SHOWN_LONG if count.steps > LONG * count.episodes else SHOWN, _successes(setting, count)
    return [
        *((EPISODE, usual[i]) for i in thinned(len(usual), shown)),  # they are in the order of their length
        *((RUNNING, path) for path in count.running[:shown]),
        *(_failures(files) or ((FAILING, path) for path in count.failing)),
    ]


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
    sketch = replace(sketch, names=viewer.setting.names, portraits=portraits, through=viewer.start)
    if viewer.setting.claim is None or viewer.setting.size <= 2:
        return sketch
    return replace(sketch, route=viewer.visited[thinned(len(viewer.visited))])


def _described(sketch: Sketch, setting: Setting) -> Sketch:
    return replace(sketch, goal=facts.goal(setting), facts=facts.facts(setting))


def _learned(files: Mapping[str, bytes], moments: Sequence[Moment] = ()) -> tuple[curves.Curve, ...]:
    return *(curves.reinforced(files[CURVE]) if CURVE in files else ()), *curves.reported(moments)


def of_run(problem: Problem, result: Result, files: Mapping[str, bytes], moments: Sequence[Moment]) -> Sketch:
    """All but the maps, which need only the proof."""
    from martlet.model.simulator import MujocoSimulator  # here, since a stored run is drawn without JAX

    setting, count = Setting.of(problem), result.traces.count
    viewer = Viewer(setting, _paths(setting, count, files), tuple(_stuck(result)))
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
    sketch, paths = Sketch(result.policy_sha256, curves=_learned(files)), _failures(files)
    if result.proof is not None:
        setting = Setting.of_claim(result.proof.claim, _names(result))
        return _viewed(_described(sketch, setting), Viewer(setting))
    if not paths:
        return sketch
    names = tuple(numbers(files[FAILURES])[0][2:])
    far = np.full(len(names), np.inf)
    return _viewed(sketch, Viewer(Setting("", None, names, Box(-far, far), {}, len(names)), paths))
