"""Work on cells a chunk at a time, on threads, so that memory stays bounded."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from martlet.kernel.rounding import Array


def usable_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else list(range(os.cpu_count() or 1))


THREADS = min(len(usable_cpus()), 8)  # more would only wait for the interpreter's lock


@cache
def _blas() -> ThreadpoolController:
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh pages for each.
    np.empty(30 * 2**20, np.uint8)
    return ThreadpoolController()


def in_chunks(
    work: Callable[[Array], tuple[Array, ...]], groups: list[tuple[Array, int]], *results: Array
) -> tuple[Array, ...]:
    """Fill `results` on all cores. Each group is the numbers of some cells, and how many make a chunk."""

    def run(at: Array) -> None:
        with np.errstate(all="ignore"):
            for result, part in zip(results, work(at), strict=True):
                result[at] = part

    chunks = [at[i : i + size] for at, size in groups for i in range(0, len(at), size)]
    with _blas().limit(limits=1), ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(run, chunks))
    return results
