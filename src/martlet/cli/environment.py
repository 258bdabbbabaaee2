"""Settings for JAX in a process that is Martlet's own. The user's environment variables come first."""

import os
from contextlib import suppress

from platformdirs import user_cache_path

CACHE = "JAX_COMPILATION_CACHE_DIR"
CACHE_BYTES = 2**26


def prepare() -> None:
    """Keep compiled programs for the next run, in a folder that only this user can read."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # so that several runs can share a GPU
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if CACHE in os.environ:
        return
    with suppress(OSError):
        (folder := user_cache_path("martlet")).mkdir(0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            os.environ.update({CACHE: str(folder), "JAX_COMPILATION_CACHE_MAX_SIZE": str(CACHE_BYTES)})
