"""Notice rollouts that step over the unsafe region between two sampling instants."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from martlet.kernel.regions import Ball, Box, Region, leaves
from martlet.kernel.rounding import Array
from martlet.model.regions import gaps

SEGMENTS, POINTS = 4096, 32


def crossing(unsafe: Region | None, paths: Sequence[Array]) -> Array | None:
    """A state in `unsafe` on the straight line between two successive states outside it, if one is found."""
    if unsafe is None or not any(len(path) > 1 for path in paths):
        return None
    pairs = np.concatenate([np.stack([path[:-1], path[1:]], axis=1) for path in paths])[:SEGMENTS]
    a, b = pairs[:, 0], pairs[:, 1]
    share = np.linspace(0, 1, POINTS)[:, None, None]
    with np.errstate(all="ignore"):
        tried = [*(a * (1 - share) + b * share)]
        for leaf in leaves(unsafe):
            tried += _deepest(leaf, a, b)
    points = np.stack(tried, axis=1)
    slack = jax.jit(lambda x: gaps(unsafe, jnp.reshape(x, (-1, x.shape[-1]))))(points)
    inside = np.asarray(slack).reshape(points.shape[:2]) <= 0
    inside &= ~inside[:, [0]] & ~inside[:, [POINTS - 1]]
    return points[inside][0] if inside.any() else None


def _deepest(leaf: Region, a: Array, b: Array) -> list[Array]:
    """On each line from a to b, a state that lies in the box or ball if any does, however thin it is."""
    if isinstance(leaf, Ball):
        share = ((leaf.center - a) * (b - a)).sum(axis=1) / ((b - a) ** 2).sum(axis=1)
        return [a + (b - a) * share.clip(0, 1)[:, None]]
    if not isinstance(leaf, Box):
        return []
    sides = (leaf.low - a) / (b - a), (leaf.high - a) / (b - a)
    enter = np.fmax.reduce(np.minimum(*sides), axis=1, initial=0)
    leave = np.fmin.reduce(np.maximum(*sides), axis=1, initial=1)
    middle = (a + (b - a) * ((enter + leave) / 2)[:, None]).clip(leaf.low, leaf.high)
    return [np.where((enter <= leave)[:, None], middle, a)]
