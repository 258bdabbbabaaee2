"""A problem: a system, what its controller must achieve, and an optional cost."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from martlet.errors import InputError, require
from martlet.kernel.claim import Claim, overhangs
from martlet.kernel.regions import Box, Level, Region, leaves
from martlet.model.regions import Sublevel, rebuild, require_size, without_seams
from martlet.model.simulator import Simulator
from martlet.model.specifications import ReachAvoid, Safety, Specification, Stability
from martlet.model.staging import require_pure, stage
from martlet.model.system import System
from martlet.model.tracing import trace


@dataclass(frozen=True)
class Problem:
    """`cost(x, u)` is the cost of one step. It is never negative."""

    system: System | Simulator
    spec: Specification
    cost: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        require(
            isinstance(self.system, System | Simulator),
            f"Problem takes a System or a Simulator first, but got {self.system!r}.",
        )
        require(
            isinstance(self.spec, Specification),
            f"Problem takes a ReachAvoid, a Safety or a Stability second, but got {self.spec!r}.",
        )
        n, states = self.system.state_size, self.system.states
        if isinstance(self.system, Simulator):
            _require_testable(self.system, self.spec, self.cost)
        elif not isinstance(self.spec, Stability):
            for name in ("initial", "target") if isinstance(self.spec, ReachAvoid) else ("initial",):
                require(
                    getattr(self.spec, name) is not None,
                    f"{type(self.spec).__name__} needs `{name}` with a System.",
                )
        for name in ("initial", "target", "unsafe"):
            if (region := getattr(self.spec, name)) is not None:
                require_size(name, region, n)
        if self.cost is not None:
            stage(self.cost, "cost", 1, x=n, u=self.system.action_size)
        for name, region in (("initial", self.spec.initial), ("target", self.spec.target)):
            require(
                region is None or len(region.cover(states.low[None], states.high[None])[0]),
                f"`{name}` {region!r} lies outside `states` {states!r}. Move it, or widen `states`.",
            )
        require(
            self.spec.initial is None or not overhangs(self.initial, states),
            f"`initial` {self.initial!r} reaches outside `states` {states!r}, where every start is a "
            "failure. Shrink it, or widen `states`.",
        )

    @property
    def equations(self) -> System:
        if isinstance(self.system, Simulator):
            raise InputError("A proof needs a System's equations, and this problem has only a Simulator.")
        return self.system

    @property
    def initial(self) -> Region:
        return self.system.states if self.spec.initial is None else without_seams(self.spec.initial)

    @property
    def target(self) -> Region:
        """Empty, if none is given."""
        far = np.full(self.system.state_size, np.inf)
        return ~Box(-far, far) if self.spec.target is None else without_seams(self.spec.target)

    @property
    def unsafe(self) -> Region | None:
        return None if self.spec.unsafe is None else without_seams(self.spec.unsafe)

    @property
    def probability(self) -> float:
        return float(self.spec.probability)

    @property
    def horizon(self) -> int | None:
        return self.spec.horizon and int(self.spec.horizon)

    @property
    def enduring(self) -> bool:
        """Whether an episode succeeds by lasting, and not by arriving."""
        return isinstance(self.spec, Safety)

    def asking(self, probability: float | None) -> Problem:
        """This problem at another probability, if one is given."""
        if probability is None:
            return self
        if isinstance(self.spec, Stability):
            require(
                probability == 1, "Stability holds with probability 1. Drop the option, or use ReachAvoid."
            )
            return self
        return replace(self, spec=replace(self.spec, probability=probability))

    @cached_property
    def claim(self) -> Claim:
        """The problem's functions, traced into what the kernel reasons about.

        That refuses what would otherwise run and mislead, such as np.random or an index out of range.
        """
        system = self.equations
        n, k = system.state_size, system.noise_size

        def traced(leaf: Region) -> Region:
            return Level(trace(leaf.g, "g", 1, x=n)) if isinstance(leaf, Sublevel) else leaf

        return Claim(
            kind=self.spec.kind,
            probability=self.probability,
            step=trace(system.step, "step", n, x=n, u=system.action_size, w=k),
            observe=trace(system.observe, "observe", None, x=n, w=k),
            states=system.states,
            actions=system.actions,
            noise=system.noise,
            saturate=system.saturate,
            initial=rebuild(self.initial, traced),
            target=None if self.enduring else rebuild(self.target, traced),
            unsafe=None if self.unsafe is None else rebuild(self.unsafe, traced),
            horizon=self.horizon,
            cost=self.cost and trace(self.cost, "cost", 1, x=n, u=system.action_size),
            parameters=system.hidden,
        )


def _require_testable(simulator: Simulator, spec: Specification, cost: Callable[..., Any] | None) -> None:
    if isinstance(spec, Stability):
        raise InputError("No number of episodes shows Stability. With a Simulator, ask for ReachAvoid.")
    require(spec.initial is None, "A Simulator's reset gives the starts. Leave `initial` out.")
    if spec.horizon is None:
        raise InputError(
            f"With a Simulator, {type(spec).__name__} needs a `horizon`: the most steps that may be taken."
        )
    require(
        isinstance(spec, Safety) or spec.target is not None or simulator.outcome is not None,
        "ReachAvoid needs a `target`, unless the Simulator has an `outcome` that names success.",
    )
    require(
        simulator.step_limit is None or spec.horizon <= simulator.step_limit,
        f"The environment truncates its episodes after {simulator.step_limit} steps, before the horizon of "
        f"{spec.horizon}. Lower `horizon`, or pass max_episode_steps={spec.horizon} to gymnasium.make.",
    )
    n, fix = simulator.state_size, "It may depend on its arguments alone."
    if cost is not None:
        require_pure(cost, "cost", 1, fix, x=n, u=simulator.action_size)
    for region in (spec.target, spec.unsafe):
        for leaf in [] if region is None else leaves(region):
            if isinstance(leaf, Sublevel):
                require_pure(leaf.g, "g", 1, fix, x=n)
