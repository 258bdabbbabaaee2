"""Lipschitz constants of the equations, from bounds on their traced Jacobians.

All are in the 1-norm, in units where the states and the observations span 1 and the actions span 2.
Clipping an action and saturating a state only shorten distances, so they add nothing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.errors import InputError, require
from martlet.kernel import forms, rules
from martlet.kernel.claim import Claim
from martlet.kernel.graph import Graph
from martlet.kernel.noise import Bounded
from martlet.kernel.regions import Boxes
from martlet.kernel.rounding import Array
from martlet.learning.networks import single
from martlet.model.evaluator import apply
from martlet.model.tracing import trace

HALVINGS = 12  # of the box that a Jacobian is bounded over
_JUMPS = {
    **dict.fromkeys(("less", "at_most", "select"), "a comparison or `where`"),
    **{name: f"`{name}`" for name in ("sign", "round", "atan2")},
    "floor": "`floor`, `ceil` or a cast to integers",
    "mod": "`%`",
}
_INSTEAD = "Use the default method, which does not need that."


class Slopes(NamedTuple):
    step: float  # L_f, in the state and the action together
    sensor: float  # of `observe`, in the state
    step_noise: Array  # for each coordinate of the noise, in units of its whole range
    sensor_noise: Array
    seen_centre: Array
    seen_width: Array


def intervals(lo: Array, hi: Array) -> forms.Form:
    """Boxes, one a row, as forms with no symbols: the kernel then does plain interval arithmetic."""
    lo, hi = (np.ascontiguousarray(side.T)[:, None] for side in (lo, hi))
    return forms.interval(lo, hi, 0)


def measure(claim: Claim) -> Slopes:
    """Refuses equations that are not Lipschitz continuous."""
    parts = [part for part in claim.noise if isinstance(part, Bounded)]
    require(
        len(parts) == len(claim.noise),
        "The method rsm cuts the noise into bounded pieces, and Gaussian noise is unbounded. "
        "Use Uniform or Triangular noise, or the default method.",
    )
    x, u = (np.stack([box.low, box.high]) for box in (claim.states, claim.actions))
    w = np.hstack([np.empty((2, 0)), *(np.stack([part.low, part.high]) for part in parts)])
    n, m, width = x.shape[1], u.shape[1], x[1] - x[0]
    step = _jacobian("step", claim.step, np.hstack([x, u, w])) / width[:, None]
    sensor = _jacobian("observe", claim.observe, np.hstack([x, w]))
    seen = rules.evaluate(claim.observe, *(intervals(box[:1], box[1:]) for box in (x, w)))
    low, high = seen.lo.ravel(), seen.hi.ravel()
    require(np.isfinite(high - low).all(), f"The method rsm needs bounds on `observe`. {_INSTEAD}")
    centre, span = (single(v).astype(float) for v in ((high + low) / 2, np.where(high > low, high - low, 1)))
    of_step, of_sensor = (table.sum(axis=1).max(axis=0) for table in (step, sensor / span[:, None]))
    steepest = max(of_step[:n].max(), of_step[n : n + m].max() / 2)
    return Slopes(float(steepest), float(of_sensor[:n].max()), of_step[n + m :], of_sensor[n:], centre, span)


def _jacobian(name: str, graph: Graph, box: Array) -> Array:
    """Bounds on |∂ output / ∂ input| times the input's range, by cell of the box, output and input."""
    for node in graph.nodes:
        if node.op in _JUMPS:
            raise InputError(
                f"The method rsm needs continuous equations, but `{name}` uses {_JUMPS[node.op]}, which may "
                "jump. Write a kink with abs, clip, minimum or maximum. Or use the default method."
            )

    def function(z: jax.Array) -> jax.Array:
        return apply(graph, *jnp.split(z[None], np.cumsum(graph.inputs)[:-1], axis=1))[0]

    def slopes(z: jax.Array) -> Any:
        return jnp.stack([jax.jvp(function, (z,), (way,))[1] for way in np.diag(box[1] - box[0])], 1).ravel()

    lo, hi = _cells(box)
    bounds = rules.evaluate(trace(slopes, name, None, z=box.shape[1]), intervals(lo, hi))
    steepness = np.maximum(-bounds.lo, bounds.hi)[:, 0].T
    require(
        np.isfinite(steepness).all(),
        f"The method rsm needs Lipschitz continuous equations, but the slope of `{name}` has no bound over "
        f"the states, actions and noise, as with a root, a logarithm or a division near 0. {_INSTEAD}",
    )
    return steepness.reshape(len(steepness), graph.size, -1)


def _cells(box: Array) -> Boxes:
    size = box.shape[1]
    counts = 2 ** np.bincount(np.arange(HALVINGS) % size, minlength=size)
    index = np.indices(counts.tolist()).reshape(size, -1).T
    lo, hi = (box[0] + (box[1] - box[0]) * (index + side) / counts for side in (0, 1))
    return lo, hi
