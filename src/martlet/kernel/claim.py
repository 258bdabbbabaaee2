"""What a proof is about: the equations, the regions and the property claimed."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from martlet.errors import require
from martlet.kernel import constants, effort, rules
from martlet.kernel.effort import Effort
from martlet.kernel.forms import Form
from martlet.kernel.graph import Graph
from martlet.kernel.limits import require_at_most
from martlet.kernel.noise import Noise
from martlet.kernel.regions import Ball, Box, Boxes, Level, Region, Union, leaves
from martlet.kernel.rounding import Array

REACH_AVOID, SAFETY, STABILITY = "reach-avoid", "safety", "stability"
MAX_HORIZON = 20_000


@dataclass(frozen=True, eq=False)
class Claim:
    kind: str
    probability: float
    step: Graph  # (x, u, w) -> x'
    observe: Graph  # (x, w) -> what the policy sees
    states: Box
    actions: Box
    noise: tuple[Noise, ...]
    saturate: bool
    initial: Region  # the starts are its part of `states`
    target: Region | None  # None for safety
    unsafe: Region | None
    horizon: int | None = None
    cost: Graph | None = None  # (x, u) -> the cost of a step
    parameters: int = 0  # how many of the last coordinates of the state stand for unknown constants

    def __post_init__(self) -> None:
        require(type(self.states) is type(self.actions) is Box, "the states or the actions are not a box")
        n, m, k = len(self.states.low), len(self.actions.low), self.noise_size
        require(self.kind in (REACH_AVOID, SAFETY, STABILITY), "the claim is of an unknown kind")
        require((self.target is None) == (self.kind == SAFETY), "only a claim of safety has no target")
        require(
            self.horizon is None
            or (type(self.horizon) is int and 1 <= self.horizon <= MAX_HORIZON and self.kind != STABILITY),
            "the horizon is invalid",
        )
        require(type(self.parameters) is int and 0 <= self.parameters < n, "the parameters are invalid")
        require(type(self.probability) is float and 0 < self.probability <= 1, "the probability is invalid")
        require(self.kind != STABILITY or self.probability == 1, "stability holds with probability 1")
        require(type(self.saturate) is bool, "`saturate` is neither true nor false")
        with np.errstate(over="ignore"):  # smoothing takes the distances between edges
            require(np.isfinite(self.states.high - self.states.low).all(), "the states are unbounded")
        require(all(isinstance(part, Noise) for part in self.noise), "the noise is of an unknown kind")
        require((self.step.inputs, self.step.size) == ((n, m, k), n), "`step` has the wrong sizes")
        require(self.observe.inputs == (n, k), "`observe` has the wrong sizes")
        require(self.cost is None or (self.cost.inputs, self.cost.size) == ((n, m), 1), "`cost` is malformed")
        parts = [leaf for region in self.regions for leaf in leaves(region)]
        require(all(_fits(leaf, n) for leaf in parts), "a region has the wrong size")
        require(not overhangs(self.initial, self.states), "the initial region reaches outside the states")

    @property
    def regions(self) -> list[Region]:
        return [region for region in (self.initial, self.target, self.unsafe) if region is not None]

    @property
    def noise_size(self) -> int:
        return sum(map(len, self.noise))

    @property
    def whole(self) -> Boxes:
        """The states, as the one root of a partition."""
        return self.states.low[None], self.states.high[None]

    @property
    def allowed_failure(self) -> float:
        """At most 1 - probability, whether that is read as the float or as the decimal that it prints as."""
        exact = 1 - max(Fraction(self.probability), Fraction(repr(self.probability)))
        return float(exact) if float(exact) <= exact else float(np.nextafter(float(exact), 0))

    def require_fit(self, policy: Graph) -> None:
        sizes = (self.observe.size,), len(self.actions.low)
        require((policy.inputs, policy.size) == sizes, "the policy has the wrong sizes")
        require_at_most("coordinates", max(len(self.states.low), self.noise_size))
        require_at_most("parts in a region", max(len(leaves(region)) for region in self.regions))

    def require_constant_parameters(self) -> None:
        if count := self.parameters:
            parts: list[Graph | Region] = [leaf for region in self.regions for leaf in leaves(region)]
            parts += filter(None, [self.observe, self.cost])
            kept = np.array_equal(constants.origins(self.step, count)[-count:], np.arange(count))
            require(
                kept and all(constants.ignores(part, self.states, count) for part in parts),
                "the parameters change, or something other than `step` depends on them",
            )

    def effort(self, *graphs: Graph | None) -> Effort:
        """Of a step and of the tests on it, with these graphs besides the claim's own."""
        n, own = len(self.states.low), (self.step, self.observe, self.cost, *self.regions)
        return effort.of(n, n + self.noise_size, *own, *graphs)

    @np.errstate(all="ignore")
    def move(self, policy: Graph, x: Form, w: Form) -> tuple[Form, Form]:
        """The action, and the next state before it saturates."""
        u = rules.evaluate(policy, rules.evaluate(self.observe, x, w))
        clipped = rules.clip(u, self.actions.low, self.actions.high)
        after = rules.evaluate(self.step, x, clipped, w)
        # `step` need not use every action, but an undefined one is never a step.
        return clipped, rules.undefined_where(np.isnan(u.lo.max(axis=0, keepdims=True)), after)

    @np.errstate(all="ignore")
    def saturated(self, x: Form) -> Form:
        return rules.clip(x, self.states.low, self.states.high) if self.saturate else x

    def successor(self, policy: Graph, x: Form, w: Form) -> Form:
        return self.saturated(self.move(policy, x, w)[1])

    def arrived(self, x: Form) -> Array:
        """True only where all of `x` is in the target."""
        return np.zeros(x.lo.shape[1:], bool) if self.target is None else self.target.contains(x)

    def may_fail(self, x: Form) -> Array:
        """False only where `x` is defined, inside the states and clear of the unsafe region."""
        outside = ~self.states.contains(x)
        return outside if self.unsafe is None else outside | self.unsafe.may_meet(x)


@np.errstate(all="ignore")
def overhangs(region: Region, states: Box) -> bool:
    """Whether a finite side of the region lies beyond the states. An infinite side means "any state"."""
    if isinstance(region, Union):
        return any(overhangs(member, states) for member in region.members)
    if isinstance(region, Ball):
        slack = 4 * np.spacing(np.abs(region.center) + region.radius)  # 0.2 + 0.1 is above 0.3 in floats
        lo, hi = region.center - region.radius + slack, region.center + region.radius - slack
        return not ((lo >= states.low) & (hi <= states.high)).all()
    if not isinstance(region, Box):
        return False
    lo, hi = region.low, region.high
    return bool((np.isfinite(lo) & (lo < states.low) | np.isfinite(hi) & (hi > states.high)).any())


def _fits(leaf: Region, size: int) -> bool:
    if isinstance(leaf, Level):
        return (leaf.g.inputs, leaf.g.size) == ((size,), 1)
    return isinstance(leaf, Box | Ball) and len(leaf.low if isinstance(leaf, Box) else leaf.center) == size
