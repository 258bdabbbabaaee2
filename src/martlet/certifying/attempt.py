"""What every way of finding a certificate reports after each of its steps."""

from dataclasses import dataclass

from martlet.kernel.proof import Proof
from martlet.kernel.rounding import Array

STUCK = 24  # states that are reported


@dataclass(frozen=True, kw_only=True)
class Attempt:
    proof: Proof | None = None  # new in this step, and not yet seen by the kernel as a whole
    bound: float = float("inf")  # on failure, that it should give over the initial states
    stuck: tuple[str, Array] | None = None  # a row, and some states at which it would not close
    suspects: Array | None = None  # initial states with the highest bounds
    work: float = 0  # so far, where bounding one cell with a network counts 1
    finished: bool = False  # nothing more will come of this policy
