"""What a controller must achieve."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import ClassVar, TypeAlias

from martlet.errors import require
from martlet.kernel.claim import MAX_HORIZON, REACH_AVOID, SAFETY, STABILITY
from martlet.kernel.regions import Region


def _check(spec: Specification) -> None:
    owner, p, horizon = type(spec).__name__, spec.probability, spec.horizon
    for name in ("initial", "target", "unsafe"):
        region = getattr(spec, name)
        require(
            isinstance(region, Region) or (region is None and (name, spec.kind) != ("target", STABILITY)),
            f"{owner}: `{name}` must be a Box, Ball or Sublevel, or several joined with |, "
            f"but got {region!r}.",
        )
    require(
        isinstance(p, Real) and not isinstance(p, bool) and 0 < float(p) <= 1,
        f"`probability` must be a number in (0, 1], such as 0.999, but got {p!r}.",
    )
    require(
        horizon is None or (isinstance(horizon, Integral) and not isinstance(horizon, bool) and horizon >= 1),
        f"{owner}: `horizon` must be a whole number of steps, at least 1, but got {horizon!r}.",
    )
    require(
        horizon is None or horizon <= MAX_HORIZON,
        f"An episode may last at most {MAX_HORIZON:,} steps. Lower `horizon`.",
    )


@dataclass(frozen=True, kw_only=True)
class Stability:
    """With probability 1 the system never fails, and it enters `target` and in the end stays there."""

    kind: ClassVar[str] = STABILITY
    probability: ClassVar[float] = 1.0
    horizon: ClassVar[None] = None

    target: Region
    initial: Region | None = None
    unsafe: Region | None = None

    def __post_init__(self) -> None:
        _check(self)


@dataclass(frozen=True, kw_only=True)
class ReachAvoid:
    """With at least this probability, a run reaches `target` without failure (within `horizon` steps).

    A Simulator needs a `horizon` and takes no `initial`. With an `outcome`, it needs no `target`.
    """

    kind: ClassVar[str] = REACH_AVOID

    initial: Region | None = None
    target: Region | None = None
    probability: float
    unsafe: Region | None = None
    horizon: int | None = None

    def __post_init__(self) -> None:
        _check(self)


@dataclass(frozen=True, kw_only=True)
class Safety:
    """With at least this probability, a run never fails (within `horizon` steps).

    A Simulator needs a `horizon` and takes no `initial`.
    """

    kind: ClassVar[str] = SAFETY
    target: ClassVar[None] = None

    initial: Region | None = None
    probability: float
    unsafe: Region | None = None
    horizon: int | None = None

    def __post_init__(self) -> None:
        _check(self)


Specification: TypeAlias = Stability | ReachAvoid | Safety
