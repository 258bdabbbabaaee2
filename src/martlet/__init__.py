"""Learn a neural controller for a noisy system, and prove that it works."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from martlet.errors import InputError as InputError
    from martlet.formats.policy_file import load_policy as load_policy
    from martlet.kernel.noise import Gaussian as Gaussian
    from martlet.kernel.noise import Triangular as Triangular
    from martlet.kernel.noise import Uniform as Uniform
    from martlet.kernel.regions import Ball as Ball
    from martlet.kernel.regions import Box as Box
    from martlet.model.policy import Policy as Policy
    from martlet.model.problem import Problem as Problem
    from martlet.model.regions import Sublevel as Sublevel
    from martlet.model.simulator import Simulator as Simulator
    from martlet.model.specifications import ReachAvoid as ReachAvoid
    from martlet.model.specifications import Safety as Safety
    from martlet.model.specifications import Stability as Stability
    from martlet.model.system import System as System
    from martlet.verbs.check import check as check
    from martlet.verbs.environment import environment as environment
    from martlet.verbs.frontier import frontier as frontier
    from martlet.verbs.reporting import redraw as redraw
    from martlet.verbs.result import Result as Result
    from martlet.verbs.simulate import simulate as simulate
    from martlet.verbs.solve import solve as solve
    from martlet.verbs.sweep import sweep as sweep
    from martlet.verbs.verify import verify as verify

# Names load on first use, so that `check` and `--help` never import JAX.
_MODULES = {
    "errors": ["InputError"],
    "formats.policy_file": ["load_policy"],
    "kernel.noise": ["Gaussian", "Triangular", "Uniform"],
    "kernel.regions": ["Ball", "Box"],
    "model.policy": ["Policy"],
    "model.problem": ["Problem"],
    "model.specifications": ["ReachAvoid", "Safety", "Stability"],
    "model.regions": ["Sublevel"],
    "model.simulator": ["Simulator"],
    "model.system": ["System"],
    "verbs.check": ["check"],
    "verbs.environment": ["environment"],
    "verbs.frontier": ["frontier"],
    "verbs.reporting": ["redraw"],
    "verbs.result": ["Result"],
    "verbs.simulate": ["simulate"],
    "verbs.solve": ["solve"],
    "verbs.sweep": ["sweep"],
    "verbs.verify": ["verify"],
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'martlet' has no attribute {name!r}. It has: {', '.join(__all__)}")
    return getattr(import_module(f"martlet.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
