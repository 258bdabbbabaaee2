"""Systems of the kinds that users bring, in their own units. None of them is built in."""

from math import inf, pi

import jax.numpy as jnp
import numpy as np

import martlet as ml


def box(*halves):
    return ml.Box([-h for h in halves], halves)


def uniform(*halves):
    return ml.Uniform([-h for h in halves], halves)


def reach(system, initial, target, unsafe=None, probability=0.9999):
    return ml.Problem(
        system, ml.ReachAvoid(initial=initial, target=target, unsafe=unsafe, probability=probability)
    )


def rk4(rate, x, dt):
    a = rate(x)
    b = rate(x + dt / 2 * a)
    c = rate(x + dt / 2 * b)
    return x + dt / 6 * (a + 2 * b + 2 * c + rate(x + dt * c))


def hanging_pendulum():
    def step(x, u, w):
        return jnp.array([x[0] + 0.1 * x[1], x[1] + 0.1 * (u[0] - jnp.sin(x[0])) + w[0]])

    system = ml.System(step, box(2, 2), box(1), uniform(0.01))
    unsafe = ml.Box([1.5, -2], [2, 2]) | ml.Box([-2, -2], [-1.5, 2])
    return reach(system, ml.Box([0.9, -0.1], [1.1, 0.1]), ml.Ball([0, 0], 0.3), unsafe, 0.999)


def train():
    """500 m to a platform 10 m long, under a speed limit."""

    def step(x, u, w):
        return jnp.array([x[0] + x[1], x[1] + u[0] - 0.001 * x[1] * jnp.abs(x[1]) + w[0]])

    system = ml.System(step, ml.Box([-50, -5], [520, 25]), ml.Box([-1.2], [0.8]), uniform(0.05))
    too_fast = ml.Box([-inf, 20], [inf, inf])
    return reach(system, ml.Box([0, 0], [50, 5]), ml.Box([490, -1], [500, 1]), too_fast, 0.999999)


def dubins():
    def step(x, u, w):
        return x + 0.2 * jnp.array([jnp.cos(x[2]), jnp.sin(x[2]), u[0]]) + w

    system = ml.System(step, ml.Box([-1, -3, -2], [7, 3, 2]), box(1), uniform(0.01, 0.01, 0.02))
    post = ml.Sublevel(lambda x: 1.0 * jnp.sum((x[:2] - jnp.array([3.0, 0.3])) ** 2) - 0.5)
    return reach(
        system, ml.Box([0, -0.3, -0.1], [0.3, 0.1, 0.1]), ml.Box([5.5, -0.6, -inf], [6.5, 0.6, inf]), post
    )


def van_der_pol():
    def step(x, u, w):
        return rk4(lambda x: jnp.array([x[1], (1 - x[0] ** 2) * x[1] - x[0] + u[0] * (1 + w[0])]), x, 0.1)

    system = ml.System(step, box(3, 4), box(2), uniform(0.2, 0.02, 0.02), observe=lambda x, w: x + w[1:])
    return ml.Problem(system, ml.Stability(target=ml.Ball([0, 0], 0.4), initial=box(1.5, 1.5)))


def mountain_car():
    def step(x, u, w):
        v = jnp.clip(x[1] + 0.0015 * u[0] - 0.0025 * jnp.cos(3 * x[0]) + w[0], -0.07, 0.07)
        return jnp.array([x[0] + v, v])

    system = ml.System(step, ml.Box([-1.2, -0.07], [0.6, 0.07]), box(1), uniform(0.0002), saturate=True)
    return reach(system, ml.Box([-0.6, 0], [-0.4, 0]), ml.Box([0.45, -inf], [inf, inf]), None, 0.999)


def wall():
    system = ml.System(
        lambda x, u, w: x + 0.1 * u + w, box(1, 1), box(1, 1), ml.Gaussian([0, 0], [0.03, 0.03]), True
    )
    unsafe = ml.Box([-0.1, -0.5], [0.1, 0.5])
    return reach(system, ml.Box([-0.9, 0.1], [-0.8, 0.2]), ml.Box([0.7, -0.2], [1, 0.2]), unsafe, 0.999)


def trap():
    """The straight way leads into a U."""
    system = ml.System(
        lambda x, u, w: x + 0.3 * u + w, ml.Box([0, 0], [10, 10]), box(1, 1), uniform(0.05, 0.05)
    )
    unsafe = ml.Box([6, 3], [7, 7]) | ml.Box([3, 2], [7, 3]) | ml.Box([3, 7], [7, 8])
    return reach(system, ml.Box([4, 4.5], [5, 5.5]), ml.Ball([8.7, 5], 0.6), unsafe)


def cart_pole():
    def step(x, u, w):
        _, v, angle, rate = x
        push = (u[0] + w[0] + 0.05 * rate**2 * jnp.sin(angle)) / 1.1
        spin = (9.8 * jnp.sin(angle) - jnp.cos(angle) * push) / (
            0.5 * (4 / 3 - 0.1 * jnp.cos(angle) ** 2 / 1.1)
        )
        return x + 0.05 * jnp.array([v, push - 0.05 * spin * jnp.cos(angle) / 1.1, rate, spin])

    system = ml.System(step, box(2.4, 3, 0.4, 3), box(10), uniform(0.2))
    return reach(
        system, ml.Box([0.6, -0.1, -0.05, -0.1], [0.8, 0.1, 0.05, 0.1]), box(0.3, 0.5, 0.1, 0.5), None, 0.999
    )


def oven():
    """Kelvin and watts."""

    def step(x, u, w):
        element, air = x
        return x + jnp.array(
            [u[0] / 400 - 0.08 * (element - air), 0.03 * (element - air) - 0.01 * (air - 293) + w[0]]
        )

    system = ml.System(step, ml.Box([280, 280], [700, 520]), ml.Box([0], [4000]), ml.Gaussian([0], [0.3]))
    unsafe = ml.Box([650, -inf], [inf, inf])
    return reach(system, ml.Box([290, 290], [300, 300]), ml.Box([480, 445], [530, 455]), unsafe, 0.999999)


def tanks():
    def step(x, u, w):
        between, out = 0.05 * jnp.sqrt(x[0]), 0.05 * jnp.sqrt(x[1])
        return x + jnp.array([u[0] * (1 + w[0]) - between, between - out + w[1]])

    system = ml.System(step, ml.Box([0, 0], [2, 2]), ml.Box([0], [0.12]), uniform(0.05, 0.002), saturate=True)
    return ml.Problem(system, ml.Stability(target=ml.Box([0.8, 0.85], [1.2, 1.15])))


def swing_up():
    def step(x, u, w):
        rate = x[1] + 0.05 * (15 * jnp.sin(x[0]) + 3 * u[0]) + w[0]
        return jnp.array([x[0] + 0.05 * rate, rate])

    def observe(x, w):
        return jnp.array([jnp.cos(x[0]), jnp.sin(x[0]), x[1]])

    system = ml.System(step, ml.Box([-1, -9], [2 * pi + 1, 9]), box(2), uniform(0.02), observe=observe)
    upright = ml.Sublevel(lambda x: 0.95 - jnp.cos(x[0])) & box(inf, 1.5)
    return reach(system, ml.Box([pi - 0.1, -0.1], [pi + 0.1, 0.1]), upright, None, 0.999)


def relay():
    """The actuator is off, full ahead or full back."""

    def step(x, u, w):
        force = jnp.where(jnp.abs(u[0]) > 0.3, jnp.sign(u[0]), 0.0)
        return jnp.array([x[0] + 0.1 * x[1], 0.95 * x[1] + 0.1 * force + w[0]])

    return reach(
        ml.System(step, box(3, 2), box(1), uniform(0.01)), ml.Box([1.5, -0.2], [2, 0.2]), box(0.3, 0.5)
    )


def lane():
    a, b = np.array([[1, 2.5, 0], [0, 1, 0.9], [0, 0, 0.7]]), np.array([[0], [0], [0.3]])
    noise = ml.Gaussian([0, 0, 0], [0.01, 0.001, 0.0005])
    system = ml.System(lambda x, u, w: a @ x + b @ u + w, box(1.8, 0.2, 0.06), box(0.05), noise)
    return reach(system, ml.Box([0.8, -0.02, 0], [1.1, 0.02, 0]), box(0.2, 0.03, 0.02), None, 0.999999)


def gambler():
    """Real risk: the best policy fails about 1 time in 50 from the worst start."""
    system = ml.System(lambda x, u, w: x + u + w, ml.Box([0], [10]), box(0.25), ml.Gaussian([0], [0.5]), True)
    return reach(system, ml.Box([2.7], [4]), ml.Box([9], [10]), ml.Box([0], [1]), 0.9)


def servo():
    """Millimetres, for certain."""
    system = ml.System(
        lambda x, u, w: jnp.array([x[0] + 0.01 * x[1], x[1] + 0.01 * (u[0] + w[0])]),
        box(0.01, 0.1),
        box(1),
        uniform(0.05),
    )
    return reach(system, box(0.005, 0.02), box(0.0005, 0.01), None, 1)


def satellite():
    inertia = np.array([1.0, 1.5, 2.0])

    def step(x, u, w):
        return x + 0.2 * (u + w - jnp.cross(x, inertia * x)) / inertia

    system = ml.System(step, box(1.5, 1.5, 1.5), box(1, 1, 1), ml.Triangular([-0.1] * 3, [0.1] * 3))
    return ml.Problem(system, ml.Stability(target=ml.Ball([0, 0, 0], 0.2), initial=box(0.7, 0.7, 0.7)))


def maglev():
    """Unstable, with a force that falls with the square of the gap."""

    def step(x, u, w):
        return jnp.array([x[0] + 0.005 * x[1], x[1] + 0.005 * (9.81 - 1e-3 * u[0] ** 2 / x[0] ** 2 + w[0])])

    system = ml.System(step, ml.Box([0.004, -0.4], [0.02, 0.4]), ml.Box([0], [2.5]), uniform(0.3))
    initial = ml.Box([0.007, -0.05], [0.014, 0.05])
    return ml.Problem(system, ml.Stability(target=ml.Box([0.009, -0.06], [0.011, 0.06]), initial=initial))


def triple_integrator():
    def step(x, u, w):
        return (
            jnp.array([x[0] + 0.045 * x[1], x[1] + 0.045 * x[2], 0.9 * x[2]])
            + jnp.array([0.35, 0.45, 0.5]) * u
            + w
        )

    system = ml.System(step, box(1, 1, 1), box(1), ml.Triangular([-0.01, -0.01, -0.005], [0.01, 0.01, 0.005]))
    initial = ml.Box([0.2, 0.2, -0.1], [0.25, 0.25, 0.1]) | ml.Box([-0.25, -0.25, -0.1], [-0.2, -0.2, 0.1])
    unsafe = ml.Box([0.9, 0.9, 0], [1, 1, 1]) | ml.Box([-1, -1, -1], [-0.9, -0.9, 0])
    return reach(system, initial, box(0.2, 0.2, 0.2), unsafe, 0.999999)


def planar_robot():
    def step(x, u, w):
        v = x[2] + 0.4 * u[0]
        return jnp.array(
            [x[0] + 0.2 * v * jnp.cos(pi * u[1]) + w[0], x[1] + 0.2 * v * jnp.sin(pi * u[1]) + w[1], v]
        )

    def area(x0, x1, y0, y1):
        return ml.Box([x0, y0, -inf], [x1, y1, inf])

    system = ml.System(step, box(1, 1, 1), box(1, 1), ml.Triangular([-0.01] * 2, [0.01] * 2), True)
    unsafe = area(-1, -0.8, -1, 0) | area(-0.1, 1, 0.8, 1) | area(0.8, 1, 0, 0.8) | area(-0.4, 0, -0.4, 0.1)
    return reach(
        system, ml.Box([0.4, -0.8, -0.1], [0.6, -0.6, 0.1]), area(-1, -0.6, 0.6, 1), unsafe, 0.999999
    )


def drone():
    def step(x, u, w):
        p, v = x[::2], x[1::2]
        drag = jnp.array([0.02 * v[0] ** 3, 0.01 * v[1] ** 3 + 0.1 * jnp.sin(pi * p[0])])
        return jnp.stack([p + 0.5 * v + 0.125 * u, v + 0.5 * (u - drag) + w], axis=1).ravel()

    def area(x0, x1, y0, y1):
        return ml.Box([x0, -inf, y0, -inf], [x1, inf, y1, inf])

    system = ml.System(
        step, box(0.5, 0.5, 0.5, 0.5), box(0.5, 0.5), ml.Triangular([-0.01] * 2, [0.01] * 2), True
    )
    unsafe = area(0.2, 0.5, -0.5, -0.3) | area(0, 0.2, -0.5, -0.1) | area(-0.5, 0, 0.4, 0.5)
    initial = ml.Box([-0.45, -0.1, -0.45, 0.25], [-0.35, 0.1, -0.35, 0.35])
    return reach(system, initial, area(0.3, 0.5, 0.3, 0.5), unsafe, 0.999999)


PROBLEMS = {
    make.__name__: make
    for make in (
        *(hanging_pendulum, train, dubins, van_der_pol, mountain_car, wall, trap, cart_pole, oven, tanks),
        *(swing_up, relay, lane, gambler, servo, satellite, maglev, triple_integrator, planar_robot, drone),
    )
}
