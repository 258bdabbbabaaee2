"""What a policy's paths tell the builders of tables: where it goes, and how fast."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from martlet.certifying.cells import tail_reach
from martlet.kernel.claim import Claim
from martlet.kernel.graph import Graph
from martlet.kernel.rounding import Array


class Terrain(NamedTuple):
    policy: Graph
    visited: Array  # states on its paths
    sensitivity: Array  # 1 over how far a step moves each coordinate
    steps: float  # that slow episodes take

    @classmethod
    def of(cls, claim: Claim, policy: Graph, paths: tuple[Array, ...], steps: float) -> Terrain:
        half = (claim.states.high - claim.states.low) / 2
        moves = np.nan_to_num(np.concatenate([np.diff(path, axis=0) for path in paths])).clip(-half, half)
        pace = np.sqrt((moves**2).sum(axis=0) / max(len(moves), 1)).clip(0.004 * half, 0.3 * half)
        constant = np.arange(len(half)) >= len(half) - claim.parameters
        visited = np.concatenate([path[: max(len(path) - 1, 1)] for path in paths])
        return cls(policy, visited, 1 / np.where(constant, half, pace), steps)

    def reach(self, claim: Claim) -> int:
        """Where Gaussian tails begin. Over an episode, they must weigh well below the failure allowed."""
        steps = max(self.steps, claim.horizon or 0) + 1
        return tail_reach(np.log(30 * steps / max(claim.allowed_failure, 1e-15)))
