import hashlib
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from exports import assert_round_trip, observations, runtime
from onnx import TensorProto, helper, numpy_helper

import martlet as ml
from martlet.formats import onnx_writer
from martlet.learning.reinforcement import actor

node = helper.make_node
_rng = np.random.default_rng(0)
_SHAPES = {"W1": (3, 8), "b1": (8,), "W2": (8, 2), "b2": (2,), "T2": (2, 8), "row": (1, 8), "V": (8, 1)}
CONSTANTS = {name: _rng.normal(size=shape).astype(np.float32) for name, shape in _SHAPES.items()} | {
    "low": np.float32(-0.5),
    "high": np.float32(0.7),
    "nan": np.float32([0, np.nan]),
    "flat": np.array([1, -1]),
    "huge": np.array([10**6, 10**6, 1]),
    "tall": np.array([8000, 1]),
    "wide": np.array([1, 8000]),
    "start": np.array([-1]),
    "end": np.array([0]),
}
FIRST = node("Gemm", ["x", "W1", "b1"], ["h"])
LAST = node("Gemm", ["a", "T2", "b2"], ["y"], transB=1)
ACTIVATIONS = ("Relu", "Tanh", "Sigmoid", "Softplus", "LeakyRelu", "Identity", "HardSigmoid")
NETWORKS = {
    **{name: ([FIRST, node(name, ["h"], ["a"]), LAST], {}) for name in ACTIVATIONS},
    "MatMul and Add": (
        [
            node("MatMul", ["x", "W1"], ["m"]),
            node("Add", ["row", "m"], ["h"]),
            node("Relu", ["h"], ["a"]),
            node("MatMul", ["a", "W2"], ["y"]),
        ],
        {},
    ),
    "no bias": ([node("Gemm", ["x", "W1", ""], ["a"]), node("Gemm", ["a", "W2"], ["y"])], {}),
    "no batch": ([node("MatMul", ["x", "W1"], ["a"]), node("MatMul", ["a", "W2"], ["y"])], {"shape": [3]}),
    "batch of one": ([FIRST, node("Reshape", ["h", "flat"], ["a"]), LAST], {"shape": [1, 3]}),
    "clipped": ([FIRST, node("Flatten", ["h"], ["f"]), node("Clip", ["f", "low", "high"], ["a"]), LAST], {}),
    "transposed constant": (
        [FIRST, node("Transpose", ["T2"], ["t"]), node("MatMul", ["h", "t"], ["y"])],
        {},
    ),
    "sliced": (
        [
            FIRST,
            node("Slice", ["h", "start", "end", "start", "start"], ["s"]),
            node("Min", ["s", "high"], ["m"]),
            node("Slice", ["x", "end", "start", "start"], ["t"]),
            node("Concat", ["m", "t"], ["c"], axis=1),
            node("Constant", [], ["at"], value_ints=[8, 2]),
            node("Gather", ["c", "at"], ["y"], axis=1),
        ],
        {},
    ),
    "extra outputs": (
        [
            FIRST,
            node("Tanh", ["h"], ["a"]),
            LAST,
            node("Softmax", ["a"], ["s"]),
            node("MatMul", ["s", "V"], ["v"]),
        ],
        {"outputs": ("y", "v")},
    ),
}


def write(path, nodes, shape=("n", 3), outputs=("y",), kind=TensorProto.FLOAT):
    used = {name for entry in nodes for name in entry.input}
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("x", kind, shape)],
        [helper.make_tensor_value_info(name, kind, [None] * len(shape)) for name in outputs],
        [
            numpy_helper.from_array(np.asarray(CONSTANTS[name]), name)
            for name in sorted(used & set(CONSTANTS))
        ],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_the_saved_policy_acts_like_the_result(solved, batch):
    x = observations(batch, 1)
    actions = runtime((solved.out / "policy.onnx").read_bytes())(x)
    assert actions.shape == (batch, 1)
    np.testing.assert_allclose(actions, solved.policy(x), atol=1e-5)
    np.testing.assert_allclose(actions[0], solved.policy(x[0].tolist()), atol=1e-5)
    assert (actions.astype(float) >= -1.1).all() and (actions.astype(float) <= 0.1).all()


def test_the_saved_policy_round_trips(solved):
    data = (solved.out / "policy.onnx").read_bytes()
    assert hashlib.sha256(data).hexdigest() == solved.policy_sha256
    assert onnx_writer.dumps(ml.load_policy(solved.out / "policy.onnx")) == data
    assert onnx_writer.dumps(pickle.loads(pickle.dumps(solved.policy))) == data
    again = ml.simulate(solved.out.parent / "problem.py", solved.out / "policy.onnx", episodes=100)
    assert (again.verdict, again.policy_sha256) == ("validated", solved.policy_sha256)


@pytest.mark.parametrize("name", NETWORKS)
def test_outside_networks(tmp_path, name):
    nodes, options = NETWORKS[name]
    path, x = write(tmp_path / "réseau.onnx", nodes, **options), observations(20, 3)
    original, policy = runtime(path.read_bytes()), ml.load_policy(path)
    wanted = np.vstack([original(row if name == "no batch" else row[None]) for row in x])
    np.testing.assert_allclose(policy(x), wanted, atol=1e-4)

    box = ml.Box([-0.3, 0.1], [0.1, 0.7])
    path.write_bytes(data := onnx_writer.dumps(policy.fitted(3, box)))
    actions = runtime(data)(x).astype(float)
    np.testing.assert_allclose(actions, wanted.clip(box.low, box.high), atol=1e-4)
    assert (box.low <= actions).all() and (actions <= box.high).all()
    assert onnx_writer.dumps(ml.load_policy(path).fitted(3, box)) == data
    assert_round_trip(policy, tmp_path)


@pytest.mark.parametrize(
    ("nodes", "options", "words"),
    [
        ([FIRST, node("Softmax", ["h"], ["y"])], {}, "the operator `Softmax`"),
        ([FIRST, node("RandomNormalLike", ["h"], ["y"])], {}, "actions are random"),
        ([node("MatMul", ["x", "W2"], ["y"])], {}, "sizes do not match"),
        ([FIRST, node("MatMul", ["h", "W2"], ["m"]), node("Add", ["m", "nan"], ["y"])], {}, "holds NaN"),
        ([node("Relu", ["x"], ["y"])], {"kind": TensorProto.DOUBLE}, "not float32"),
        ([node("Relu", ["x"], ["y"])], {"shape": [1, 8, 8]}, "not a flat vector"),
    ],
)
def test_networks_that_are_no_policy(tmp_path, nodes, options, words):
    with pytest.raises(ml.InputError, match=f"{words}.*docs/policy-files.md"):
        ml.load_policy(write(tmp_path / "network.onnx", nodes, **options))


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([node("LSTM", ["x", "W1", "W2"], ["y"])], "a recurrent policy"),
        ([node("Conv", ["x", "W1"], ["y"])], "an image policy"),
        ([node("Expand", ["x", "huge"], ["y"])], "the limit is 16,777,216"),
        ([node("ConstantOfShape", ["huge"], ["c"]), node("Add", ["x", "c"], ["y"])], "the limit is"),
        (
            [
                *(node("ConstantOfShape", [shape], [shape[0]]) for shape in ("tall", "wide")),
                node("Add", ["t", "w"], ["c"]),
                node("Add", ["x", "c"], ["y"]),
            ],
            "the limit is",
        ),
    ],
)
def test_networks_of_another_kind_or_size(tmp_path, nodes, words):
    with pytest.raises(ml.InputError, match=words):
        ml.load_policy(write(tmp_path / "network.onnx", nodes))


def test_a_tanh_is_ambiguous_behind_a_clip_that_does_nothing(tmp_path):
    sides = [node("Constant", [], [name], value_float=side) for name, side in (("a", -1.0), ("b", 1.0))]
    nodes = [*sides, node("Tanh", ["x"], ["t"]), node("Clip", ["t", "a", "b"], ["y"])]
    with pytest.raises(ml.InputError, match="ends in tanh"):
        ml.load_policy(write(tmp_path / "network.onnx", nodes)).fitted(3, ml.Box([-2] * 3, [2] * 3))


def test_a_file_cut_off_anywhere_is_refused(tmp_path):
    path = write(tmp_path / "network.onnx", NETWORKS["Relu"][0])
    data = path.read_bytes()
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(ml.InputError, match="not a whole ONNX file"):
            ml.load_policy(path)


def test_a_policy_refuses_observations_of_another_size(tmp_path):
    policy = ml.load_policy(write(tmp_path / "network.onnx", NETWORKS["Relu"][0]))
    with pytest.raises(ml.InputError, match=r"takes 3 numbers, but got the shape \(3, 2\)"):
        policy(np.zeros((3, 2)))


@pytest.mark.parametrize("choices", [2, 5])
def test_a_learned_discrete_policy_is_known_as_one_after_its_export(tmp_path, choices):
    system = SimpleNamespace(choices=choices, actions=ml.Box([1], [choices]), observation_size=3)
    layers = actor.fresh(np.random.default_rng(0), 3, 4, choices)
    senses = actor.Senses(1, np.zeros(3), np.ones(3))
    policy = actor.Actions(SimpleNamespace(system=system)).export(senses, layers, None)
    assert_round_trip(policy, tmp_path)
    assert policy.discrete
