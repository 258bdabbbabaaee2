"""The rule table, and the one interpreter that bounds a graph."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from martlet.kernel import curves, layers
from martlet.kernel.forms import (
    Form,
    add,
    choose,
    clamp,
    concatenate,
    constant,
    finish,
    interval,
    linear,
    neg,
    sub,
    tilt,
    undefined_where,
)
from martlet.kernel.graph import Graph
from martlet.kernel.rounding import Array, down, up

PI_ABOVE = float(np.nextafter(np.pi, 4))  # np.pi < π < PI_ABOVE


def mul(a: Form, b: Form) -> Form:
    """(ca + da) (cb + db) = ca cb + ca db + cb da + da db, where |d| <= Σ|G| + r."""
    corners = [np.where((x == 0) | (y == 0), 0.0, x * y) for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
    lo, hi = down(reduce(np.minimum, corners)), up(reduce(np.maximum, corners))
    lo = np.where((a.lo >= 0) & (b.lo >= 0) | (a.hi <= 0) & (b.hi <= 0), np.maximum(lo, 0.0), lo)
    hi = np.where((a.lo >= 0) & (b.hi <= 0) | (a.hi <= 0) & (b.lo >= 0), np.minimum(hi, 0.0), hi)
    da, db = (np.abs(x.G).sum(axis=0) + x.r for x in (a, b))
    r = np.abs(a.c) * b.r + np.abs(b.c) * a.r + da * db * (1 + len(a.G) * 2.0**-51)
    y = finish(a.c * b.c, a.c * b.G + b.c * a.G, r, a.size * b.size, lo, hi)
    return undefined_where(np.isnan(a.lo) | np.isnan(b.lo), y)


def div(a: Form, b: Form) -> Form:
    return mul(a, curves.reciprocal(b))


def _ramp(x: Form) -> tuple[Array, Array, Array, Array]:
    """A slope s in [0, 1] and a gap g with 0 <= max(t, 0) - s t <= g on x, and the range of max(t, 0)."""
    lo, hi = np.maximum(x.lo, 0.0), np.maximum(x.hi, 0.0)
    slope = np.where(x.lo >= 0, 1.0, hi / (hi - x.lo))
    return slope, np.maximum(lo - slope * x.lo, hi - slope * x.hi), lo, hi


def relu(x: Form) -> Form:
    slope, gap, lo, hi = _ramp(x)
    return tilt(x, slope, np.zeros(()), gap, hi, lo, hi)


def absolute(x: Form) -> Form:
    """|t| - s t is convex, and at least 0 for |s| <= 1."""
    ends = np.abs(x.lo), np.abs(x.hi)
    slope = np.where(x.lo >= 0, 1.0, np.clip((ends[1] - ends[0]) / (x.hi - x.lo), -1.0, 1.0))
    slope = np.where(x.hi <= 0, -1.0, slope)
    gap, hi = np.maximum(ends[0] - slope * x.lo, ends[1] - slope * x.hi), np.maximum(*ends)
    return tilt(x, slope, np.zeros(()), gap, hi, np.abs(np.clip(0.0, x.lo, x.hi)), hi)


def _blend(a: Form, b: Form, share: Array | float, e_lo: Array, e_hi: Array, lo: Array, hi: Array) -> Form:
    """share a + (1 - share) b + e, for e in [e_lo, e_hi] computed from a - b."""
    rest = 1 - share
    c = share * a.c + rest * b.c + 0.5 * (e_lo + e_hi)
    r = share * a.r + rest * b.r + 0.5 * (e_hi - e_lo)
    return finish(c, share * a.G + rest * b.G, r, 2 * (a.size + b.size), lo, hi)


def maximum(a: Form, b: Form) -> Form:
    """max(a, b) = b + max(a - b, 0)."""
    share, gap, _, _ = _ramp(sub(a, b))
    y = _blend(a, b, share, np.zeros(()), gap, np.maximum(a.lo, b.lo), np.maximum(a.hi, b.hi))
    return choose(a.lo >= b.hi, a, choose(b.lo >= a.hi, b, y))


def minimum(a: Form, b: Form) -> Form:
    return neg(maximum(neg(a), neg(b)))


def clip(x: Form, lo: Array, hi: Array) -> Form:
    return minimum(maximum(x, constant(lo, x)), constant(hi, x))


def select(test: Form, a: Form, b: Form) -> Form:
    """Where the test is open, either branch lies in (a + b) / 2 ± |a - b| / 2."""
    difference = sub(a, b)
    half = 0.5 * np.maximum(-difference.lo, difference.hi)
    either = _blend(a, b, 0.5, -half, half, np.minimum(a.lo, b.lo), np.maximum(a.hi, b.hi))
    return undefined_where(np.isnan(test.lo), choose(test.lo > 0, a, choose(test.hi <= 0, b, either)))


def _staircase(function: Callable[[Array], Array]) -> Callable[[Form], Form]:
    """A function that never falls and that NumPy computes exactly."""
    return lambda x: interval(function(x.lo), function(x.hi), len(x.G))


floor = _staircase(np.floor)


def _comparison(holds: Callable[[Array, float], Array]) -> Callable[[Form, Form], Form]:
    def rule(a: Form, b: Form) -> Form:
        d = sub(a, b)
        truth = interval(1.0 * holds(d.hi, 0.0), 1.0 * holds(d.lo, 0.0), len(d.G))
        return undefined_where(np.isnan(d.lo), truth)

    return rule


def mod(a: Form, b: Form) -> Form:
    """a - b floor(a / b), which lies between 0 and b."""
    return clamp(sub(a, mul(b, floor(div(a, b)))), np.minimum(b.lo, 0.0), np.maximum(b.hi, 0.0))


def power(a: Form, b: Form) -> Form:
    """exp(b log a), or for a fixed b > 0 the rule that also allows a = 0."""
    return choose((b.lo == b.hi) & (b.lo > 0), curves.power(a, b.lo), curves.exp(mul(b, curves.log(a))))


def atan2(y: Form, x: Form) -> Form:
    """atan(y / x) in the right half plane, ±π/2 - atan(x / y) in the upper and lower ones."""
    ones, symbols = np.ones((1, 1, 1)), len(x.G)
    quarter = interval(ones * np.pi / 2, ones * PI_ABOVE / 2, symbols)
    steep = sub(choose(y.lo > 0, quarter, neg(quarter)), curves.atan(div(x, y)))
    angle = choose((y.lo > 0) | (y.hi < 0), steep, interval(-PI_ABOVE * ones, PI_ABOVE * ones, symbols))
    angle = choose(x.lo > np.maximum(np.maximum(y.lo, -y.hi), 0.0), curves.atan(div(y, x)), angle)
    return undefined_where(np.isnan(x.lo) | np.isnan(y.lo), angle)


RULES: dict[str, Callable[..., Form]] = {
    "neg": neg,
    "abs": absolute,
    "relu": relu,
    "square": curves.square,
    "sqrt": curves.sqrt,
    "exp": curves.exp,
    "log": curves.log,
    "sin": curves.sin,
    "cos": curves.cos,
    "asin": curves.asin,
    "atan": curves.atan,
    "tanh": curves.tanh,
    "sigmoid": curves.sigmoid,
    "softplus": curves.softplus,
    "sign": _staircase(np.sign),
    "floor": floor,
    "round": _staircase(np.rint),
    "add": add,
    "sub": sub,
    "mul": mul,
    "div": div,
    "pow": power,
    "mod": mod,
    "max": maximum,
    "min": minimum,
    "atan2": atan2,
    "less": _comparison(np.less),
    "at_most": _comparison(np.less_equal),
    "select": select,
}


@np.errstate(all="ignore")
def evaluate(graph: Graph, *inputs: Form) -> Form:
    """Enclose the graph's output. Whatever depends on an undefined value is undefined."""
    symbols = len(inputs[0].G)
    used = np.flatnonzero(np.any([x.G.any(axis=(1, 2, 3)) for x in inputs], axis=0))
    values = {i: x._replace(G=x.G[used]) for i, x in enumerate(inputs)}  # the others would stay 0 throughout
    like = values[0]
    last_use = {arg: i for i, node in enumerate(graph.nodes) for arg in node.args}
    stacks, last = layers.stacks(graph), -1
    for i, node in enumerate(graph.nodes):
        if i <= last:
            continue
        args, last = [values[arg] for arg in node.args], stacks.get(i, i)
        value: Form
        if last > i:
            value = layers.stack(args[0], graph.nodes[i : last + 1])
        elif node.op == "const":
            value = constant(np.where(np.isfinite(node.data[0]), node.data[0], np.nan), like)
        elif node.op == "gather":
            value = (args[0] if len(args) == 1 else concatenate(args)).take(node.data[0])
        elif node.op == "linear":
            value = linear(args[0], *node.data)
        else:
            value = RULES[node.op](*args)
        values[len(inputs) + last] = value
        for arg in set(node.args):
            if last_use[arg] == i:
                del values[arg]
    G = np.zeros((symbols, *value.G.shape[1:]))
    G[used] = value.G
    return value._replace(G=G)
