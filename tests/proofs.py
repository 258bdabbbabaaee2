"""Hand-built claims and certificates. Systems have one state, which is also what the policy sees."""

import io
import json
import zipfile
from dataclasses import replace

import numpy as np

from martlet.kernel.certificates import Network, Table
from martlet.kernel.claim import REACH_AVOID, STABILITY, Claim
from martlet.kernel.graph import Graph, Node
from martlet.kernel.inequality import PROBABILITY, STAY, STEPS, Row
from martlet.kernel.noise import Gaussian, Triangular, Uniform
from martlet.kernel.partition import Partition
from martlet.kernel.proof import Obligation, Proof
from martlet.kernel.regions import Ball, Box, Level
from martlet.model.builder import Builder

STATES = Box(0, 8)


class Term:
    """Wires with arithmetic."""

    def __init__(self, builder, wires):
        self.builder, self.wires = builder, wires

    def __getitem__(self, at):
        return Term(self.builder, self.wires[at])

    def __add__(self, other):
        return op("add", self, other)

    def __sub__(self, other):
        return op("sub", self, other)

    def __rsub__(self, other):
        return op("sub", other, self)

    def __mul__(self, other):
        return op("mul", self, other)

    __radd__, __rmul__ = __add__, __mul__


def _wires(value):
    return value.wires if isinstance(value, Term) else value


def op(name, *args):
    builder = next(arg.builder for arg in args if isinstance(arg, Term))
    return Term(builder, builder.apply(name, *map(_wires, args)))


def above(x, edge, then, otherwise):
    return op("select", x - edge, then, otherwise)


def graph(function, *sizes):
    builder = Builder(*sizes)
    return builder.graph(_wires(function(*(Term(builder, wires) for wires in builder.inputs))))


def policy(gain=0.0, bias=0.0):
    return Graph((1,), (Node("linear", (0,), (np.array([[float(gain)]]), np.array([float(bias)]))),))


def claim(step, *noise, observe=lambda x, w: x, **fields):
    """By default: from [1, 2], reach [6, 8] with probability 0.9, within the states [0, 8]."""
    k = sum(map(len, noise))
    defaults = {
        "kind": REACH_AVOID,
        "probability": 0.9,
        "step": graph(step, 1, 1, k),
        "observe": graph(observe, 1, k),
        "states": STATES,
        "actions": Box(-8, 8),
        "noise": noise,
        "saturate": False,
        "initial": Box(1, 2),
        "target": Box(6, 8),
        "unsafe": None,
    }
    return Claim(**defaults | fields)


def cuts(edges=()):
    """One root cut at these rising places. The cells run from left to right."""
    count = len(edges)
    return Partition(2 * np.arange(count), np.zeros(count, np.int64), np.array(edges, np.float64))


def network(function):
    return Network(graph(function, 1))


def constant(value):
    return network(lambda x: float(value))


def table(edges, values, domain=STATES):
    return Table(domain, cuts(edges), np.array(values, np.float64))


def proof(claim, *rows, edges=(6,), depth=0, policy=None, starts=()):
    """Every row on the same cells, with each noise coordinate halved `depth` times."""
    depths = np.full((len(edges) + 1, claim.noise_size), depth, np.int8)
    obligations = tuple(Obligation(row, cuts(edges), depths) for row in rows)
    return Proof(claim, policy or IDLE, obligations, cuts(starts))


IDLE = policy()


def halving():
    """x' = x + u + w with u = (7 - x) / 2: from [1, 2] it settles in [6, 8], clear of [0, 0.5]."""
    said = claim(
        lambda x, u, w: x + u + w, Uniform(-0.1, 0.1), kind=STABILITY, probability=1.0, unsafe=Box(0, 0.5)
    )
    distance = network(lambda x: op("abs", x - 7))
    rows = Row(STAY, distance, 0.55), Row(STEPS, distance, 6.25, 0.1)
    return proof(said, *rows, edges=np.arange(1, 128) / 16, policy=policy(-0.5, 3.5))


def risky():
    """x' = u + w with u = 6.5, which is unsafe with probability 1/16. It holds a table and most regions."""
    said = claim(
        lambda x, u, w: u + w[:1] + w[1:2] + w[2:],
        *(Uniform(0, 1), Triangular(0, 0), Gaussian(0, 0)),
        initial=Ball(1.5, 0.5, np.inf) & Level(graph(lambda x: x - 3, 1)),
        target=~Box(-np.inf, 6),
        unsafe=Box(7.4375, np.inf) | Ball(0, 0.25),
    )
    whole = proof(said, Row(PROBABILITY, table([3], [np.log(0.08), 0])), edges=(3,), policy=policy(0, 6.5))
    finer = replace(whole.obligations[0], depths=np.array([[8, 0, 0], [0, 0, 0]], np.int8))
    return replace(whole, obligations=(finer,))


def contents(data):
    """The members of a proof file, with proof.json parsed."""
    with zipfile.ZipFile(io.BytesIO(data)) as file:
        members = {name: file.read(name) for name in file.namelist()}
    return json.loads(members.pop("proof.json")), members


def zipped(document, members, packing=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", packing) as file:
        for name, content in {"proof.json": json.dumps(document), **members}.items():
            file.writestr(name, content)
    return buffer.getvalue()
