"""All that a run's pictures show, as plain data. The names of these classes and fields are a file format."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from martlet.kernel.rounding import Array

INITIAL, TARGET, UNSAFE = "initial", "target", "unsafe"
EPISODE, RUNNING, FAILING = "episodes", "still running", "failing"
STUCK, SUSPECT = "proof stuck here", "worst starts"
FAILURE, STEPS, COST = "failure", "steps", "cost"
THROUGH, ALONG = "through a start", "along episodes"


@dataclass(frozen=True, eq=False)
class Outline:
    """A region, as a Matplotlib path. With one axis, the second coordinate runs from 0 to 1."""

    kind: str
    points: Array
    codes: Array


@dataclass(frozen=True, eq=False)
class Trail:
    """Some of the states of an episode, one a row, with the first and the last among them."""

    kind: str
    steps: Array
    points: Array


@dataclass(frozen=True, eq=False)
class Cells:
    """Boxes, one a row. Those without width are single states."""

    kind: str
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class View:
    """A window on one or two coordinates. All its parts have only those."""

    axes: tuple[int, ...]
    labels: tuple[str, ...]
    low: Array
    high: Array
    outlines: tuple[Outline, ...] = ()
    trails: tuple[Trail, ...] = ()
    cells: tuple[Cells, ...] = ()


@dataclass(frozen=True, eq=False)
class Map:
    """The kernel's bound at the middles of equal parts of a view, the first axis running fastest."""

    view: View
    quantity: str
    values: Array
    allowed: float | None = None
    cut: str = ""  # above two dimensions, where the other coordinates come from


@dataclass(frozen=True, eq=False)
class Body:
    """A MuJoCo model at some instants of one episode. Each geom is a line with round ends."""

    view: View
    limbs: Array  # (instant, geom, end, coordinate)
    radii: Array


@dataclass(frozen=True, eq=False)
class Series:
    label: str
    x: Array
    y: Array


@dataclass(frozen=True, eq=False)
class Curve:
    x_label: str
    y_label: str
    series: tuple[Series, ...]
    log: bool = False


@dataclass(frozen=True, eq=False)
class Sketch:
    policy_sha256: str
    names: tuple[str, ...] = ()  # of the states, and then of the parameters
    simulated: bool = False  # whether the problem has a Simulator
    goal: str = "meets the specification"  # what the policy is to do
    facts: tuple[tuple[str, str], ...] = ()  # about the problem, each with a heading
    portraits: tuple[View, ...] = ()
    through: Array = field(default_factory=lambda: np.empty(0))  # the start at which maps are cut
    route: Array = field(default_factory=lambda: np.empty(0))  # states of episodes, for maps to follow
    maps: tuple[Map, ...] = ()
    body: Body | None = None
    curves: tuple[Curve, ...] = ()
    phases: tuple[tuple[str, float], ...] = ()  # and their seconds
    mean_steps: float | None = None
    remarks: tuple[str, ...] = ()  # on what is not drawn
