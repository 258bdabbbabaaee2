"""Small policy files that would take all the memory or all the time."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import martlet as ml
from martlet.formats import zips

FILES = Path(__file__).parent / "files"
node = helper.make_node


def load(folder, nodes, size=1, **constants):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size]) for name in "xy")
    stored = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "g", [x], [y], stored), opset_imports=[helper.make_opsetid("", 17)]
    )
    (folder / "policy.onnx").write_bytes(model.SerializeToString())
    return ml.load_policy(folder / "policy.onnx")


def test_an_empty_axis_hides_no_size(tmp_path):
    empty = {"a": np.zeros((2**20, 0), np.float32), "b": np.zeros((0, 2**20), np.float32)}
    with pytest.raises(ml.InputError, match="the limit is 16,777,216"):
        load(tmp_path, [node("MatMul", ["a", "b"], ["c"]), node("Add", ["x", "c"], ["y"])], **empty)


def test_each_term_of_a_sum_counts(tmp_path):
    with pytest.raises(ml.InputError, match="the limit is 16,777,216"):
        load(tmp_path, [node("Sum", ["x"] * 300, ["y"])], 2**16)
    with pytest.raises(ml.InputError, match="limit of 524,288 arguments"):
        load(tmp_path, [node("Sum", ["x"] * (2**19 + 1), ["y"])])


def test_text_is_not_doubled_again_and_again(tmp_path):
    nodes = [node("Constant", [], ["s0"], value=numpy_helper.from_array(np.array(["a"], object)))]
    nodes += [node("Add", [f"s{i}"] * 2, [f"s{i + 1}"]) for i in range(20)]
    with pytest.raises(ml.InputError, match="computes with text"):
        load(tmp_path, [*nodes, node("Add", ["x", "s20"], ["y"])])


def test_a_layer_is_not_copied_for_each_bias(tmp_path):
    biases = {f"b{i}": np.float32([i + 1]) for i in range(30)}
    sums = [node("Add", ["m", name], [f"{name}+"]) for name in biases]
    nodes = [node("MatMul", ["x", "w"], ["m"]), *sums, node("Max", [f"{name}+" for name in biases], ["y"])]
    policy = load(tmp_path, nodes, 8, w=np.eye(8, dtype=np.float32), **biases)
    assert sum(part.op == "linear" for part in policy.graph.nodes) == 2


@pytest.mark.parametrize("growth", [b"\x85" * 200_000, b"2\x86" * 60], ids=["deep", "doubled"])
def test_a_huge_tuple_is_not_hashed(tmp_path, growth):
    """As the key of a dictionary, the first overflows the interpreter's stack and the second never ends."""
    (tmp_path / "key.pkl").write_bytes(b"\x80\x04})" + growth + b"Ns.")
    with pytest.raises(ml.InputError, match="a tuple is over the limit"):
        ml.load_policy(FILES / "ppo", normalize=tmp_path / "key.pkl")


def test_a_stride_that_is_text_is_not_repeated():
    weights = io.BytesIO()
    with zipfile.ZipFile(FILES / "ppo.zip") as outer:
        original = zipfile.ZipFile(io.BytesIO(outer.read("policy.pth")))
    with original, zipfile.ZipFile(weights, "w") as copy:
        for name in original.namelist():
            copy.writestr(name, original.read(name).replace(b"K\x03K\x01\x86", b"\x8c\x01aK\x01\x86"))
    with pytest.raises(ml.InputError, match="not a few whole numbers"):
        zips.tensors(weights.getvalue(), ("mlp_extractor.",))


def test_a_zip_with_too_many_members_is_not_listed():
    with pytest.raises(ml.InputError, match="limit of 262,144 members"):
        zips.Zip(b"PK\1\2" * (2**18 + 1))
