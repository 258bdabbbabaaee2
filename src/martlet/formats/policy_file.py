"""A user's policy file, with its options."""

import os

from martlet.formats import onnx_reader
from martlet.model.policy import Policy


def load_policy(
    source: str | os.PathLike[str],
    *,
    normalize: str | os.PathLike[str] | None = None,
    rescale_actions: bool | None = None,
) -> Policy:
    return onnx_reader.load_policy(source)
