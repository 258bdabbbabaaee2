"""The kernel's bounds over random boxes, against Arb's value of the case's own formulas at points in them."""

from contextlib import suppress

import numpy as np
from flint import arb, ctx

from martlet.kernel import forms, rules
from tests import oracle

from . import episodes
from .dialects import ARB, Undefined

BOXES, POINTS, BITS = 12, 2, 256


@np.errstate(all="ignore")
def compare(case, claim, policy, networks, rng, ledger):
    """`networks` are pairs of a certificate and its formula."""
    low, high = case.corners
    size, spans = len(low), np.append(high - low, 2 * case.draws.scale)[:, None]
    middle = np.vstack([episodes.anywhere(case, rng, BOXES), *episodes.noise(case, rng, BOXES)])
    widths = spans * rng.choice([0, 1e-9, 1e-3, 0.03, 0.1, 0.3], BOXES) * (rng.random(middle.shape) < 0.9)
    lo, hi = middle - widths * rng.choice([0, 0.5], middle.shape), middle + widths / 2
    for side in (lo, hi):
        side[:size] = side[:size].clip(low[:, None], high[:, None])
    box = forms.variables(lo[:, None], hi[:, None], 0, len(lo))
    x, w = box.take(slice(size)), box.take(slice(size, None))
    u, after = claim.move(policy, x, w)
    after = claim.saturated(after)
    bounds = {"action": u, "successor": after}
    if case.price:
        bounds["cost"] = rules.evaluate(claim.cost, x, u)
    bounds |= {f"certificate {i}": network(after) for i, (network, _) in enumerate(networks)}
    tests = {
        name: (region.contains(x)[0], region.may_meet(x)[0])
        for name in ("initial", "target", "unsafe")
        if (region := getattr(claim, name)) is not None
    }

    def at(cell, point):
        own = [oracle.element(box, (i, 0, cell)) for i in range(len(point))]
        xi = [(t - e.c) / e.G[i] if e.G[i] else 0 for i, (t, e) in enumerate(zip(point, own, strict=True))]
        state, p = case.split(point[:size])
        for name, (contains, may_meet) in tests.items():
            gap = getattr(case, name).gap(ARB, state)
            wrong = (contains[cell] and gap > 0) or (not may_meet[cell] and gap <= 0)
            ledger.note("Arb", wrong and f"`{name}` is misjudged at {[float(t) for t in state]}")
        try:
            action, moved = case.move(ARB, state, point[size:], p)
        except Undefined:
            ledger.note("Arb", not np.isnan(after.lo[:, 0, cell]).any() and "an undefined step has bounds")
            return
        values = {"action": action, "successor": [*moved, *point[case.n : size]]}
        if case.price:
            values["cost"] = [case.cost(ARB, state, action)]
        values |= {f"certificate {i}": f(ARB, moved) for i, (_, f) in enumerate(networks)}
        for name, form in bounds.items():
            for i, value in enumerate(values[name]):
                try:
                    oracle.assert_holds(oracle.element(form, (i, 0, cell)), xi, value)
                    ledger.note("Arb", None)
                except AssertionError as error:
                    ledger.note("Arb", f"the bounds on the {name} miss: {error}")

    with ctx.workprec(BITS):
        for cell in range(BOXES):
            for point in episodes.within(rng, lo[:, cell], hi[:, cell], POINTS).T.tolist():
                with suppress(oracle.Undecided):
                    at(cell, [arb(t) for t in point])
