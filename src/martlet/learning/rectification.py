"""RAPCPO's symmetric gradient projection, on flat NumPy or JAX vectors."""

from typing import Any

DELTA = 1e-12


def rectified(reach_in: Any, cost_in: Any, reach_out: Any) -> Any:
    """Equations (21) to (23): the sum of the three, once the two from the feasible set no longer conflict.

    With d = min(<r, c>, 0), r becomes r - d c / (|c|² + δ), and c becomes c - d r / (|r|² + δ).
    """
    overlap = reach_in @ cost_in
    conflict = overlap * (overlap < 0)
    reach = reach_in - conflict / (cost_in @ cost_in + DELTA) * cost_in
    cost = cost_in - conflict / (reach_in @ reach_in + DELTA) * reach_in
    return reach_out + reach + cost
