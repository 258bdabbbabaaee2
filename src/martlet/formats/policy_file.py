"""A user's policy file, with its options."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from martlet.errors import InputError, require
from martlet.formats import limits, onnx_reader, sb3_reader, vec_normalize
from martlet.model.policy import Policy


def load_policy(
    source: str | os.PathLike[str],
    *,
    normalize: str | os.PathLike[str] | None = None,
    rescale_actions: bool | None = None,
) -> Policy:
    """The policy in an ONNX file or a Stable-Baselines3 zip. No code in either is run.

    `normalize` is the file of the VecNormalize that it was trained with. `rescale_actions` says whether its
    outputs are to be stretched to a problem's actions, which happens once a verb is given both.
    """
    require(
        isinstance(source, str | os.PathLike),
        f"`load_policy` takes the path of an ONNX file or a Stable-Baselines3 zip, but got {source!r}. "
        "A JAX function or a result's `policy` goes to a verb as it is.",
    )
    path = Path(source)
    if not os.path.isfile(path) and os.path.isfile(f"{path}.zip"):  # as `model.save` completes a name
        path = Path(f"{path}.zip")
    data = limits.read(path)
    with _blaming(f"{path} as a policy"):
        if data.startswith(b"PK") or path.suffix == ".zip":
            policy = sb3_reader.read(data, normalize is not None)
        else:
            policy = onnx_reader.read(data, path.parent, normalize is not None or bool(rescale_actions))
    return with_options(policy, normalize, rescale_actions)


def with_options(
    policy: Policy, normalize: str | os.PathLike[str] | None, rescale_actions: bool | None
) -> Policy:
    require(
        isinstance(normalize, str | os.PathLike | None),
        f"`normalize` is the path of the file that `VecNormalize.save` wrote, but got {normalize!r}.",
    )
    require(
        isinstance(rescale_actions, bool | None),
        f"`rescale_actions` must be True or False, but got {rescale_actions!r}.",
    )
    require(
        not (rescale_actions and policy.discrete),
        "The policy chooses among discrete actions, which have no scale. Leave out `--rescale-actions`.",
    )
    if normalize is not None:
        data = limits.read(Path(normalize))
        with _blaming(f"{normalize} to normalize observations"):
            policy = vec_normalize.prepend(data, policy)
    return policy if rescale_actions is None else replace(policy, rescale=rescale_actions)


@contextmanager
def _blaming(use: str) -> Iterator[None]:
    try:
        yield
    except limits.MALFORMED as error:
        cause = (
            error if isinstance(error, InputError) else f"it is malformed ({type(error).__name__}: {error})"
        )
        raise InputError(f"Cannot use {use}: {cause}. See docs/policy-files.md.") from None
