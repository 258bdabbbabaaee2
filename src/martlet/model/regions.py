"""Regions given by a function, and every region's test on concrete states."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from martlet.errors import require
from martlet.kernel.forms import Form
from martlet.kernel.regions import Ball, Box, Complement, Intersection, Region, Union, leaves
from martlet.kernel.rounding import Array
from martlet.model.staging import as_vector, stage


@dataclass(frozen=True, eq=False)
class Sublevel(Region):
    """The states with g(x) <= 0, for a function g of one state, written with jax.numpy."""

    g: Callable[..., Any]

    def __post_init__(self) -> None:
        require(callable(self.g), f"Sublevel takes a function g(x), but got {self.g!r}.")

    def gap(self, x: Form) -> tuple[Array, Array]:
        raise TypeError("a Sublevel has bounds only once it is traced")

    def __repr__(self) -> str:
        return "Sublevel(g)"


def require_size(name: str, region: Region, size: int) -> None:
    for leaf in leaves(region):
        if isinstance(leaf, Sublevel):
            stage(leaf.g, "g", 1, x=size)
            continue
        found = len(leaf.low if isinstance(leaf, Box) else cast(Ball, leaf).center)
        require(
            found == size,
            f"`{name}` holds {leaf!r} with {found} coordinates, but the states have {size}. "
            "Give every coordinate; a Box may use -inf and inf for those that do not matter.",
        )


def rebuild(region: Region, change: Callable[[Any], Region]) -> Region:
    """`region` with each box, ball and sublevel set changed."""
    if isinstance(region, Union | Intersection):
        return type(region)(tuple(rebuild(member, change) for member in region.members))
    return Complement(rebuild(region.region, change)) if isinstance(region, Complement) else change(region)


def without_seams(region: Region) -> Region:
    """The same region, except that ~(a | b) leaves out a face that the boxes a and b share."""
    if isinstance(region, Union | Intersection):
        return type(region)(tuple(map(without_seams, region.members)))
    if not isinstance(region, Complement):
        return region
    inner = without_seams(region.region)
    boxes = [m for m in inner.members if isinstance(m, Box)] if isinstance(inner, Union) else []
    if not isinstance(inner, Union) or len(boxes) < 2:
        return Complement(inner)
    rest = [Box(np.full_like(boxes[0].low, -np.inf), np.full_like(boxes[0].low, np.inf))]
    for box in boxes:
        rest = _largest([part for whole in rest for part in _subtract(whole, box)])
    if not rest:
        return Complement(inner)
    others = [Complement(member) for member in inner.members if not isinstance(member, Box)]
    outside = Union(tuple(rest))
    return Intersection((outside, *others)) if others else outside


def _subtract(whole: Box, hole: Box) -> list[Box]:
    """Boxes that make up the closure of `whole` less `hole`. They overlap, so that they add no seams."""
    lo, hi = whole.low, whole.high
    if (np.maximum(lo, hole.low) >= np.minimum(hi, hole.high)).any():
        return [whole]
    axes = np.eye(len(lo), dtype=bool)
    below = [Box(lo, np.where(axis, hole.low, hi)) for axis in axes[lo < hole.low]]
    return below + [Box(np.where(axis, hole.high, lo), hi) for axis in axes[hi > hole.high]]


def _largest(boxes: list[Box]) -> list[Box]:
    """The boxes that lie in no other, each once."""
    rows = np.unique([np.concatenate([-box.low, box.high]) for box in boxes], axis=0)
    return [
        Box(-row[: len(row) // 2], row[len(row) // 2 :]) for row in rows if (row <= rows).all(1).sum() == 1
    ]


def leaf_gap(region: Region, x: jax.Array) -> jax.Array:
    """g(x) for one state, where the region is {g <= 0}."""
    if isinstance(region, Box):
        return jnp.maximum(region.low - x, x - region.high).max()
    if isinstance(region, Ball):
        return jnp.linalg.norm(x - region.center, region.norm) - region.radius
    assert isinstance(region, Sublevel)
    return as_vector(region.g(x))[0]


def gap(region: Region, x: jax.Array, leaf: Callable[..., jax.Array] = leaf_gap) -> jax.Array:
    """At most 0 in the region, for one state. `leaf` measures a box, ball or sublevel set."""
    if isinstance(region, Union | Intersection):
        join = jnp.minimum if isinstance(region, Union) else jnp.maximum
        return reduce(join, (gap(member, x, leaf) for member in region.members))
    return -gap(region.region, x, leaf) if isinstance(region, Complement) else leaf(region, x)


def gaps(region: Region, x: jax.Array) -> jax.Array:
    """`gap` for each row."""
    return jax.vmap(lambda state: gap(region, state))(x)
