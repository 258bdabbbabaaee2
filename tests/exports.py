"""What must hold of every policy that Martlet writes as ONNX."""

import numpy as np
import onnxruntime

import martlet as ml
from martlet.formats import onnx_writer
from martlet.kernel import archive


def runtime(data):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(data, options)
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})[0]


def observations(*shape, scale=2):
    return np.random.default_rng(1).normal(0, scale, shape).astype(np.float32)


def assert_round_trip(policy, folder):
    """The file holds the very same graph, and means the same to another runtime."""
    (folder / "again.onnx").write_bytes(data := onnx_writer.dumps(policy))
    assert archive.same(ml.load_policy(folder / "again.onnx").graph, policy.graph)
    x = observations(32, *policy.graph.inputs)
    np.testing.assert_allclose(runtime(data)(x), policy(x), atol=1e-5)
