"""Each supported operation, as a user writes it and from its definition, and random formulas of them."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from .dialects import JAX

KNOTS, HEIGHTS = (-0.75, -0.25, 0.25, 0.5), (0.5, -0.25, 0.75, 0.125)


def _v(*parts):
    return jnp.array(parts)


def _matrix(a, b):
    return jnp.array([[2 + a * a, jnp.sin(b)], [0.5, 1.0]])


def _det(m, a, b):
    return 2 + a * a - 0.5 * m.sin(b)


def _sigmoid(m, a):
    return 1 / (1 + m.exp(-a))


def _interp(m, a, b):
    y = HEIGHTS[0]
    for x0, x1, y0, y1 in zip(KNOTS, KNOTS[1:], HEIGHTS, HEIGHTS[1:], strict=False):
        y = m.select(m.less(x0, a), y0 + (y1 - y0) * (m.min(a, x1) - x0) / (x1 - x0), y)
    return y


def _twice(m, a, b):
    return m.sin(m.sin(a) + b) + b


def _whole(m, a):
    return m.sign(a) * m.floor(m.abs(a))


TOTAL = {
    "add": (lambda a, b: a + b, lambda m, a, b: a + b),
    "subtract": (lambda a, b: -a - b, lambda m, a, b: -a - b),
    "multiply": (lambda a, b: a * b, lambda m, a, b: a * b),
    "divide": (lambda a, b: a / (0.5 + b**2), lambda m, a, b: a / (0.5 + b * b)),
    "cube": (lambda a, b: a**3, lambda m, a, b: a * a * a),
    "inverse power": (lambda a, b: (1 + jnp.abs(a)) ** -2, lambda m, a, b: 1 / m.square(1 + m.abs(a))),
    "real power": (lambda a, b: jnp.abs(a) ** 1.5, lambda m, a, b: m.pow(m.abs(a), 1.5)),
    "power": (lambda a, b: (1 + a**2) ** jnp.sin(b), lambda m, a, b: m.pow(1 + a * a, m.sin(b))),
    "mod": (lambda a, b: a % 0.7, lambda m, a, b: m.mod(a, 0.7)),
    "fmod": (lambda a, b: jnp.fmod(a, 0.7), lambda m, a, b: a - 0.7 * _whole(m, a / 0.7)),
    "floor divide": (lambda a, b: a // 0.7, lambda m, a, b: m.floor(a / 0.7)),
    "sqrt": (lambda a, b: jnp.sqrt(jnp.maximum(a, 0)), lambda m, a, b: m.sqrt(m.relu(a))),
    "rsqrt": (lambda a, b: lax.rsqrt(1 + jnp.square(a)), lambda m, a, b: 1 / m.sqrt(1 + a * a)),
    "polyval": (lambda a, b: jnp.polyval(_v(1.0, -0.5, b), a), lambda m, a, b: a * a - 0.5 * a + b),
    "exp": (lambda a, b: jnp.exp(a), lambda m, a, b: m.exp(a)),
    "exp2": (lambda a, b: jnp.exp2(a), lambda m, a, b: m.pow(2.0, a)),
    "expm1": (lambda a, b: jnp.expm1(a), lambda m, a, b: m.exp(a) - 1),
    "log1p": (lambda a, b: jnp.log1p(a**2), lambda m, a, b: m.log(1 + a * a)),
    "log2": (lambda a, b: jnp.log2(0.5 + a**2), lambda m, a, b: m.log(0.5 + a * a) / m.log(2.0)),
    "log10": (lambda a, b: jnp.log10(0.5 + a**2), lambda m, a, b: m.log(0.5 + a * a) / m.log(10.0)),
    "logaddexp": (jnp.logaddexp, lambda m, a, b: m.log(m.exp(a) + m.exp(b))),
    "sin": (lambda a, b: jnp.sin(5 * a), lambda m, a, b: m.sin(5 * a)),
    "cos": (lambda a, b: jnp.cos(4 * a), lambda m, a, b: m.cos(4 * a)),
    "tan": (lambda a, b: jnp.tan(jnp.tanh(a)), lambda m, a, b: m.sin(m.tanh(a)) / m.cos(m.tanh(a))),
    "asin": (lambda a, b: jnp.asin(jnp.clip(a, -1, 1)), lambda m, a, b: m.asin(m.min(m.max(a, -1), 1))),
    "acos": (lambda a, b: jnp.acos(jnp.cos(a) / 2), lambda m, a, b: m.asin(1.0) - m.asin(m.cos(a) / 2)),
    "atan": (lambda a, b: jnp.atan(3 * a), lambda m, a, b: m.atan(3 * a)),
    "atan2": (lambda a, b: jnp.atan2(a, b + 0.5), lambda m, a, b: m.atan2(a, b + 0.5)),
    "sinh": (lambda a, b: jnp.sinh(a), lambda m, a, b: (m.exp(a) - m.exp(-a)) / 2),
    "cosh": (lambda a, b: jnp.cosh(a), lambda m, a, b: (m.exp(a) + m.exp(-a)) / 2),
    "tanh": (lambda a, b: jnp.tanh(3 * a), lambda m, a, b: m.tanh(3 * a)),
    "asinh": (lambda a, b: jnp.asinh(2 * a), lambda m, a, b: m.log(2 * a + m.sqrt(4 * a * a + 1))),
    "atanh": (lambda a, b: jnp.atanh(jnp.sin(a) / 2), lambda m, a, b: m.log(4 / (2 - m.sin(a)) - 1) / 2),
    "relu": (lambda a, b: nn.relu(a), lambda m, a, b: m.relu(a)),
    "leaky_relu": (lambda a, b: nn.leaky_relu(a, 0.25), lambda m, a, b: m.max(a, a / 4)),
    "elu": (lambda a, b: nn.elu(a), lambda m, a, b: m.select(a, a, m.exp(a) - 1)),
    "silu": (lambda a, b: nn.silu(a), lambda m, a, b: a * _sigmoid(m, a)),
    "gelu": (
        lambda a, b: nn.gelu(a),
        lambda m, a, b: a * (1 + m.tanh(math.sqrt(2 / math.pi) * (a + 0.044715 * a * a * a))) / 2,
    ),
    "sigmoid": (lambda a, b: nn.sigmoid(4 * a), lambda m, a, b: _sigmoid(m, 4 * a)),
    "softplus": (lambda a, b: nn.softplus(3 * a), lambda m, a, b: m.log(1 + m.exp(3 * a))),
    "softmax": (lambda a, b: nn.softmax(_v(a, b))[0], lambda m, a, b: _sigmoid(m, a - b)),
    "sign": (lambda a, b: jnp.sign(a), lambda m, a, b: m.sign(a)),
    "minimum": (jnp.minimum, lambda m, a, b: m.min(a, b)),
    "floor": (lambda a, b: jnp.floor(2 * a), lambda m, a, b: m.floor(2 * a)),
    "ceil": (lambda a, b: jnp.ceil(2 * a), lambda m, a, b: -m.floor(-2 * a)),
    "round": (lambda a, b: jnp.round(2 * a), lambda m, a, b: m.round(2 * a)),
    "astype": (lambda a, b: (3 * a).astype(int) * 1.0, lambda m, a, b: _whole(m, 3 * a)),
    "where": (lambda a, b: jnp.where(a > b, a, -1.0), lambda m, a, b: m.select(a - b, a, -1.0)),
    "and, not": (
        lambda a, b: 1.0 * ((a <= 0.25) & ~(b >= 0)),
        lambda m, a, b: m.at_most(a, 0.25) * m.less(b, 0.0),
    ),
    "or, equal": (
        lambda a, b: 1.0 * ((a < 0) | (jnp.floor(b) == 0)),
        lambda m, a, b: m.max(m.less(a, 0.0), m.at_most(0.0, b) * m.less(b, 1.0)),
    ),
    "select": (
        lambda a, b: jnp.select([a < 0, b < 0], [b, a], 0.5),
        lambda m, a, b: m.select(-a, b, m.select(-b, a, 0.5)),
    ),
    "sum, prod": (lambda a, b: _v(a, b).sum() + _v(a, b, a).prod(), lambda m, a, b: a + b + a * b * a),
    "mean": (lambda a, b: _v(a, b, 1.0).mean(), lambda m, a, b: (a + b + 1) / 3),
    "min, max": (lambda a, b: _v(a, b).max() - _v(a, b).min(), lambda m, a, b: m.abs(a - b)),
    "any, all": (
        lambda a, b: 1.0 * (_v(a, b) > 0).any() + (_v(a, b) > 0).all(),
        lambda m, a, b: m.less(0.0, a) + m.less(0.0, b),
    ),
    "cumsum": (lambda a, b: jnp.cumsum(_v(a, b, a))[1], lambda m, a, b: a + b),
    "norm": (lambda a, b: jnp.linalg.norm(_v(a, b)), lambda m, a, b: m.sqrt(a * a + b * b)),
    "1-norm": (lambda a, b: jnp.linalg.norm(_v(a, b), 1), lambda m, a, b: m.abs(a) + m.abs(b)),
    "hypot": (lambda a, b: jnp.hypot(a, 0.25), lambda m, a, b: m.sqrt(a * a + 0.0625)),
    "matmul": (
        lambda a, b: _v(a, b) @ np.array([[1.0, 0.5], [-2.0, 0.25]]) @ _v(b, 1.0),
        lambda m, a, b: (a - 2 * b) * b + a / 2 + b / 4,
    ),
    "einsum, outer": (
        lambda a, b: jnp.einsum("ij,j->i", jnp.outer(_v(a, b), _v(b, 1.0)), _v(1.0, a))[1],
        lambda m, a, b: b * (b + a),
    ),
    "cross": (lambda a, b: jnp.cross(_v(a, b, 1.0), _v(b, 0.5, a))[1], lambda m, a, b: b - a * a),
    "solve": (
        lambda a, b: jnp.linalg.solve(_matrix(a, b), _v(a, b))[1],
        lambda m, a, b: ((2 + a * a) * b - a / 2) / _det(m, a, b),
    ),
    "inv": (lambda a, b: jnp.linalg.inv(_matrix(a, b))[0, 1], lambda m, a, b: -m.sin(b) / _det(m, a, b)),
    "det": (lambda a, b: jnp.linalg.det(_matrix(a, b)), _det),
    "reshape": (lambda a, b: _v(a, b, -a, a * b).reshape(2, 2).T[::-1][0, 0], lambda m, a, b: b),
    "at": (lambda a, b: _v(a, b, a).at[1].add(a).at[0].set(0.5)[:2].prod(), lambda m, a, b: (a + b) / 2),
    "interp": (lambda a, b: jnp.interp(a, np.array(KNOTS), np.array(HEIGHTS)), _interp),
    "jit, vmap": (lambda a, b: jax.jit(jax.vmap(jnp.cos))(_v(a, b))[1], lambda m, a, b: m.cos(b)),
    "grad": (jax.grad(lambda a, b: jnp.sin(a * b) + a**2), lambda m, a, b: b * m.cos(a * b) + 2 * a),
    "cond": (
        lambda a, b: lax.cond(a > 0.25, jnp.cos, jnp.negative, b),
        lambda m, a, b: m.select(a - 0.25, m.cos(b), -b),
    ),
    "switch": (
        lambda a, b: lax.switch(jnp.floor(2 * a + 1).astype(int), [jnp.sin, jnp.cos, jnp.abs], b),
        lambda m, a, b: m.select(-a, m.sin(b), m.select(0.5 - a, m.cos(b), m.abs(b))),
    ),
    "fori_loop": (lambda a, b: lax.fori_loop(0, 2, lambda _, t: jnp.sin(t) + b, a), _twice),
    "scan": (lambda a, b: lax.scan(lambda t, s: (jnp.sin(t) + s, t), a, _v(b, b))[0], _twice),
}
PARTIAL = {
    "partial sqrt": (lambda a, b: jnp.sqrt(a + 0.6), lambda m, a, b: m.sqrt(a + 0.6)),
    "partial log": (lambda a, b: jnp.log(a + 0.7), lambda m, a, b: m.log(a + 0.7)),
}
"""Undefined in part of the states, which is a failure. They come last, so that no branch hides them."""

OPERATIONS = TOTAL | PARTIAL


class Leaf(NamedTuple):
    index: int
    gain: float
    shift: float

    names = frozenset()

    def __call__(self, m, values):
        return self.gain * values[self.index] + self.shift


class Call(NamedTuple):
    name: str
    left: "Call | Leaf"
    right: "Call | Leaf"

    @property
    def names(self):
        return {self.name} | self.left.names | self.right.names

    def __call__(self, m, values):
        written, defined = OPERATIONS[self.name]
        a, b = self.left(m, values), self.right(m, values)
        return written(a, b) if m is JAX else defined(m, a, b)


def formula(rng, count, depth, names=tuple(TOTAL)):
    """Of `count` values near [-1, 1]. Some leaves are not shifted, which puts jumps on the faces of cells."""
    if depth == 0:
        shift = rng.uniform(-0.3, 0.3) * (rng.random() < 0.7)
        return Leaf(int(rng.integers(count)), float(rng.choice([-1, 1, rng.uniform(0.5, 1.2)])), shift)
    return Call(str(rng.choice(names)), formula(rng, count, depth - 1), formula(rng, count, 0))
