"""What a run has seen, which its pictures are made from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from martlet.kernel.rounding import Array

if TYPE_CHECKING:
    from martlet.driver import Status
    from martlet.simulation.census import Count


class Moment(NamedTuple):
    seconds: float
    status: Status


@dataclass(frozen=True, eq=False)
class Traces:
    count: Count | None = None
    stuck: Array | None = None  # states at which an inequality would not close
    suspects: Array | None = None  # the starts with the highest bounds
