"""Random systems with 2 to 6 states, in units from 1e-3 to 1e3. No setting of Martlet's was chosen on them.

A draw is kept if a clipped LQR gain meets its specification in 2,000 rollouts, so each has a good policy.
"""

import jax.numpy as jnp
import numpy as np
from scipy.linalg import expm, solve_discrete_are

import martlet as ml

STEPS = 150


def problem(number):
    """The number of states is 2 + number % 5."""
    rng = np.random.default_rng([2027, number])
    while (found := _draw(rng, 2 + number % 5)) is None:
        pass
    return found


def _draw(rng, n):
    """In its own coordinates the states are ±1, the actions ±1, and the target is about the origin."""
    m, dt = rng.integers((n + 1) // 2, n + 1), rng.uniform(0.1, 0.4)
    a = expm(dt * (rng.normal(size=(n, n)) / np.sqrt(n) - rng.uniform(0, 0.5) * np.eye(n)))
    b, bend = dt * rng.normal(size=(n, m)), dt * rng.uniform(0, 0.3) * rng.normal(size=(n, n)) / np.sqrt(n)
    noisy = np.eye(n)[:, rng.permutation(n)[: rng.integers(1, n + 1)]] * 10 ** rng.uniform(-2.7, -1.7)
    kind, claim, k = rng.choice(["Uniform", "Triangular", "Gaussian"]), rng.choice(4), noisy.shape[1]
    centre, half, goal = rng.uniform(-0.45, 0.45, n), rng.uniform(0.02, 0.1, n), rng.uniform(0.15, 0.3, n)
    unit, force = 10 ** rng.uniform(-3, 3, n), 10 ** rng.uniform(-2, 2, m)
    origin = unit * rng.uniform(-3, 3, n)

    def move(x, u, w, lib):
        return x @ a.T + (lib.sin(3 * x) * x) @ bend.T + u @ b.T + w @ noisy.T

    cost = solve_discrete_are(a, b, np.eye(n), 0.3 * np.eye(m))
    gain = np.linalg.solve(0.3 * np.eye(m) + b.T @ cost @ b, b.T @ cost @ a)
    x = centre + half * rng.choice([-1, 1], (2000, n))
    for _ in range(STEPS):
        w = 2 * rng.normal(size=(len(x), k)) if kind == "Gaussian" else rng.choice([-1, 1], (len(x), k))
        x = move(x, np.clip(-x @ gain.T, -1, 1), w, np)
        if (np.abs(x) > 0.9).any():
            return None
    if (np.abs(x) > goal).any() or (np.abs(centre) + half < goal).all():
        return None

    def box(middle, radius):
        return ml.Box(origin + unit * (middle - radius), origin + unit * (middle + radius))

    system = ml.System(
        lambda x, u, w: origin + unit * move((x - origin) / unit, u / force, w, jnp),
        box(0, 1),
        ml.Box(-force, force),
        ml.Gaussian([0] * k, [1] * k) if kind == "Gaussian" else getattr(ml, kind)([-1] * k, [1] * k),
    )
    initial, target = box(centre, half), box(0, goal)
    if claim == 0 and kind != "Gaussian":
        return ml.Problem(system, ml.Stability(initial=initial, target=target))
    if claim == 1:
        return ml.Problem(system, ml.Safety(initial=initial, probability=0.999, horizon=50))
    return ml.Problem(system, ml.ReachAvoid(initial=initial, target=target, probability=0.9999))
