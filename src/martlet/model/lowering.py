"""JAX's arithmetic, written with the kernel's operations. Each identity here is exact in real numbers."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from martlet.kernel.rounding import Array
from martlet.model.builder import Builder, Value, Wires

MAX_SOLVE = 6
LARGEST = np.finfo(np.float64).max


class Unsupported(Exception):
    """The kernel cannot express this. The message names the operation."""


def _ordering(b: Builder, op: str, x: Value, y: Value) -> Wires:
    """An infinite constant is no real number. As a limit or a threshold, the largest float does its job."""
    return b.apply(op, *(v if isinstance(v, Wires) else np.clip(v * 1.0, -LARGEST, LARGEST) for v in (x, y)))


def _negation(b: Builder, x: Value) -> Wires:
    return b.apply("at_most", x, 0.0)


def _differs(b: Builder, x: Value, y: Value) -> Wires:
    if np.array_equal(b.ids(x), b.ids(y)):  # JAX's test for NaN: false wherever x is defined
        return b.apply("less", b.apply("abs", x), 0.0)
    return b.apply("max", _ordering(b, "less", x, y), _ordering(b, "less", y, x))


def truncate(b: Builder, x: Value, shift: float = 0.0) -> Wires:
    return b.apply("mul", b.apply("sign", x), b.apply("floor", b.apply("add", b.apply("abs", x), shift)))


def _integer_power(b: Builder, x: Value, n: int) -> Value:
    if n < 0:
        return b.apply("div", 1.0, _integer_power(b, x, -n))
    if n <= 1:
        return x if n else np.ones(b.ids(x).shape)
    even = b.apply("square", _integer_power(b, x, n // 2))
    return b.apply("mul", even, x) if n % 2 else even


def _power(b: Builder, x: Value, y: Value) -> Value:
    if isinstance(y, Wires) or not np.all(np.isfinite(y)):
        return b.apply("pow", x, y)
    ids, exponents = np.broadcast_arrays(b.ids(x), y)
    result = np.empty_like(ids)
    for p in np.unique(exponents).tolist():
        base = Wires(ids[exponents == p])
        whole = p == round(p) and abs(p) <= 2**20
        result[exponents == p] = b.ids(
            _integer_power(b, base, round(p)) if whole else b.apply("pow", base, p)
        )
    return b.value(result)


def _polynomial(b: Builder, x: Value, *coefficients: Value, **_: Any) -> Value:
    """Horner's rule. The constant term comes first."""
    y = b.apply("add", b.apply("mul", 0.0, x), coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        y = b.apply("add", b.apply("mul", y, x), coefficient)
    return y


def _select(b: Builder, which: Value, *cases: Value) -> Value:
    if not isinstance(which, Wires):
        return b.move(lambda *ids: np.choose(np.asarray(which, int), ids, mode="clip"), *cases)
    chosen = cases[0]
    for i, case in enumerate(cases[1:]):
        chosen = b.apply(
            "select", which if len(cases) == 2 else b.apply("less", i + 0.5, which), case, chosen
        )
    return chosen


def _hyperbolic(b: Builder, op: str, x: Value) -> Wires:
    return b.apply("mul", 0.5, b.apply(op, b.apply("exp", x), b.apply("exp", b.apply("neg", x))))


def _asinh(b: Builder, x: Value) -> Wires:
    """log(√(x² + 1) + x) = -log(√(x² + 1) - x), each where it cancels little."""
    root = b.apply("sqrt", b.apply("add", b.apply("square", x), 1.0))
    right, left = (b.apply("log", b.apply(op, root, x)) for op in ("add", "sub"))
    return b.apply("select", b.apply("add", x, 1.0), right, b.apply("neg", left))


def _atanh(b: Builder, x: Value) -> Wires:
    above, below = (b.apply("log", b.apply(op, 1.0, x)) for op in ("add", "sub"))
    return b.apply("mul", 0.5, b.apply("sub", above, below))


def first_true(b: Builder, x: Value, axis: int) -> Value:
    """`argmax` of truth values, on which jnp.select is built."""
    rows = np.moveaxis(b.ids(x), axis, 0)
    index: Value = 0.0
    for i in reversed(range(len(rows))):
        index = b.apply("select", Wires(rows[i]), float(i), index)
    return index


def _reduce(op: str, empty: float, b: Builder, x: Value, *, axes: tuple[int, ...], **_: Any) -> Value:
    ids = np.moveaxis(b.ids(x), axes, range(len(axes)))
    kept = ids.shape[len(axes) :]
    return b.fold(op, Wires(ids.reshape(-1, *kept))) if ids.size else np.full(kept, empty)


def _cumulate(op: str, b: Builder, x: Value, *, axis: int, reverse: bool, **_: Any) -> Wires:
    ids = b.ids(x).copy()
    rows = np.moveaxis(ids, axis, 0)[:: -1 if reverse else 1]
    for i in range(1, len(rows)):
        rows[i] = b.apply(op, Wires(rows[i - 1]), Wires(rows[i])).ids
    return Wires(ids)


def _dot(b: Builder, x: Any, y: Any, *, dimension_numbers: Any, **_: Any) -> Value:
    """Arrange both sides as (batch, free, summed). A constant side becomes the matrix of a linear node."""
    sides: list[Any] = []
    shapes = []
    for value, summed, batch in zip((x, y), *dimension_numbers, strict=True):
        array = value.ids if isinstance(value, Wires) else np.asarray(value, np.float64)
        free = [axis for axis in range(array.ndim) if axis not in (*summed, *batch)]
        groups = [[array.shape[axis] for axis in axes] for axes in (batch, free, summed)]
        array = array.transpose(*batch, *free, *summed).reshape([np.prod(g, dtype=int) for g in groups])
        sides.append(Wires(array) if isinstance(value, Wires) else array)
        shapes.append(groups)
    (left, right), shape = sides, (*shapes[0][0], *shapes[0][1], *shapes[1][1])
    if 0 in (*left.shape, *right.shape):
        return np.zeros(shape)

    def products(matrices: Array, vectors: Wires) -> Array:
        pairs = zip(matrices, vectors.ids, strict=True)
        return np.array([[b.linear(matrix, Wires(row)).ids for row in rows] for matrix, rows in pairs])

    if not isinstance(left, Wires) and np.isfinite(left).all():
        return Wires(products(left, right).swapaxes(1, 2).reshape(shape))
    if not isinstance(right, Wires) and np.isfinite(right).all():
        return Wires(products(right, left).reshape(shape))
    terms = b.apply("mul", left[:, :, None], right[:, None])
    return Wires(b.fold("add", Wires(np.moveaxis(terms.ids, -1, 0))).ids.reshape(shape))


def _alternating(b: Builder, terms: list[Wires]) -> Wires:
    signed = [b.apply("neg", term) if i % 2 else term for i, term in enumerate(terms)]
    return b.fold("add", Wires(np.stack([term.ids for term in signed])))


def _minors(b: Builder, a: Wires) -> Callable[[tuple[int, ...], tuple[int, ...]], Value]:
    """The determinant of some rows and columns of `a`, by Laplace's expansion."""
    if len(a.ids) > MAX_SOLVE:
        raise Unsupported(f"`linalg.solve`, `inv` or `det` of a matrix above {MAX_SOLVE} rows")

    @cache
    def minor(rows: tuple[int, ...], columns: tuple[int, ...]) -> Value:
        if len(rows) <= 1:
            return a[rows[0], columns[0]] if rows else 1.0
        rests = [minor(rows[1:], columns[:i] + columns[i + 1 :]) for i in range(len(columns))]
        return _alternating(
            b, [b.apply("mul", a[rows[0], j], m) for j, m in zip(columns, rests, strict=True)]
        )

    return minor


def _determinant(b: Builder, a: Wires) -> Wires:
    every = tuple(range(a.shape[-1]))
    each = [b.ids(_minors(b, a[at])(every, every)) for at in np.ndindex(a.shape[:-2])]
    return Wires(np.reshape(each, a.shape[:-2]))


def solve(b: Builder, matrix: Value, rhs: Value) -> Wires:
    """Cramer's rule. It needs no pivots, and is undefined exactly where the matrix is singular."""
    a, y = Wires(b.ids(matrix)), Wires(b.ids(rhs))
    if len(a.shape) != 2 or len(y.shape) > 2:
        raise Unsupported("`linalg.solve` or `inv` of more than one matrix")
    minor, every = _minors(b, a), tuple(range(len(a.ids)))
    others = [every[:i] + every[i + 1 :] for i in every]
    sums = [_alternating(b, [b.apply("mul", y[i], minor(others[i], rest)) for i in every]) for rest in others]
    scaled = np.stack([(b.apply("neg", s) if j % 2 else s).ids for j, s in enumerate(sums)])
    return b.apply("div", Wires(scaled), minor(every, every))


def interpolate(b: Builder, x: Value, xp: Array, fp: Value) -> Wires:
    """fp[0] + Σ (fp[i+1] - fp[i]) clip((x - xp[i]) / (xp[i+1] - xp[i]), 0, 1)."""
    points = Wires(b.ids(x)[None])
    knots, values = (Wires(b.ids(v).reshape(-1, *[1] * (len(points.shape) - 1))) for v in (xp, fp))
    share = b.apply("div", b.apply("sub", points, knots[:-1]), b.apply("sub", knots[1:], knots[:-1]))
    share = b.apply("min", b.apply("max", share, 0.0), 1.0)
    y = b.apply(
        "add", values[0], b.fold("add", b.apply("mul", b.apply("sub", values[1:], values[:-1]), share))
    )
    least, most = b.fold("min", values), b.fold("max", values)
    return b.apply("min", b.apply("max", y, least), most)  # keeps the range exact


def _same(op: str) -> Callable[..., Value]:
    return lambda b, *args, **_: b.apply(op, *args)


_SAME = (
    *("neg", "abs", "square", "sqrt", "exp", "log", "sin", "cos", "asin", "atan", "tanh", "sign", "floor"),
    *("add", "sub", "mul", "div", "atan2"),
)
ARITHMETIC: dict[str, Callable[..., Value]] = {
    **{name: _same(name) for name in _SAME},
    "add_any": _same("add"),
    "logistic": _same("sigmoid"),
    "and": _same("min"),
    "or": _same("max"),
    "xor": _differs,
    "not": _negation,
    "max": lambda b, x, y: _ordering(b, "max", x, y),
    "min": lambda b, x, y: _ordering(b, "min", x, y),
    "clamp": lambda b, low, x, high: _ordering(b, "min", _ordering(b, "max", x, low), high),
    "lt": lambda b, x, y: _ordering(b, "less", x, y),
    "le": lambda b, x, y: _ordering(b, "at_most", x, y),
    "gt": lambda b, x, y: _ordering(b, "less", y, x),
    "ge": lambda b, x, y: _ordering(b, "at_most", y, x),
    "ne": _differs,
    "eq": lambda b, x, y: _negation(b, _differs(b, x, y)),
    "is_finite": lambda b, x: _negation(b, _differs(b, x, x)),
    "select_n": _select,
    "pow": _power,
    "integer_pow": lambda b, x, *, y: _integer_power(b, x, y),
    "rsqrt": lambda b, x, **_: b.apply("div", 1.0, b.apply("sqrt", x)),
    "exp2": lambda b, x, **_: b.apply("pow", 2.0, x),
    "log2": lambda b, x, **_: b.apply("div", b.apply("log", x), b.apply("log", 2.0)),
    "one_minus_square": lambda b, x, **_: b.apply("sub", 1.0, b.apply("square", x)),
    "polynomial": _polynomial,
    "expm1": lambda b, x, **_: b.apply("sub", b.apply("exp", x), 1.0),
    "log1p": lambda b, x, **_: b.apply("log", b.apply("add", x, 1.0)),
    "tan": lambda b, x, **_: b.apply("div", b.apply("sin", x), b.apply("cos", x)),
    "acos": lambda b, x, **_: b.apply("sub", b.apply("asin", 1.0), b.apply("asin", x)),
    "sinh": lambda b, x, **_: _hyperbolic(b, "sub", x),
    "cosh": lambda b, x, **_: _hyperbolic(b, "add", x),
    "asinh": _asinh,
    "atanh": _atanh,
    "ceil": lambda b, x: b.apply("neg", b.apply("floor", b.apply("neg", x))),
    "round": lambda b, x, *, rounding_method: b.apply("round", x) if rounding_method else truncate(b, x, 0.5),
    "rem": lambda b, x, y: b.apply("sub", x, b.apply("mul", y, truncate(b, b.apply("div", x, y)))),
    "dot_general": _dot,
    "reduce_sum": partial(_reduce, "add", 0.0),
    "reduce_prod": partial(_reduce, "mul", 1.0),
    "reduce_max": partial(_reduce, "max", -np.inf),
    "reduce_min": partial(_reduce, "min", np.inf),
    "reduce_or": partial(_reduce, "max", 0.0),
    "reduce_and": partial(_reduce, "min", 1.0),
    "cumsum": partial(_cumulate, "add"),
    "cumprod": partial(_cumulate, "mul"),
}
"""By the name of the JAX primitive."""

LIBRARY: dict[str, Callable[..., Value]] = {
    "softplus": _same("softplus"),
    "remainder": _same("mod"),
    "hypot": lambda b, x, y: b.apply("sqrt", b.apply("add", b.apply("square", x), b.apply("square", y))),
    "solve": solve,
    "det": _determinant,
    "inv": lambda b, a: solve(b, a, np.eye(a.shape[-1])),
}
"""JAX's own compiled functions, by name, whose inner workings would bound badly or not at all."""
