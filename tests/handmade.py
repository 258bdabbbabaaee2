"""A problem file and policies that are simple enough to work out by hand."""

import numpy as np

import martlet as ml
from martlet.model.builder import Builder

PROBLEM = """\
import math

import jax
import jax.numpy as jnp
import numpy as np

import martlet as ml


def step(x, u, w):
    return jnp.array([x[0] + 0.1 * u[0] + w[0]])


system = ml.System(step, ml.Box([-2], [2]), ml.Box([-1], [1]), noise=ml.Uniform([-0.01], [0.01]))
spec = ml.ReachAvoid(
    initial=ml.Box([0.9], [1.1]), target=ml.Ball([0], 0.3), unsafe=ml.Box([1.5], [2]), probability=0.9
)
problem = ml.Problem(system, spec, cost=lambda x, u: u[0] ** 2)
"""


def edited(changes):
    """PROBLEM, with each key replaced by its value."""
    text = PROBLEM
    for old, new in changes.items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


def constant_policy(action, observations=1):
    b = Builder(observations)
    return ml.Policy(b.graph(b.linear(np.zeros((1, observations)), b.inputs[0], action)))
