"""An F-16 flown through a linear inner loop, in feet, seconds, slugs and radians.

The states are airspeed, angle of attack, sideslip; roll, pitch, yaw; the body rates p, q, r; north, east,
altitude; engine power in percent; and the integrated errors of the first three commands. The commands are the
normal load above 1 g, the stability-axis roll rate, side load plus yaw rate, and throttle above trim.

The numbers are in `_f16.json`. Airframe, engine, atmosphere and damping tables: Stevens and Lewis, "Aircraft
Control and Simulation", 2nd edition. Aerodynamic polynomials: Morelli, "Global nonlinear parametric modelling
with application to F-16 aerodynamics" (1998). Inner loop: Heidlauf, Collins, Bolender and Bak, "Verification
Challenges in F-16 Ground Collision Avoidance and Other Automated Maneuvers" (ARCH 2018). The values are the
ones that So and Fan (RSS 2023) use.

Training takes tens of millions of steps, so this is all arithmetic on single numbers, which XLA vectorises
across a batch. It has no indexing into tables and no calls to the C library's sine or power.
"""

import json
import math
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_DATA = json.loads((files("martlet.problems") / "_f16.json").read_text())
_LOOP, _AIR, _ENGINE = _DATA["controller"], _DATA["atmosphere"], _DATA["engine"]
_AERO, _BODY, _LIMITS = _DATA["aerodynamics"], _DATA["airframe"], _DATA["limits"]

Numbers = Sequence[Any] | jax.Array


def _dot(weights: Sequence[float], values: Numbers) -> Any:
    return sum(weight * value for weight, value in zip(weights, values, strict=True) if weight)


def _horner(weights: Sequence[float], x: jax.Array) -> Any:
    total: Any = weights[-1]
    for weight in weights[-2::-1]:
        total = total * x + weight
    return total


def sin_cos(angle: jax.Array) -> tuple[jax.Array, jax.Array]:
    """By Taylor series within a quarter turn of a multiple of pi. Good to about 1e-16 times the angle."""
    turns = jnp.round(angle * (1 / math.pi))
    rest, sign = angle - turns * math.pi, 1 - 2 * (turns - 2 * jnp.floor(turns * 0.5))
    sin = _horner([(-1) ** k / math.factorial(2 * k + 1) for k in range(10)], rest * rest)
    cos = _horner([(-1) ** k / math.factorial(2 * k) for k in range(11)], rest * rest)
    return sign * rest * sin, sign * cos


def _ramps(grid: Sequence[float], x: jax.Array) -> list[Any]:
    """1, x and a hinge at each inner grid point. Weighted by `_bends`, they interpolate a table."""
    return [1.0, x - grid[0], *(jnp.maximum(x - point, 0) for point in grid[1:-1])]


def _bends(grid: Sequence[float], table: Any) -> Any:
    """Along the last axis: the first value, the first slope, and each change of slope."""
    slopes = np.diff(table) / np.diff(grid)
    return np.concatenate([np.asarray(table)[..., :1], np.diff(slopes, prepend=0)], axis=-1)


def _power_rate(power: jax.Array, throttle: jax.Array) -> jax.Array:
    low, high = (_dot(_ENGINE[name], (throttle, 1)) for name in ("demand_low", "demand_high"))
    demand = jnp.where(throttle <= _ENGINE["throttle_knee"], low, high)
    burning, wanted = power >= _ENGINE["military_power"], demand >= _ENGINE["military_power"]
    crossing = jnp.where(
        burning, _ENGINE["target_leaving_afterburner"], _ENGINE["target_entering_afterburner"]
    )
    gap = jnp.where(burning == wanted, demand, crossing) - power
    (near, far), (fast, slow) = _ENGINE["dry_rate_gap"], _ENGINE["dry_rate_per_s"]
    dry = fast + (slow - fast) / (far - near) * (jnp.clip(gap, near, far) - near)
    return jnp.where(burning, _ENGINE["afterburner_rate_per_s"], dry) * gap


def _thrust(power: jax.Array, mach: jax.Array, altitude: jax.Array) -> Any:
    machs, altitudes = _ENGINE["mach_grid"], _ENGINE["altitude_grid_ft"]
    powers = [0, _ENGINE["military_power"], _ENGINE["maximum_power"]]
    table = np.array([_ENGINE[f"{name}_thrust_lbf"] for name in ("idle", "military", "maximum")])
    for grid in (altitudes, machs, powers):
        table = np.moveaxis(_bends(grid, table), -1, 0)
    by_mach = _ramps(machs, mach)
    by_altitude = _ramps(
        altitudes, jnp.where(altitude < 0, _ENGINE["lookup_altitude_below_ground_ft"], altitude)
    )
    return sum(
        ramp * sum(weight * _dot(row, by_altitude) for weight, row in zip(by_mach, rows, strict=True))
        for ramp, rows in zip(_ramps(powers, power), table.tolist(), strict=True)
    )


def _coefficient(name: str, angles: Numbers, factors: dict[str, Any]) -> jax.Array:
    """One aerodynamic coefficient, at (alpha, beta, elevator). As in the benchmark, rate damping counts
    twice: once in the polynomials and once in the tables."""
    grid, tables = _AERO["damping_alpha_grid_deg"], _AERO["damping_tables"][name]
    ramps = _ramps(grid, angles[0] * (180 / math.pi))
    total: Any = 0
    for part, rows in _AERO["polynomials"][name].items():
        value = sum(w * angles[0] ** i * angles[1] ** j * angles[2] ** k for w, i, j, k in rows)
        if part in tables:
            value += _dot(_bends(grid, tables[part]).tolist(), ramps)
        total += factors[part] * value
    return total


def to_earth(vector: Numbers, sin: Numbers, cos: Numbers) -> tuple[jax.Array, jax.Array, jax.Array]:
    """From the body's axes to (north, east, down), given the sines and cosines of (roll, pitch, yaw)."""
    x, y, z = vector
    y, z = cos[0] * y - sin[0] * z, sin[0] * y + cos[0] * z
    x, z = cos[1] * x + sin[1] * z, cos[1] * z - sin[1] * x
    return cos[2] * x - sin[2] * y, sin[2] * x + cos[2] * y, z


def derivative(x: Numbers, command: Numbers) -> list[jax.Array]:
    """The rate of each state."""
    speed, alpha, beta, roll, pitch, yaw, p, q, r, _, _, altitude, power, z1, z2, z3 = x
    (sin_a, cos_a), (sin_b, cos_b) = sin_cos(alpha), sin_cos(beta)
    sin, cos = zip(*map(sin_cos, (roll, pitch, yaw)), strict=True)

    trim, lateral = _LOOP["trim_alpha_rad"], (beta, p, r, z2, z3)
    throttle = jnp.clip(_LOOP["trim_throttle"] + command[3], *_LIMITS["throttle"])
    elevator, aileron, rudder = (
        jnp.clip(degrees, *_LIMITS[name]) * (math.pi / 180)
        for name, degrees in (
            (
                "elevator_deg",
                _LOOP["trim_elevator_deg"] - _dot(_LOOP["elevator_gains"], (alpha - trim, q, z1)),
            ),
            ("aileron_deg", -_dot(_LOOP["aileron_gains"], lateral)),
            ("rudder_deg", -_dot(_LOOP["rudder_gains"], lateral)),
        )
    )

    sigma = 1 - _AIR["lapse_per_ft"] * altitude
    density = _AIR["sea_level_density_slug_ft3"] * sigma ** _AIR["density_exponent"]
    temperature = jnp.where(
        altitude < _AIR["tropopause_ft"],
        _AIR["sea_level_temperature_rankine"] * sigma,
        _AIR["stratosphere_temperature_rankine"],
    )
    mach = speed / jnp.sqrt(_AIR["heat_capacity_ratio"] * _AIR["gas_constant_ft2_s2_rankine"] * temperature)

    span, chord, slowness = _AERO["wing_span_ft"], _AERO["mean_chord_ft"], 1 / speed
    factors = {
        "base": 1,
        "aileron": aileron,
        "rudder": rudder,
        "roll_rate": span / 2 * p * slowness,
        "pitch_rate": chord / 2 * q * slowness,
        "yaw_rate": span / 2 * r * slowness,
    }
    load = _AERO["wing_area_ft2"] / 2 * density * speed**2
    forward, side, down, rolling, pitching, yawing = (
        load * _coefficient(name, (alpha, beta, elevator), factors)
        for name in ("forward_force", "side_force", "down_force", "roll_moment", "pitch_moment", "yaw_moment")
    )

    per_mass, g = _BODY["inverse_mass_per_slug"], _BODY["gravity_ft_s2"]
    u, v, w = speed * cos_a * cos_b, speed * sin_b, speed * sin_a * cos_b
    du = (forward + _thrust(power, mach, altitude)) * per_mass - g * sin[1] + r * v - q * w
    dv = side * per_mass + g * cos[1] * sin[0] + p * w - r * u
    dw = down * per_mass + g * cos[1] * cos[0] + q * u - p * v
    d_speed = (u * du + v * dv + w * dw) * slowness
    d_alpha = (u * dw - w * du) / (u**2 + w**2)
    d_beta = (speed * dv - v * d_speed) * cos_b / (u**2 + w**2)

    spin = _BODY["engine_momentum_slug_ft2_s"]
    moments = span * rolling, chord * pitching - spin * r, span * yawing + spin * q
    dp, dq, dr = (
        _dot(inverse, moments) + _dot(coupling, (p * q, q * r, p * r, r**2 - p**2))
        for inverse, coupling in zip(
            _BODY["inverse_inertia_per_slug_ft2"], _BODY["inertial_coupling"], strict=True
        )
    )
    d_yaw = (q * sin[0] + r * cos[0]) / cos[1]
    d_north, d_east, d_down = to_earth((u, v, w), sin, cos)

    lever = _LOOP["accelerometer_ahead_of_cg_ft"]
    sin_trim, cos_trim = math.sin(trim), math.cos(trim)
    return [
        *(d_speed, d_alpha, d_beta),
        *(p + sin[1] * d_yaw, q * cos[0] - r * sin[0], d_yaw),
        *(dp, dq, dr),
        *(d_north, d_east, -d_down),
        _power_rate(power, throttle),
        (lever * dq - down * per_mass) / g - 1 - command[0],
        p * (cos_a * cos_trim + sin_a * sin_trim) + r * (sin_a * cos_trim - cos_a * sin_trim) - command[1],
        (side * per_mass + lever * dr) / g + r - command[2],
    ]


def advance(x: jax.Array, command: Numbers, dt: float) -> jax.Array:
    """One step of the classical Runge-Kutta method. The stages are a loop, so that they compile once."""
    start = list(x)

    def stage(carry: Any, weights: jax.Array) -> tuple[Any, None]:
        rates = derivative(carry[0], command)
        probe = [value + weights[0] * rate for value, rate in zip(start, rates, strict=True)]
        total = [value + weights[1] * rate for value, rate in zip(carry[1], rates, strict=True)]
        return (probe, total), None

    weights = dt * np.array([[1 / 2, 1 / 6], [1 / 2, 1 / 3], [1, 1 / 3], [0, 1 / 6]])
    return jnp.stack(jax.lax.scan(stage, (start, start), jnp.asarray(weights, x.dtype))[0][1])
