"""A finite reach-avoid problem, and the Markov chain that a policy makes of it."""

import reprlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from martlet.errors import require
from martlet.finite.checks import Array, distributions, numbers, require_positive, table


@dataclass(frozen=True, eq=False, init=False)
class MDP:
    """`transitions[x, a, y]` is the probability that action a leads from state x to state y.

    `target` and `unsafe` are masks over the states; an episode ends on entering either. `cost` is paid at
    each step, and `crash_cost` once in an unsafe state, so that failing need not be the cheap way out.
    As in (1), `g` is positive off the target and is stored as -M on it.
    """

    transitions: Array
    cost: Array
    target: Array
    unsafe: Array
    g: Array
    M: float
    crash_cost: float

    def __init__(
        self,
        transitions: ArrayLike,
        *,
        target: ArrayLike,
        unsafe: ArrayLike,
        cost: ArrayLike = 1.0,
        g: ArrayLike = 1.0,
        M: float = 1.0,
        crash_cost: float = 0.0,
    ) -> None:
        moves = numbers("transitions", transitions)
        require(
            moves.ndim == 3 and moves.size and moves.shape[0] == moves.shape[2],
            f"`transitions` must have shape (states, actions, states), but has shape {moves.shape}.",
        )
        states, actions, _ = moves.shape
        good, bad = _mask("target", target, states), _mask("unsafe", unsafe, states)
        require(good.any(), "`target` is empty. Mark at least one state as True.")
        require(
            not (good & bad).any(),
            f"State {(good & bad).argmax()} is in both `target` and `unsafe`. Take it out of one.",
        )
        require_positive("M", M)
        margin = np.where(good, -M, table("g", g, (), (states,)))
        wrong = ~good & (margin <= 0)
        require(
            not wrong.any(),
            f"`g` must be positive off the target, but is {margin[wrong.argmax()]:g} "
            f"in state {wrong.argmax()}.",
        )
        arrays = {
            "transitions": distributions("transitions", moves),
            "cost": np.full((states, actions), table("cost", cost, (), (states, actions))),
            "target": good,
            "unsafe": bad,
            "g": margin,
        }
        for array in arrays.values():
            array.flags.writeable = False
        vars(self).update(arrays, M=float(M), crash_cost=float(table("crash_cost", crash_cost, ())))

    @property
    def free(self) -> Array:
        """The states in which an episode goes on."""
        return ~(self.target | self.unsafe)

    @property
    def h(self) -> Array:
        """(1): M on the unsafe set and -M elsewhere."""
        return np.where(self.unsafe, self.M, -self.M)


def _mask(name: str, value: ArrayLike, states: int) -> Array:
    table(name, value, (states,))
    mask = np.array(value)
    require(
        mask.dtype == bool,
        f"`{name}` must hold True or False for each state, but got {reprlib.repr(value)}.",
    )
    return mask


def action_probabilities(mdp: MDP, policy: ArrayLike) -> Array:
    """A policy as a (states, actions) table, given that table or one action for each state."""
    require(isinstance(mdp, MDP), f"`mdp` must be a martlet.finite.MDP, but got {reprlib.repr(mdp)}.")
    states, actions = mdp.cost.shape
    found = table("policy", policy, (states,), (states, actions))
    if found.ndim == 2:
        return distributions("policy", found)
    known = np.isin(found, range(actions))
    require(
        known.all(),
        f"`policy` picks action {found[known.argmin()]:g} in state {known.argmin()}. "
        f"Actions are whole numbers from 0 to {actions - 1}.",
    )
    return np.eye(actions)[found.astype(int)]


def chain(mdp: MDP, policy: ArrayLike) -> Array:
    """P(x, y), the sum over a of pi(a | x) P(y | x, a). Its rows are zero where the episode has ended."""
    return np.einsum("xa,xay->xy", action_probabilities(mdp, policy), mdp.transitions) * mdp.free[:, None]
