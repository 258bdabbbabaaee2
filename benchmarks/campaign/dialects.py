"""Three ways to evaluate one formula, `formula(m, ...)`, whose vectors are lists of numbers.

A number is a JAX scalar for the tracer, an array of episodes for NumPy, and a ball for Arb.
"""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
from flint import arb

from tests import oracle


class Undefined(Exception):
    """Arb is sure that the formula has no value here."""


def _jax_stack(layers, activation, x):
    x = jnp.stack(x)
    function = {"relu": jax.nn.relu, "tanh": jnp.tanh, "square": jnp.square}[activation]
    for i, (matrix, bias) in enumerate(layers):
        x = matrix @ (function(x) if i else x) + bias
    return x


def _numpy_stack(layers, activation, x):
    x = np.array(x)
    for i, (matrix, bias) in enumerate(layers):
        x = matrix @ (getattr(NUMPY, activation)(x) if i else x) + bias[:, None]
    return x


def _arb_stack(layers, activation, x):
    for i, layer in enumerate(layers):
        x = oracle.exact_linear(*layer, [_exact(activation, t) for t in x] if i else x)
    return x


def _exact(op, *args):
    if (value := oracle.exact(op, *map(arb, args))) is None:
        raise Undefined
    return value


def _common(xp):
    same = ("abs", "square", "sqrt", "exp", "log", "sin", "cos", "asin", "atan", "atan2", "tanh", "sign")
    return {name: getattr(xp, name) for name in (*same, "floor", "round", "pow", "mod")} | {
        "max": xp.maximum,
        "min": xp.minimum,
    }


JAX = SimpleNamespace(**_common(jnp), less=jnp.less, select=jnp.where, stack=_jax_stack)
NUMPY = SimpleNamespace(
    **_common(np),
    relu=partial(np.maximum, 0.0),
    less=lambda a, b: 1.0 * (a < b),
    at_most=lambda a, b: 1.0 * (a <= b),
    select=lambda test, a, b: np.where(test > 0, a, b),
    stack=_numpy_stack,
)
ARB = SimpleNamespace(**{op: partial(_exact, op) for op in oracle.EXACT}, stack=_arb_stack)


def for_jax(formula):
    """The formula as a user's function of flat arrays."""
    return lambda *arrays: jnp.asarray(formula(JAX, *([a[i] for i in range(len(a))] for a in arrays)))
