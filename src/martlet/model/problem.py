"""A problem: a system, what its controller must achieve, and an optional cost."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from martlet.errors import InputError, require
from martlet.kernel.claim import REACH_AVOID, STABILITY, Claim, overhangs
from martlet.kernel.regions import Level, Region, leaves
from martlet.model.regions import Sublevel, rebuild, require_size, without_seams
from martlet.model.simulator import Simulator
from martlet.model.staging import require_pure, stage
from martlet.model.system import System
from martlet.model.tracing import trace


def _require_regions(spec: Stability | ReachAvoid, *optional: str) -> None:
    for name in ("initial", "target", "unsafe"):
        region = getattr(spec, name)
        require(
            isinstance(region, Region) or (region is None and name in optional),
            f"{type(spec).__name__}: `{name}` must be a Box, Ball or Sublevel, or several joined with |, "
            f"but got {region!r}.",
        )


@dataclass(frozen=True, kw_only=True)
class Stability:
    """With probability 1 the system never fails, and it enters `target` and in the end stays there."""

    target: Region
    initial: Region | None = None
    unsafe: Region | None = None

    def __post_init__(self) -> None:
        _require_regions(self, "initial", "unsafe")


@dataclass(frozen=True, kw_only=True)
class ReachAvoid:
    """With at least this probability, a run reaches `target` without failure (within `horizon` steps).

    A Simulator needs a `horizon` and takes no `initial`. With an `outcome`, it needs no `target`.
    """

    initial: Region | None = None
    target: Region | None = None
    probability: float
    unsafe: Region | None = None
    horizon: int | None = None

    def __post_init__(self) -> None:
        _require_regions(self, "initial", "target", "unsafe")
        p, horizon = self.probability, self.horizon
        require(
            isinstance(p, Real) and not isinstance(p, bool) and 0 < float(p) <= 1,
            f"`probability` must be a number in (0, 1], such as 0.999, but got {p!r}.",
        )
        require(
            horizon is None
            or (isinstance(horizon, Integral) and not isinstance(horizon, bool) and horizon >= 1),
            f"ReachAvoid: `horizon` must be a whole number of steps, at least 1, but got {horizon!r}.",
        )


@dataclass(frozen=True)
class Problem:
    """`cost(x, u)` is the cost of one step. It is never negative."""

    system: System | Simulator
    spec: Stability | ReachAvoid
    cost: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        require(
            isinstance(self.system, System | Simulator),
            f"Problem takes a System or a Simulator first, but got {self.system!r}.",
        )
        require(
            isinstance(self.spec, Stability | ReachAvoid),
            f"Problem takes a Stability or a ReachAvoid second, but got {self.spec!r}.",
        )
        n, states = self.system.state_size, self.system.states
        if isinstance(self.system, Simulator):
            _require_testable(self.system, self.spec, self.cost)
        elif isinstance(self.spec, ReachAvoid):
            for name in ("initial", "target"):
                require(getattr(self.spec, name) is not None, f"ReachAvoid needs `{name}` with a System.")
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
        return ~self.system.states if self.spec.target is None else without_seams(self.spec.target)

    @property
    def unsafe(self) -> Region | None:
        return None if self.spec.unsafe is None else without_seams(self.spec.unsafe)

    @property
    def probability(self) -> float:
        return float(self.spec.probability) if isinstance(self.spec, ReachAvoid) else 1.0

    @property
    def horizon(self) -> int | None:
        return self.spec.horizon if isinstance(self.spec, ReachAvoid) else None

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

    def claim(self) -> Claim:
        """Trace the problem's functions, as they are now, into what the kernel reasons about."""
        if self.horizon is not None and isinstance(self.system, System):
            raise InputError(
                "Martlet does not prove claims with a `horizon`. Leave it out to prove that the target is "
                "reached at some time; `simulate` can then test the policy against the horizon."
            )
        return self._traced()

    def check_equations(self) -> None:
        """Refuse what would otherwise run and mislead, such as np.random or an index out of range."""
        self._traced()

    def _traced(self) -> Claim:
        system = self.equations
        n, k = system.state_size, system.noise_size
        if self.cost is not None:
            trace(self.cost, "cost", 1, x=n, u=system.action_size)

        def traced(leaf: Region) -> Region:
            return Level(trace(leaf.g, "g", 1, x=n)) if isinstance(leaf, Sublevel) else leaf

        return Claim(
            kind=STABILITY if isinstance(self.spec, Stability) else REACH_AVOID,
            probability=self.probability,
            step=trace(system.step, "step", n, x=n, u=system.action_size, w=k),
            observe=trace(system.observe, "observe", None, x=n, w=k),
            states=system.states,
            actions=system.actions,
            noise=system.noise,
            saturate=system.saturate,
            initial=rebuild(self.initial, traced),
            target=rebuild(self.target, traced),
            unsafe=None if self.unsafe is None else rebuild(self.unsafe, traced),
        )


def _require_testable(
    simulator: Simulator, spec: Stability | ReachAvoid, cost: Callable[..., Any] | None
) -> None:
    if isinstance(spec, Stability):
        raise InputError("No number of episodes shows Stability. With a Simulator, ask for ReachAvoid.")
    require(spec.initial is None, "A Simulator's reset gives the starts. Leave `initial` out.")
    if spec.horizon is None:
        raise InputError("With a Simulator, ReachAvoid needs a `horizon`: the most steps that may be taken.")
    require(
        spec.target is not None or simulator.outcome is not None,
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
