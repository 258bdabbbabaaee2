"""A MuJoCo model along an episode, from its kinematics alone, which need no display."""

from __future__ import annotations

from typing import Any

import mujoco
import numpy as np

from martlet.kernel.rounding import Array
from martlet.report.sketch import FAILING, Body, Trail, View
from martlet.report.views import MARGIN, Viewer, thinned

INSTANTS = 7
_JOINT = mujoco.mjtJoint


def _posed(model: Any, x: Array) -> Any:
    data = mujoco.MjData(model)
    data.qpos[:] = x[: model.nq]
    mujoco.mj_kinematics(model, data)
    return data


def _places(model: Any, states: Array) -> tuple[Array, Array]:
    """The middle and the axes of every geom, in each state."""
    data, middles, frames = _posed(model, states[0]), [], []
    for x in states:
        data.qpos[:] = x[: model.nq]
        mujoco.mj_kinematics(model, data)
        middles.append(data.geom_xpos.copy())
        frames.append(data.geom_xmat.reshape(-1, 3, 3).copy())
    return np.array(middles), np.array(frames)


def _limbs(model: Any, states: Array) -> tuple[Array, Array]:
    """The ends of each moving geom's longest axis, (state, geom, end, xyz), and its radius."""
    middles, frames = _places(model, states)
    halves, geoms = model.geom_aabb[:, 3:], np.flatnonzero(model.body_weldid[model.geom_bodyid])
    radii = np.median(halves, axis=1)
    reach = np.eye(3)[halves.argmax(axis=1)] * (halves.max(axis=1) - radii)[:, None]
    along = np.einsum("sgij,gj->sgi", frames, reach)
    return np.stack([middles - along, middles + along], axis=2)[:, geoms], radii[geoms]


def _translations(model: Any, data: Any) -> dict[int, Array]:
    """The coordinates that carry the first moving body through the world, each with its direction."""
    found: dict[int, Array] = {}
    for joint in np.flatnonzero(model.jnt_bodyid == model.jnt_bodyid[0]):
        first = int(model.jnt_qposadr[joint])
        if model.jnt_type[joint] == _JOINT.mjJNT_FREE:
            found |= dict(enumerate(np.eye(3), first))
        elif model.jnt_type[joint] == _JOINT.mjJNT_SLIDE:
            found[first] = data.xaxis[joint].copy()
    return found


def _widest(spans: Array) -> list[int]:
    """The two largest. Among equals, height is worth more than depth."""
    return sorted(np.argsort(-spans - 1e-9 * (np.arange(len(spans)) != 1), kind="stable")[:2].tolist())


def body(model: Any, viewer: Viewer) -> Body | None:
    """Regions are sets of states, so they are drawn only where two coordinates are a position."""
    paths = [(kind, x) for kind, x in viewer.paths if np.isfinite(x).all()]
    if not paths or not model.body_weldid[model.geom_bodyid].any():
        return None
    shown = max(paths, key=lambda path: (path[0] == FAILING, np.ptp(path[1][:, : model.nq], axis=0).max()))[1]
    states = shown[np.linspace(0, len(shown) - 1, INSTANTS).round().astype(int)]
    limbs, radii = _limbs(model, states)
    rest = _posed(model, model.qpos0)
    moves = _translations(model, rest)
    if len(moves) >= 2:
        axes = [list(moves)[i] for i in _widest(np.ptp(viewer.visited[:, list(moves)], axis=0))]
        directions = np.array([moves[axis] for axis in axes])
        limbs = (limbs - rest.xpos[model.jnt_bodyid[0]]) @ directions.T + model.qpos0[axes]
        low, high = _frame(viewer.visited[:, axes], limbs, radii)
        return Body(viewer.reframed(axes, low, high).view(tuple(axes)), limbs, radii)
    tip = np.ptp(limbs.reshape(INSTANTS, -1, 3), axis=0).sum(axis=1).argmax()
    tracks = [_limbs(model, x[thinned(len(x))])[0].reshape(-1, 2 * len(radii), 3)[:, tip] for _, x in paths]
    axes = _widest(np.ptp(np.concatenate([*tracks, limbs.reshape(-1, 3)]), axis=0))
    trails = [Trail(kind, thinned(len(x)), t[:, axes]) for (kind, x), t in zip(paths, tracks, strict=True)]
    low, high = _frame(np.concatenate(tracks)[:, axes], limbs[..., axes], radii)
    view = View((), tuple(f"world {'xyz'[axis]}" for axis in axes), low, high, trails=tuple(trails))
    return Body(view, limbs[..., axes], radii)


def _frame(points: Array, limbs: Array, radii: Array) -> tuple[Array, Array]:
    points = np.concatenate([points, limbs.reshape(-1, 2)])
    margin = radii.max() + MARGIN * np.ptp(points, axis=0).max()
    return points.min(axis=0) - margin, points.max(axis=0) + margin
