"""Exact values from Arb, and random forms with points that provably lie in them.

A value is an Arb ball, or None where it is undefined. A check fails only if a bound certainly misses the
ball, and the balls are far narrower than the smallest float, so no check has slack that a float could use.
"""

import numpy as np
from flint import arb, ctx

from martlet.kernel import forms

ctx.prec = 2300  # holds any sum of floats exactly

ZERO, ONE, PI = arb(0), arb(1), arb.pi()


class Undecided(Exception):
    """Arb cannot tell on which side of a jump or of a domain's edge the value lies."""


def positive(t):
    if not (t > 0 or t <= 0):
        raise Undecided
    return t > 0


def is_zero(t):
    return not positive(t) and not positive(-t)


def _floor(t):
    if not (whole := t.floor()).is_exact():
        raise Undecided
    return whole


def _round(t):
    nearest = _floor(t + 0.5)
    return 2 * _floor(nearest / 2) if is_zero(nearest - t - 0.5) else nearest


def _power(a, b):
    if positive(a):
        return a**b
    return ZERO if is_zero(a) and positive(b) else None


def _atan2(y, x):
    if is_zero(y):
        return PI if positive(-x) else ZERO
    return arb.atan2(y, x)


EXACT = {
    "neg": lambda t: -t,
    "abs": abs,
    "relu": lambda t: t if positive(t) else ZERO,
    "square": lambda t: t * t,
    "sqrt": lambda t: None if positive(-t) else t.sqrt(),
    "exp": arb.exp,
    "log": lambda t: t.log() if positive(t) else None,
    "sin": arb.sin,
    "cos": arb.cos,
    "asin": lambda t: None if positive(abs(t) - 1) else t.asin(),
    "atan": arb.atan,
    "tanh": arb.tanh,
    "sigmoid": lambda t: (1 + (t / 2).tanh()) / 2,
    "softplus": lambda t: t + (-t).exp().log1p() if t > 0 else t.exp().log1p(),
    "sign": lambda t: arb(int(positive(t)) - int(positive(-t))),
    "floor": _floor,
    "round": _round,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: None if is_zero(b) else a / b,
    "pow": _power,
    "mod": lambda a, b: None if is_zero(b) else a - b * _floor(a / b),
    "max": lambda a, b: a if positive(a - b) else b,
    "min": lambda a, b: b if positive(a - b) else a,
    "atan2": _atan2,
    "less": lambda a, b: ONE if positive(b - a) else ZERO,
    "at_most": lambda a, b: ZERO if positive(a - b) else ONE,
    "select": lambda test, a, b: a if positive(test) else b,
}


def exact(op, *args):
    """Undefined if an argument is, except for a branch that `select` does not take."""
    if any(arg is None for arg in (args[:1] if op == "select" else args)):
        return None
    return EXACT[op](*args)


def exact_linear(matrix, bias, x):
    if any(t is None for t in x):
        return [None] * len(bias)
    rows = zip(matrix.tolist(), bias.tolist(), strict=True)
    return [sum((w * t for w, t in zip(row, x, strict=True)), arb(b)) for row, b in rows]


def exact_graph(graph, *inputs):
    values = list(inputs)
    for node in graph.nodes:
        args = [values[arg] for arg in node.args]
        if node.op == "const":
            values.append([arb(v) if np.isfinite(v) else None for v in node.data[0].tolist()])
        elif node.op == "gather":
            joined = [t for arg in args for t in arg]
            values.append([joined[i] for i in node.data[0]])
        elif node.op == "linear":
            values.append(exact_linear(*node.data, args[0]))
        else:
            values.append([exact(node.op, *row) for row in zip(*args, strict=True)])
    return values[-1]


def element(form, at):
    """c, G, r, lo, hi and size at one (coordinate, piece, cell), with axes of length 1 broadcast."""

    def pick(array):
        return array[(..., *(i if n > 1 else 0 for i, n in zip(at, array.shape[-3:], strict=True)))].tolist()

    return forms.Form(*map(pick, form))


def affine(e, xi):
    return sum((arb(g) * s for g, s in zip(e.G, xi, strict=True)), arb(e.c))


def assert_holds(e, xi, value, context=None):
    """`value` lies in the element's interval and in its form at ξ, or else the element is undefined."""
    assert np.isnan(e.lo) == np.isnan(e.hi), (e, context)
    if np.isnan(e.lo):
        return
    assert value is not None, ("a bound on an undefined value", e, context)
    assert e.lo <= e.hi and not (value < e.lo or value > e.hi), ("interval", float(value), e, context)
    assert e.r >= 0 and np.isfinite([e.c, *e.G]).all(), ("malformed", e, context)
    assert not abs(value - affine(e, xi)) > e.r, ("form", float(value), xi, e, context)


def assert_sizes(form):
    """`size` bounds the terms of the form, as the next rule's rounding assumes."""
    for at in np.ndindex(form.c.shape):
        e = element(form, at)
        assert not np.isfinite(e.size) or e.size >= sum(arb(abs(t)) for t in (e.c, *e.G, e.r)), e


def sample(rng, e, xi):
    """A value that the element allows at ξ, often an extreme or a special one. Raises if there is none."""
    if np.isnan(e.lo):
        return None
    lo, hi = arb(e.lo), arb(e.hi)
    if e.r < np.inf:
        lo, hi = lo.max(affine(e, xi) - e.r), hi.min(affine(e, xi) + e.r)
    else:
        far = arb(10 ** rng.uniform(-2, 30))
        lo = lo if e.lo > -np.inf else arb(min(e.hi, 0.0)) - far
        hi = hi if e.hi < np.inf else arb(max(e.lo, 0.0)) + far
    if not lo <= hi:
        raise Undecided
    special = [t for t in (ZERO, ONE, -ONE) if lo <= t <= hi]
    options = [lo, hi, lo + (hi - lo) * (int(rng.integers(1025)) / 1024), *special[:1]]
    return options[rng.integers(len(options))]


def symbols(rng, count):
    """Mostly a corner of [-1, 1]^count, else the centre or a point inside."""
    kind = rng.random()
    if kind < 0.5:
        return rng.choice([-1.0, 1.0], count).tolist()
    return [0.0] * count if kind < 0.6 else rng.uniform(-1, 1, count).tolist()


LANDMARKS = [0, 0, 1, -1, 0.5, -0.5, 1.5, 2, -3, np.pi / 2, -np.pi, 2 * np.pi, 0.6585, -0.6585, 709.7, -745]
EXTREMES = [5e-324, 1e-310, 1e-300, 1e-160, 1e-103, 1e-17, 1e16, 1e22, 1e103, 1e154, 1e300, 1.7e308]


def numbers(rng, shape):
    """Both signs: near 1, from 1e-6 to 1e6, at kinks and poles, and at the ends of the floats."""
    kinds = [
        rng.uniform(0, 3, shape),
        10 ** rng.uniform(-6, 6, shape),
        rng.choice(EXTREMES, shape) * rng.uniform(0.5, 1, shape),
    ]
    signed = [kind * rng.choice([-1, 1], shape, p=[0.4, 0.6]) for kind in kinds]
    return np.choose(
        rng.choice(4, shape, p=[0.35, 0.25, 0.15, 0.25]), [*signed, rng.choice(LANDMARKS, shape)]
    )


@np.errstate(all="ignore")
def random_boxes(rng, shape):
    """Intervals of no width, one ulp, a small or a large width, or with an infinite side."""
    a = numbers(rng, shape)
    others = [
        a,
        np.nextafter(a, np.inf),
        a * (1 + rng.choice([-1, 1], shape) * 10 ** rng.uniform(-15, -1, shape)),
        a + rng.normal(size=shape) * 10 ** rng.uniform(-8, 0.5, shape),
        numbers(rng, shape),
        rng.choice([-np.inf, np.inf], shape),
    ]
    b = np.choose(rng.choice(6, shape, p=[0.15, 0.1, 0.2, 0.3, 0.2, 0.05]), others)
    return np.minimum(a, b), np.maximum(a, b)


@np.errstate(all="ignore")
def random_form(rng, shape, count):
    """Forms over `count` shared symbols, with and without a remainder, and a few undefined ones."""
    lo, hi = random_boxes(rng, shape)
    undefined = rng.random(shape) < 0.02
    plain = forms.interval(np.where(undefined, np.nan, lo), np.where(undefined, np.nan, hi), count)
    shares = rng.dirichlet(np.ones(count + 1), shape)
    shares = shares * (rng.random(shares.shape) < 0.6)
    shares = np.moveaxis(shares / shares.sum(axis=-1, keepdims=True), -1, 0)
    radius = plain.r * rng.choice([1 - 2.0**-46, 1.0, 1.3], shape)  # the form or the interval is tighter
    G, r = radius * shares[1:] * rng.choice([-1, 1], (count, *shape)), radius * shares[0]
    size = np.nextafter((np.abs(plain.c) + np.abs(G).sum(axis=0) + r) * (1 + 2.0**-49), np.inf)
    mixed = plain._replace(G=G, r=r, size=size)
    return forms.choose(np.isfinite(size) & (plain.r > 1e-290) & (rng.random(shape) < 0.85), mixed, plain)


def box_form(lo, hi):
    """The boxes, one a row, with one symbol per coordinate."""
    lo, hi = (np.array(side, dtype=float, ndmin=2).T[:, None] for side in (lo, hi))
    with np.errstate(all="ignore"):
        return forms.variables(lo, hi, 0, len(lo))
