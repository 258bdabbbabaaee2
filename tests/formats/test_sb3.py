"""Files from the real Stable-Baselines3 and PyTorch, which make_files.py wrote."""

import base64
import io
import json
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from exports import assert_round_trip

import martlet as ml
from martlet.formats import limits, onnx_writer
from martlet.verbs.loading import as_policy

FILES = Path(__file__).parent / "files"
BOX = ml.Box([-2, 0.1], [1, 0.7])
MODELS = sorted(path.stem for path in FILES.glob("*.npy"))
EXPORTS = sorted(path.name for path in FILES.glob("*.onnx"))


def statistics(name):
    return path if (path := FILES / f"{name}.pkl").exists() else None


def assert_predicts(policy, name):
    seen, actions = np.hsplit(np.load(FILES / f"{name}.npy"), [3])
    np.testing.assert_allclose(policy(seen), actions, rtol=0, atol=1e-5)
    assert policy.discrete == ("discrete" in name or name == "dqn")


def rewritten(path, name, **members):
    with zipfile.ZipFile(FILES / f"{name}.zip") as original, zipfile.ZipFile(path, "w") as copy:
        for member in original.namelist():
            change = members.get(member.replace(".", "_"), lambda data: data)
            copy.writestr(member, change(original.read(member)), zipfile.ZIP_DEFLATED, 1)
    return path


@pytest.mark.parametrize("name", MODELS)
def test_a_zip_acts_like_its_model(tmp_path, name):
    policy = ml.load_policy(FILES / name, normalize=statistics(name))
    assert_predicts(policy, name)
    assert_round_trip(policy, tmp_path)


@pytest.mark.parametrize("file", EXPORTS)
def test_an_export_acts_like_its_model(tmp_path, file):
    name = file.split(".")[0]
    options = {"normalize": statistics(name), "rescale_actions": name.startswith(("sac", "td3")) or None}
    actions = ml.Box([0], [4]) if "discrete" in name else BOX
    policy = as_policy(FILES / file, 3, actions, **options)
    assert_predicts(policy, name)
    assert_round_trip(policy, tmp_path)
    loaded = pickle.loads(pickle.dumps(ml.load_policy(FILES / file, **options)))
    assert onnx_writer.dumps(as_policy(loaded, 3, actions)) == onnx_writer.dumps(policy)


@pytest.mark.parametrize("file", ["sac.zip", "sac.script.onnx", "sac.dynamo.onnx"])
def test_layers_stay_plain(file):
    nodes = as_policy(FILES / file, 3, BOX, rescale_actions=True).graph.nodes
    assert [node.op for node in nodes[:6]] == ["linear", "relu", "linear", "relu", "linear", "tanh"]


@pytest.mark.parametrize("file", [file for file in EXPORTS if file.startswith(("sac", "td3"))])
def test_a_final_tanh_is_ambiguous(file):
    with pytest.raises(ml.InputError, match=r"ends in tanh.*`--rescale-actions`.*`--no-rescale-actions`"):
        as_policy(FILES / file, 3, BOX)
    seen, raw = np.load(FILES / "sac.npy")[:, :3], ml.load_policy(FILES / file)
    np.testing.assert_allclose(as_policy(raw, 3, ml.Box([-1, -1], [1, 1]))(seen), raw(seen), atol=1e-6)
    unscaled = as_policy(raw, 3, BOX, rescale_actions=False)
    np.testing.assert_allclose(unscaled(seen), raw(seen).clip(BOX.low, BOX.high), atol=1e-6)


def test_martlet_s_own_export_is_never_ambiguous_nor_scaled_again(tmp_path):
    path = tmp_path / "policy.onnx"
    path.write_bytes(onnx_writer.dumps(as_policy(FILES / "td3.script.onnx", 3, ml.Box([-1, -1], [1, 1]))))
    as_policy(path, 3, BOX)
    for options in ({"rescale_actions": True}, {"normalize": statistics("ppo-normalized")}):
        with pytest.raises(ml.InputError, match="all scaling inside"):
            ml.load_policy(path, **options)


def test_a_zip_is_rescaled_from_its_own_box():
    assert_predicts(as_policy(FILES / "sac", 3, BOX, rescale_actions=True), "sac")
    seen, actions = np.hsplit(np.load(FILES / "ppo-pendulum.npy"), [3])
    policy = as_policy(FILES / "ppo-pendulum", 3, ml.Box([0], [4]), rescale_actions=True)
    np.testing.assert_allclose(policy(seen), 2 + 2 * actions, atol=1e-5)


@pytest.mark.parametrize("name", ["ppo-normalized", "old-shared", "sac-normalized", "td3-float64-normalized"])
def test_a_missing_vec_normalize_is_noticed(name):
    with pytest.raises(ml.InputError, match=r"trained with VecNormalize.*`--normalize`"):
        ml.load_policy(FILES / name)


def test_a_policy_on_cosine_sine_and_rate():
    def step(x, u, w):
        return jnp.array([u[0], 0.0])

    def observe(x, w):
        return jnp.array([jnp.cos(x[0]), jnp.sin(x[0]), x[1]])

    (action,) = ml.load_policy(FILES / "ppo-pendulum")([np.cos(2), np.sin(2), -1])
    spec = ml.ReachAvoid(
        initial=ml.Box([2, -1], [2, -1]), target=ml.Ball([action, 0], 1e-4), probability=0.9, horizon=1
    )
    parts = step, ml.Box([-4, -8], [4, 8]), ml.Box([-1], [1])
    problem = ml.Problem(ml.System(*parts, observe=observe), spec)
    assert ml.simulate(problem, FILES / "ppo-pendulum", episodes=100).verdict == "validated"
    with pytest.raises(ml.InputError, match=r"maps 3 observations.*`observe`"):
        ml.simulate(ml.Problem(ml.System(*parts), spec), FILES / "ppo-pendulum")


@pytest.mark.parametrize("file", ["ppo-discrete.zip", "ppo-discrete.script.onnx"])
def test_a_discrete_policy_is_simulated(file):
    seen, choice = np.hsplit(np.load(FILES / "ppo-discrete.npy")[0], [3])

    class Quiz(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(-9, 9, (3,), np.float64)
        action_space = gymnasium.spaces.Discrete(5)

        def reset(self, **_):
            return seen, {}

        def step(self, action):
            return np.full(3, 8.5) * (action == choice), 0.0, False, False, {}

    spec = ml.ReachAvoid(target=ml.Box([8] * 3, [9] * 3), probability=0.9, horizon=1)
    result = ml.simulate(ml.Problem(ml.Simulator(Quiz), spec), FILES / file, episodes=100)
    assert result.verdict == "validated" and result.policy.discrete


@pytest.mark.parametrize(
    ("file", "options", "words"),
    [
        ("refused-recurrent.zip", [], "a recurrent policy"),
        ("refused-image.zip", [], "an image policy"),
        ("refused-dict.zip", [], "a Dict space"),
        ("refused-extractor.zip", [], "a custom features extractor"),
        ("refused-gelu.zip", [], "`GELU`"),
        ("refused-partial.zip", [], "not a plain class of torch.nn"),
        ("ppo.zip", [], "maps 3 observations to 2 actions"),
        ("dqn.zip", ["--rescale-actions"], "discrete actions"),
        ("ppo-normalized.pkl", [], "not a whole ONNX file"),
        ("ppo.zip", ["--normalize", FILES / "ppo.zip"], "not what `VecNormalize.save` writes"),
        ("ppo.zip", ["--normalize", "missing.pkl"], "Cannot read missing.pkl"),
    ],
)
def test_refusals(martlet, desk, file, options, words):
    code, out, err = martlet("simulate", "problem.py", "--policy", FILES / file, *options)
    assert (code, out) == (2, "") and words in err


def test_statistics_of_another_size(desk):
    model = onnx.load("left.onnx")
    model.producer_name = "other"
    onnx.save(model, "left.onnx")
    with pytest.raises(ml.InputError, match="for 3 observations, but the policy takes 1"):
        ml.load_policy("left.onnx", normalize=statistics("ppo-normalized"))


def test_damaged_files_are_refused(tmp_path):
    model, scaling = (shutil.copy(FILES / f"ppo-normalized.{kind}", tmp_path) for kind in ("zip", "pkl"))
    for path, words in ((Path(scaling), "cannot be read"), (Path(model), "not a whole zip file")):
        data = path.read_bytes()
        for length in range(1, len(data), 97):
            path.write_bytes(data[:length])
            with pytest.raises(ml.InputError, match=words):
                ml.load_policy(model, normalize=scaling)
    with pytest.raises(ml.InputError, match="malformed"):
        ml.load_policy(rewritten(tmp_path / "other.zip", "ppo", data=lambda _: b"[]"))
    with zipfile.ZipFile(FILES / "ppo.zip") as archive, pytest.raises(ml.InputError, match=r"`model\.save`"):
        ml.load_policy(archive.extract("policy.pth", tmp_path))


@pytest.mark.parametrize("key", ["policy_class", "policy_kwargs", "observation_space", "action_space"])
def test_no_code_in_a_file_runs(tmp_path, key):
    class Trap:
        def __reduce__(self):
            return exec, (f"open({str(tmp_path / 'ran')!r}, 'w')",)

    def plant(text):
        entry = {":serialized:": base64.b64encode(pickle.dumps(Trap())).decode()}
        return json.dumps(json.loads(text) | {key: entry})

    (tmp_path / "trap.pkl").write_bytes(pickle.dumps(Trap()))
    weights = io.BytesIO()
    with zipfile.ZipFile(weights, "w") as archive:
        archive.write(tmp_path / "trap.pkl", "archive/data.pkl")
    for members in ({"data": plant}, {"policy_pth": lambda _: weights.getvalue()}):
        with pytest.raises(ml.InputError):
            ml.load_policy(
                rewritten(tmp_path / "trap.zip", "ppo", **members), normalize=tmp_path / "trap.pkl"
            )
    assert not (tmp_path / "ran").exists()


def test_what_would_fill_the_memory_is_refused(tmp_path):
    bomb = rewritten(tmp_path / "bomb.zip", "ppo", policy_pth=lambda _: bytes(limits.MAX_BYTES + 1))
    with pytest.raises(ml.InputError, match="unpacks to over the limit of 256 MiB"):
        ml.load_policy(bomb)
    with pytest.raises(ml.InputError, match="unpacks to over the limit of 32 MiB"):
        ml.load_policy(rewritten(bomb, "ppo", data=lambda _: bytes(limits.MAX_SETTINGS + 1)))

    def widen(data):  # a layer of (24, 3) becomes one of (2^31 - 1, 3)
        weights = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(data)) as original, zipfile.ZipFile(weights, "w") as copy:
            for name in original.namelist():
                copy.writestr(
                    name, original.read(name).replace(b"K\x18K\x03\x86", b"J\xff\xff\xff\x7fK\x03\x86")
                )
        return weights.getvalue()

    with pytest.raises(ml.InputError, match="the limit is 16,777,216"):
        ml.load_policy(rewritten(bomb, "ppo", policy_pth=widen))
    (tmp_path / "memo.pkl").write_bytes(b"\x80\x04Nr\xff\xff\xff\x7f.")
    with pytest.raises(ml.InputError, match="limit of 262,144 instructions"):
        ml.load_policy(FILES / "ppo", normalize=tmp_path / "memo.pkl")


def test_weights_beside_a_model_are_read_from_its_folder_only(tmp_path, monkeypatch):
    model, weights = onnx.load(FILES / "ppo.dynamo.onnx", load_external_data=False), "ppo.dynamo.onnx.data"
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "model").mkdir()
    outside = Path(shutil.copy(FILES / weights, tmp_path))
    (folder / "link").symlink_to(outside)
    (folder / "short").write_bytes(outside.read_bytes()[:100])
    cases = dict.fromkeys((f"../{weights}", str(outside), "link"), "leads out of the model's folder")
    for location, words in (cases | {weights: "is missing", "short": "cut short"}).items():
        for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
            entry.value = location if entry.key == "location" else entry.value
        (folder / "policy.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(ml.InputError, match=words):
            ml.load_policy(folder / "policy.onnx")


def test_files_load_without_jax_or_their_makers():
    code = (
        "import sys, martlet as ml\n"
        "ml.load_policy('ppo-normalized', normalize='ppo-normalized.pkl')\n"
        "ml.load_policy('sac.script.onnx')\n"
        "assert not {'jax', 'torch', 'stable_baselines3', 'gymnasium', 'cloudpickle'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=FILES, check=True)


def test_weights_that_are_missing_from_their_storage_are_refused(tmp_path):
    emptied = io.BytesIO()
    with zipfile.ZipFile(FILES / "ppo-linear.zip") as model, zipfile.ZipFile(emptied, "w") as new:
        weights = zipfile.ZipFile(io.BytesIO(model.read("policy.pth")))
        for name in weights.namelist():
            new.writestr(name, b"" if "/data/" in name else weights.read(name))
    with pytest.raises(ml.InputError, match="weights are missing"):
        ml.load_policy(
            rewritten(tmp_path / "model.zip", "ppo-linear", policy_pth=lambda _: emptied.getvalue())
        )
