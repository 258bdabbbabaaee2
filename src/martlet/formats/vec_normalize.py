"""Put the scaling of a Stable-Baselines3 VecNormalize in front of a policy."""

from dataclasses import replace

import numpy as np

from martlet.errors import require
from martlet.formats import pickles
from martlet.formats.activations import clip
from martlet.formats.tidying import tidy
from martlet.model.builder import Builder
from martlet.model.policy import Policy


def prepend(data: bytes, policy: Policy) -> Policy:
    """clip((x - mean) / √(variance + epsilon), -clip_obs, clip_obs), and then the policy."""
    wrapper = pickles.loads(data) if data.startswith(b"\x80") else None
    require(
        getattr(wrapper, "origin", None) == "stable_baselines3.common.vec_env.vec_normalize.VecNormalize",
        "it is not what `VecNormalize.save` writes",
    )
    state = wrapper.state  # type: ignore[union-attr]
    if not state["norm_obs"]:
        return policy
    require(isinstance(state["obs_rms"], pickles.Inert), "it is for Dict observations, and not a flat vector")
    mean, variance = (pickles.numbers(state["obs_rms"].state[key]).ravel() for key in ("mean", "var"))
    epsilon, most = (pickles.numbers(state[key]) for key in ("epsilon", "clip_obs"))
    (size,) = policy.graph.inputs
    require(len(mean) == size, f"it is for {len(mean)} observations, but the policy takes {size}")
    with np.errstate(all="ignore"):  # `tidy` refuses what is not finite
        scale, rounded = (variance + epsilon) ** -0.5, mean.astype(np.float32)
        rest = (mean - rounded) * scale  # it matters for a coordinate that hardly varies
    b = Builder(size)
    x = b.apply("sub", b.apply("mul", b.apply("sub", b.inputs[0], rounded), scale), rest)
    scaling, b = tidy(b.graph(clip(b, x, -most, most))), Builder(size)
    return replace(policy, graph=b.graph(b.call(policy.graph, b.call(scaling, b.inputs[0]))))
