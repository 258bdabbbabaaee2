"""What it takes to carry a box through graphs and regions, known before any of it is done."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from martlet.kernel import layers
from martlet.kernel.graph import Graph
from martlet.kernel.limits import CHUNK_NUMBERS, require_at_most
from martlet.kernel.regions import Level, Region, leaves

FIELDS = 5  # of a form, besides G
PRODUCTS = 16  # in a matrix product, for the time of one number elsewhere


class Effort(NamedTuple):
    """In numbers, for one box."""

    held: int
    computed: int

    def chunk(self, boxes: int, pieces: int = 1) -> int:
        """How many cells to take at a time, for at most this many pairs of a cell and a noise piece."""
        require_at_most("numbers at once", self.held * pieces)
        return max(min(boxes, CHUNK_NUMBERS // self.held) // pieces, 1)

    def require_few(self, boxes: float) -> None:
        require_at_most("numbers to compute", self.computed * boxes)


@lru_cache(maxsize=16)
def extent(graph: Graph) -> tuple[int, int, int]:
    """The most values that `rules.evaluate` holds, all that it goes through, and a stack's plain numbers."""
    sizes, first = graph.sizes, len(graph.inputs)
    last_use = {arg: i for i, node in enumerate(graph.nodes) for arg in node.args}
    live = most = total = sum(graph.inputs)
    for i, node in enumerate(graph.nodes):
        given, size = sum(sizes[arg] for arg in node.args), sizes[first + i]
        most = max(most, live + size + given * (node.op == "gather"))
        total += given + size + given * size // PRODUCTS * (node.op == "linear")
        live += size - sum(sizes[arg] for arg in set(node.args) if last_use[arg] == i)
    stacked = 0
    for start, end in layers.stacks(graph).items():
        widths = [sizes[graph.nodes[start].args[0]], *sizes[first + start : first + end + 1]]
        stacked = max(stacked, sum(widths) + widths[-1] * max(widths))
    return most, total, stacked


def of(states: int, symbols: int, *parts: Graph | Region | None) -> Effort:
    found = [leaf for part in parts if isinstance(part, Region) for leaf in leaves(part)]
    graphs = [part for part in parts if isinstance(part, Graph)]
    extents = map(extent, graphs + [leaf.g for leaf in found if isinstance(leaf, Level)])
    most, total, stacked = zip((symbols, states * len(found), 0), *extents, strict=True)
    return Effort(
        max(most) * (symbols + FIELDS) + max(stacked) + 2 * len(found), sum(total) * (symbols + FIELDS)
    )
