"""Windows on the states: which coordinates to show, how far, and the regions and episodes in them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from contourpy import contour_generator

from martlet.kernel.regions import Ball, Box, leaves
from martlet.kernel.rounding import Array
from martlet.report.setting import Setting
from martlet.report.sketch import INITIAL, TARGET, UNSAFE, Cells, Outline, Trail, View

LINES = 128  # of the grid on which a curved region is outlined
NUMBERS = 2**22  # at most in that grid's states
POINTS = 300  # of an episode
PROBED = 64  # coordinates that are tried for their effect on the regions
MARGIN, HAIR = 0.06, 1e-3  # of a window


def grid(through: Array, axes: Sequence[int], lines: Sequence[Array]) -> Array:
    """States that differ from `through` only on these axes, the first of them running fastest."""
    mesh = np.meshgrid(*lines)
    x = np.tile(through, (mesh[0].size, 1))
    x[:, axes] = np.stack([part.ravel() for part in mesh], axis=1)
    return x


def thinned(length: int, most: int = POINTS) -> Array:
    return np.linspace(0, length - 1, min(length, most)).round().astype(int)


@dataclass(frozen=True)
class Viewer:
    setting: Setting
    paths: Sequence[tuple[str, Array]] = ()  # episodes, each with its kind
    cells: Sequence[Cells] = ()
    frame: tuple[Array, Array] | None = None  # in place of the usual window

    @cached_property
    def visited(self) -> Array:
        parts = [path[thinned(len(path))] for _, path in self.paths]
        x = np.concatenate([np.empty((0, len(self.setting.names))), *parts])
        return x[np.isfinite(x).all(axis=1)]

    @cached_property
    def start(self) -> Array:
        """A typical one."""
        starts = np.array([path[0] for _, path in self.paths])
        if not len(starts):
            return np.mean(self.setting.cover(INITIAL), axis=0)[0]
        offsets = np.abs(starts - np.median(starts, axis=0)) / (self.window[1] - self.window[0])
        return starts[offsets.sum(axis=1).argmin()]

    @cached_property
    def window(self) -> tuple[Array, Array]:
        """With equations, the states. A simulator's may be endless, so there it is what episodes visit."""
        states = self.setting.states
        if self.frame or self.setting.claim:
            return self.frame or (states.low, states.high)
        marks = [self.visited]
        if TARGET in self.setting.regions:
            lo, hi = self.setting.cover(TARGET)
            marks += [np.where(lo > states.low, lo, np.nan), np.where(hi < states.high, hi, np.nan)]
        low, high = (np.nan_to_num(end.reduce(np.concatenate(marks))) for end in (np.fmin, np.fmax))
        margin = np.where(high > low, 2 * MARGIN * (high - low), np.maximum(np.abs(low), 1.0))
        return np.maximum(low - margin, states.low), np.minimum(high + margin, states.high)

    @cached_property
    def nearest(self) -> dict[str, Array]:
        """For each region, where to cut it: the state at which episodes come closest to it."""
        setting, x = self.setting, self.visited
        if setting.size <= 2 or not len(x):
            return dict.fromkeys(setting.regions, self.start)
        gaps = {
            name: np.nan_to_num(setting.gap(part, x), nan=np.inf) for name, part in setting.regions.items()
        }
        return {name: self.start if name == INITIAL else x[gap.argmin()] for name, gap in gaps.items()}

    def pairs(self) -> list[tuple[int, ...]]:
        """Above two dimensions, three pairs, led by the coordinates that the regions depend on."""
        setting, size = self.setting, self.setting.size
        if size <= 2:
            return [tuple(range(size))]
        tried, weights = range(min(size, PROBED)), np.zeros(size)
        for name in {TARGET, UNSAFE} & setting.regions.keys():
            lines = np.linspace(*self.window, 9).T
            x = np.concatenate([grid(self.nearest[name], [axis], [lines[axis]]) for axis in tried])
            gaps = setting.gap(setting.regions[name], x).reshape(len(tried), -1)
            weights[: len(tried)] += (gaps != gaps[:, :1]).any(axis=1)
        a, b, c, *rest = np.argsort(-weights, kind="stable").tolist()
        return [(min(pair), max(pair)) for pair in ((a, b), (a, c), (c, rest[0]) if rest else (b, c))]

    def _lines(self, name: str, axis: int, count: int) -> Array:
        """The sides of boxes are among them, so that corners are sharp and thin regions are seen."""
        low, high = (side[axis] for side in self.window)
        hair, sides, curved = HAIR * (high - low), [], False
        for leaf in leaves(self.setting.regions[name]):
            curved |= not isinstance(leaf, Box)
            if isinstance(leaf, Box):
                sides += [leaf.low[axis], leaf.high[axis]]
            elif isinstance(leaf, Ball):
                sides += [*leaf.center[axis] + leaf.radius * np.linspace(-1, 1, 9)]
        near = np.add.outer(sides, [-hair, 0, hair]).ravel()
        return np.unique(np.clip([*np.linspace(low, high, count if curved else 2), *near], low, high))

    def _outlines(self, axes: tuple[int, ...], through: Mapping[str, Array]) -> Iterator[Outline]:
        count = min(LINES, int((NUMBERS / len(self.setting.names)) ** 0.5))
        for name, region in self.setting.regions.items():
            lines = [self._lines(name, axis, count) for axis in axes]
            gaps = self.setting.gap(region, grid(through[name], axes, lines)).reshape(-1, len(lines[0]))
            if len(axes) == 2 and (gaps <= 0).all():  # it would only tint the whole window
                continue
            if len(axes) == 1:
                lines, gaps = [*lines, np.array([0.0, 1.0])], np.tile(gaps, (2, 1))
            # An undefined region counts against the policy. A state on the edge is inside, by a little.
            gaps = np.clip(np.nan_to_num(gaps, nan=-1.0 if name == UNSAFE else 1.0), -1e100, 1e100)
            level = 0.1 * HAIR * min(np.ptp(line) for line in lines) * (np.abs(gaps) < 1e-300).any()
            contours: Any = contour_generator(lines[0], lines[1], gaps, fill_type="ChunkCombinedCode")
            (points,), (codes,) = contours.filled(-np.inf, level)
            if points is not None:
                yield Outline(name, points, codes)

    def reframed(self, axes: list[int], low: Array, high: Array) -> Viewer:
        frame = np.array(self.window)
        frame[:, axes] = low, high
        return replace(self, frame=(frame[0], frame[1]))

    def view(self, axes: tuple[int, ...], through: Array | None = None) -> View:
        """With every region cut `through` one state, if that is given."""
        cuts = self.nearest if through is None else dict.fromkeys(self.setting.regions, through)
        at = list(axes)
        return View(
            axes,
            tuple(self.setting.names[axis] for axis in axes),
            self.window[0][at],
            self.window[1][at],
            tuple(self._outlines(axes, cuts)),
            tuple(Trail(kind, steps := thinned(len(x)), x[steps][:, at]) for kind, x in self.paths),
            tuple(Cells(cells.kind, cells.low[:, at], cells.high[:, at]) for cells in self.cells),
        )
