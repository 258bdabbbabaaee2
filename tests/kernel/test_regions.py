"""Regions against exact rational arithmetic."""

import itertools
from fractions import Fraction

import jax
import numpy as np
import pytest
from oracle import box_form

from martlet.errors import InputError
from martlet.kernel import forms
from martlet.kernel.graph import Graph, Node
from martlet.kernel.regions import Ball, Box, Complement, Intersection, Level, Union, leaves
from martlet.model.regions import gaps, without_seams

INF = np.inf
PARABOLA = Level(  # x[0]² - x[1]
    Graph(
        (2,),
        (
            Node("square", (0,)),
            Node("gather", (0, 1), (np.array([2, 1]),)),
            Node("linear", (2,), (np.array([[1.0, -1.0]]), np.zeros(1))),
        ),
    )
)
ROOT = Level(Graph((2,), (Node("gather", (0,), (np.array([0]),)), Node("sqrt", (1,)), Node("neg", (2,)))))
LEFT, RIGHT = Box([-1, -1], [0, 1]), Box([0, -1], [1, 0.5])

REGIONS = [
    Box([-0.3, 0.1], [1, 0.7]),
    Box([0.5, -INF], [INF, INF]),
    Box([0.1, -1], [0.1, 1]),
    *(Ball([0.1, -0.3], 0.7, norm) for norm in (1, 2, INF)),
    Ball([0.5, 0.5], 0),
    PARABOLA,
    LEFT | RIGHT,
    Ball([0, 0], 1) & ~Ball([0, 0], 0.5),
    ~(LEFT | Ball([0.5, 0], 0.5, 1)),
    ~(RIGHT & ~PARABOLA) & LEFT | ~Ball([0, 0], 1.5, INF),
]


def exact_gap(region, point):
    """A number with the sign of the region's g."""
    if isinstance(region, Union | Intersection):
        return (min if isinstance(region, Union) else max)(exact_gap(m, point) for m in region.members)
    if isinstance(region, Complement):
        return -exact_gap(region.region, point)
    if isinstance(region, Box):
        sides = zip(region.low.tolist(), point, region.high.tolist(), strict=True)
        return max(-1 if lo < t < hi else 0 if lo <= t <= hi else 1 for lo, t, hi in sides)
    x, y = map(Fraction, point)
    if region is PARABOLA:
        return x * x - y
    dx, dy = abs(x - Fraction(region.center[0])), abs(y - Fraction(region.center[1]))
    radius = Fraction(region.radius)
    return {1: dx + dy - radius, 2: dx * dx + dy * dy - radius**2, INF: max(dx, dy) - radius}[region.norm]


def boxes_near_edges(rng, count):
    """Corners on a grid of tenths, on which the regions' edges lie, or one ulp off it."""
    lo = rng.integers(-17, 17, (count, 2))
    lo, hi = lo / 10, (lo + rng.choice([0, 0, 1, 4], (count, 2))) / 10
    lo, hi = (np.nextafter(side, side + rng.choice([-1, 0, 0, 1], side.shape)) for side in (lo, hi))
    return np.minimum(lo, hi), np.maximum(lo, hi)


def points_in(lo, hi):
    return itertools.product(*({a, b, (a + b) / 2} for a, b in zip(lo.tolist(), hi.tolist(), strict=True)))


@pytest.mark.parametrize("region", REGIONS, ids=repr)
def test_contains_may_meet_and_cover_never_err(region):
    lo, hi = boxes_near_edges(np.random.default_rng(0), 900)
    x = box_form(lo, hi)
    for a, b, contains, may_meet in zip(lo, hi, region.contains(x)[0], region.may_meet(x)[0], strict=True):
        low, high = region.cover(a[None], b[None])
        assert (low >= a).all() and (high <= b).all()
        for point in points_in(a, b):
            if exact_gap(region, point) > 0:
                assert not contains, (a, b)
            else:
                assert may_meet and ((low <= point) & (high >= point)).all(axis=1).any(), (a, b)


@pytest.mark.parametrize("region", REGIONS, ids=repr)
def test_a_small_box_off_the_boundary_is_decided(region):
    points = np.random.default_rng(1).uniform(-2, 2, (300, 2))
    inside = [exact_gap(region, point) <= 0 for point in points.tolist()]
    x = box_form(points - 1e-9, points + 1e-9)
    assert region.contains(x)[0].tolist() == region.may_meet(x)[0].tolist() == inside
    if PARABOLA not in leaves(region):
        with jax.enable_x64(True):
            assert (gaps(region, points) <= 0).tolist() == inside


@pytest.mark.parametrize("norm", [1, 2, INF])
@pytest.mark.parametrize("scale", [1e-200, 1e-6, 1, 1e6, 1e200])
def test_a_ball_does_not_err_within_an_ulp_of_its_surface(norm, scale):
    rng = np.random.default_rng(2)
    ball, rays = Ball(scale * rng.normal(size=2), 0.3 * scale, norm), rng.normal(size=(100, 2))
    points = ball.center + ball.radius * rays / np.linalg.norm(rays, norm, axis=1, keepdims=True)
    inside = np.array([exact_gap(ball, point) <= 0 for point in points.tolist()])
    x = box_form(points, points)
    assert not ball.contains(x)[0, ~inside].any() and ball.may_meet(x)[0, inside].all()
    assert len(ball.cover(points[inside], points[inside])[0]) == inside.sum()


def test_regions_and_their_complements_are_closed():
    box, past = Box([0, 0], [0.1, 1]), np.nextafter(0.1, 1)
    x = box_form([[0, 0], [0.1, 1], [past, 0], [0.01, 0.1]], [[0.1, 1], [1, 2], [1, 1], [0.09, 0.9]])
    assert box.contains(x)[0].tolist() == [True, False, False, True]
    assert box.may_meet(x)[0].tolist() == [True, True, False, True]
    assert (~box).contains(x)[0].tolist() == [False, False, True, False]
    assert (~box).may_meet(x)[0].tolist() == [True, True, True, False]
    assert ~~box is box


@pytest.mark.parametrize("region", [*REGIONS, Box([-INF, -INF], [INF, INF])], ids=repr)
def test_an_undefined_state_may_be_anywhere(region):
    x = box_form([[np.nan, 0.2], [50, np.nan]], [[np.nan, 0.2], [50, np.nan]])
    for side in (region, ~region):
        assert side.may_meet(x).all() and not side.contains(x).any()


def test_an_undefined_sublevel_function_decides_nothing():
    x = box_form([[-1, 0], [1, 0]], [[-0.5, 0], [2, 0]])
    assert ROOT.contains(x)[0].tolist() == [False, True]
    assert ROOT.may_meet(x)[0, 0] and (~ROOT).may_meet(x)[0, 0] and not (~ROOT).contains(x)[0, 0]


def test_unbounded_states():
    x = box_form([[5, 0], [-INF, 0]], [[INF, 0], [INF, 0]])
    for region in (LEFT, Ball([0, 0], 1), Ball([0, 0], 1, 1)):
        assert region.may_meet(x)[0].tolist() == [False, True] and not region.contains(x).any()


def test_a_ball_uses_shared_symbols():
    with np.errstate(all="ignore"):
        arc = forms.linear(box_form([-0.01], [0.01]), np.array([[1.0], [-1.0]]), np.array([0.7, 0.7]))
    assert Ball([0, 0], 0.991).contains(arc).all()
    assert not Ball([0, 0], 0.991).contains(forms.interval(arc.lo, arc.hi, 1)).any()


def test_without_seams_leaves_out_a_shared_face_and_keeps_the_outer_ones():
    outside = without_seams(~(LEFT | RIGHT))
    x = box_form([[-0.1, -0.1], [0, 0.5], [1, 0], [-0.5, -1]], [[0.1, 0.1], [0, 0.5], [1, 0], [0.5, -1]])
    assert (~(LEFT | RIGHT)).may_meet(x).all()
    assert outside.may_meet(x)[0].tolist() == [False, True, True, True]


@pytest.mark.parametrize("seed", range(6))
def test_without_seams_is_the_closure_of_the_outside_and_adds_no_seams(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(-3, 2, (4, 2))
    union = Union(tuple(Box(low, low + rng.integers(4, size=2)) for low in corners))
    outside = without_seams(~union)
    points = np.array(list(itertools.product(np.arange(-4, 5, 0.5), repeat=2)))
    steps = np.array(list(itertools.product([-0.1, 0.1], repeat=2)))
    closure = [any(exact_gap(union, near) > 0 for near in (point + steps).tolist()) for point in points]
    x = box_form(points, points)
    assert outside.contains(x)[0].tolist() == outside.may_meet(x)[0].tolist() == closure
    x = box_form(points - 0.2, points + 0.2)
    assert outside.contains(x)[~union.may_meet(x)].all()


def test_without_seams_keeps_every_other_member():
    region = Ball([0, 0], 1.8) & ~(LEFT | Ball([1, 1], 0.4) | RIGHT) | ~Box([-1.9, -1.9], [1.9, 1.9])
    changed = without_seams(region)
    for point in np.random.default_rng(3).uniform(-2, 2, (400, 2)).tolist():
        assert (exact_gap(changed, point) <= 0) == (exact_gap(region, point) <= 0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Box([1], [0]), "low is above high"),
        (lambda: Box([INF], [INF]), "open side"),
        (lambda: Box([np.nan], [0]), "NaN"),
        (lambda: Ball([0], -1), "radius"),
        (lambda: Ball([0], 1, norm=3), "Sublevel"),
        (lambda: LEFT or RIGHT, r"a \| b"),
        (lambda: LEFT | 1, "only with regions"),
    ],
)
def test_bad_regions_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
