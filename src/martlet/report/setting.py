"""What pictures need to know of a problem, whether it has equations, a simulator, or only a proof's claim."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from martlet.kernel.claim import Claim
from martlet.kernel.inequality import Inequality
from martlet.kernel.regions import Ball, Box, Region, leaves
from martlet.kernel.rounding import Array
from martlet.report.sketch import INITIAL, TARGET, UNSAFE

if TYPE_CHECKING:
    from martlet.model.problem import Problem

ROWS = 4096  # at a time through a compiled function, which so has one shape


@np.errstate(all="ignore")
def _enclosed(region: Region, x: Array) -> Array:
    return region.gap(Inequality.cells(x, x, 0))[0].ravel()


@dataclass(frozen=True)
class Setting:
    """States have their parameters at the end."""

    kind: str
    horizon: int | None
    names: tuple[str, ...]
    states: Box
    regions: dict[str, Region]
    size: int  # of a state without its parameters
    claim: Claim | None = None
    gap: Callable[[Region, Array], Array] = _enclosed  # at most 0 for the rows that lie in the region

    @staticmethod
    def of_claim(claim: Claim, names: tuple[str, ...]) -> Setting:
        named = {INITIAL: claim.initial, TARGET: claim.target, UNSAFE: claim.unsafe}
        regions = {name: region for name, region in named.items() if region is not None}
        size = len(claim.states.low) - claim.parameters
        return Setting(claim.kind, claim.horizon, names, claim.states, regions, size, claim)

    @staticmethod
    def of(problem: Problem) -> Setting:
        """Only a Simulator's Sublevel has to be compiled, since it is never traced."""
        import jax  # here, since a stored run is drawn without JAX

        from martlet.model.regions import gaps
        from martlet.model.simulator import CompiledSimulator, Simulator

        system, spec = problem.system, problem.spec
        if not isinstance(system, Simulator):
            return Setting.of_claim(problem.claim, system.names)
        named = {INITIAL: getattr(system, "reset", None), TARGET: spec.target, UNSAFE: spec.unsafe}
        regions = {name: region for name, region in named.items() if isinstance(region, Region)}
        compiled = cache(lambda name: jax.jit(partial(gaps, regions[name])))

        def gap(region: Region, x: Array) -> Array:
            if all(isinstance(leaf, Box | Ball) for leaf in leaves(region)):
                return _enclosed(region, x)
            function = compiled(next(name for name, each in regions.items() if each is region))
            batches = np.resize(x, (-(-len(x) // ROWS), ROWS, x.shape[1]))
            return np.concatenate([function(batch) for batch in batches])[: len(x)]

        hidden = system.system.hidden if isinstance(system, CompiledSimulator) else 0
        size = system.state_size - hidden
        return Setting(spec.kind, problem.horizon, system.names, system.states, regions, size, None, gap)

    def cover(self, name: str) -> tuple[Array, Array]:
        return self.regions[name].cover(self.states.low[None], self.states.high[None])
