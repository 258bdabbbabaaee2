"""A bound for a stack of ReLU or tanh layers, by backward substitution.

Going forward, each layer's input is c + G·ξ + δ with |δ| <= r, and each unit is its chord s t plus an error.
Then δ' = s (W δ + rounding) + error. A radius that is carried forward grows by |W| at every layer. Going back
instead, the output's δ is the sum of each layer's own errors times a product of the matrices s W, in which
signs cancel.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from martlet.kernel import curves
from martlet.kernel.forms import Form, finish
from martlet.kernel.graph import Graph, Node
from martlet.kernel.rounding import EPS, TINY, Array, dot_error

BLOCK = 2**15  # pairs of a unit and a box at a time, which the cache holds

Layer = tuple[Array, ...]  # a matrix, a bias and the matrix's magnitudes
Unit = Callable[[Array, Array], tuple[Array, Array, Array, Array | float]]
"""From the ends of a range of t: a slope s in [0, 1], the middle and radius of f(t) - s t, and max |f|."""


def _relu(lo: Array, hi: Array) -> tuple[Array, Array, Array, Array]:
    """For any slope in [0, 1] and t in [-below, above], max(t, 0) - slope t lies in [0, 2 half]."""
    above, below = np.maximum(hi, 0.0), np.maximum(-lo, 0.0)
    slope = above / (above + below + TINY)
    half = 0.5 * np.maximum(slope * below, above - slope * above)
    return slope, half, half, above


def _tanh(lo: Array, hi: Array) -> tuple[Array, Array, Array, float]:
    """The chord, as in `curves`, unless the range of tanh alone is the narrower."""
    f_lo, f_hi, width = np.tanh(lo), np.tanh(hi), hi - lo
    convex, concave = curves.tanh_bends(f_lo, f_hi)
    bend = (0.125 + 8 * EPS) * width * width
    useful = (convex + concave) * bend < f_hi - f_lo
    slope, bend = np.where(useful, np.minimum((f_hi - f_lo) / width, 1.0), 0.0), np.where(useful, bend, 0.0)
    left, right = f_lo - slope * lo, f_hi - slope * hi
    least, most = np.minimum(left, right) - convex * bend, np.maximum(left, right) + concave * bend
    return slope, 0.5 * (least + most), 0.5 * (most - least) + 4 * EPS, 1.0


UNITS: dict[str, Unit] = {"relu": _relu, "tanh": _tanh}


def stacks(graph: Graph) -> dict[int, int]:
    """The first and last node of each run of three or more layers whose inner values nothing else uses."""
    uses, found, first = Counter(arg for node in graph.nodes for arg in node.args), {}, None
    for i, node in enumerate(graph.nodes):
        previous = len(graph.inputs) + i - 1
        follows = node.args == (previous,) and uses[previous] == 1
        if first is None or not follows or node.op not in (UNITS if (i - first) % 2 else ("linear",)):
            first = i if node.op == "linear" else None
        elif node.op == "linear" and i - first >= 4:
            found[first] = i
    return found


def stack(x: Form, nodes: Sequence[Node]) -> Form:
    """Layers, with an activation between each two."""
    batch = np.broadcast_shapes(*(field.shape[-2:] for field in x))
    c, G, r = (np.broadcast_to(a, a.shape[:-2] + batch) for a in (x.c, x.G, x.r))
    terms, r = np.concatenate([c[None], G]).reshape(len(G) + 1, len(c), -1), r.reshape(len(c), -1)
    layers = [(node.data[0], node.data[1][:, None], np.abs(node.data[0])) for node in nodes[::2]]
    units = [UNITS[node.op] for node in nodes[1::2]]
    boxes = BLOCK // max(len(layer[0]) for layer in layers) + 1
    blocks = [
        _block(terms[..., i : i + boxes], r[:, i : i + boxes], layers, units)
        for i in range(0, r.shape[1] or 1, boxes)
    ]
    terms, r = (
        np.concatenate(part, axis=-1).reshape(*part[0].shape[:-1], *batch)
        for part in zip(*blocks, strict=True)
    )
    unknown = np.where(np.isnan(x.lo).any(axis=0), np.nan, np.full(r.shape, np.inf))
    return finish(terms[0], terms[1:], r, np.zeros(()), -unknown, unknown)


def _block(terms: Array, r: Array, layers: Sequence[Layer], units: Sequence[Unit]) -> tuple[Array, Array]:
    """`terms` is c and then the rows of G, with the shape (term, unit, box)."""
    first, size = r, np.abs(terms).sum(axis=0) + r
    slopes, errors = [], []
    for depth, (matrix, bias, magnitudes) in enumerate(layers, 1):
        # Four times what this product can lose: once for itself, once for the product on the way back, and
        # the rest for the sums over terms and the few operations that follow, all on values below `size`.
        loss = 4 * dot_error(sum(matrix.shape) + len(terms))
        rounding = magnitudes @ (loss * size + TINY) + (loss * np.abs(bias) + TINY)
        terms = matrix @ terms
        terms[0] += bias
        if depth == len(layers):
            break
        r = magnitudes @ r + rounding
        spread = np.abs(terms[1:]).sum(axis=0) + r
        slope, middle, half, largest = units[depth - 1](terms[0] - spread, terms[0] + spread)
        terms *= slope
        terms[0] += middle
        slopes.append(slope)
        errors.append(half + rounding)
        r = slope * r + errors[-1]
        size = largest + 2 * errors[-1]

    radius, weight = rounding, layers[-1][0][:, :, None]  # (output, unit, box)
    for (matrix, *_), slope, error in zip(layers[-2::-1], slopes[::-1], errors[::-1], strict=True):
        radius = radius + ((np.abs(weight) + TINY) * error).sum(axis=1)
        weight = matrix.T @ (weight * slope)
    radius = radius + ((np.abs(weight) + TINY) * first).sum(axis=1)
    return terms, radius * (1 + EPS + dot_error(sum(matrix.shape[1] for matrix, *_ in layers)))
