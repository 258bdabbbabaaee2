"""Slippery FrozenLake from a text map. States are the cells, row by row from the top."""

import reprlib

import numpy as np
from numpy.typing import ArrayLike

from martlet.errors import require
from martlet.finite.checks import Array
from martlet.finite.mdp import MDP

MOVES = {"L": (0, -1), "D": (1, 0), "R": (0, 1), "U": (-1, 0)}

# Pan et al. (arXiv 2605.11975) print probabilities in Figure 8, but no map or policy. These reproduce them.
PAPER_MAP = """
    SFHFFFHF
    FFHHFFFF
    HFFFHFFF
    FHFFFFHF
    FFFHFHFH
    HFFFFFFH
    HHHFFHFF
    HHHFHHFG
"""
PAPER_MOVES = """
    LLHRRLHR
    ULHHRRDL
    HRDLHRUU
    LHRUDLHR
    UDLHLHLH
    HRUDUDLH
    HHHRLHRD
    HHHLHHRG
"""


def frozen_lake(text: str = PAPER_MAP, *, g: ArrayLike = 1.0, crash_cost: float = 0.0) -> MDP:
    """S and F are ice, H is a hole and G a goal. Each step costs 1.

    Actions 0 to 3 aim left, down, right and up. The move goes as aimed or to either side of that, each with
    probability 1/3, and a move off the map stays in place.
    """
    cells = _grid(text, "SFHG")
    require((cells == "G").any(), "The map has no goal. Mark at least one cell with G.")
    states = np.arange(cells.size)
    rows, columns = np.unravel_index(states, cells.shape)
    transitions = np.zeros((cells.size, len(MOVES), cells.size))
    for move, (down, right) in enumerate(MOVES.values()):
        reached = np.ravel_multi_index((rows + down, columns + right), cells.shape, mode="clip")
        for slip in (-1, 0, 1):
            transitions[states, (move + slip) % len(MOVES), reached] += 1 / 3
    flat = cells.ravel()
    return MDP(transitions, target=flat == "G", unsafe=flat == "H", g=g, crash_cost=crash_cost)


def lake_policy(text: str = PAPER_MOVES) -> Array:
    """One action for each cell, from a map of L, D, R and U. H and G may stand where no move is made."""
    actions = {letter: action for action, letter in enumerate(MOVES)}
    return np.array([actions.get(letter, 0) for letter in _grid(text, "LDRUHG").ravel()])


def _grid(text: str, letters: str) -> Array:
    require(
        isinstance(text, str) and text.strip(),
        f"A map must be a string with one line for each row, but got {reprlib.repr(text)}.",
    )
    rows = [list("".join(line.split())) for line in text.splitlines() if line.strip()]
    for number, row in enumerate(rows):
        require(
            len(row) == len(rows[0]),
            f"Row {number} of the map has {len(row)} cells and row 0 has {len(rows[0])}. Make them equal.",
        )
        for letter in row:
            require(letter in letters, f"Row {number} of the map holds {letter!r}. Use {', '.join(letters)}.")
    return np.array(rows)
