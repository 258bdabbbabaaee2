"""Read what `model.predict(observation, deterministic=True)` computes from a Stable-Baselines3 zip."""

import base64
import json
from typing import Any, NamedTuple

import numpy as np

from martlet.errors import InputError, require
from martlet.formats import activations, limits, pickles
from martlet.formats.tidying import tidy
from martlet.formats.zips import Zip, tensors
from martlet.kernel.regions import Box
from martlet.kernel.rounding import Array
from martlet.model.builder import Builder, Value, Wires
from martlet.model.policy import Policy


class _Layout(NamedTuple):
    parts: tuple[str, ...]  # the modules that an observation passes through
    activation: str = "ReLU"
    squashed: bool = True


_SOFT = _Layout(("actor.latent_pi.", "actor.mu."))
_LAYOUTS = {
    "stable_baselines3.common.policies.ActorCriticPolicy": _Layout(
        ("mlp_extractor.shared_net.", "mlp_extractor.policy_net.", "action_net."), "Tanh", False
    ),
    "stable_baselines3.sac.policies.SACPolicy": _SOFT,
    "sb3_contrib.tqc.policies.TQCPolicy": _SOFT,
    "stable_baselines3.td3.policies.TD3Policy": _Layout(("actor.mu.",)),
    "stable_baselines3.dqn.policies.DQNPolicy": _Layout(("q_net.q_net.",)),
}
_EXPORT = "export it to ONNX instead"


class _Settings:
    """The model's attributes: JSON, in which whatever JSON cannot hold is a pickle."""

    def __init__(self, text: bytes) -> None:
        self._entries = json.loads(text)

    def __getitem__(self, key: str) -> Any:
        entry = self._entries.get(key)
        pickled = isinstance(entry, dict) and ":serialized:" in entry
        return pickles.loads(base64.b64decode(entry[":serialized:"])) if pickled else entry


def read(data: bytes, normalized: bool) -> Policy:
    """`normalized` says that the caller has the statistics of a VecNormalize to put in front."""
    archive = Zip(data)
    require(
        {"data", "policy.pth"} <= set(archive.names),
        "it is not what Stable-Baselines3's `model.save` writes (for other networks, export to ONNX)",
    )
    settings = _Settings(archive.read("data", limits.MAX_SETTINGS))
    options, acts = settings["policy_kwargs"] or {}, settings["action_space"]
    b = Builder(_observations(settings["observation_space"]))
    layout = _layout(settings["policy_class"], options)
    require(
        normalized or not _shows_normalization(settings),
        "it was trained with VecNormalize, whose statistics are in a file of their own. "
        "Pass the one that `env.save` wrote to `--normalize`",
    )
    activation = _activation(options.get("activation_fn"), layout.activation)
    y: Value = b.inputs[0]
    for depth, layer in enumerate(_layers(tensors(archive.read("policy.pth"), layout.parts), layout.parts)):
        y = b.linear(layer[0], activations.BY_NAME[activation](b, y) if depth else y, layer[1])
    if pickles.name(acts) != "Box":
        return Policy(tidy(b.graph(_choices(b, b.ids(y), acts))))
    if layout is _SOFT and settings["use_sde"] and (most := pickles.numbers(options.get("clip_mean", 2))) > 0:
        y = activations.clip(b, y, -most, most)
    rescale = layout.squashed or bool(options.get("squash_output"))
    if layout.squashed or (rescale and settings["use_sde"]):
        y = b.apply("tanh", y)
    box = _box(acts)
    return Policy(Policy(tidy(b.graph(y)), rescale).fitted(b.inputs[0].ids.size, box).graph, span=box)


def _vector(value: Any) -> Array:
    vector = pickles.numbers(value).ravel()
    require(len(vector) <= limits.MAX_VECTOR, f"a space is over the limit of {limits.MAX_VECTOR:,} numbers")
    return vector


def _box(space: Any) -> Box:
    return Box(*(_vector(space.state[side]) for side in ("low", "high")))


def _observations(space: Any) -> int:
    kind = pickles.name(space)
    require(kind == "Box", f"its observations are a {kind} space, and Martlet's policies see one flat vector")
    shape = pickles.numbers(space.state["low"]).shape
    require(
        len(shape) < 3, f"it is an image policy, for the shape {shape}, and Martlet's see one flat vector"
    )
    return len(_vector(space.state["low"]))


def _layout(policy: Any, options: dict[str, Any]) -> _Layout:
    require(
        "Recurrent" not in policy.origin, "it is a recurrent policy, and Martlet's policies have no memory"
    )
    name = f"`{pickles.name(policy)}`" if isinstance(policy, type) else "one of its own"
    require(policy.origin in _LAYOUTS, f"its policy class is {name}, and not an MlpPolicy: {_EXPORT}")
    extractor = options.get("features_extractor_class")
    require(
        extractor is None or extractor.origin == "stable_baselines3.common.torch_layers.FlattenExtractor",
        f"it has a custom features extractor, whose code Martlet does not run: {_EXPORT}",
    )
    return _LAYOUTS[policy.origin]


def _activation(given: Any, default: str) -> str:
    if given is None:
        return default
    require(
        isinstance(given, type) and given.origin.startswith("torch.nn.modules."),  # type: ignore[attr-defined]
        f"its `activation_fn` is not a plain class of torch.nn, and Martlet does not run its code: {_EXPORT}",
    )
    name = pickles.name(given)
    require(name in activations.BY_NAME, f"its activation is `{name}`, which Martlet cannot bound")
    return name


def _layers(weights: dict[str, Array], parts: tuple[str, ...]) -> list[tuple[Array, Array]]:
    """Each part is one layer, or a sequence with a layer at every other place."""
    layers = []
    for part in parts:
        for at in (part, *(f"{part}{place}." for place in range(0, len(weights), 2))):
            if f"{at}weight" in weights:
                layers.append((weights.pop(f"{at}weight"), weights.pop(f"{at}bias")))
    require(layers and not weights, f"its network is not a plain stack of layers: {_EXPORT}")
    require(all(np.isfinite(array).all() for layer in layers for array in layer), "its weights hold NaN")
    return layers


def _choices(b: Builder, scores: Array, space: Any) -> Wires:
    match pickles.name(space):
        case "Discrete":
            groups = [scores]
        case "MultiDiscrete":
            groups = np.split(scores, _vector(space.state["nvec"]).cumsum().astype(int)[:-1])
        case kind:
            raise InputError(f"its actions are a {kind} space, and not Box, Discrete or MultiDiscrete")
    return Wires(np.stack([b.argmax(Wires(group)).ids for group in groups]))


def _shows_normalization(settings: _Settings) -> bool:
    """On-policy models store `_last_original_obs` only under VecNormalize.

    Off-policy models always do: under VecNormalize it is `_last_obs` before scaling, and otherwise the
    observation before that one. Only a change of type, or a step out of the space, tells the two apart.
    """
    original, last = settings["_last_original_obs"], settings["_last_obs"]
    if original is None or settings["buffer_size"] is None:
        return original is not None
    if last is None:
        return False
    space = settings["observation_space"]
    box = _box(space)

    def inside(array: Any) -> bool:
        rows = pickles.numbers(array).reshape(-1, len(box.low))
        return bool(((box.low <= rows) & (rows <= box.high)).all())

    narrowed = pickles.is_single(last) and not any(map(pickles.is_single, (original, space.state["low"])))
    return narrowed or (inside(original) and not inside(last))
