"""JAX functions as policies."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exports import assert_round_trip, observations

import martlet as ml
from martlet.formats import onnx_writer
from martlet.kernel.graph import ELEMENTWISE
from martlet.verbs.loading import as_policy

BOX = ml.Box([-9, -9], [9, 9.1])
_rng = np.random.default_rng(0)
K, W, V, c = (_rng.normal(size=shape) for shape in ((2, 3), (3, 5), (5, 2), 5))
FUNCTIONS = {
    "gain": lambda x: -K @ x,
    "set point": lambda x: -K @ (x - np.array([0.1, 0, 0.3])) + 0.2,
    "network": lambda x: jnp.tanh(jax.nn.relu(x @ W + c) @ V - 0.1),
    "equinox": eqx.nn.MLP(3, 2, 4, 2, key=jax.random.key(0)),
    "smooth": lambda x: (
        jax.nn.gelu(K @ x) + jax.nn.elu(x[:2]) * jax.nn.softmax(x)[1:] + jax.nn.softplus(x[0])
    ),
    "switch": lambda x: jnp.where((x[0] > 0) & (x[1] <= 0.3), K @ x, jnp.clip(x[:2], -0.1, jnp.inf)),
    "positive": lambda x: jnp.where(x[:2] > 0, 1.0, x[2]) + (x[1:] < 0),
    "bang-bang": lambda x: -jnp.sign(K @ x),
    "angles": lambda x: jnp.array([jnp.arctan2(x[1], x[0]), (x[2] + np.pi) % (2 * np.pi) - np.pi]),
    "table": lambda x: jnp.interp(x[:2], np.array([-1.0, 0, 2]), np.array([0.3, -1, 2])),
    "folded": lambda x: jnp.arccos(jnp.tanh(x[:2] / 4)) + jnp.log2(1 + x[2] ** 2),
    "crossed": lambda x: (lambda a, b: jnp.array([b, a]) * jnp.array([a + b, 0.5]))(
        jnp.sin(x[0]), jnp.cos(x[1])
    ),
    "partly constant": lambda x: [0.1, x[2]],
    "constant": lambda x: jnp.array([0.1, 0.2]),
    "selection": lambda x: x[1:],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_becomes_a_policy(tmp_path, name):
    policy, x = as_policy(FUNCTIONS[name], 3, BOX), observations(32, 3)
    wanted = jax.jit(jax.vmap(lambda row: jnp.asarray(FUNCTIONS[name](row))))(x)
    np.testing.assert_allclose(policy(x), np.clip(wanted, BOX.low, BOX.high), atol=1e-5)
    assert not policy.discrete
    assert_round_trip(policy, tmp_path)


def test_the_identity_round_trips(tmp_path):
    assert_round_trip(as_policy(lambda x: x, 2, BOX), tmp_path)


def test_every_operation_is_written_or_rewritten():
    assert set(ELEMENTWISE) - set(onnx_writer.OPERATORS) == {"square", "select", "mod", "atan2"}


def test_the_angle_on_the_axes():
    x = np.array([[a, b] for a in (-1, 0, 1) for b in (-1, 0, 1)], float)
    policy = as_policy(lambda x: jnp.arctan2(x[1], x[0]), 2, ml.Box([-4], [4]))
    np.testing.assert_allclose(policy(x)[:, 0], np.arctan2(x[:, 1], x[:, 0]), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("network", "linear relu linear tanh"),
        ("equinox", "linear relu linear relu linear"),
        ("gain", "linear"),
    ],
)
def test_layers_are_plain(name, layers):
    nodes = as_policy(FUNCTIONS[name], 3, BOX).graph.nodes
    assert [node.op for node in nodes] == [*layers.split(), "const", "max", "const", "min"]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x, "must return a flat array of 2 numbers"),
        (lambda x: np.sin(x[:2]), "passes its arguments to NumPy"),
        (lambda x: jnp.sort(x)[:2], "`sort`"),
        (lambda x: 1e300 * x[:2], "too large for float32"),
        (lambda x, key: x[:2], "TypeError"),
    ],
)
def test_functions_that_are_no_policy(function, words):
    with pytest.raises(ml.InputError, match=words):
        as_policy(function, 3, BOX)


def test_the_verbs_take_a_function(desk):
    assert ml.simulate("problem.py", lambda x: -2 * x[0], episodes=100).verdict == "validated"
    with pytest.raises(ml.InputError, match="goes to a verb as it is"):
        ml.load_policy(lambda x: -x)
