"""The record that every verb returns."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

from martlet.kernel.proof import Proof
from martlet.model.policy import Policy


@dataclass(frozen=True)
class Estimate:
    """From fresh rollouts, with starts uniform over the initial region."""

    episodes: int
    successes: int
    probability_low: float  # the success probability is at least this, at `confidence`
    confidence: float
    mean_cost: float | None
    mean_cost_success: float | None


@dataclass(frozen=True, kw_only=True)
class Result:
    """The fields of result.json, and the `policy`, the `proof` and the folder `out` that they belong to."""

    verdict: str  # proved, validated, refuted or unknown
    claim: str
    policy_sha256: str
    policy_changed: bool = False
    failure_bound: float | None = None
    expected_steps: float | None = None
    expected_cost: float | None = None
    estimate: Estimate | None = None
    reason: str | None = None
    notes: tuple[str, ...] = ()
    method: str | None = None
    training_steps: int | None = None  # of the environment, for reinforcement learning
    seconds: float
    policy: Policy
    proof: Proof | None = None  # that the kernel accepted, and that the bounds come from
    out: Path | None = None

    def to_json(self) -> str:
        names = [
            field.name for field in dataclasses.fields(self) if field.name not in ("policy", "proof", "out")
        ]
        data = {name: getattr(self, name) for name in names}
        return json.dumps(data, indent=2, default=dataclasses.asdict, allow_nan=False) + "\n"
