"""The masses, means and variance proxies of noise pieces, against exact integrals."""

import numpy as np
import oracle
import pytest
from flint import arb
from oracle import assert_holds, element

from martlet.errors import InputError
from martlet.kernel.noise import MAX_DEPTH, MAX_REACH, Gaussian, Triangular, Uniform, split


def tail(z):
    return (z / arb(2).sqrt()).erfc() / 2


def density(z):
    return (-z * z / 2).exp() / (2 * oracle.PI).sqrt()


def moments(kind, lo, hi):
    """The integrals of 1 and of z over [lo, hi], under the standardised density."""
    a, b = arb(lo), arb(hi)
    if kind is Uniform:
        return b - a, (b * b - a * a) / 2
    if kind is Gaussian:
        if np.isinf([lo, hi]).any():
            return 1 - (tail(-a) if lo > -np.inf else 0) - (tail(b) if hi < np.inf else 0), None
        return tail(a) - tail(b), density(a) - density(b)

    def up_to(z):
        past = (z - 0.5).max(0)
        return 2 * z**2 - 4 * past**2, 4 * z**3 / 3 - 8 * past**3 / 3 - 2 * past**2

    return tuple(end - start for start, end in zip(up_to(a), up_to(b), strict=True))


STRIPS = [
    *((kind, depth, 8) for kind in (Uniform, Triangular) for depth in (0, 1, 2, 5, MAX_DEPTH)),
    *((Gaussian, depth, reach) for depth in (0, 1, 3, 7, MAX_DEPTH) for reach in (1, 5, 8, MAX_REACH)),
]


@pytest.mark.parametrize(("kind", "depth", "reach"), STRIPS)
def test_a_strip_encloses_masses_and_means(kind, depth, reach):
    strip, count = kind.strip(depth, reach), 2**depth
    assert len(strip.lo) == count and np.array_equal(strip.lo[1:], strip.hi[:-1])
    assert (strip.lo[0], strip.hi[-1]) == ((-reach, reach) if kind is Gaussian else (0, 1))
    for i in {0, count // 2, count // 2 - 1, -1, *np.random.default_rng(depth).integers(count, size=8)}:
        lo, hi = float(strip.lo[i]), float(strip.hi[i])
        mass, moment = moments(kind, lo, hi)
        mean = (moment / mass - (lo + hi) / 2) / ((hi - lo) / 2)
        assert strip.mass[0, i].item() <= mass <= strip.mass[1, i].item()
        assert not (mean < strip.mean[0, i].item() or mean > strip.mean[1, i].item())
        assert strip.mass[1, i] / strip.mass[0, i] < 1 + 1e-6
        assert strip.mean[1, i] - strip.mean[0, i] < (1e-2 if depth == MAX_DEPTH else 1e-4)


def tilted(kind, lo, hi, s):
    """The integral of exp(s z) over [lo, hi], under the standardised density."""
    a, b = arb(lo), arb(hi)
    if kind is Uniform:
        return ((s * b).exp() - (s * a).exp()) / s
    if kind is Gaussian:
        side = 1 if lo > s else -1  # the small tails, which do not cancel
        return side * (s * s / 2).exp() * (tail(side * (a - s)) - tail(side * (b - s)))

    def up_to(z):
        def ramp(start):
            past = (z - start).max(0)
            return (s * start).exp() * ((s * past).exp() * (s * past - 1) + 1) / (s * s)

        return 4 * ramp(0) - 8 * ramp(0.5)

    return up_to(b) - up_to(a)


@pytest.mark.parametrize(("kind", "depth", "reach"), [strip for strip in STRIPS if strip[1] <= 5])
def test_the_proxy_bounds_every_exponential_moment(kind, depth, reach):
    noise = split((kind(0, 1),), np.array([depth]), reach, False, 0)
    strip = kind.strip(depth, reach)
    for i in {0, 2**depth // 2, 2**depth - 1}:
        lo, hi = float(strip.lo[i]), float(strip.hi[i])
        mean, mass = element(noise.mean[0], (0, i, 0)), moments(kind, lo, hi)[0]
        for g in map(arb, (-20, -2, -1e-3, 1e-3, 0.5, 4)):
            s = g / ((hi - lo) / 2)
            exact = (tilted(kind, lo, hi, s) / mass).log() - s * ((lo + hi) / 2)
            assert exact <= g * (mean.hi if g > 0 else mean.lo) + noise.proxy.item() * g * g / 2


MIXED = (Uniform([-0.1, 1e6], [0.3, 1e6 + 1]), Gaussian([0.7], [1e-3]), Triangular([-1e-5], [3e-5]))
COORDINATES = [
    (Uniform, arb(-0.1), arb(0.3) + 0.1),
    (Uniform, arb(1e6), arb(1)),
    (Gaussian, arb(0.7), arb(1e-3)),
    (Triangular, arb(-1e-5), arb(3e-5) + 1e-5),
]


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("depths", [(0, 0, 0, 0), (1, 0, 2, 2), (0, 1, 1, 3)])
def test_pieces_enclose_the_noise_and_its_law(depths, whole):
    states, reach, covered = 2, 3, arb(0)
    noise = split(MIXED, np.array(depths), reach, whole, states)
    assert noise.w.G.shape == (6, 4, 2 ** sum(depths), 1)
    for piece, indices in enumerate(np.ndindex(*(2**depth for depth in depths))):
        mass = arb(1)
        for i, ((kind, offset, scale), index) in enumerate(zip(COORDINATES, indices, strict=True)):
            lo, hi = index / 2 ** depths[i], (index + 1) / 2 ** depths[i]
            if kind is Gaussian:
                lo = -np.inf if whole and lo == 0 else reach * (2 * lo - 1)
                hi = np.inf if whole and hi == 1 else reach * (2 * hi - 1)
            share, moment = moments(kind, lo, hi)
            mass *= share
            w = element(noise.w, (i, piece, 0))
            if moment is None:
                assert not any(w.G) and (w.lo == -np.inf, w.hi == np.inf) == (lo == -np.inf, hi == np.inf)
                assert_holds(w, [0] * 6, offset + scale * max(lo, -1e9))
                assert_holds(w, [0] * 6, offset + scale * min(hi, 1e9))
                continue
            assert np.flatnonzero(w.G).tolist() == [states + i] and w.r < 1e-6 * w.G[states + i]
            for z, xi in ((lo, -1), (hi, 1)):
                assert_holds(w, [xi] * 6, offset + scale * z)
            mean = element(noise.mean[i], (0, piece, 0))
            for xi in (mean.lo, mean.hi):
                error = abs(offset + scale * moment / share - oracle.affine(w, [xi] * 6))
                assert error <= w.r + w.G[states + i] * (mean.hi - mean.lo)
            assert mean.hi - mean.lo < 1e-8
        assert noise.mass.lo[0, piece, 0].item() <= mass <= noise.mass.hi[0, piece, 0].item()
        covered += mass
    assert not 1 - covered > noise.missing
    assert noise.missing == 0 if whole else noise.missing < (1 - covered) * (1 + 1e-9)


@pytest.mark.parametrize("reach", [1, 8, MAX_REACH])
def test_the_missing_mass_covers_both_tails_of_every_gaussian_coordinate(reach):
    noise = split((Gaussian([0, 0], [1, 2]), Gaussian(1, 1)), np.zeros(3, np.int64), reach, False, 1)
    assert 6 * tail(arb(reach)) <= noise.missing <= 6.0001 * tail(arb(reach))


def test_a_subclass_of_gaussian_keeps_its_tails():
    class Wind(Gaussian):
        pass

    assert split((Wind(0, 1),), np.array([2]), 2, False, 1).missing > 0.04
    assert split((Wind(0, 1),), np.array([2]), 2, True, 1).w.hi.max() == np.inf


def test_depths_may_be_stored_in_one_byte():
    assert split((Uniform(0, 1),), np.array([9], np.int8), 8, False, 1).w.c.shape == (1, 512, 1)


def test_no_noise_is_one_piece_of_mass_one():
    noise = split((), np.zeros(0, np.int64), 8, True, 2)
    assert noise.w.G.shape == (2, 0, 1, 1)
    assert (noise.mass.lo.item(), noise.mass.hi.item(), noise.missing) == (1, 1, 0)


@pytest.mark.parametrize("noise", [Uniform(2, 2), Triangular(2, 2), Gaussian(2, 0)])
def test_noise_of_no_width_stays_at_its_value(noise):
    w = split((noise,), np.array([1]), 8, True, 1).w
    assert (w.lo <= 2).all() and (w.hi >= 2).all() and (w.hi - w.lo < 1e-14).all()


@pytest.mark.parametrize(
    ("kind", "a", "b", "message"),
    [
        (Uniform, 1, 0, "low is above high"),
        (Uniform, 0, np.inf, "finite"),
        (Triangular, [0, 0], [1], "same length"),
        (Gaussian, 0, -1, "negative"),
        (Gaussian, np.nan, 1, "NaN"),
    ],
)
def test_bad_noise_is_refused(kind, a, b, message):
    with pytest.raises(InputError, match=message):
        kind(a, b)
