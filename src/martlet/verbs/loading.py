"""What the verbs accept as a problem, a policy and a seed."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from numbers import Integral
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

from martlet.errors import InputError, require
from martlet.formats.onnx_reader import load_policy
from martlet.model.policy import Policy
from martlet.model.source import locate_error

if TYPE_CHECKING:
    from martlet.model.problem import Problem

PathLike: TypeAlias = str | os.PathLike[str]


def as_problem(source: Problem | PathLike, probability: float | None) -> Problem:
    """A Problem, the name of a built-in one, or a Python file that defines `problem`."""
    from martlet.model.problem import Problem  # here, since it loads JAX

    if isinstance(source, str) and source in import_module("martlet.problems").SUMMARIES:
        source = import_module(f"martlet.problems.{source.replace('-', '_')}").problem
    elif isinstance(source, str | os.PathLike):
        names = vars(_run_file(Path(source)))
        require(
            "problem" in names,
            f"{source} defines no `problem`. End it with `problem = ml.Problem(system, spec)`.",
        )
        source = names["problem"]
    if not isinstance(source, Problem):
        raise InputError(f"`problem` must be an ml.Problem(system, spec), but it is {source!r}.")
    return source.asking(probability)


def _run_file(path: Path) -> ModuleType:
    """Run it as `python FILE` would, except that its `__main__` block is left out."""
    try:
        code = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path} is not a built-in problem, and as a file: {error.strerror}. "
            "Give a Python file that defines `problem`, or a name from `martlet list`."
        ) from None
    module = sys.modules["martlet_problem"] = ModuleType("martlet_problem")
    module.__file__, folder = str(path), str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        require(b"\0" not in code, f"{path} is not a Python file in UTF-8. Save it as one.")
        exec(compile(code, str(path), "exec", dont_inherit=True), vars(module))
    except InputError as error:
        where = "" if f" at {path}:" in str(error) else locate_error(error)
        raise InputError(f"{error}\nThis is{where}." if where else str(error)) from None
    except SyntaxError as error:
        raise InputError(f"Fix the syntax error at {error.filename}:{error.lineno}: {error.msg}.") from None
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Fix the {type(error).__name__}{locate_error(error) or f' in {path}'}: {error}"
        ) from None
    finally:
        sys.path.remove(folder)
    return module


def as_policy(source: Policy | PathLike) -> Policy:
    if isinstance(source, Policy):
        return source
    require(
        isinstance(source, str | os.PathLike),
        f"`policy` must be the path of an ONNX file, or a result's `policy`, but got {source!r}.",
    )
    return load_policy(source)


def as_count(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"`{name}` must be a whole number, at least {least}, but got {value!r}.")
    return int(value)
