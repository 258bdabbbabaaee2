"""Turn a user's JAX function into a graph, once. Whatever does not depend on its arguments is folded."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from martlet.errors import InputError
from martlet.kernel.archive import same
from martlet.kernel.graph import Graph
from martlet.kernel.rounding import Array
from martlet.model import lowering
from martlet.model.builder import Builder, Value, Wires
from martlet.model.lowering import Unsupported
from martlet.model.precision import float64
from martlet.model.source import locate
from martlet.model.staging import lengths, stage

MAX_NODES = 20_000
MAX_EQUATIONS = 200_000

_CALLS = ("jit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint")
_IDENTITIES = ("copy", "copy_p", "stop_gradient", "name", "device_put", "real")
_MOVES: dict[str, Callable[..., Array]] = {  # the common ones in NumPy, since JAX compiles every new shape
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "stack": lambda *xs, axis: np.stack(xs, axis),
    "slice": lambda x, start_indices, limit_indices, strides: x[
        tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))
    ],
    "broadcast_in_dim": lambda x, shape, broadcast_dimensions, **_: np.broadcast_to(
        np.moveaxis(x[(..., *[None] * (len(shape) - x.ndim))], range(x.ndim), broadcast_dimensions), shape
    ),
}
_RARER_MOVES = ("reshape", "transpose", "rev", "split", "unstack", "tile", "pad")
_UPDATES = ("scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max")
_ORIGINALS: dict[str, Callable[..., Any]] = {
    "softplus": jax.nn.softplus,
    "remainder": jnp.remainder,
    "hypot": jnp.hypot,
    "solve": jnp.linalg.solve,
    "inv": jnp.linalg.inv,
    "det": jnp.linalg.det,
    "_interp": jnp.interp,
}


class _OutOfRange(Exception):
    pass


def _bind(equation: JaxprEqn, args: Sequence[Any]) -> list[Array]:
    out = equation.primitive.bind(*args, **equation.params)
    return [np.asarray(part) for part in (out if equation.primitive.multiple_results else [out])]


def _is_jaxs(inner: Any) -> bool:
    return f" at {Path(jax.__file__).parent / '_src'}" in str(inner.jaxpr.debug_info.func_src_info)


def _is_original(name: str, inner: Any) -> bool:
    """Whether `inner` is what JAX's own function of this name stages for such arguments.

    The name alone does not say so: `vmap` and `grad` keep it, and a user's function may share it.
    """
    if name not in _ORIGINALS or not _is_jaxs(inner):
        return False
    shapes = [jax.ShapeDtypeStruct(v.shape, v.dtype, weak_type=v.weak_type) for v in inner.in_avals]
    try:
        keys = inner.jaxpr.debug_info.arg_names[3:] if name == "_interp" else ()
        count = len(shapes) - len(keys)
        staged = jax.make_jaxpr(_ORIGINALS[name])(
            *shapes[:count], **dict(zip(keys, shapes[count:], strict=True))
        )
    except (TypeError, ValueError):
        return False
    original = staged.eqns[-1].params["jaxpr"]
    return original is inner or str(original) == str(inner)


def _where(path: Sequence[JaxprEqn]) -> str:
    tracebacks: list[Any] = [equation.source_info.traceback for equation in reversed(path)]
    return locate((f.file_name, f.line_num) for trace in tracebacks if trace for f in trace.frames)


class _Tracer:
    def __init__(self, *inputs: int) -> None:
        self.builder = Builder(*inputs)
        self.path: list[JaxprEqn] = []  # the equation at work, and the calls around it
        self.log: list[tuple[list[JaxprEqn], int]] = []  # each path taken, with a hash of its constants
        self.extremes: dict[Any, tuple[str, list[Any]]] = {}  # the arguments of each `max` and `min`

    def run(self, closed: Any, args: Sequence[Value]) -> list[Any]:
        jaxpr = getattr(closed, "jaxpr", closed)
        values: dict[Any, Any] = dict(zip(jaxpr.invars, args, strict=True))
        values |= zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True)

        def read(var: Any) -> Any:
            value = var.val if isinstance(var, Literal) else values[var]
            if jax.dtypes.issubdtype(var.aval.dtype, jax.dtypes.prng_key):
                raise Unsupported("`jax.random` (take all randomness from w)")
            return value if isinstance(value, Wires) else np.asarray(value).astype(var.aval.dtype)

        needed, live = {var for var in jaxpr.outvars if not isinstance(var, Literal)}, []
        for equation in reversed(jaxpr.eqns):
            if equation.effects or needed.intersection(equation.outvars):
                needed.update(var for var in equation.invars if not isinstance(var, Literal))
                live.append(equation)
        for equation in reversed(live):
            self.path.append(equation)
            if len(self.builder) > MAX_NODES or len(self.log) > MAX_EQUATIONS:
                raise Unsupported(f"more than {MAX_NODES:,} operations, once its loops are unrolled,")
            given = [read(var) for var in equation.invars]
            constants = tuple(value.tobytes() for value in given if not isinstance(value, Wires))
            self.log.append((self.path.copy(), hash(constants)))
            values |= zip(equation.outvars, self.equation(equation, given), strict=True)
            self.path.pop()
        return [read(var) for var in jaxpr.outvars]

    def equation(self, equation: JaxprEqn, args: list[Any]) -> Sequence[Any]:
        b, name, params = self.builder, equation.primitive.name, equation.params
        fixed = not any(isinstance(arg, Wires) for arg in args)
        if name.startswith("debug_"):
            return []
        if name.startswith(("random_", "threefry", "rng_")):
            raise Unsupported("`jax.random` (take all randomness from w)")
        if name in _CALLS:
            inner = params.get("jaxpr") or params["call_jaxpr"]
            known = None if fixed or name != "jit" else self.library(params["name"], inner, args)
            return self.run(inner, args) if known is None else [known]
        if name in ("scan", "while", "cond"):
            return getattr(self, f"_{name}")(args, **params)
        if name in _MOVES:
            move = _MOVES[name]
            return [move(*args, **params) if fixed else b.move(lambda *ids: move(*ids, **params), *args)]
        if name in ("dynamic_slice", "dynamic_update_slice", "gather", *_UPDATES):
            return [self.indexed(equation, args, fixed)]
        if fixed and not equation.effects and "callback" not in name:
            return _bind(equation, args)
        if name in _RARER_MOVES:
            return [b.value(ids) for ids in _bind(equation, [b.ids(arg) for arg in args])]
        if name in _IDENTITIES:
            return args
        return [self.arithmetic(equation, args)]

    def arithmetic(self, equation: JaxprEqn, args: list[Any]) -> Value:
        b, name = self.builder, equation.primitive.name
        if name == "argmax" and equation.invars[0].aval.dtype == bool:  # type: ignore[attr-defined]
            return lowering.first_true(b, args[0], *equation.params["axes"])
        if name not in lowering.ARITHMETIC and name != "convert_element_type":
            raise Unsupported(f"`{name}`")
        before, after = (np.dtype(var.aval.dtype) for var in (equation.invars[0], equation.outvars[0]))  # type: ignore[attr-defined]
        if after.kind in "cu" or (after.kind == "i" and after.itemsize < 4):
            raise Unsupported(f"numbers of the type {after}")
        if name in ("and", "or", "xor", "not", "reduce_and", "reduce_or") and after.kind != "b":
            raise Unsupported(f"the bitwise `{name}` of integers")
        if name == "convert_element_type":
            if after.kind == "b":
                return lowering.ARITHMETIC["ne"](b, args[0], 0.0)
            return lowering.truncate(b, args[0]) if after.kind == "i" and before.kind not in "ib" else args[0]
        if name == "eq" and self.key(args[1]) in self.extremes:
            # The gradient of max(x, y) tests x == max(x, y). Bounds never decide that, but do decide x >= y.
            op, pair = self.extremes[self.key(args[1])]
            for own, other in (pair, pair[::-1]):
                if self.key(own) == self.key(args[0]):
                    return lowering.ARITHMETIC["ge" if op == "max" else "le"](b, own, other)
        value = lowering.ARITHMETIC[name](b, *args, **equation.params)
        if name in ("max", "min"):
            self.extremes[self.key(value)] = name, args
        if after.kind == "b" and name in ("add", "dot_general"):  # a sum of truth values is their `or`
            return b.apply("min", value, 1.0)
        return lowering.truncate(b, value) if name == "div" and after.kind == "i" else value

    def key(self, value: Value) -> tuple[tuple[int, ...], bytes]:
        ids = self.builder.ids(value)
        return ids.shape, ids.tobytes()

    def library(self, name: str, inner: Any, args: list[Any]) -> Value | None:
        """One of JAX's own functions as a whole, or None."""
        if not _is_original(name, inner):
            if name == "_interp" and _is_jaxs(inner):
                raise Unsupported("`interp` that extrapolates, or under `vmap` or `grad`")
            return None
        if name == "_interp":
            return self.interpolate(dict(zip(inner.jaxpr.debug_info.arg_names, args, strict=True)))
        return lowering.LIBRARY[name](self.builder, *args)

    def interpolate(self, named: dict[str, Any]) -> Value:
        b, x, xp = self.builder, named["x"], named["xp"]
        if isinstance(xp, Wires) or "period" in named or len(xp) < 2 or not (np.diff(xp * 1.0) > 1e-13).all():
            raise Unsupported("`interp` with a period, or on a table that is not fixed and strictly rising")
        y = lowering.interpolate(b, x, xp, named["fp"])
        for side, test in (("left", (x, xp[0])), ("right", (xp[-1], x))):
            if side in named:
                y = b.apply("select", b.apply("less", *test), named[side], y)
        return y

    def indexed(self, equation: JaxprEqn, args: list[Any], fixed: bool) -> Value:
        """Reads and writes at fixed indices. JAX would quietly clamp or drop one that is out of range."""
        b, name, params = self.builder, equation.primitive.name, equation.params
        if name in _UPDATES:
            operand, indices, written = args[0], args[1:2], args[2]
        else:
            first = 2 if name == "dynamic_update_slice" else 1
            operand, indices, written = args[0], args[first:], args[first - 1]
        if any(isinstance(index, Wires) for index in indices):
            raise Unsupported("an index that depends on its arguments (for a table, use jnp.interp)")
        if name.startswith("dynamic"):
            window = params.get("slice_sizes", written.shape)
            if not all(0 <= i <= n - size for i, n, size in zip(indices, operand.shape, window, strict=True)):
                raise _OutOfRange
        else:  # which element of the operand each element read or written is, or -1
            places = np.arange(np.prod(operand.shape, dtype=int)).reshape(operand.shape)
            how = params if name == "gather" else _as_gather(params["dimension_numbers"], operand, written)
            numbers, sizes = how["dimension_numbers"], how["slice_sizes"]
            places = np.asarray(
                jax.lax.gather(places, indices[0], numbers, sizes, mode="fill", fill_value=-1)
            )
            if (places < 0).any():
                raise _OutOfRange
        if fixed:
            return _bind(equation, args)[0]
        if name.startswith("dynamic"):
            return b.value(_bind(equation, [*map(b.ids, args[:first]), *indices])[0])
        ids = b.ids(operand).flatten()
        if name == "gather":
            return b.value(ids[places])
        update = params["update_jaxpr"]  # of the old element and the new one; None to overwrite
        if update is None and len(np.unique(places)) < places.size:
            raise Unsupported("`.at[...].set` with an index that repeats")
        for place, new in zip(places.ravel(), b.ids(written).ravel(), strict=True):
            if update is not None:
                pair = [b.value(np.asarray(i)) for i in (ids[place], new)]
                new = b.ids(self.run(ClosedJaxpr(update, params["update_consts"]), pair)[0])
            ids[place] = new
        return b.value(ids.reshape(operand.shape))

    def _scan(self, args: list[Any], *, jaxpr: Any, length: int, reverse: bool, **params: Any) -> list[Any]:
        if "ft_in" in params:  # newer JAX
            first, carried, _ = map(len, params["ft_in"].unpack())
        else:
            first, carried = params["num_consts"], params["num_carry"]
        last = first + carried
        carry, rows = args[first:last], []
        for i in range(length)[:: -1 if reverse else 1]:
            out = self.run(jaxpr, [*args[:first], *carry, *(xs[i] for xs in args[last:])])
            carry = out[: len(carry)]
            rows.append(out[len(carry) :])
        columns = zip(*rows[:: -1 if reverse else 1], strict=True)
        stacked = [self.builder.move(lambda *ids: np.stack(ids), *column) for column in columns]
        return carry + (stacked or [np.zeros((0, *aval.shape)) for aval in jaxpr.out_avals[len(carry) :]])

    def _while(self, args: list[Any], *, cond_nconsts: int, body_nconsts: int, **params: Any) -> list[Any]:
        first, last = cond_nconsts, cond_nconsts + body_nconsts
        carry = args[last:]
        while not isinstance(again := self.run(params["cond_jaxpr"], args[:first] + carry)[0], Wires):
            if not again:
                return carry
            carry = self.run(params["body_jaxpr"], args[first:last] + carry)
        raise Unsupported("a `while` loop whose length depends on its arguments")

    def _cond(self, args: list[Any], *, branches: Any, **_: Any) -> list[Any]:
        which, *operands = args
        if not isinstance(which, Wires):
            return self.run(branches[int(which)], operands)
        results = zip(*(self.run(branch, operands) for branch in branches), strict=True)
        return [lowering.ARITHMETIC["select_n"](self.builder, which, *cases) for cases in results]


def _as_gather(numbers: Any, operand: Any, written: Any) -> dict[str, Any]:
    """The gather that reads the elements which a scatter writes."""
    dropped = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    window = iter(numbers.update_window_dims)
    return {
        "slice_sizes": [
            1 if i in dropped else written.shape[next(window)] for i in range(len(operand.shape))
        ],
        "dimension_numbers": jax.lax.GatherDimensionNumbers(*numbers),
    }


def _trace_once(
    function: Callable[..., Any], name: str, size: int | None, arguments: dict[str, int]
) -> tuple[Graph, _Tracer]:
    jaxpr, tracer = stage(function, name, size, **arguments), _Tracer(*arguments.values())
    try:
        return tracer.builder.graph(tracer.run(jaxpr, tracer.builder.inputs)[0]), tracer
    except (Unsupported, _OutOfRange) as error:
        where = _where(tracer.path)
        if isinstance(error, _OutOfRange):
            raise InputError(
                f"`{name}` uses an index that is out of range{where}. Here {lengths(arguments)}; "
                "these follow from the System's states, actions and noise."
            ) from None
        calls = [equation.params for equation in tracer.path if equation.primitive.name == "jit"]
        names = [call["name"].lstrip("_") for call in calls if _is_jaxs(call["jaxpr"])]
        inside = f" (inside `{names[0]}`)" if names else ""
        raise InputError(
            f"`{name}` uses {error}{inside}{where}, which Martlet cannot bound. "
            "Rewrite it with the operations listed in docs/problems.md."
        ) from None


def trace(function: Callable[..., Any], name: str, size: int | None, **arguments: int) -> Graph:
    """The graph of `function`, which takes vectors of these lengths and returns `size` numbers."""
    with float64():
        graph, first = _trace_once(function, name, size, arguments)
    with float64():  # afresh, so that a function under jax.jit runs again too
        again, second = _trace_once(function, name, size, arguments)
    if same(graph, again):
        return graph
    where = next(
        (_where(path) for (path, a), (_, b) in zip(first.log, second.log, strict=False) if a != b), ""
    )
    raise InputError(
        f"`{name}` gives different results for the same arguments{where}, so it draws random numbers, as "
        "np.random does, or keeps state. Take all randomness from w, and describe it in the System's `noise`."
    )
