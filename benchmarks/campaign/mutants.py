"""Faults to plant in the kernel, which the campaign should find. Each wraps one of its functions."""

from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

from martlet.kernel import additive, curves, forms, layers, noise, rules
from martlet.kernel.claim import Claim
from martlet.kernel.grids import Grid
from martlet.kernel.inequality import Inequality
from martlet.kernel.partition import Partition
from martlet.kernel.tabulation import COST, Sweep


class Mutant(NamedTuple):
    owner: object
    attribute: str
    change: Callable  # takes the original function, and then its arguments
    routes: tuple = ("table", "grid", "tree", "network")  # of the cases that are tried on it


def _after(change):
    return lambda original, *args: change(original(*args))


def _lighter(pieces):
    return pieces._replace(mass=rules.mul(pieces.mass, forms.constant(0.9, pieces.mass)))


def _first_cell(original, grid, axis, lo, hi):
    first, _ = original(grid, axis, lo, hi)
    return first, first


def _slivers(original, claim, x):
    outside = ~claim.states.contains(x)
    return outside if claim.unsafe is None else outside | claim.unsafe.contains(x)


def _grazing(original, claim, x):
    return original(claim, x) if claim.target is None else claim.target.may_meet(x)


def _cheaper(original, sweep, *args):
    *moves, fixed = original(sweep, *args)
    return *moves, fixed * (0.99 if sweep.table.kind == COST else 1)


def _blind(original, graph):
    slopes = original(graph)
    return slopes._replace(reached=slopes.reached & (len(graph.inputs) != 2))


def _straighter(original, x, ends, convex, concave, *span):
    return original(x, ends, convex / 2, concave / 2, *span)


def _narrower(y):
    return rules.mul(y, forms.constant(0.98, y))


def _lowest_corner(original, partition, lo, hi):
    return original(partition, lo, lo)


def _one_short(original, sweep, before, values, steps):
    return original(sweep, before, before, steps)


def _best_start(original, sweep, values):
    return min(original(sweep, values), float(values[sweep.starts[0]].min()))


ROWS, GRID = ("table", "network"), ("grid",)
MUTANTS = {
    "chords ignore half of the curvature": Mutant(curves, "chord", _straighter),
    "a stack's remainder is halved": Mutant(layers, "stack", _after(lambda y: y._replace(r=y.r / 2))),
    "only a cell wholly in `unsafe` fails": Mutant(Claim, "may_fail", _slivers),
    "touching the target counts as arriving": Mutant(Claim, "arrived", _grazing),
    "a row's noise has 10% less mass": Mutant(Inequality, "pieces", _after(_lighter), ROWS),
    "Hoeffding's term is dropped": Mutant(
        Inequality, "pieces", _after(lambda p: p._replace(proxy=0 * p.proxy)), ("network",)
    ),
    "a row's values are 10% low": Mutant(Inequality, "upper", _after(lambda values: 0.9 * values), ROWS),
    "Gaussian noise is 2% narrow": Mutant(noise.Gaussian, "scale", _after(_narrower), GRID),
    "bounded noise is 2% narrow": Mutant(noise.Bounded, "scale", _after(_narrower)),
    "a grid looks up a box's first cell alone": Mutant(Grid, "cover", _first_cell, GRID),
    "a tree looks up a box's lowest corner alone": Mutant(Partition, "finder", _lowest_corner, ("tree",)),
    "noise that the policy sees counts as additive": Mutant(additive, "_of", _blind, GRID),
    "a horizon's last step is not swept": Mutant(Sweep, "extended", _one_short, GRID),
    "each step's cost is 1% low": Mutant(Sweep, "_survey", _cheaper),
    "the bound is that of the best start": Mutant(Sweep, "bound", _best_start, GRID),
}


@contextmanager
def planted(name):
    owner, attribute, change, _ = MUTANTS[name]
    original = getattr(owner, attribute)
    with mock.patch.object(owner, attribute, lambda *args: change(original, *args)):
        yield
