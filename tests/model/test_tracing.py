"""A traced graph is the user's function, and its bounds are narrow. Anything else is refused, with a line."""

import itertools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from flint import arb
from jax import lax

from martlet.errors import InputError
from martlet.kernel import rules
from martlet.kernel.graph import ELEMENTWISE
from martlet.model import evaluator
from martlet.model.tracing import trace

A = np.array([[2.0, 1.0], [0.5, 3.0]])
GAINS = jnp.array([[0.1, -0.7, 0.0, 1.3], [0.3, 0.2, -1.1, 0.9]], jnp.float32)
KNOTS, TABLE = np.array([-0.6, -0.1, 0.2, 0.7]), np.array([1.0, 3.0, -2.0, 0.5])


def square(x):
    return x.reshape(2, 2)


def inertia(x):
    return jnp.outer(x, jnp.sin(x)) + jnp.diag(2 + x * x)


def pendulum(x, u):
    angle, rate = x
    return jnp.stack([rate, u[0] - 9.81 * jnp.sin(angle) - 0.1 * rate * jnp.abs(rate)])


def rk4(x, u, dt=0.05):
    k1 = pendulum(x, u)
    k2 = pendulum(x + dt / 2 * k1, u)
    k3 = pendulum(x + dt / 2 * k2, u)
    return x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + pendulum(x + dt * k3, u))


def python_loop(x, u, w):
    state = x[:2]
    for _ in range(3):
        state = rk4(state, u + w[:1])
    return state


def double_pendulum(x, u, w):
    def lagrangian(q, v):
        return v[0] ** 2 + v[1] ** 2 / 2 + v[0] * v[1] * jnp.cos(q[0] - q[1]) + jnp.array([2, 1]) @ jnp.cos(q)

    q, v = jnp.split(x, 2)
    force = jax.grad(lagrangian)(q, v) - jax.jacfwd(jax.grad(lagrangian, 1))(q, v) @ v + u + w
    return x + 0.1 * jnp.concatenate([v, jnp.linalg.solve(jax.hessian(lagrangian, 1)(q, v), force)])


@jax.jit
def hypot(x1, x2):
    return x1 - x2


SUPPORTED = {
    "arithmetic": lambda x, u, w: -x[0] * u[0] + (x[1] - 3) / (2 + w[0]) - 1 / (x[2] + 2),
    "powers": lambda x, u, w: [x[0] ** 0, x[0] ** 3, x[1] ** 4.0, (x[2] + 2) ** -2, jnp.square(x[3])],
    "real powers": lambda x, u, w: [(x[0] + 1) ** 1.5, (x[1] + 2) ** -0.3, 2 ** x[2], (x[3] + 2) ** u[0]],
    "mixed powers": lambda x, u, w: (x + 2) ** np.array([1, 2, 0.5, -1]),
    "roots": lambda x, u, w: [jnp.sqrt(x + 1), lax.rsqrt(x + 2), jnp.reciprocal(x + 2)],
    "exp": lambda x, u, w: [jnp.exp(x), jnp.exp2(x), jnp.expm1(x), jnp.logaddexp(x, u)],
    "log": lambda x, u, w: [jnp.log(x + 2), jnp.log1p(x), jnp.log2(x + 2), jnp.log10(x + 2)],
    "trigonometry": lambda x, u, w: [f(x) for f in (jnp.sin, jnp.cos, jnp.tan, jnp.deg2rad)],
    "inverse trigonometry": lambda x, u, w: [jnp.asin(x), jnp.acos(x), jnp.atan(x), jnp.atan2(x, u)],
    "hyperbolic": lambda x, u, w: [jnp.tanh(x), jnp.sinh(x), jnp.cosh(x), jnp.asinh(9 * x), jnp.atanh(x)],
    "activations": lambda x, u, w: [
        getattr(jax.nn, name)(3 * x)
        for name in ("relu", "sigmoid", "softplus", "elu", "silu", "gelu", "leaky_relu", "softmax")
    ],
    "logsumexp": lambda x, u, w: jax.nn.logsumexp(x),
    "kinks": lambda x, u, w: [abs(x), jnp.sign(x), jnp.minimum(x, u), jnp.maximum(x, 0), jnp.heaviside(x, 0)],
    "clip": lambda x, u, w: [jnp.clip(x, -0.3, 0.4), x.clip(0, jnp.inf), lax.clamp(-0.5, x, 1 + u[0])],
    "steps": lambda x, u, w: [f(3 * x) for f in (jnp.floor, jnp.ceil, jnp.round, jnp.trunc, lax.round)],
    "integers": lambda x, u, w: [(5 * x).astype(int), (5 * x).astype(bool), x // 0.3, jnp.round(x, 1)],
    "where": lambda x, u, w: jnp.where((x > 0) & ~(x >= u) | (x <= -0.5) ^ (w[0] < 0), x * x, -x),
    "guarded root": lambda x, u, w: jnp.where(x > 0, jnp.sqrt(x), 0.0),
    "select": lambda x, u, w: jnp.select([x < -0.3, x < 0.2, x > 0.6], [-x, x * x, 1.0], 0.5),
    "truth values": lambda x, u, w: [
        (x > 0).any(),
        (x > -0.5).all(),
        (x > 0).sum(),
        jnp.dot(x > 0, x > -0.5),
    ],
    "equality": lambda x, u, w: [jnp.sign(x) == 1, jnp.sign(x) != 1, jnp.isnan(x), jnp.isfinite(x)],
    "wrap by mod": lambda x, u, w: (9 * x + jnp.pi) % (2 * jnp.pi) - jnp.pi,
    "wrap by atan2": lambda x, u, w: jnp.arctan2(jnp.sin(9 * x), jnp.cos(9 * x)),
    "remainders": lambda x, u, w: [jnp.fmod(5 * x, 2), jnp.mod(5 * x, -2), jnp.mod(5 * x, 2 + u)],
    "norms": lambda x, u, w: [*(jnp.linalg.norm(x, p) for p in (None, 1, 3, np.inf)), jnp.hypot(x[0], x[1])],
    "reductions": lambda x, u, w: [x.sum(), x.prod(), x.mean(), x.max(), x.min(), x.var()],
    "along axes": lambda x, u, w: [square(x).sum(0), square(x).max(1), jnp.diff(x)[1:]],
    "cumulative": lambda x, u, w: [jnp.cumsum(x), jnp.cumprod(x), lax.cumsum(x, reverse=True)],
    "matrices": lambda x, u, w: [A @ square(x), square(x) @ A, square(x) @ square(x).T, jnp.outer(w, x[:2])],
    "quadratic form": lambda x, u, w: [x[:2] @ A @ x[:2], jnp.dot(x, x), TABLE @ x, jnp.trace(square(x))],
    "einsum": lambda x, u, w: [
        jnp.einsum("bij,bj->ib", np.stack([A, A.T @ A]), square(x)),
        jnp.einsum("ib,jb->bj", square(x), square(x) ** 2),
        jnp.einsum("bi,bij->jb", square(x), np.stack([A, -A.T])),
    ],
    "cross": lambda x, u, w: jnp.cross(x[:3], np.diag([1.0, 2, 3]) @ x[1:]),
    "polynomial": lambda x, u, w: jnp.polyval(TABLE, x),
    "solve": lambda x, u, w: [jnp.linalg.solve(A + square(x) / 2, w), jnp.linalg.solve(A, x[:2])],
    "solve 4": lambda x, u, w: jnp.linalg.solve(inertia(x), jnp.stack([x, x * u], axis=1)),
    "inv": lambda x, u, w: jnp.linalg.inv(inertia(x[:3])),
    "det": lambda x, u, w: [jnp.linalg.det(inertia(x[:n])) / 2**n for n in (1, 2, 3, 4)],
    "constant algebra": lambda x, u, w: jax.scipy.linalg.expm(0.1 * A) @ jnp.linalg.inv(A) @ x[:2],
    "indexing": lambda x, u, w: jnp.r_[x[-1], x[::-2], x[np.array([2, 0, 2])], square(x)[:, 1], x[TABLE > 0]],
    "stacking": lambda x, u, w: jnp.hstack([jnp.vstack([w, x[:2]]).T.ravel(), jnp.tile(u, 2), 1.0]),
    "rearranging": lambda x, u, w: jnp.concatenate([jnp.roll(x, 1), jnp.flip(x), jnp.pad(w, 1), w.repeat(2)]),
    "broadcasting": lambda x, u, w: square(x)[:, None] * w[:, None] + jnp.broadcast_to(w, (2, 2, 2)),
    "set": lambda x, u, w: [x.at[1].set(u[0]), jnp.zeros(4).at[1:3].set(w), x.at[np.array([3, 0])].set(w)],
    "update": lambda x, u, w: [x.at[np.array([1, 1])].add(w), x.at[-1].multiply(u[0]), x.at[:2].max(w)],
    "apply": lambda x, u, w: x.at[1].apply(jnp.cos),
    "set in a matrix": lambda x, u, w: jnp.eye(3).at[0, 1:].set(w).at[1:, :2].add(square(x)),
    "interp": lambda x, u, w: [
        jnp.interp(x, KNOTS, TABLE),
        jnp.interp(x, KNOTS, TABLE * u, left=7, right=u[0]),
    ],
    "interp of one number": lambda x, u, w: jnp.interp(
        x[0], jnp.arange(3) - 1, jnp.float32([1, -4, 2]), right=7.0
    ),
    "nested jit": lambda x, u, w: jax.jit(lambda a: jax.checkpoint(jax.jit(rk4))(a, u))(x[:2]),
    "a user's function with a name of JAX's": lambda x, u, w: hypot(x[0], x[1]),
    "cond": lambda x, u, w: lax.cond(x[0] > 0, lambda: x * u, lambda: jnp.ones(4)),
    "switch": lambda x, u, w: lax.switch((4 * x[0]).astype(int), [jnp.sin, jnp.cos, jnp.exp], x),
    "python loop": python_loop,
    "fori_loop": lambda x, u, w: lax.fori_loop(0, 3, lambda i, s: rk4(s, u * x[i]), x[:2]),
    "scan": lambda x, u, w: lax.scan(lambda s, t: (s * t + u[0], s), w[0], x, reverse=True)[1],
    "while": lambda x, u, w: lax.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] * u), (0, x))[1],
    "lagrangian": double_pendulum,
    "grad of softplus": lambda x, u, w: jax.grad(lambda q: jax.nn.softplus(3 * q).sum())(x),
    "grad of hypot": lambda x, u, w: jax.grad(lambda q: jnp.hypot(q[0] + 2, q[1]))(x),
    "grad of a contact": lambda x, u, w: jax.grad(lambda q: (jnp.maximum(0, q) ** 2).sum())(x),
    "grad of clip": lambda x, u, w: jax.grad(lambda q: jnp.clip(q, -0.3, u * u).sum())(x),
    "vmap of mod": lambda x, u, w: jax.vmap(lambda column: column % np.array([0.3, 0.5]), 1)(square(x)),
    "vmap of hypot": lambda x, u, w: jax.vmap(jnp.hypot, (0, None))(w, x[:2]),
    "float32 constants": lambda x, u, w: GAINS @ x + 0.1 * GAINS[:, 0] * u,
    "noise anywhere": lambda x, u, w: jnp.sin(x * (1 + w[0])) * u / (2 + w[1]),
    "identity": lambda x, u, w: x,
    "constant": lambda x, u, w: (1, 2.5),
}


def flattened(function):
    return lambda *args: jnp.asarray(function(*args), float).ravel()


def enclose(graph, lo, hi):
    x = oracle.box_form(lo, hi)
    ends = np.cumsum([0, *graph.inputs])
    return x, rules.evaluate(graph, *(x.take(slice(a, b)) for a, b in itertools.pairwise(ends)))


@pytest.mark.parametrize("name", SUPPORTED)
def test_the_graph_is_the_function_and_its_bounds_are_narrow(name):
    function, half = flattened(SUPPORTED[name]), 1e-6
    graph = trace(function, "step", None, x=4, u=1, w=2)
    points = np.random.default_rng(0).uniform(-0.9, 0.9, (12, 7))
    args = np.split(points, [4, 5], axis=1)
    with jax.enable_x64(True):
        both = jax.jit(lambda *args: (jax.vmap(function)(*args), evaluator.apply(graph, *args)))
        expected, got = map(np.asarray, both(*args))
    np.testing.assert_allclose(got, expected, rtol=1e-11, atol=1e-13)

    x, y = enclose(graph, points - half / 2, points + 3 * half / 2)
    assert (y.hi - y.lo < 200 * half).all() and (y.r < 1e4 * half**2).all()
    for cell, point in enumerate(points.tolist()):
        exact = [arb(t) for t in point]
        xi = [(t - x.c[i, 0, cell].item()) / x.G[i, i, 0, cell].item() for i, t in enumerate(exact)]
        for i, value in enumerate(oracle.exact_graph(graph, exact[:4], exact[4:5], exact[5:])):
            assert float(value) == pytest.approx(expected[cell, i], rel=1e-11, abs=1e-13)
            oracle.assert_holds(oracle.element(y, (i, 0, cell)), xi, value)


@pytest.mark.parametrize(
    ("function", "width"),
    [
        (lambda x: jnp.sqrt(x[0] * x[0] + x[1] * x[1]), 2),
        (jnp.linalg.norm, 2),
        (lambda x: jnp.sqrt(x @ x), 2),
        (lambda x: jnp.hypot(*x), 2),
        (lambda x: jnp.sqrt(jnp.sum(np.array([1, 2]) * x**2)), 2),
        (lambda x: jnp.sqrt(jnp.maximum(x[0], 0)) ** 3, 1),
        (lambda x: jnp.abs(x[0]) ** 1.5, 1),
        (lambda x: jnp.sign(x[0]) * x[1], 2.1),
        (lambda x: jnp.where(x[0] > 0, x[0], 0.5 * x[0]), 2.1),
        (lambda x: jnp.atan2(jnp.sin(x[0]), jnp.cos(x[0])), 2.1),
        (lambda x: (x[0] + jnp.pi) % (2 * jnp.pi), 2.1),
        (lambda x: jnp.acos(jnp.clip(x[0], -1, 1)), 2.1),
        (lambda x: jnp.interp(x[0], jnp.array([-1, 0, 1]), jnp.array([1, 0, 1])), 1.1),
        (lambda x: 1 / (1 + jnp.exp(1000 * (1 - x[0]))), 1e-9),
    ],
)
def test_bounds_stay_narrow_across_the_origin(function, width):
    _, y = enclose(trace(function, "g", 1, x=2), [-1e-3, -1e-3], [1e-3, 1e-3])
    assert (y.hi - y.lo).item() < width * 1e-3


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.sqrt(x[0]),
        lambda x: 0 * jnp.log(x[0]),
        lambda x: jnp.clip(x[1] / x[0], -1, 1),
        lambda x: jnp.tan(x[0] + jnp.pi / 2),
        lambda x: jnp.atanh(x[0] + 1),
        lambda x: jnp.nan_to_num(jnp.sqrt(x[0])),
        lambda x: jnp.where(jnp.sqrt(x[0]) > 5, 1.0, 1.0),
        lambda x: jnp.linalg.inv(jnp.diag(x))[0, 0],
        lambda x: x[0] + jnp.inf,
    ],
)
def test_what_may_be_undefined_gets_no_bound(function):
    assert np.isnan(enclose(trace(function, "g", 1, x=2), [-1e-3, 1], [1e-3, 2])[1].hi).all()


def python_if(x):
    return x if x[0] > 0 else -x


def assign(x):
    x[0] = 1.0


def assign_to_numpy(x):
    np.zeros(2)[0] = x[0]


def unpack(x):
    _, _, _ = x


SHAPE = jax.ShapeDtypeStruct((2,), np.float32)
RANDOM = np.random.default_rng(0)

REFUSED = [
    ("`erf`", lambda x: jax.scipy.special.erf(x)),
    ("`sort`", lambda x: jnp.sort(x)),
    ("`argmax`", lambda x: x * jnp.argmax(x)),
    ("index that depends", lambda x: x * jnp.asarray(TABLE)[x[0].astype(int)]),
    ("index that depends", lambda x: x.at[x[0].astype(int)].set(0)),
    ("mask", lambda x: x[x > 0]),
    ("Python integer", lambda x: [x, -x][x[0].astype(int)]),
    ("`while` loop", lambda x: lax.while_loop(lambda s: s[0] < 1, lambda s: s + 1, x)),
    ("`jax.random`", lambda x: x + jax.random.normal(jax.random.key(0), (2,))),
    ("`jax.random`", lambda x: x + jax.random.uniform(jax.random.PRNGKey(0))),
    ("np.random", lambda x: x + RANDOM.normal()),
    ("np.random", lambda x: x + RANDOM.normal(size=2)),
    ("`pure_callback`", lambda x: jax.pure_callback(np.sin, SHAPE, x)),
    ("`pure_callback`", lambda x: x + jax.pure_callback(lambda: np.ones(2, np.float32), SHAPE)),
    ("NumPy", lambda x: np.sin(x)),
    ("NumPy", lambda x: np.array([x[1], x[0]])),
    ("math.sin", lambda x: x * math.sin(x[0])),
    ("Python `if`", python_if),
    ("Python `if`", lambda x: x * max(x[0], 0)),
    ("out of range", lambda x: x * x[2]),
    ("out of range", lambda x: x * x[-3]),
    ("out of range", lambda x: x[np.array([0, 2])]),
    ("out of range", lambda x: x.at[2].set(0)),
    ("out of range", lambda x: x * GAINS[2, 0]),
    ("index that repeats", lambda x: x.at[np.array([0, 0])].set(x)),
    (".at[idx].set(y)", assign),
    ("Python number", assign_to_numpy),
    ("not enough values to unpack", unpack),
    ("`interp`", lambda x: jnp.interp(x, KNOTS, TABLE, left="extrapolate")),
    ("`interp`", lambda x: jnp.interp(x, KNOTS, TABLE, period=1)),
    ("`interp`", lambda x: jnp.interp(x, TABLE, KNOTS)),
    ("`interp`", lambda x: jax.grad(lambda q: jnp.interp(q, KNOTS, TABLE).sum())(x)),
    ("`solve`", lambda x: jax.vmap(lambda b: jnp.linalg.solve(A, b))(jnp.outer(x, x + 1))[0]),
    ("above 6 rows", lambda x: x * jnp.linalg.det(x[0] * jnp.eye(7))),
    ("complex", lambda x: jnp.exp(1j * x).real),
    ("bitwise", lambda x: x.astype(int) & 1),
]


@pytest.mark.parametrize(("cause", "function"), REFUSED, ids=[cause for cause, _ in REFUSED])
def test_what_cannot_be_bounded_is_refused_at_its_line(cause, function):
    with pytest.raises(InputError) as caught:
        trace(function, "step", 2, x=2)
    line = function.__code__.co_firstlineno + (function.__name__ != "<lambda>")
    message, quotes = re.subn(
        rf"{re.escape(__file__)}:{line} \(`.*?(`\)(?=[,.:]( |$)))", "", str(caught.value)
    )
    assert quotes == 1 and cause in message, caught.value


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[0], r"flat array of 2 numbers, but returned the shape \(1,\)"),
        (lambda x: x[:, None], r"the shape \(2, 1\)"),
        (lambda x: None, "returned None"),
        (lambda x: 1j * x, "complex"),
        (lambda x, u: x, r"`step\(x\)` raised TypeError"),
        (3, "must be a function"),
    ],
)
def test_a_wrong_result_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        trace(function, "step", 2, x=2)


def test_a_loop_that_is_too_long_is_refused(monkeypatch):
    monkeypatch.setattr("martlet.model.tracing.MAX_NODES", 50)
    with pytest.raises(InputError, match="more than 50 operations"):
        trace(lambda x: lax.fori_loop(0, 100, lambda _, s: jnp.sin(s), x), "step", 2, x=2)


@pytest.mark.parametrize("x64", [False, True])
def test_tracing_is_in_float64_and_leaves_the_global_setting_alone(x64):
    before = jax.config.jax_enable_x64
    with jax.enable_x64(x64):
        graph = trace(lambda x: x * jnp.array([0.1]), "step", 1, x=1)
        with pytest.raises(InputError):
            trace(jnp.sort, "step", 2, x=2)
        assert jax.config.jax_enable_x64 == x64
    assert jax.config.jax_enable_x64 == before
    assert graph.nodes[0].data[0].tolist() == [0.1]


def test_a_system_without_noise_traces():
    assert trace(lambda x, w: x + w.sum(), "observe", None, x=2, w=0).inputs == (2, 0)


def test_the_evaluator_knows_every_operation():
    assert set(evaluator.OPERATIONS) == set(ELEMENTWISE)
