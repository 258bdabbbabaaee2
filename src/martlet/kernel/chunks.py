"""Work on cells a chunk at a time, on threads, so that memory stays bounded."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from martlet.kernel.limits import require_time
from martlet.kernel.rounding import Array


def usable_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else list(range(os.cpu_count() or 1))


THREADS = min(len(usable_cpus()), 8)  # more would only wait for the interpreter's lock
QUEUE = 4096  # chunks that wait for a thread


@cache
def _blas() -> ThreadpoolController:
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh pages for each.
    np.empty(30 * 2**20, np.uint8)
    return ThreadpoolController()


def alike(keys: Array) -> list[Array]:
    """The numbers of the rows that are equal, a group for each, in rising order."""
    order = np.lexsort(keys.T[::-1]) if keys.size else np.arange(len(keys))
    keys = keys[order]
    return np.split(order, 1 + np.flatnonzero((keys[1:] != keys[:-1]).any(axis=1))) if len(keys) else []


def in_chunks(
    work: Callable[[Array], tuple[Array, ...]], groups: list[tuple[Array, int]], *results: Array
) -> tuple[Array, ...]:
    """Fill `results` on all cores. Each group is the numbers of some cells, and how many make a chunk."""

    def run(at: Array) -> None:
        require_time()
        with np.errstate(all="ignore"):
            for result, part in zip(results, work(at), strict=True):
                result[at] = part

    chunks = [at[i : i + size] for at, size in groups for i in range(0, len(at), size)]
    context = copy_context()  # with the deadline
    with _blas().limit(limits=1), ThreadPoolExecutor(THREADS) as pool:
        for first in range(0, len(chunks), QUEUE):
            list(pool.map(lambda at: context.copy().run(run, at), chunks[first : first + QUEUE]))
    return results
