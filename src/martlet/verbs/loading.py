"""What the verbs accept as a problem, a policy and a seed."""

from __future__ import annotations

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from importlib import import_module
from numbers import Integral
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

from martlet.errors import InputError, require
from martlet.formats.policy_file import load_policy, with_options
from martlet.formats.tidying import tidy
from martlet.kernel.regions import Box
from martlet.model.policy import Policy
from martlet.model.source import locate

if TYPE_CHECKING:
    from martlet.model.problem import Problem

PathLike: TypeAlias = str | os.PathLike[str]
PolicyLike: TypeAlias = Policy | PathLike | Callable[[Any], Any]

MAX = "max"
CERTIFICATES = "auto", "neural", "table"

_siblings: list[str] = []  # the modules that the last problem file imported from beside itself


def as_problem(
    source: Problem | PathLike, probability: float | str | None, provable: bool = False
) -> Problem:
    """A Problem, the name of a built-in one, or a Python file that defines `problem`.

    A verb that proves takes the probability MAX too. The problem then asks for a high one, to learn by.
    """
    from martlet.model.parameters import lifted  # here, since they load JAX
    from martlet.model.problem import Problem
    from martlet.model.specifications import Stability
    from martlet.model.system import System

    if isinstance(source, str) and source in import_module("martlet.problems").SUMMARIES:
        source = import_module(f"martlet.problems.{source.replace('-', '_')}").problem
    elif isinstance(source, str | os.PathLike):
        names = vars(_run_file(Path(source)))
        require(
            "problem" in names,
            f"{source} defines no `problem`. End it with `problem = ml.Problem(system, spec)`, outside any "
            "function or `__main__` block.",
        )
        source = names["problem"]
    if not isinstance(source, Problem):
        raise InputError(f"`problem` must be an ml.Problem(system, spec), but it is {source!r}.")
    if isinstance(probability, str):
        require(
            probability == MAX, f"`probability` must be a number in (0, 1] or max, but got {probability!r}."
        )
        require(
            provable and isinstance(source.system, System),
            "`--probability max` is for `solve` and `verify` with equations. Give a number, such as 0.99.",
        )
        probability = None if isinstance(source.spec, Stability) else 0.999999
    return lifted(replace(source.asking(probability)))  # a copy, to be traced as its functions are now


def _run_file(path: Path) -> ModuleType:
    """Run it as `python FILE` would, except that its `__main__` block is left out."""
    try:
        code = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path} is not a built-in problem, and as a file: {error.strerror}. "
            "Give a Python file that defines `problem`, or a name from `martlet list`."
        ) from None
    require(b"\0" not in code, f"{path} is not a Python file in UTF-8. Save it as one.")
    module = sys.modules["martlet_problem"] = ModuleType("martlet_problem")
    module.__file__ = str(path.absolute())
    try:
        with _as_script(path):
            exec(compile(code, str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(_explain(error, path)) from None
    return module


@contextmanager
def _as_script(path: Path) -> Iterator[None]:
    """The file sees its own folder and no arguments, and it leaves the working folder as it was.

    Its siblings are imported afresh: an earlier problem's may have the same names and other constants.
    """
    while _siblings:
        sys.modules.pop(_siblings.pop(), None)
    folder, known, arguments = path.resolve().parent, set(sys.modules), sys.argv
    sys.path.insert(0, str(folder))
    sys.argv = [str(path)]
    try:
        with chdir(os.curdir):
            yield
    finally:
        sys.path.remove(str(folder))
        sys.argv = arguments
        for name in set(sys.modules) - known:
            file, home = Path(getattr(sys.modules[name], "__file__", None) or ""), folder / name.split(".")[0]
            if file == home.with_suffix(".py") or file.is_relative_to(home):
                _siblings.append(name)


def _explain(error: BaseException, path: Path) -> str:
    frames = reversed(traceback.extract_tb(error.__traceback__))
    # A dataclass's own __init__ has the file name "<string>".
    where = locate((frame.filename, frame.lineno) for frame in frames if frame.filename != "<string>")
    if isinstance(error, InputError):
        return str(error) if f" at {path}:" in str(error) or not where else f"{error}\nThis is{where}."
    if isinstance(error, SyntaxError):
        return f"Fix the syntax error at {error.filename}:{error.lineno}: {error.msg}."
    if isinstance(error, SystemExit):
        return f'{path} exits{where}. Move that under `if __name__ == "__main__":`.'
    message, martlet = (
        f"Fix the {type(error).__name__}{where or f' in {path}'}: {error}",
        import_module("martlet"),
    )
    if isinstance(error, TypeError) and (name := str(error).split(".__init__()")[0]) in martlet.__all__:
        given = inspect.signature(getattr(martlet, name)).parameters.values()
        call = ", ".join(
            p.name + "=..." * (p.kind is p.KEYWORD_ONLY or p.default is not p.empty) for p in given
        )
        return f"{message}. Write ml.{name}({call})."
    return message


def time_limit(problem: Problem) -> float:
    from martlet.model.simulator import Simulator

    return 1800 if isinstance(problem.system, Simulator) else 600


def as_policy(
    source: PolicyLike,
    observations: int,
    actions: Box,
    *,
    normalize: PathLike | None = None,
    rescale_actions: bool | None = None,
) -> Policy:
    """A Policy, a file or a JAX function of one observation, fitted to a problem of these sizes."""
    if isinstance(source, str | os.PathLike):
        policy = load_policy(source, normalize=normalize, rescale_actions=rescale_actions)
    else:
        policy = source if isinstance(source, Policy) else _traced(source, observations, len(actions.low))
        policy = with_options(policy, normalize, rescale_actions)
    require(
        policy.single, "The policy's weights are not float32 numbers. Round them, or pass a JAX function."
    )
    return policy.fitted(observations, actions)


def _traced(function: Callable[[Any], Any], observations: int, actions: int) -> Policy:
    require(
        callable(function),
        "A policy is the path of an ONNX file or a Stable-Baselines3 zip, a result's `policy`, or a JAX "
        f"function of one observation, but got {function!r}.",
    )
    from martlet.model.tracing import trace  # here, since it loads JAX

    graph = trace(function, "policy", actions, x=observations)
    try:
        return Policy(tidy(graph))
    except InputError as error:
        raise InputError(f"Cannot use this function as a policy: {error}.") from None


def as_count(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"`{name}` must be a whole number, at least {least}, but got {value!r}.")
    return int(value)


def as_certificate(kind: str) -> str:
    require(
        kind in CERTIFICATES, f"`certificate` must be one of {', '.join(CERTIFICATES)}, but got {kind!r}."
    )
    return kind
