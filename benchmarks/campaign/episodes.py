"""Where episodes start, and what comes of them, in NumPy alone. Points are columns."""

import numpy as np

from .dialects import NUMPY

LONGEST, ENDURANCE = 40, 10  # steps of an episode with no horizon: that can end, and that cannot


def noise(case, rng, count, extreme=False):
    """`extreme` draws have the same support, but mostly lie near its ends."""
    rows = []
    for law, centre, scale in zip(case.laws, *case.draws, strict=True):
        if law == "Gaussian":
            e = rng.normal(0, 4 if extreme else 1, count)
        elif extreme:
            e = rng.choice([-1, 1], count) * (1 - 1e-6) * (1 - rng.random(count) ** 6)
        else:
            e = rng.uniform(-1, 1, count) if law == "Uniform" else rng.random(count) - rng.random(count)
        rows.append(centre + scale * e)
    return rows


def within(rng, low, high, count):
    """Corners, points on faces and points inside."""
    share = rng.random((count, len(low)))
    share = np.where(rng.random(share.shape) < np.linspace(1.5, 0, count)[:, None], share.round(), share)
    return np.where(share == 1, high, np.minimum(low + share * (high - low), high)).T


def _about(case, rng, boxes, count):
    low, high = case.corners
    sides = [(np.append(lo, low[case.n :]), np.append(hi, high[case.n :])) for lo, hi in boxes]
    return np.hstack([within(rng, *np.clip(pair, low, high), count) for pair in sides])


def starts(case, rng, count):
    """Initial states, each once."""
    x = _about(case, rng, case.initial.boxes, count)
    middle = np.append(np.mean(case.initial.boxes[0], axis=0), x[case.n :, 0])  # which even a ball holds
    x = np.column_stack([x, middle])
    return np.unique(x[:, case.initial.holds(x[: case.n])], axis=1)


def anywhere(case, rng, count):
    """States all over, and on or just off the sides of the regions."""
    low, high = (side[:, None] for side in case.corners)
    shapes = [shape for shape in (case.states, case.target, case.unsafe, case.trap) if shape is not None]
    x = _about(case, rng, [box for shape in shapes for box in shape.boxes], count)
    x += (high - low) * rng.normal(size=x.shape) * rng.choice([0, 1e-9, 1e-3, 0.03], x.shape[1])
    x = np.hstack([rng.permutation(x, axis=1)[:, : count // 2], rng.uniform(low, high, (len(x), count // 2))])
    return x.clip(low, high)


def ends(case, x):
    """Which of these states are failures, and which of the others are in the target."""
    failed = ~case.states.holds(x)  # as is one that is not a number
    if case.unsafe is not None:
        failed |= case.unsafe.holds(x)
    return failed, np.zeros_like(failed) if case.target is None else ~failed & case.target.holds(x)


@np.errstate(all="ignore")
def simulate(case, rng, points, extreme=False, path=None):
    """One episode from each point. Cutting an episode short can only lower what is counted for it.

    For Stability, the steps are those until it is in the target for good. `path` gets the states.
    """
    x, live = points, np.arange(points.shape[1])
    failure, steps, cost = np.zeros((3, len(live)))
    reaching = case.kind == "ReachAvoid"
    limit = case.horizon or (LONGEST if reaching else ENDURANCE)
    for t in range(limit + 1):
        if path is not None:
            path.append((live, x))
        failed, arrived = ends(case, x[: case.n])
        failure[live[failed]], steps[live[~failed & ~arrived]] = 1, t + 1
        going = ~failed & ~(arrived & reaching)
        if case.trap is not None:
            failure[live[going & case.trap.holds(x[: case.n])]] = 1  # it never arrives
        x, live = x[:, going], live[going]
        if t == limit or not len(live):
            break
        state, p = case.split(x)
        u, after = case.move(NUMPY, state, noise(case, rng, len(live), extreme), p)
        if case.price:
            cost[live] += case.cost(NUMPY, state, u)
        x = np.vstack([after, x[case.n :]])
    if reaching and case.horizon:
        failure[live] = 1
    return {"failure": failure, "steps": steps, "cost": cost}
