"""The record that every verb returns."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from martlet.driver import Status
from martlet.errors import InputError, require
from martlet.kernel.proof import Proof
from martlet.kernel.rounding import Array
from martlet.model.policy import Policy
from martlet.verbs.sentences import at_most
from martlet.verbs.statewise import Bounds, Certified
from martlet.verbs.traces import Traces

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from martlet.report.sketch import Sketch

UNSAVED = "policy", "proof", "swept", "out", "traces", "sketch"


@dataclass(frozen=True)
class Estimate:
    """From fresh rollouts, with starts uniform over the initial region."""

    episodes: int
    successes: int
    probability_low: float  # the success probability is at least this, at `confidence`
    confidence: float
    mean_cost: float | None
    mean_cost_success: float | None


@dataclass(frozen=True)
class Change:
    """How far a repair moved the actions, as a share of their range, at starts and on the new paths."""

    mean: float
    largest: float
    given_sha256: str
    given_verdict: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """The fields of result.json, and the `policy`, the `proof` and the folder `out` that they belong to."""

    verdict: str  # proved, validated, refuted or unknown
    claim: str
    probability: float | None = None  # that was asked for, or with `max` the highest that was proved
    policy_sha256: str
    policy_changed: bool = False
    change: Change | None = None
    failure_bound: float | None = None
    expected_steps: float | None = None
    expected_cost: float | None = None
    estimate: Estimate | None = None
    reason: str | None = None
    notes: tuple[str, ...] = ()
    method: str | None = None
    training_steps: int | None = None  # of the environment, for reinforcement learning
    paper_test_seconds: float | None = None  # when the method rsm passed its paper's test, if it did
    seed: int | None = None
    options: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    seconds: float
    policy: Policy
    proof: Proof | None = None  # that the kernel accepted, and that the bounds come from
    swept: Array | None = field(default=None, compare=False)  # as in the kernel's Finding
    out: Path | None = None
    traces: Traces = field(default_factory=Traces, compare=False)
    sketch: Sketch | None = field(default=None, compare=False)  # for the pictures, without the maps

    @cached_property
    def _bounds(self) -> Bounds:
        if self.proof is None:
            raise InputError("This result has no proved bound. That takes a proof, from `solve` or `verify`.")
        return Bounds(self.proof, self.swept)

    def failure_bound_at(self, states: ArrayLike) -> Array:
        """A proved upper bound on the chance to miss the specification, from one state or from each row.

        It is 1 where nothing is proved. With `parameters`, it holds for all of their values, unless each
        state ends with some.
        """
        return self._bounds.at(self._bounds.failure, states)

    def certified_region(self, probability: float | None = None) -> Certified:
        """The states from which this probability, by default the claim's, is proved."""
        return self._bounds.region(probability)

    def expected_cost_at(self, states: ArrayLike) -> Array:
        """A proved upper bound on the mean cost, from one state or from each row; inf where there is none."""
        return self._bounds.at(self._bounds.cost, states)

    def expected_steps_at(self, states: ArrayLike) -> Array:
        """A proved upper bound on the mean of T, from one state or from each row; inf where there is none.

        For Stability, T counts the steps to the core, a part of the target that is never left. So it bounds
        both the first entry to the target and the last. For ReachAvoid, it counts those to the target.
        """
        return self._bounds.at(self._bounds.steps, states)

    def tail_bound_at(self, states: ArrayLike, steps: float) -> Array:
        """A proved upper bound on P(T >= steps), with T as in `expected_steps_at`; 1 where there is none."""
        return self._bounds.tail(states, steps)

    @cached_property
    def drawing(self) -> Sketch:
        """All that the pictures show, as plain data."""
        from martlet.verbs import maps, sketching  # here and below, since `check` needs none of it

        return maps.mapped(self.sketch or sketching.of_stored(self), self)

    def plot(self, *parts: str) -> Figure:
        """A Matplotlib figure of these `parts`: "portrait", "certificate", "body" or "learning".

        By default, all that the result has but the learning curves.
        """
        from martlet.report import pictures

        found = pictures.parts(self.drawing)
        require(found, "This result has nothing to plot: no episodes, no proof and no learning curve.")
        require(
            all(isinstance(part, str) and part in found for part in parts),
            f"This result can plot {', '.join(map(repr, found))}, but got {', '.join(map(repr, parts))}.",
        )
        chosen = parts or [part for part in found if part != pictures.LEARNING] or found
        return pictures.figure([panel for part in chosen for panel in found[part]])

    def _repr_html_(self) -> str:
        from martlet.verbs.reporting import page

        return page(self, self.drawing, whole=False)

    def summary(self) -> list[tuple[str, str]]:
        """The lines that follow the claim, each with a label."""
        rows = [("why", self.reason), *(("note", note) for note in self.notes)]
        if self.failure_bound:
            rows.append(("failure bound", at_most(self.failure_bound)))
        if self.expected_cost is not None:
            rows.append(("cost bound", at_most(self.expected_cost, 4)))
        if (estimate := self.estimate) is not None:
            cost = "" if estimate.mean_cost is None else f", at a mean cost of {estimate.mean_cost:.4g}"
            rows.append(("rollouts", f"{estimate.successes:,} of {estimate.episodes:,} succeed{cost}"))
        rows += [("policy", f"sha256 {self.policy_sha256[:16]}"), ("time", f"{self.seconds:.1f} s")]
        rows.append(("saved in", None if self.out is None else str(self.out)))
        return [(label, text) for label, text in rows if text]

    def __repr__(self) -> str:
        rows = (f"  {label:14}{text}" for label, text in self.summary())
        return "\n".join([f"{self.verdict}: {self.claim}", *rows])

    def to_json(self) -> str:
        names = [each.name for each in dataclasses.fields(self) if each.name not in UNSAVED]
        data = {name: getattr(self, name) for name in names}
        return json.dumps(data, indent=2, default=dataclasses.asdict, allow_nan=False) + "\n"


@dataclass(frozen=True, kw_only=True)
class Finished(Status):
    """The last status of a run with a folder: its result is saved, and only the report is left to draw."""

    result: Result = field(repr=False)
