"""Run users' functions in float64 without touching their global JAX settings."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax


@contextmanager
def float64() -> Iterator[None]:
    """JAX remembers a NumPy constant in the precision of its first use for as long as any cached trace holds
    it, and then rounds it or fails to compile in the other precision. So the caches go, before and after."""
    jax.clear_caches()
    try:
        with jax.enable_x64(True):
            yield
    finally:
        jax.clear_caches()
