"""True proofs are accepted, and false ones that differ from them in one respect are not."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from proofs import IDLE, above, claim, constant, cuts, graph, network, op, policy, proof, table

from martlet.errors import InputError
from martlet.kernel.certificates import Network, Table
from martlet.kernel.claim import STABILITY
from martlet.kernel.inequality import PROBABILITY, SHRINK, STAY, STEPS, Inequality, Row
from martlet.kernel.noise import Gaussian, Triangular, Uniform
from martlet.kernel.proof import Finding, verify
from martlet.kernel.regions import Ball, Box, Level

UNLIKELY = Row(PROBABILITY, constant(-10))
ONE_STEP = Row(STEPS, constant(1.5), level=2.0, stage=1.0)
WHOLE_TARGET = Row(STAY, constant(0), level=1.0)
ROWS = {PROBABILITY: [UNLIKELY], STEPS: [ONE_STEP], STABILITY: [WHOLE_TARGET, ONE_STEP]}
STABLE = {"kind": STABILITY, "probability": 1.0}

each_kind = pytest.mark.parametrize("kind", ROWS)


def accepted(candidate):
    finding = verify(candidate)
    assert (finding.verdict, finding.reason) == ("proved", None)
    return finding


def rejected(candidate, because="inequality does not hold"):
    """No verdict, and no bound other than the trivial one."""
    finding = verify(candidate)
    assert finding.verdict == "unknown"
    assert finding.failure_bound in (None, 1.0) and finding.expected_steps is None
    assert because in finding.reason


def uncovered(candidate):
    last = candidate.obligations[-1].row.kind
    rejected(candidate, "bounded by 1," if last == PROBABILITY else "does not cover the starts")


def hop(kind, step, *noise, rows=None, edges=(6,), policy=None, starts=(), **fields):
    """A proof that is true if every state lands safely in the target at once."""
    said = claim(step, *noise, **(STABLE if kind == STABILITY else {}), **fields)
    return proof(said, *(rows or ROWS[kind]), edges=edges, policy=policy, starts=starts)


def to(place):
    return lambda x, u, w: float(place)


def still(x, u, w):
    return x


def normal_tail(z):
    return math.erfc(z / math.sqrt(2)) / 2


# What every row has to notice.


@each_kind
def test_the_finding_holds_the_certificate_s_bounds(kind):
    finding = accepted(hop(kind, to(7)))
    if kind == PROBABILITY:
        assert math.exp(-10) < finding.failure_bound < math.exp(-10) * (1 + 1e-12)
        assert finding.expected_steps is None
    else:
        assert finding.failure_bound == 0 and 1.5 <= finding.expected_steps < 1.5 + 1e-12


@each_kind
def test_the_target_is_closed_and_no_larger(kind):
    accepted(hop(kind, to(6)))
    rejected(hop(kind, to(np.nextafter(6, 0))))


@each_kind
def test_leaving_the_states_fails_even_into_the_target(kind):
    beyond = {"target": Box(6, np.inf)}
    accepted(hop(kind, to(8), **beyond))
    rejected(hop(kind, to(np.nextafter(8, 9)), **beyond))
    accepted(hop(kind, lambda x, u, w: w, Uniform(7, 8), **beyond))
    rejected(hop(kind, lambda x, u, w: w, Uniform(7, 8.001), **beyond))
    accepted(hop(kind, to(9), saturate=True, **beyond))


@each_kind
def test_unsafe_is_closed_and_wins_over_the_target(kind):
    accepted(hop(kind, to(np.nextafter(7, 0)), unsafe=Box(7, 8)))
    rejected(hop(kind, to(7), unsafe=Box(7, 8)))
    rejected(hop(kind, to(7), unsafe=Box(7, 7)))


@pytest.mark.parametrize(
    "row", [Row(PROBABILITY, table([3], [-10, 0])), Row(STEPS, table([3], [1.5, 2]), 2.0, 1.0)]
)
def test_landing_partly_in_the_target_is_not_arriving(row):
    def landing(noise):
        return proof(claim(lambda x, u, w: above(x, 4, x, w), noise), row, edges=(3,))

    accepted(landing(Uniform(6, 7)))
    rejected(landing(Uniform(5, 7)))


@each_kind
@pytest.mark.parametrize("unsafe", [None, Box(3, 4)])
def test_standing_still_in_a_cell_that_is_partly_target_or_unsafe(kind, unsafe):
    accepted(hop(kind, to(7), edges=(), unsafe=unsafe))
    rejected(hop(kind, still, edges=(), unsafe=unsafe))


@pytest.mark.parametrize(
    "row", [Row(PROBABILITY, network(lambda x: x - 5)), Row(STEPS, network(lambda x: x + 2), 5.0, 1.0)]
)
def test_standing_still_in_a_cell_that_straddles_the_level(row):
    accepted(proof(claim(to(7)), row))
    rejected(proof(claim(still), row))


def test_standing_still_misses_the_probability_row_by_more_than_rounding():
    inequality = Inequality(claim(still), IDLE, UNLIKELY)
    assert inequality.bounds(np.ones((1, 1)), np.ones((1, 1)), np.zeros((1, 0), np.int8)).margin > 2.0**-31


@each_kind
def test_one_state_that_stands_still(kind):
    def stuck_at(place):
        return lambda x, u, w: above(op("abs", x - place), 0, 7.0, x)

    accepted(hop(kind, stuck_at(-1)))
    rejected(hop(kind, stuck_at(1.5)))
    rejected(hop(kind, stuck_at(1.5), edges=(1.5, 1.5, 6)))


@each_kind
@pytest.mark.parametrize("saturate", [False, True])
def test_dynamics_that_are_undefined_on_part_of_the_box(kind, saturate):
    def undefined_below(edge):
        return lambda x, u, w: 7 + 0 * op("sqrt", x - edge)

    accepted(hop(kind, undefined_below(0), saturate=saturate))
    rejected(hop(kind, undefined_below(1.1), saturate=saturate))


@each_kind
def test_an_undefined_action_fails_even_if_the_step_ignores_it(kind):
    accepted(hop(kind, to(7), policy=graph(lambda x: op("sqrt", x), 1)))
    rejected(hop(kind, to(7), policy=graph(lambda x: op("sqrt", x - 1.1), 1)))


@each_kind
def test_a_certificate_that_is_undefined_on_part_of_the_box(kind):
    def rows(edge):
        first, *rest = ROWS[kind]
        value = -10 if kind == PROBABILITY else first.level - 0.5
        return [replace(first, certificate=network(lambda x: value + 0 * op("sqrt", x - edge))), *rest]

    accepted(hop(kind, to(7), rows=rows(0)))
    rejected(hop(kind, to(7), rows=rows(0.5)))


@each_kind
def test_regions_that_are_undefined_where_the_system_lands(kind):
    def everywhere(sign, edge):
        return Level(graph(lambda x: sign + 0 * op("sqrt", edge - x), 1))

    accepted(hop(kind, to(7), unsafe=everywhere(1, 8), target=Box(6, 8) & everywhere(-1, 8)))
    rejected(hop(kind, to(7), unsafe=everywhere(1, 6.5)))
    rejected(hop(kind, to(7), target=Box(6, 8) & everywhere(-1, 6.5)))


@each_kind
def test_actions_are_clipped(kind):
    accepted(hop(kind, lambda x, u, w: u, policy=policy(bias=20), actions=Box(0, 7)))
    rejected(hop(kind, lambda x, u, w: u, policy=policy(bias=7), actions=Box(0, 5)))


@each_kind
def test_the_policy_acts_on_the_noisy_observation(kind):
    sensing = {"observe": lambda x, w: 7 + w, "policy": policy(gain=1), "actions": Box(0, 20)}
    accepted(hop(kind, lambda x, u, w: u, Uniform(-0.5, 0.5), **sensing))
    rejected(hop(kind, lambda x, u, w: u, Uniform(-0.5, 1.5), **sensing))


@each_kind
@pytest.mark.parametrize("noise", [lambda at: Uniform(at, at), lambda at: Triangular(at, at)])
def test_noise_and_starts_of_no_width(kind, noise):
    accepted(hop(kind, lambda x, u, w: w, noise(7), initial=Box(1, 1)))
    rejected(hop(kind, lambda x, u, w: w, noise(5), initial=Box(1, 1)))


# The starts.


@each_kind
def test_a_start_that_touches_unsafe(kind):
    accepted(hop(kind, to(7), unsafe=Box(np.nextafter(2, 3), 3)))
    uncovered(hop(kind, to(7), unsafe=Box(2, 3)))


@each_kind
def test_a_start_in_the_target_has_arrived_unless_it_is_unsafe(kind):
    finding = accepted(hop(kind, to(7), initial=Box(7, 7.25), unsafe=Box(7.5, 8)))
    assert finding.failure_bound == 0 and not finding.expected_steps
    uncovered(hop(kind, to(7), initial=Box(7, 7.5), unsafe=Box(7.5, 8)))


@pytest.mark.parametrize(
    "row", [Row(PROBABILITY, table([2.5], [-10, 0])), Row(STEPS, table([2.5], [1.5, 2]), 2.0, 1.0)]
)
@pytest.mark.parametrize(
    ("initial", "starts"),
    [
        (lambda end: Box(1, end), ()),
        (lambda end: Box(1, end), (1.5,)),
        (lambda end: Box(1, 1.5) | Box(end, end), ()),
        (lambda end: Ball(end - 0.5, 0.5), ()),
        (lambda end: Level(graph(lambda x: x - end, 1)), (2.25,)),
    ],
)
def test_every_start_must_lie_under_the_level(row, initial, starts):
    def starting(end):
        trapped = claim(lambda x, u, w: above(x, 2.75, x, 7.0), initial=initial(end))
        return proof(trapped, row, edges=(2.5,), starts=starts)

    accepted(starting(2))
    uncovered(starting(3))


def test_starts_outside_the_states_are_refused():
    accepted(hop(STEPS, to(7), initial=Box(-np.inf, 2)))
    for initial in (Box(-1, 2), Ball(1, 1.5), Box(1, 2) | Box(9, 10)):
        with pytest.raises(InputError, match="reaches outside the states"):
            claim(to(7), initial=initial)
    with pytest.raises(InputError, match="no initial state"):
        verify(hop(STEPS, to(7), initial=Box(1, 2) & Box(3, 4)))


# Failure probabilities that are known in closed form.

DRAWS = {
    "uniform": (Uniform(6, 7), 6.9, 0.1),
    "triangular": (Triangular(6, 7), 6.9, 0.02),
    "gaussian": (Gaussian(6.7, 0.05), 6.85, normal_tail(3)),
}


@pytest.mark.parametrize(("noise", "edge", "truth"), DRAWS.values(), ids=DRAWS)
def test_one_draw(noise, edge, truth):
    def drawing(value, asked, depth=12):
        said = claim(lambda x, u, w: w, noise, unsafe=Box(edge, 8), probability=1 - asked)
        return proof(said, Row(PROBABILITY, constant(math.log(value))), depth=depth)

    over, under = 1.02 * truth, (1 - 1e-9) * truth
    assert truth < accepted(drawing(over, 1.001 * over)).failure_bound < 1.001 * over
    for depth in (0, 1, 5, 12):
        rejected(drawing(under, 1.001 * over, depth))
    short = verify(drawing(over, under))
    assert short.verdict == "unknown" and short.failure_bound > truth and "the claim allows" in short.reason


def test_two_draws_of_different_kinds():
    def drawing(value):
        def step(x, u, w):
            return 6.5 + op("min", w[:1], w[1:])

        said = claim(step, Uniform(0, 1), Triangular(0, 1), unsafe=Box(7.24, 8))
        return proof(said, Row(PROBABILITY, constant(math.log(value))), depth=6)

    truth = 0.26 * 2 * 0.26**2
    accepted(drawing(1.08 * truth))
    rejected(drawing(0.999 * truth))


def test_gaussian_tails_are_charged_though_no_piece_fails():
    def drawing(value):
        said = claim(lambda x, u, w: w, Gaussian(7, 0.25), unsafe=Box(7.51, 8) | Box(0, 0))
        return proof(said, Row(PROBABILITY, constant(math.log(value)), reach=2))

    accepted(drawing(2.001 * normal_tail(2)))
    rejected(drawing(0.999 * normal_tail(2.04)))


def test_gambler_s_ruin():
    """Up by 1 with probability 0.7, else down. Ruin is at 1 and the goal at 6."""
    wealth, ratio = np.arange(1, 5), 0.3 / 0.7
    ruin = (ratio**wealth - ratio**5) / (1 - ratio**5)
    duration = (5 * (1 - ruin) - wealth) / 0.4
    edges = (1 + wealth[:, None] + [-0.25, 0.25]).ravel()

    def walking(at_integers):
        def step(x, u, w):
            return op("round", x) + op("sign", w - 0.3)

        said = claim(step, Uniform(0, 1), initial=Box(2, 2), unsafe=Box(0, 1), probability=0.5)
        values = np.zeros(9)
        values[1::2] = np.log(at_integers)
        return proof(said, Row(PROBABILITY, table(edges, values)), edges=edges, depth=12)

    assert ruin[0] < accepted(walking(ruin + 3e-4 * duration)).failure_bound < 1.01 * ruin[0]
    rejected(walking(ruin - 1e-6 * duration))


@pytest.mark.parametrize(
    ("noise", "critical"), [(Uniform(-1, 1), 0.6073), (Triangular(-1, 1), 1.2148)], ids=["flat", "peaked"]
)
@pytest.mark.parametrize("depth", [0, 1, 3])
def test_an_exponential_pays_for_the_spread_of_the_noise(noise, critical, depth):
    """With a drift of 0.1, exp(-rate x) is a supermartingale only up to the critical rate."""

    def drifting(rate):
        wide = {"states": Box(-10, 30), "initial": Box(15, 15), "target": Box(20, 30)}
        row = Row(PROBABILITY, network(lambda x: rate * (0 - x)))
        return proof(claim(lambda x, u, w: x + 0.1 + w, noise, **wide), row, edges=(0, 20), depth=depth)

    accepted(drifting(0.85 * critical))
    rejected(drifting(1.01 * critical))


def test_probability_one_needs_the_steps_row():
    accepted(hop(STEPS, to(7), probability=1.0))
    finding = verify(hop(PROBABILITY, to(7), rows=[Row(PROBABILITY, constant(-700))], probability=1.0))
    assert finding.verdict == "unknown" and finding.failure_bound > 0


@pytest.mark.parametrize(
    "text", ["0.1", "0.3", "0.9", "0.999", "0.999999", "0.9999999999999999", "1e-300", "1"]
)
def test_the_allowed_failure_is_never_rounded_up(text):
    allowed = Fraction(claim(still, probability=float(text)).allowed_failure)
    exact = 1 - max(Fraction(text), Fraction(float(text)))
    assert exact * (1 - Fraction(1, 2**51)) <= allowed <= exact


# Expected steps that are known in closed form.


@pytest.mark.parametrize("stage", [0.01, 1.0, 100.0])
def test_a_geometric_number_of_tries(stage):
    def trying(steps):
        said = claim(lambda x, u, w: above(w, 0.3, 1.0, 7.0), Uniform(0, 1))
        return proof(said, Row(STEPS, constant(steps * stage), 1000.0, stage), depth=12)

    assert 1 / 0.3 < accepted(trying(1.002 / 0.3)).expected_steps < 1.003 / 0.3
    rejected(trying((1 - 1e-9) / 0.3))


def test_uniform_draws_take_e_steps_to_add_up_to_one():
    def adding(factor):
        said = claim(lambda x, u, w: x + w, Uniform(0, 1), initial=Box(0, 0.5), target=Box(1, 8))
        row = Row(STEPS, network(lambda x: factor * op("exp", 1 - x)), 10.0, 1.0)
        return proof(said, row, edges=np.linspace(0, 1, 65)[1:], depth=8)

    assert math.e < accepted(adding(1.03)).expected_steps < 1.031 * math.e
    rejected(adding(0.999))


def test_a_count_of_steps_cannot_go_below_zero():
    def marching(top):
        row = Row(STEPS, network(lambda x: top - x), 10.0, 0.99)
        return proof(claim(lambda x, u, w: x + 1), row, edges=np.arange(1, 7))

    assert accepted(marching(7.5)).expected_steps >= 5
    rejected(marching(2.5))


def test_negative_values_in_the_target_do_not_lower_the_average():
    def drawing(at_edge, depth):
        row = Row(STEPS, network(lambda x: at_edge + 2.5 * (6 - x)), 100.0, 1.0)
        return proof(claim(lambda x, u, w: w, Uniform(5, 8), initial=Box(5.9, 5.9)), row, depth=depth)

    assert accepted(drawing(3, 4)).expected_steps >= 1.5
    rejected(drawing(0.1, 0))


def test_a_rare_step_to_the_level_is_not_averaged_away():
    def risking(chance):
        said = claim(lambda x, u, w: above(x, 3.5, x, above(w, chance, 7.0, 4.0)), Uniform(0, 1))
        return proof(said, Row(STEPS, table([3], [2, 3]), 3.0, 1.0), edges=(3,), depth=4)

    accepted(risking(-1))
    rejected(risking(0.01))


def test_gaussian_tails_go_through_the_step_in_the_sure_rows():
    tight = (lambda x, u, w: w, Gaussian(7, 0.01))
    accepted(hop(PROBABILITY, *tight))
    rejected(hop(STEPS, *tight))
    rejected(hop(STABILITY, *tight, saturate=True), "stay inequality")
    assert accepted(proof(claim(*tight, saturate=True), ONE_STEP, depth=3)).expected_steps > 1
    sensing = {"observe": lambda x, w: w, "policy": policy(gain=1), "actions": Box(6, 8)}
    accepted(hop(STABILITY, lambda x, u, w: u, Gaussian(0, 1), **sensing))


# The core.


def settling(core, noise=0.1):
    """x' = 7 + (x - 7) / 2 + w, with the distance to 7 as both certificates."""
    said = claim(lambda x, u, w: x + u + w, Uniform(-noise, noise), **STABLE)
    distance = network(lambda x: op("abs", x - 7))
    rows = Row(STAY, distance, core), Row(STEPS, distance, 6.5, 0.1)
    return proof(said, *rows, edges=np.arange(1, 64) / 8, policy=policy(-0.5, 3.5))


def test_a_sublevel_set_is_a_core_only_if_it_holds_the_noise():
    assert accepted(settling(core=0.55)).expected_steps >= 4
    rejected(settling(core=0.55, noise=0.28), "stay inequality")
    rejected(settling(core=0.19), "stay inequality")


def passing(then, core=WHOLE_TARGET, edges=(6,), **fields):
    """Every state goes to 7, and from there to `then`."""
    return hop(
        STABILITY, lambda x, u, w: above(x, 6.5, then, 7.0), rows=[core, ONE_STEP], edges=edges, **fields
    )


def test_passing_through_the_target_is_not_stability():
    accepted(passing(7.5))
    accepted(hop(STEPS, lambda x, u, w: above(x, 6.5, 1.0, 7.0)))
    rejected(passing(1.0), "stay inequality")


def test_a_cell_that_is_partly_in_the_target_is_part_of_the_core():
    def uncut(candidate):
        stay, steps = candidate.obligations
        return replace(candidate, obligations=(replace(stay, cells=cuts(), depths=stay.depths[:1]), steps))

    accepted(uncut(passing(7.5)))
    rejected(uncut(passing(1.0)), "stay inequality")


def test_a_core_that_hides_a_failure():
    accepted(passing(7.25, unsafe=Box(7.5, 8)))
    rejected(passing(7.5, unsafe=Box(7.5, 8)), "stay inequality")


@pytest.mark.parametrize("level", [0.0, -1.0])
def test_an_empty_core_is_closed_but_never_reached(level):
    rejected(passing(1.0, core=replace(WHOLE_TARGET, level=level)), "steps inequality")


def leaking(entry, inside):
    """Starts land in [6.5, entry]. The core [6, 7.1) goes to `inside`, and states above 7.2 are lost."""

    def step(x, u, w):
        return above(x, 7.2, 9.0, above(x, 5, inside, w))

    rows = Row(STAY, table([7.1], [0, 1]), 1.0), Row(STEPS, table([7.1], [1.5, 2]), 2.0, 1.0)
    return hop(STABILITY, step, Uniform(6.5, entry), rows=rows, edges=(5.5, 6, 7, 7.1))


def test_the_core_must_be_reached_and_kept_and_not_only_the_target():
    accepted(leaking(entry=7, inside=6.5))
    rejected(leaking(entry=7.5, inside=6.5), "steps inequality")
    rejected(leaking(entry=7, inside=7.5), "stay inequality")


# Margins against quadrature.

Z = (np.arange(4000) + 0.5) / 4000
QUADRATURES = {
    "uniform": (Uniform(-1, 1), 2 * Z - 1, np.ones_like(Z)),
    "triangular": (Triangular(-1, 1), 2 * Z - 1, np.minimum(Z, 1 - Z)),
    "gaussian": (Gaussian(0.1, 0.2), 0.1 + 0.2 * (16 * Z - 8), np.exp(-((16 * Z - 8) ** 2) / 2)),
}


@pytest.mark.parametrize("kind", [PROBABILITY, STEPS])
@pytest.mark.parametrize(("noise", "w", "density"), QUADRATURES.values(), ids=QUADRATURES)
def test_margins_bound_the_true_expectation_and_approach_it(kind, noise, w, density):
    rng = np.random.default_rng(0)
    far = {"states": Box(-20, 20), "target": Box(19, 20), "saturate": True}
    said = claim(lambda x, u, w: 0.8 * x + w * (1 + 0.3 * op("sin", x)), noise, **far)
    for _ in range(6):
        a, b, c = rng.uniform(-2, 2, 3).tolist()
        offset = -6 if kind == PROBABILITY else 6
        certificate = network(lambda x, a=a, b=b, c=c, d=offset: d + a * op("tanh", b * x + c) + 0.1 * x)
        row = Row(kind, certificate) if kind == PROBABILITY else Row(kind, certificate, 100.0, 0.5)
        lo, width = rng.uniform(-2, 2, (40, 1)), rng.choice([0, 0.01, 0.3], (40, 1))
        depths = rng.choice([0, 1, 3, 8], (40, 1)).astype(np.int8)
        margin = Inequality(said, IDLE, row).bounds(lo, lo + width, depths).margin

        x = (lo + width * [0, 0.4, 1])[..., None]
        own, later = (
            offset + a * np.tanh(b * y + c) + 0.1 * y for y in (x, 0.8 * x + w * (1 + 0.3 * np.sin(x)))
        )
        excess = np.exp(later - own) - SHRINK if kind == PROBABILITY else 0.5 + later - own
        truth = np.average(excess, axis=-1, weights=density).max(axis=1)
        assert (margin >= truth - 1e-6).all()
        assert (margin <= truth + 0.01)[(width == 0)[:, 0] & (depths == 8)[:, 0]].all()


# Proofs of the wrong form.


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        (STABILITY, [ONE_STEP]),
        (STABILITY, [UNLIKELY]),
        (STABILITY, [WHOLE_TARGET]),
        (STABILITY, [WHOLE_TARGET, UNLIKELY]),
        (STABILITY, [ONE_STEP, WHOLE_TARGET]),
        (STABILITY, [ONE_STEP, ONE_STEP]),
        (STEPS, [WHOLE_TARGET]),
        (STEPS, [UNLIKELY, ONE_STEP]),
    ],
)
def test_the_rows_must_be_those_of_the_claim(kind, rows):
    with pytest.raises(InputError, match="do not prove"):
        verify(hop(kind, to(7), rows=rows))


def test_no_obligations_prove_nothing():
    assert Finding().verdict == "unknown"
    with pytest.raises(InputError, match="do not prove"):
        verify(proof(claim(to(7))))


@pytest.mark.parametrize(
    ("row", "change", "message"),
    [
        (UNLIKELY, {"kind": "cost"}, "unknown kind"),
        (UNLIKELY, {"level": -1.0}, "has level 0"),
        (UNLIKELY, {"stage": 1.0}, "out of range"),
        (ONE_STEP, {"level": math.inf}, "not a finite number"),
        (ONE_STEP, {"level": math.nan}, "not a finite number"),
        (ONE_STEP, {"stage": math.inf}, "not a finite number"),
        (ONE_STEP, {"stage": 0.0}, "out of range"),
        (ONE_STEP, {"stage": -1.0}, "out of range"),
        *((UNLIKELY, {"reach": reach}, "reach") for reach in (0, -8, 33, 2.5, True)),
    ],
)
def test_rows_out_of_range(row, change, message):
    with pytest.raises(InputError, match=message):
        replace(row, **change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "liveness"}, "unknown kind"),
        *(({"probability": p}, "probability is invalid") for p in (0.0, 1.5, math.nan, "1", True)),
        ({"kind": STABILITY}, "probability 1"),
        ({"saturate": "no"}, "saturate"),
        ({"states": Box(0, np.inf)}, "unbounded"),
        ({"actions": Uniform(0, 1)}, "not a box"),
        ({"noise": (Uniform(0, 1),)}, "`step` has the wrong sizes"),
        ({"noise": ((),)}, "noise is of an unknown kind"),
        ({"observe": IDLE}, "`observe` has the wrong sizes"),
        ({"unsafe": Box([0, 0], [1, 1])}, "region"),
        ({"unsafe": False}, "region"),
        ({"target": ~Level(graph(lambda x: x + np.zeros(2), 1))}, "region"),
    ],
)
def test_claims_out_of_range(change, message):
    with pytest.raises(InputError, match=message):
        replace(claim(still), **change)


def test_policies_and_certificates_of_the_wrong_size():
    two_outputs = graph(lambda x: x + np.zeros(2), 1)
    with pytest.raises(InputError, match="policy has the wrong sizes"):
        verify(hop(STEPS, to(7), policy=two_outputs))
    for certificate in (Network(two_outputs), Table(Box([0, 0], [8, 8]), cuts(), np.zeros(1))):
        with pytest.raises(InputError, match="certificate has the wrong sizes"):
            verify(proof(claim(to(7)), Row(PROBABILITY, certificate)))


@pytest.mark.parametrize(
    ("depths", "message"),
    [
        (np.zeros((1, 2), np.int8), "do not match"),
        (np.zeros((3, 2), np.int8), "do not match"),
        (np.zeros((2, 1), np.int8), "do not match"),
        (np.full((2, 2), 0.5), "do not match"),
        (np.array([[-1, 1]] * 2, np.int8), "split wrongly"),
        (np.array([[7, 6]] * 2, np.int8), "split wrongly"),
    ],
)
def test_noise_splits_that_do_not_fit(depths, message):
    whole = hop(STEPS, to(7), Uniform([0, 0], [1, 1]))
    with pytest.raises(InputError, match=message):
        verify(replace(whole, obligations=(replace(whole.obligations[0], depths=depths),)))
