import re

import numpy as np
import pytest

from martlet import finite
from martlet.errors import InputError

GOOD = {"transitions": np.full((3, 2, 3), 1 / 3), "target": [False, True, False], "unsafe": [False] * 3}
MDP = finite.MDP(**GOOD)


def refused(message):
    return pytest.raises(InputError, match=re.escape(message))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": np.eye(3)}, "shape (states, actions, states), but has shape (3, 3)"),
        ({"transitions": [[1], [1, 2]]}, "`transitions` must be a rectangular array of numbers"),
        ({"transitions": np.full((3, 2, 3), 0.3)}, "`transitions[0, 0]` adds up to 0.9"),
        ({"transitions": np.tile([2, -1, 0], (3, 2, 1))}, "must not be negative"),
        ({"target": [1]}, "`target` must have shape (3,)"),
        ({"target": [0, 1, 2]}, "`target` must hold True or False for each state"),
        ({"target": [False] * 3}, "`target` is empty"),
        ({"unsafe": [False, True, True]}, "State 1 is in both"),
        ({"cost": [1, 2]}, "`cost` must be one number or have shape (3, 2)"),
        ({"cost": np.nan}, "`cost` must be finite"),
        ({"g": [1, -1, 0]}, "`g` must be positive off the target, but is 0 in state 2"),
        ({"M": 0}, "`M` must be a positive number"),
        ({"crash_cost": [1, 2]}, "`crash_cost` must be one number"),
    ],
)
def test_a_bad_mdp(change, message):
    with refused(message):
        finite.MDP(**GOOD | change)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((MDP, [0, 0], 0.9), "`policy` must have shape (3,) or have shape (3, 2)"),
        ((MDP, [0, 0, -1], 0.9), "picks action -1 in state 2"),
        ((MDP, np.ones((3, 2)), 0.9), "`policy[0]` adds up to 2"),
        ((MDP, [0, 0, 0], 1), "`gamma` must lie strictly between 0 and 1"),
        (("SFG", [0, 0, 0], 0.9), "`mdp` must be a martlet.finite.MDP"),
    ],
)
def test_a_bad_evaluation(arguments, message):
    with refused(message):
        finite.clamped_value(*arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"p": 90}, "`p` must be a probability"),
        ({"operator": "9"}, "one of 'clamped', 'sampled', 'fixed-gamma'"),
        ({"episodes": 1e3}, "`episodes` must be a whole number"),
        ({"horizon": 0}, "`horizon` must be a whole number, at least 1"),
        ({"seed": None}, "`seed` must be a whole number"),
        ({"actor_rate": -1}, "`actor_rate` must be a positive number"),
        ({"start": 3}, "`start` must be a state from 0 to 2"),
        ({"start": 1}, "`start` includes state 1, where an episode is over"),
        ({"start": [1, 0, 1]}, "`start` adds up to 2"),
        ({"mdp": finite.frozen_lake("HG")}, "nothing to learn"),
    ],
)
def test_bad_training_options(change, message):
    with refused(message):
        finite.actor_critic(**{"mdp": MDP, "p": 0.5} | change)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (["SF", "FG"], "A map must be a string"),
        ("SF\nFFG", "Row 1 of the map has 3 cells and row 0 has 2"),
        ("SX\nFG", "Row 0 of the map holds 'X'. Use S, F, H, G"),
        ("SF\nFH", "The map has no goal"),
    ],
)
def test_a_bad_map(text, message):
    with refused(message):
        finite.frozen_lake(text)


def test_an_mdp_cannot_be_changed_after_its_checks():
    with pytest.raises(ValueError, match="read-only"):
        MDP.transitions[0] = 0
    with pytest.raises(AttributeError):
        MDP.M = -1
