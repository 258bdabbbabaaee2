"""A random problem and policy from a seed.

In its own units each closed loop contracts towards 0 from a start on the positive side of the first axis.
Episodes are short, so that they are cheap to simulate and small tables bound them well.
"""

from functools import reduce
from operator import or_

import numpy as np

import martlet as ml

from . import stacks
from .dialects import NUMPY, for_jax
from .operations import PARTIAL, formula
from .shapes import Frame

ROUTES = {
    "ReachAvoid": ("table", "table", "grid", "grid", "tree", "network", "network"),
    "ReachAvoid, horizon": ("grid", "grid", "tree"),
    "Safety": ("table", "table", "network"),
    "Safety, horizon": ("grid", "grid", "tree", "table"),
    "Stability": ("table", "table", "network"),
}
"""The kinds of certificate for each kind of claim, as often as they are drawn."""

LATTICE, PHASE = 2.5, 0.37  # of a quantised state


def kind_of(seed):
    """Of claim and of certificate. Successive seeds go through them all."""
    pairs = [(claim, route) for claim, routes in ROUTES.items() for route in routes]
    return pairs[seed % len(pairs)]


def _frame(rng, size, alike=False):
    scale = 10 ** rng.uniform(-6, 6, 1 if alike else size) * np.ones(size)
    return Frame(scale * rng.choice([0, 0, 1, 30]) * rng.uniform(-1, 1, size), scale)


class Case:
    """`tags` name what it exercises. A `quantised` one is a finite Markov chain, with exact answers."""

    def __init__(self, seed, attempt=0):
        self._rng = np.random.default_rng([seed, 0, attempt])
        self.tags, self.operations = set(), set()
        self.claim, self.route = kind_of(seed)
        self.kind, rng = self.claim.split(",")[0], self._rng
        self.horizon = int(rng.choice([1, 2, 3, 4, 6, 12, 30])) if "horizon" in self.claim else None
        self.n = int(rng.choice([1, 2, 3], p=[0.62, 0.3, 0.08]))
        self.tags.add(f"states: {self.n}")
        self.roomy = self.route == "network"  # a round certificate needs room around the start
        self.calm = self.roomy or self.claim in ("Safety", "Stability")
        self.calm |= self.route == "table" and (self.horizon is not None or rng.random() < 0.4)
        self.quantised = not self.calm and self.n < 3 and self._maybe("exact answers", 0.35)
        self.saturate = self._maybe("saturation", 0.3)
        self.frame = _frame(rng, self.n, alike=rng.random() < 0.5)
        self._noise()
        self._loop()
        self._terms()
        self._regions()

    def _maybe(self, tag, chance):
        if taken := bool(self._rng.random() < chance):
            self.tags.add(tag)
        return taken

    def _choose(self, topic, *options):
        self.tags.add(f"{topic}: {(option := str(self._rng.choice(options)))}")
        return option

    def _formula(self, count, depth, *names):
        found = formula(self._rng, count, depth, *names)
        self.operations |= found.names
        return found

    def _noise(self):
        """`mixing` takes the standardised noise into the state, and `sensing` into the observation."""
        rng, n = self._rng, self.n
        ways = ["additive"] * 3 + ["non-additive"] * 2 + ["sensor"] * 2 + ["correlated"] * 3 * (n > 1)
        self.way = self._choose("noise", *(["additive"] if self.quantised else [*ways, "none"]))
        k = {"none": 0, "additive": n, "sensor": int(rng.integers(1, 3))}.get(self.way, min(n, 2))
        k = 1 if self.way == "correlated" and rng.random() < 0.5 else k
        bounded = self.calm and (self.kind != "ReachAvoid" or rng.random() < 0.6)
        self.laws = [
            self._choose("law", "Uniform", "Triangular", *["Gaussian"] * (not bounded)) for _ in range(k)
        ]
        self.draws = _frame(rng, k)
        size = rng.uniform(0.02, 0.11, k) if self.calm else rng.uniform(0.12, 0.4, k) / n**0.5
        size *= [{"Uniform": 1, "Triangular": 1.2, "Gaussian": 0.5}[law] for law in self.laws]
        self.mixing = np.eye(n, k) * size * rng.choice([-1, 1], k)
        if self.way == "correlated":
            self.mixing = rng.uniform(0.4, 1, (n, k)) * rng.choice([-1, 1], (n, k)) * size / k**0.5
        self.sensing = np.outer(np.ones(n), np.arange(k) == k - 1) * size * (self.way == "sensor")
        self.noise = [
            ml.Gaussian([c], [s]) if law == "Gaussian" else getattr(ml, law)([c - s], [c + s])
            for law, c, s in zip(self.laws, *self.draws, strict=True)
        ]

    def _loop(self):
        rng, n = self._rng, self.n
        m = int(rng.integers(1, n + 1))
        self.rate = rng.uniform(0.2, 0.55 if self.calm else 0.7)
        self.closed = self.rate * (np.eye(n) + rng.uniform(-0.3, 0.3, (n, n)) * (1 - np.eye(n)))
        gain, self.push = rng.uniform(0.4, 1, (m, 1)) * np.eye(m, n), np.eye(n, m) * rng.uniform(0.3, 0.7)
        self.open = self.closed + self.push @ gain
        self.force = float(np.float32(10 ** rng.uniform(-6, 6)))
        self.limit = float(np.float32(self.force * rng.uniform(0.45, 1.2)))
        self.observes = self.quantised or self.way == "sensor"
        seen = Frame(np.zeros(n), np.ones(n)) if self.observes else self.frame
        activation = self._choose("policy", "gain", "relu", "tanh")
        self.policy = stacks.fitted(rng, activation, *seen, lambda z: -gain @ z).then(self.force, 0.0)
        self.parameters = None
        if not self.quantised and n < 3 and self._maybe("parameters", 0.17):
            self.constants = _frame(rng, 2)  # one is known: its box has no width
            self.parameters = self.constants.box(*np.outer([-1, 1], rng.permutation([0, 1]))).region

    def _terms(self):
        """Each is a formula of the state, the action and perhaps the noise, scaled to a given range."""
        rng, self.terms = self._rng, []
        count = self.n + self.push.shape[1]
        self.price = None
        if (self.kind == "ReachAvoid" or self.horizon) and self._maybe("cost", 0.45):
            self.price = self._formula(count, 1), 10 ** rng.uniform(-6, 6), float(rng.choice([0, 0.5]))
        count += len(self.laws) * (self.way == "non-additive")
        terms = [self._formula(count, int(rng.integers(1, 3))) for _ in range(rng.integers(1, 3))]
        if not (self.calm or self.quantised) and self._maybe("undefined steps", 0.08):
            terms.append(self._formula(self.n, 1, tuple(PARTIAL)))
        for term in terms:
            with np.errstate(all="ignore"):
                values = term(NUMPY, rng.uniform(-1, 1, (count, 256)) * np.linspace(0, 1, 256))
            values = np.append(values[np.isfinite(values)], 0.0)
            size = rng.uniform(0.02, 0.07 if self.calm else 0.25) / max(np.ptp(values), 0.5)
            self.terms.append((int(rng.integers(self.n)), term, float(size), float(np.median(values[:32]))))
        self.trap = None
        if self.kind == "ReachAvoid" and not (self.quantised or self.roomy) and self._maybe("a trap", 0.12):
            edge = rng.uniform(0.3, 0.42)
            self.trap = self.frame.slab(edge, edge + rng.uniform(0.005, 0.04))

    def _regions(self):
        rng, frame, zero, one = self._rng, self.frame, np.zeros(self.n), np.ones(self.n)
        half = rng.uniform(0.22, 0.36) if self.calm else rng.uniform(0.1, 0.3) * self.n**0.3
        start = np.append(rng.uniform(0.4, 0.5) if self.roomy else rng.uniform(0.5, 0.85), zero[1:] + 0.1)
        near = rng.uniform(0.75, 0.95) if self.roomy else rng.uniform(0.2 if self.calm else 0.08, 0.45)
        curved = [] if self.quantised else ["ball", "sublevel"]
        self.target = None
        if self.kind != "Safety":
            self.target = {
                "box": lambda: frame.box(-half * one, half * one),
                "touching": lambda: frame.halves(-half * one, half * one, rng.uniform(-1, 1) * half),
                "overlapping": lambda: (
                    frame.box(-half * one, half * one) | frame.slab(0.5 * half, 1.1 * half)
                ),
                "intersection": lambda: frame.slab(-half, np.inf) & ~frame.slab(half, np.inf),
                "ball": lambda: frame.ball(rng, zero, 1.2 * half),
                "sublevel": lambda: frame.blob(rng, zero, 1.2 * half),
            }[self._choose("target", "box", "box", "touching", "overlapping", "intersection", *curved)]()

        wide = 10 ** rng.uniform(-3, -1)
        first = np.eye(self.n)[0]
        self.initial = {
            "box": lambda: frame.box(start - wide, start + wide),
            "point": lambda: frame.box(start, start),
            "flat": lambda: frame.box(start - wide * (1 - first), start + wide * (1 - first)),
            "union": lambda: frame.box(start - wide, start) | frame.box(0.8 * start, 0.8 * start),
            "ball": lambda: frame.ball(rng, start, wide),
        }[self._choose("initial", "box", "point", "flat", "union", *curved[:1])]()

        cliff = self._maybe("a near edge of the states", 0.3)
        low = np.append(-max(near, 0.15) if cliff else -1.0, -one[1:])
        self.states = frame.box(low, one)
        way = -near if self.roomy else self.rate * start[0] + rng.uniform(-0.05, 0.15)
        thin, lump = 10 ** rng.uniform(-6, -1.3), rng.uniform(0.05, 0.2)
        hazards = {
            "wall": lambda: frame.slab(-np.inf, -near),  # it may overlap the target
            "sliver": lambda: frame.slab(way, way + thin),
            "no width": lambda: frame.slab(way, way),
            "touching": lambda: frame.slab(-half - lump, -half),
            "face": lambda: frame.slab(low[0], low[0]),  # which saturation gives a mass
            "complement": lambda: ~frame.halves(np.append(-near, -0.9 * one[1:]), 0.97 * one, 0.1),
            "ball": lambda: frame.ball(rng, -(near + lump) * first, lump),
            "sublevel": lambda: frame.blob(rng, -(near + lump) * first, lump),
        }
        names = ["wall", "sliver", "sliver", "no width", "complement", *curved]
        names += ["touching"] * (not self.roomy) + ["face"] * 4 * (cliff and self.saturate)
        count = rng.choice([0, 1, 1, 2] if cliff or self.calm else [1, 1, 2])
        parts = [hazards[self._choose("unsafe", *names)]() for _ in range(count)]
        self.unsafe = reduce(or_, parts) if parts else None

    def _inner(self, m, x):
        z = self.frame.inner(x)
        return [(m.floor(LATTICE * t + PHASE) + (0.5 - PHASE)) / LATTICE for t in z] if self.quantised else z

    def observe(self, m, x, w):
        if not self.observes:
            return x
        return _affine(self.sensing, self.draws.inner(w), self._inner(m, x))

    def step(self, m, x, u, w, p=()):
        z, v, e = self._inner(m, x), [t / self.force for t in u], self.draws.inner(w)
        values = [*z, *v, *e]
        if self.way == "non-additive":
            e = [t * (0.8 + 0.4 * m.sin(3 * z[0])) for t in e]
        after = _affine(np.hstack([self.open, self.push, self.mixing]), [*z, *v, *e], [0.0] * self.n)
        for axis, term, size, middle in self.terms:
            after[axis] = after[axis] + size * (term(m, values) - middle)
        if self.parameters is not None:
            a, b = self.constants.inner(p)
            after[0] = after[0] + 0.08 * a * z[0] - 0.03 * b
        after = [c + s * t for t, c, s in zip(after, *(a.tolist() for a in self.frame), strict=True)]
        if self.trap is None:
            return after
        free = m.less(0.0, self.trap.gap(m, x))
        return [m.select(free, new, old) for new, old in zip(after, x, strict=True)]

    def cost(self, m, x, u):
        term, unit, least = self.price
        return unit * (least + m.abs(term(m, [*self._inner(m, x), *(t / self.force for t in u)])))

    def move(self, m, x, w, p):
        """The action, and the next state."""
        u = [m.min(m.max(t, -self.limit), self.limit) for t in self.policy(m, self.observe(m, x, w))]
        after = self.step(m, x, u, w, p)
        if self.saturate:
            sides = zip(after, *(side.tolist() for side in self.states.boxes[0]), strict=True)
            after = [m.min(m.max(t, low), high) for t, low, high in sides]
        return u, after

    @property
    def corners(self):
        """Of the states, with the unknown parameter after them, as a proof has it."""
        low, high = self.states.boxes[0]
        if (box := self.parameters) is None:
            return low, high
        unknown = box.low < box.high
        return np.append(low, box.low[unknown]), np.append(high, box.high[unknown])

    def split(self, x):
        """The state and the parameters, from a point within `corners`."""
        if (box := self.parameters) is None:
            return list(x), ()
        sides = zip(box.low.tolist(), box.high.tolist(), strict=True)
        return list(x[: self.n]), [x[-1] if low < high else 0 * x[-1] + low for low, high in sides]

    def problem(self, probability):
        limits = np.full(self.push.shape[1], self.limit)
        system = ml.System(
            for_jax(self.step),
            self.states.region,
            ml.Box(-limits, limits),
            self.noise,
            self.saturate,
            for_jax(self.observe) if self.observes else None,
            self.parameters,
        )
        shapes = {"initial": self.initial, "target": self.target, "unsafe": self.unsafe}
        fields = {name: shape.region for name, shape in shapes.items() if shape is not None}
        if self.kind != "Stability":
            fields |= {"probability": probability, "horizon": self.horizon}
        return ml.Problem(system, getattr(ml, self.kind)(**fields), self.price and for_jax(self.cost))


def _affine(matrix, x, shifts):
    rows = zip(matrix.tolist(), shifts, strict=True)
    return [sum((a * t for a, t in zip(row, x, strict=True) if a), shift) for row, shift in rows]
