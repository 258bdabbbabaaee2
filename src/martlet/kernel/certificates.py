"""The functions that certificates are made of, behind one interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from martlet.kernel import rules
from martlet.kernel.forms import Form
from martlet.kernel.graph import Graph


class Certificate(ABC):
    """A real function of the state."""

    @abstractmethod
    def fits(self, states: int) -> bool:
        """Whether it maps this many coordinates to one number."""

    @abstractmethod
    def __call__(self, x: Form) -> Form:
        """Enclose its value."""


@dataclass(frozen=True, eq=False)
class Network(Certificate):
    graph: Graph

    def fits(self, states: int) -> bool:
        return (self.graph.inputs, self.graph.size) == ((states,), 1)

    def __call__(self, x: Form) -> Form:
        return rules.evaluate(self.graph, x)
