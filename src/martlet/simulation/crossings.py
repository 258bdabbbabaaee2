"""Notice rollouts that step over the unsafe region between two sampling instants."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from martlet.kernel.regions import Box, Region, leaves
from martlet.kernel.rounding import Array
from martlet.model.regions import gaps

SEGMENTS, POINTS = 4096, 32


def crossing(unsafe: Region | None, paths: Sequence[Array]) -> Array | None:
    """A state in `unsafe` on the straight line between two successive states outside it, if one is found."""
    if unsafe is None or not any(len(path) > 1 for path in paths):
        return None
    pairs = np.concatenate([np.stack([path[:-1], path[1:]], axis=1) for path in paths])[:SEGMENTS]
    a, b = pairs[:, 0], pairs[:, 1]
    shares = [np.linspace(0, 1, POINTS) + np.zeros((len(a), 1))]
    with np.errstate(all="ignore"):
        for box in (leaf for leaf in leaves(unsafe) if isinstance(leaf, Box)):  # however thin it is
            shares.append(
                np.nan_to_num(((box.low + box.high) / 2 - a) / (b - a), posinf=0, neginf=0).clip(0, 1)
            )
    share = np.hstack(shares)[..., None]
    points = a[:, None] * (1 - share) + b[:, None] * share
    slack = jax.jit(lambda x: gaps(unsafe, jnp.reshape(x, (-1, x.shape[-1]))))(points)
    inside = np.asarray(slack).reshape(points.shape[:2]) <= 0
    inside &= ~inside[:, [0]] & ~inside[:, [POINTS - 1]]
    return points[inside][0] if inside.any() else None
