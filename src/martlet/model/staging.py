"""Run a user's function on JAX's abstract values, and explain the ways in which that goes wrong."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr

from martlet.errors import InputError, require
from martlet.model.source import locate_error

_INDICES = "jax_check_static_indices"
_ADVICE: dict[type[Exception], str] = {
    jax.errors.TracerBoolConversionError: "uses a Python `if`, `while`, `and`, `or`, `min` or `max` on its "
    "arguments{where}. Write jnp.where(test, a, b), &, |, jnp.minimum or jnp.maximum instead.",
    jax.errors.TracerArrayConversionError: "passes its arguments to NumPy{where}. "
    "Use jax.numpy instead: jnp.sin for np.sin, jnp.array for np.array.",
    jax.errors.NonConcreteBooleanIndexError: "indexes with a mask{where}. Write jnp.where(mask, a, b).",
    jax.errors.TracerIntegerConversionError: "uses one of its arguments as a Python integer{where}. "
    "Loops and indices must be fixed; for a table, use jnp.interp.",
    jax.errors.ConcretizationTypeError: "turns one of its arguments into a Python number, as float() and the "
    "math module do{where}. Use jax.numpy instead: jnp.sin for math.sin.",
}


def as_vector(value: Any) -> jax.Array:
    """What a user's function returned (an array, a list or one number), as an array of floats."""
    return jnp.atleast_1d(jnp.asarray(value, dtype=float))


def stage(function: Callable[..., Any], name: str, size: int | None, **arguments: int) -> ClosedJaxpr:
    """The jaxpr of `function` for vectors of these lengths. It must return `size` numbers."""
    signature = f"`{name}({', '.join(arguments)})`"
    require(callable(function), f"{signature} must be a function, but got {function!r}.")

    def fresh(*args: jax.Array) -> jax.Array:  # a new function each time, so that JAX reuses no old trace
        value = function(*args)
        require(value is not None, f"{signature} returned None. End it with `return jnp.array([...])`.")
        kind = jnp.asarray(value).dtype.kind
        require(kind != "c", f"{signature} must return real numbers, but returned complex ones.")
        require(
            kind != "b" or name != "g",
            "Sublevel's g(x) must return a number that is at most 0 inside the region, not True or False. "
            "For x[0] >= 1, return 1 - x[0].",
        )
        return as_vector(value)

    try:
        jaxpr = jax.make_jaxpr(fresh)(*(np.zeros(length) for length in arguments.values()))
    except InputError:
        raise
    except Exception as error:
        where, cause = locate_error(error), error.__cause__ or error
        for kind, advice in _ADVICE.items():
            if isinstance(error, kind) or isinstance(cause, kind):
                raise InputError(f"{signature} {advice.format(where=where)}") from None
        first = next(iter(str(error).splitlines()), "")
        raise InputError(
            f"{signature} raised {type(error).__name__}{where}: {first}\n"
            f"It is called with flat JAX arrays: {lengths(arguments)}."
        ) from None
    shape = jaxpr.out_avals[0].shape
    wanted = (
        "a flat array" if size is None else "one number" if size == 1 else f"a flat array of {size} numbers"
    )
    require(
        len(shape) == 1 and shape[0] > 0 and size in (None, shape[0]),
        f"{signature} must return {wanted}, but returned the shape {shape}. Its arguments are arrays "
        f"({lengths(arguments)}), so write {list(arguments)[-1]}[0] for a single number.",
    )
    return jaxpr


@contextmanager
def _checked_indices() -> Iterator[None]:
    before = jax.config.values[_INDICES]
    jax.config.update(_INDICES, True)
    try:
        yield
    finally:
        jax.config.update(_INDICES, before)


def require_pure(
    function: Callable[..., Any], name: str, size: int | None, fix: str, **arguments: int
) -> None:
    """For a function that is compiled and never traced. Compiling would freeze one draw of np.random for
    every episode, and would clamp an index that is out of range."""

    def program() -> tuple[str, list[bytes]]:
        with _checked_indices():
            jaxpr = stage(function, name, size, **arguments)
        constants = [c for c in jaxpr.consts if not jax.dtypes.issubdtype(c.dtype, jax.dtypes.prng_key)]
        return re.sub(r"0x\w+", "", str(jaxpr)), [np.asarray(c).tobytes() for c in constants]

    require(
        program() == program(),
        f"`{name}` gives different results for the same arguments, so it draws random numbers, as "
        f"np.random does, or keeps state. {fix}",
    )


def lengths(arguments: dict[str, int]) -> str:
    return ", ".join(f"{name} has length {length}" for name, length in arguments.items())
