"""Which noise coordinates are merely added to the next state, and with which constant factors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from martlet.kernel import effort, forms, rules
from martlet.kernel.claim import Claim
from martlet.kernel.forms import Form
from martlet.kernel.graph import Graph, Node
from martlet.kernel.limits import require_at_most
from martlet.kernel.rounding import Array


class Slopes(NamedTuple):
    """How a value depends on each noise coordinate."""

    constant: Array  # (element, 1, 1): the value, or NaN unless it is a constant
    reached: Array  # (element, noise coordinate, 1). Where this is false, the slope is exactly 0
    slope: Form  # of the same shape, and undefined unless it is the same everywhere


def _points(values: Array) -> Form:
    return forms.interval(values, values, 0)


def _through(node: Node, args: list[Slopes], noise: int) -> Slopes:
    if node.op == "const":
        none = np.zeros((len(node.data[0]), noise, 1))
        return Slopes(node.data[0][:, None, None], none > 0, _points(none))
    if node.op == "gather":
        (at,), (constants, reaches, slopes) = node.data, zip(*args, strict=True)
        return Slopes(
            np.concatenate(constants)[at], np.concatenate(reaches)[at], forms.concatenate(slopes).take(at)
        )
    a, b, zero = args[0], args[-1], _points(np.zeros((1, 1, 1)))
    reached = np.logical_or.reduce([arg.reached for arg in args])
    if node.op == "linear":
        # A zero weight hides only what is affine in the noise. Anything else may be undefined for some of it.
        reached = np.tensordot(node.data[0] != 0, reached, 1) | np.isnan(a.slope.lo).any(axis=0)
        slope = forms.linear(a.slope, node.data[0], np.zeros(len(reached)))
    elif node.op in ("neg", "add", "sub"):
        slope = rules.RULES[node.op](*(arg.slope for arg in args))
    elif node.op == "mul":
        terms = ((a, b), (b, a))
        slope = forms.add(
            *(forms.choose(p.reached, rules.mul(p.slope, _points(q.constant)), zero) for p, q in terms)
        )
    elif node.op == "div":
        slope = rules.div(a.slope, _points(b.constant))
    else:
        slope = _points(np.full(reached.shape, np.nan))
    return Slopes(np.full((len(reached), 1, 1), np.nan), reached, forms.choose(reached, slope, zero))


@np.errstate(all="ignore")
def _of(graph: Graph) -> Slopes:
    """The noise is the graph's last input."""
    *others, noise = graph.inputs
    require_at_most("numbers at once", (sum(graph.sizes) + effort.extent(graph)[0]) * noise * effort.FIELDS)
    seeds = [*(np.zeros((size, noise, 1)) for size in others), np.eye(noise)[..., None]]
    values = [Slopes(np.full((len(seed), 1, 1), np.nan), seed > 0, _points(seed)) for seed in seeds]
    for node in graph.nodes:
        values.append(_through(node, [values[arg] for arg in node.args], noise))
    return values[-1]


def columns(claim: Claim) -> dict[int, tuple[Array, Form]]:
    """For each noise coordinate j that the policy does not see, and for which x' = (the rest) + B w[j]:
    the state's coordinates in which B may not be 0, and B in these."""
    if not claim.noise_size:
        return {}
    _, reached, slope = _of(claim.step)
    added = np.isfinite(slope.lo + slope.hi).all(axis=0) & ~_of(claim.observe).reached.any(axis=0)
    moved = {int(j): np.flatnonzero(reached[:, j]) for j in np.flatnonzero(added)}
    return {
        j: (axes, forms.interval(slope.lo[axes, j, None], slope.hi[axes, j, None], 0))
        for j, axes in moved.items()
    }
