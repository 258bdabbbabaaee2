"""Write files/ with the real Stable-Baselines3, and beside each policy what `model.predict` answers.

Run it twice, in environments of their own, each with torch:

    stable-baselines3 2.9, sb3-contrib, onnxscript and NumPy 2
    stable-baselines3 1.7, gym 0.23 and NumPy 1
"""

import functools
import io
import sys
import zipfile
from importlib import import_module
from pathlib import Path

import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

OLD = sb3.__version__ < "2"
gym = import_module("gym" if OLD else "gymnasium")
spaces, FILES = gym.spaces, Path(__file__).parent / "files"
ACTIVATIONS = (
    *("ReLU", "Tanh", "LeakyReLU", "ELU", "CELU", "SELU", "SiLU", "Mish", "Sigmoid", "LogSigmoid"),
    *("Softplus", "Softsign", "Hardtanh", "ReLU6", "Hardsigmoid", "Hardswish", "Tanhshrink", "Identity"),
)
SEEN = np.random.default_rng(0).normal(0, 2, (32, 3)).astype(np.float32)


def box(low, high, dtype=np.float32):
    return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)


class Noise(gym.Env):
    """Observations at random."""

    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions
        observations.seed(0)

    def reset(self, **_):
        seen = self.observation_space.sample()
        return seen if OLD else (seen, {})

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, *([] if OLD else [False]), {}


class Doubling(FlattenExtractor):
    def forward(self, observations):
        return 2 * super().forward(observations)


def train(algorithm, *, seen=None, actions=None, kind="MlpPolicy", normalize=None, sde=False, **network):
    seen = box([-1, 1, -8], [1, 3, 4]) if seen is None else seen
    actions = box([-2, 0.1], [1, 0.7]) if actions is None else actions
    env = DummyVecEnv([lambda: Noise(seen, actions)])
    env = env if normalize is None else VecNormalize(env, **normalize)
    if issubclass(algorithm, sb3.common.on_policy_algorithm.OnPolicyAlgorithm):
        options = {"n_steps": 8} | ({} if algorithm is sb3.A2C else {"batch_size": 8})
    else:
        options = {"buffer_size": 16, "learning_starts": 4, "batch_size": 4, "train_freq": 4}
    options |= {"use_sde": True} if sde else {}
    torch.manual_seed(0)
    model = algorithm(kind, env, policy_kwargs={"net_arch": [6, 5], **network}, **options).learn(8)
    with torch.no_grad():  # so that the actions fill their box, and reach its sides
        for parameter in model.policy.parameters():
            parameter.normal_(0, 1.2 / parameter.shape[-1] ** 0.5)
    return model


def save(name, model, predict=True):
    """Without the optimisers' states, and without what describes this machine."""
    buffer = io.BytesIO()
    buffer.close = lambda: None
    model.save(buffer, exclude=["lr_schedule", "clip_range"] if OLD else [])
    with zipfile.ZipFile(buffer) as whole, zipfile.ZipFile(FILES / f"{name}.zip", "w") as kept:
        for member in ("data", "policy.pth", "_stable_baselines3_version"):
            kept.writestr(zipfile.ZipInfo(member), whole.read(member), zipfile.ZIP_DEFLATED)
    if env := model.get_vec_normalize_env():
        env.save(FILES / f"{name}.pkl")
    if predict:
        actions, _ = model.predict(env.normalize_obs(SEEN) if env else SEEN, deterministic=True)
        np.save(FILES / f"{name}.npy", np.column_stack([SEEN, actions]))
    return model


class Exported(nn.Module):
    def __init__(self, policy, **options):
        super().__init__()
        self.policy, self.options = policy, options

    def forward(self, observation):
        return self.policy(observation, **self.options)


def export(name, model, exporters=("script", "dynamo")):
    """As Stable-Baselines3's guide does it, less the exporter's notes on source lines."""
    import onnx

    network = getattr(model, "actor", model.policy)
    module = Exported(network, **({} if isinstance(model, sb3.TD3) else {"deterministic": True})).eval()
    for exporter in exporters:
        path, new = FILES / f"{name}.{exporter}.onnx", exporter == "dynamo"
        torch.distributions.Distribution.set_default_validate_args(not new)  # the newer one trips on them
        torch.onnx.export(module, torch.zeros(1, 3), path, opset_version=18 if new else 17, dynamo=new)
        proto = onnx.load(path, load_external_data=False)
        graph = proto.graph
        for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
            part.ClearField("metadata_props")
            part.ClearField("doc_string")
        path.write_bytes(proto.SerializeToString())
        if (data := Path(f"{path}.data")).exists() and not data.stat().st_size:
            data.unlink()


def old():
    save("old-shared", train(sb3.PPO, net_arch=[6, {"pi": [5], "vf": [4]}], normalize={}))
    save("old-sac", train(sb3.SAC, activation_fn=nn.ELU))


def new():
    import sb3_contrib as contrib

    wide = box([-1, 1, -8], [1, 3, 4], np.float64)
    export("ppo", save("ppo", train(sb3.PPO, net_arch=[24, 24])))
    export("sac", save("sac", train(sb3.SAC)))
    export("td3", save("td3", train(sb3.TD3)))
    export("ppo-discrete", save("ppo-discrete", train(sb3.PPO, actions=spaces.Discrete(5))))
    export("sac-sde", save("sac-sde", train(sb3.SAC, sde=True, clip_mean=0.5)), ["script"])
    export("ppo-sde", save("ppo-sde", train(sb3.PPO, sde=True)), ["script"])
    normalize = {"clip_obs": 1.5, "epsilon": 0.01}
    export("ppo-normalized", save("ppo-normalized", train(sb3.PPO, normalize=normalize)), ["script"])
    for name, model in {
        "a2c": train(sb3.A2C, net_arch={"pi": [4], "vf": [3, 3]}, share_features_extractor=False),
        "trpo": train(contrib.TRPO),
        "tqc": train(contrib.TQC, net_arch={"pi": [4], "qf": [3]}),
        "ddpg": train(sb3.DDPG, activation_fn=nn.Tanh),
        "dqn": train(sb3.DQN, actions=spaces.Discrete(3)),
        "ppo-linear": train(sb3.PPO, net_arch=[]),
        "sac-linear": train(sb3.SAC, net_arch=[]),
        "td3-deep": train(sb3.TD3, net_arch=[4] * 6, activation_fn=nn.Tanh),
        "ppo-squashed": train(sb3.PPO, sde=True, squash_output=True),
        "sac-sde-default": train(sb3.SAC, sde=True),
        "sac-sde-unclipped": train(sb3.SAC, sde=True, clip_mean=0.0),
        "sac-float64": train(sb3.SAC, seen=wide, actions=box([-2, 0.1], [1, 0.7], np.float64)),
        "ppo-pendulum": train(sb3.PPO, seen=box([-1, -1, -8], [1, 1, 8]), actions=box([-1], [1])),
        "ppo-multidiscrete": train(sb3.PPO, actions=spaces.MultiDiscrete([3, 2])),
        "ppo-rewards-normalized": train(sb3.PPO, normalize={"norm_obs": False}),
        "sac-normalized": train(sb3.SAC, seen=box([-1, 5, -8], [1, 9, 4]), normalize={}),
        "td3-float64-normalized": train(sb3.TD3, seen=box([-9] * 3, [9] * 3, np.float64), normalize={}),
    }.items():
        save(name, model)
    for name in ACTIVATIONS:
        model = train(sb3.PPO, activation_fn=getattr(nn, name), net_arch={"pi": [6], "vf": []})
        export(name, save(name, model), ["script"])
    image, flat = spaces.Box(0, 255, (1, 4, 4), np.uint8), box([0] * 3, [1] * 3)
    for name, model in {
        "recurrent": train(contrib.RecurrentPPO, kind="MlpLstmPolicy", lstm_hidden_size=2),
        "image": train(sb3.PPO, seen=image),
        "dict": train(sb3.PPO, seen=spaces.Dict({"a": flat}), kind="MultiInputPolicy"),
        "extractor": train(sb3.PPO, features_extractor_class=Doubling),
        "gelu": train(sb3.PPO, activation_fn=nn.GELU),
        "partial": train(sb3.PPO, activation_fn=functools.partial(nn.LeakyReLU, 0.3)),
    }.items():
        save(f"refused-{name}", model, predict=False)


if __name__ == "__main__":
    torch.set_num_threads(1)
    Doubling.__module__ = "extractors"  # so that it is stored by name, with no path to this file
    sys.modules["extractors"] = sys.modules[__name__]
    old() if OLD else new()
