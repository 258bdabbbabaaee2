"""Backward substitution through stacks of layers, against exact arithmetic."""

import contextlib
from itertools import pairwise

import numpy as np
import oracle
import pytest
from flint import arb
from oracle import Undecided, assert_holds, element, random_form, sample

from martlet.kernel import forms, layers, rules
from martlet.kernel.graph import Graph, Node


def network(sizes, draw, units=lambda: "relu"):
    nodes = []
    for before, after in pairwise(sizes):
        nodes += [
            Node("linear", (len(nodes),), (draw((after, before)), draw(after))),
            Node(units(), (len(nodes) + 1,)),
        ]
    return Graph(sizes[:1], tuple(nodes[:-1]))


def check(rng, graph, x):
    """How many exact values met a finite bound."""
    y, finite = rules.evaluate(graph, x), 0
    oracle.assert_sizes(y)
    for at in np.ndindex(x.c.shape[1:]):
        with contextlib.suppress(Undecided):
            xi = oracle.symbols(rng, len(x.G))
            point = [sample(rng, element(x, (i, *at)), xi) for i in range(len(x.c))]
            for i, value in enumerate(oracle.exact_graph(graph, point)):
                assert_holds(e := element(y, (i, *at)), xi, value)
                finite += np.isfinite(e.r)
    return finite


def campaign(rounds, width, units=("relu",)):
    rng, finite = np.random.default_rng(0), 0
    for _ in range(rounds):
        sizes = (2, *rng.integers(1, 7, rng.integers(2, 5)).tolist(), 2)
        graph, lo = (
            network(sizes, lambda shape: rng.normal(size=shape), lambda: str(rng.choice(units))),
            rng.normal(size=(2, 2, 3)),
        )
        assert layers.stacks(graph) == {0: len(graph.nodes) - 1}
        x = forms.variables(lo, lo + width * rng.random(lo.shape), 0, 3)
        finite += check(rng, graph, x) + check(rng, graph, forms.interval(x.lo, x.hi, 3))
    return finite / (24 * rounds)


@pytest.mark.parametrize("width", [0, 1e-13, 1e-3, 0.3, 5])
@pytest.mark.parametrize("units", [("relu",), ("tanh",), ("relu", "tanh")], ids="-".join)
def test_a_stack_holds_the_exact_value(width, units):
    assert campaign(40, width, units) > 0.5


@pytest.mark.parametrize("width", [0, 1e-9, 0.01, 0.5, 3, 50])
def test_a_tanh_unit_holds_the_exact_value(width):
    rng = np.random.default_rng(3)
    lo = rng.normal(0, 2, 300) * rng.choice([1e-3, 1, 10], 300)
    with np.errstate(all="ignore"):
        slopes, middles, halves, largest = layers.UNITS["tanh"](lo, lo + width)
    assert largest == 1 and (slopes >= 0).all() and (slopes <= 1).all()
    for a, slope, middle, half in zip(lo, slopes, middles, halves, strict=True):
        for t in np.linspace(a, a + width, 9):
            assert abs(arb(t).tanh() - arb(slope) * t - middle) <= half + 2.0**-50 * slope * (abs(a) + width)


@np.errstate(all="ignore")
def test_it_holds_for_weights_and_inputs_of_any_size_and_for_undefined_ones():
    rng, finite = np.random.default_rng(1), 0
    for _ in range(300):
        graph = network(
            (2, 3, 3, 1), lambda shape: oracle.numbers(rng, shape), lambda: str(rng.choice([*layers.UNITS]))
        )
        finite += check(rng, graph, random_form(rng, (2, 2, 2), 3))
    assert finite > 200


def test_these_tests_fail_without_its_rounding_term(monkeypatch):
    monkeypatch.setattr(layers, "dot_error", lambda terms: 0.0)
    with pytest.raises(AssertionError, match=r"'(interval|form)'"):
        campaign(200, 0)


def test_an_unbounded_input_gives_a_defined_output():
    graph = network((1, 2, 2, 1), np.ones)
    with np.errstate(all="ignore"):
        y = rules.evaluate(graph, forms.interval(np.full((1, 1, 1), -np.inf), np.zeros((1, 1, 1)), 1))
    assert (y.lo.item(), y.hi.item()) == (-np.inf, np.inf)


def test_it_is_tighter_than_going_forward_and_the_same_in_any_block(monkeypatch):
    rng = np.random.default_rng(2)
    graph = network((2, 64, 64, 64, 1), lambda shape: rng.normal(0, 0.2, shape))
    lo = rng.normal(size=(2, 1, 100))
    x = forms.variables(lo, lo + 0.02, 0, 2)
    backward = rules.evaluate(graph, x)
    monkeypatch.setattr(layers, "BLOCK", 400)
    np.testing.assert_allclose(rules.evaluate(graph, x).hi, backward.hi, rtol=1e-9)
    monkeypatch.setattr(layers, "stacks", lambda graph: {})
    assert np.median(backward.r / rules.evaluate(graph, x).r) < 0.5


def test_a_layer_whose_value_is_used_elsewhere_ends_a_stack():
    nodes = network((2,) * 7, np.ones).nodes
    assert layers.stacks(Graph((2,), (*nodes, Node("add", (len(nodes), 5))))) == {0: 4, 6: 10}
    assert layers.stacks(Graph((2,), (*nodes[:5], Node("add", (5, 2))))) == {}
