"""Exact answers for a quantised case: its lattice and regions cut the states into a finite Markov chain."""

from functools import reduce

import numpy as np
from scipy.special import ndtr

from .cases import LATTICE, PHASE
from .dialects import NUMPY
from .episodes import ends

SWEEPS = 400  # without a horizon. The values rise towards the truth
TAILS = {
    "Uniform": lambda t: np.maximum(1 - t, 0) / 2,
    "Triangular": lambda t: np.maximum(1 - t, 0) ** 2 / 2,
    "Gaussian": lambda t: ndtr(-t),
}
"""P(e > t) for t >= 0."""


def _masses(law, edges):
    """Between successive edges, from the nearer tail, so that small ones keep their digits."""
    tail = TAILS[law](np.abs(edges))
    a, b = tail[:, :-1], tail[:, 1:]
    return np.where((edges[:, :-1] < 0) & (edges[:, 1:] > 0), 1 - a - b, np.abs(a - b))


def _edges(case, axis):
    shapes = [shape for shape in (case.states, case.target, case.unsafe) if shape is not None]
    sides = [side[axis] for shape in shapes for box in shape.boxes for side in box]
    jumps = case.frame.centre[axis] + case.frame.scale[axis] * (np.arange(-3, 4) - PHASE) / LATTICE
    return np.unique(np.clip([*sides, *jumps], *(side[axis] for side in case.corners)))


def answers(case, points):
    """The probability of failure and the expected cost from each point, in floating point."""
    edges = [_edges(case, axis) for axis in range(case.n)]
    beyond = case.frame.scale * (not case.saturate)
    middles = [[e[0] - b, *(e[:-1] + e[1:]) / 2, e[-1] + b] for e, b in zip(edges, beyond, strict=True)]
    pieces = np.array(np.meshgrid(*middles, indexing="ij")).reshape(case.n, -1)
    x, count = np.hstack([pieces, points]), pieces.shape[1]
    w = [np.full(x.shape[1], centre) for centre in case.draws.centre]
    u = case.move(NUMPY, x, w, ())[0]
    spreads = np.abs(np.diag(case.mixing)) * case.frame.scale
    by_axis = [
        _masses(law, (np.concatenate([[-np.inf], e, [np.inf]]) - mean[:, None]) / spread)
        for law, e, mean, spread in zip(case.laws, edges, case.step(NUMPY, x, u, w), spreads, strict=True)
    ]
    moves = reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), by_axis)
    failed, arrived = ends(case, x)
    going = ~failed & ~arrived
    stage = np.stack([failed, going * case.cost(NUMPY, x, u) if case.price else 0.0 * going], axis=1)
    values = np.stack([failed | going & bool(case.horizon and case.target), 0.0 * going], axis=1)
    moves *= going[:, None]
    for _ in range(case.horizon or SWEEPS):
        values = stage + moves @ values[:count]
    return {"failure": values[count:, 0], "cost": values[count:, 1]}
