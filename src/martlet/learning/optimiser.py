"""Adam as every learner uses it: safe against a wild gradient, and with the rate as an argument."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))


def start(parameters: Any) -> Any:
    """The optimiser's state. It works on one flat vector, which compiles much faster than one per layer."""
    flat = np.zeros(sum(np.size(leaf) for leaf in jax.tree.leaves(parameters)), np.float32)
    return jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), jax.eval_shape(_ADAM.init, flat))


def descend(parameters: Any, gradient: Any, state: Any, rates: Any) -> tuple[Any, Any]:
    """One step. `rates` is one number, or one for each entry of the tuple `parameters`."""
    flat, unflatten = ravel_pytree(gradient)
    direction, state = _ADAM.update(jnp.where(jnp.isfinite(flat), flat, 0.0), state)

    def move(rate: Any, part: Any, way: Any) -> Any:
        return jax.tree.map(lambda value, change: value - rate * change, part, way)

    return jax.tree.map(move, rates, parameters, unflatten(direction)), state
