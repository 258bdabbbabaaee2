"""Network certificates without training: a fit to the distance from 0, with levels read off samples."""

from typing import NamedTuple

import numpy as np

from martlet.certifying.refinement import Refinement, split_starts
from martlet.formats.tidying import tidy
from martlet.kernel.certificates import Network
from martlet.kernel.inequality import PROBABILITY, STAY, STEPS, Inequality, Row
from martlet.kernel.proof import Proof
from martlet.model.tracing import trace

from . import episodes, stacks
from .dialects import NUMPY, for_jax
from .significance import examine

BUDGET = 12_000  # pairs of a cell and a noise piece, for a row
PROBES = 12


class Written(NamedTuple):
    row: Row
    formula: stacks.Stack  # of its certificate


class Candidate:
    """Its `rows` may well be false. `steep` is one more, on which the spread of the noise tells."""

    def __init__(self, case, claim, policy, rng):
        self.case, self.claim, self.policy = case, claim, policy
        activation = str(rng.choice(["relu", "tanh", "square"]))
        case.tags.add(f"network: {activation}")
        power = 1 if activation == "relu" else 2
        shape = stacks.fitted(
            rng, activation, *case.frame, lambda z: np.linalg.norm(z, axis=0)[None] ** power
        )
        x = episodes.anywhere(case, rng, 2000)[: case.n]
        shape = shape.then(1.0, -shape(NUMPY, x).min())
        values, (failed, arrived) = shape(NUMPY, x)[0], episodes.ends(case, x)
        outer = 0.9 * float(values[failed | (case.states.gap(NUMPY, x) >= 0)].min())
        inner = 0.9 * float(values[~arrived].min()) if case.target else 0.35**power * outer

        def chance(height):
            gain = height / (outer + 0.01)
            return self._row(PROBABILITY, shape.then(gain, -gain * outer), reach=5)

        sure, self.rows, self.steep = claim.probability == 1, [], chance(rng.uniform(8, 30))
        if case.kind != "ReachAvoid":
            self.rows.append(self._row(STAY, shape, level=outer if case.kind == "Safety" and sure else inner))
        if not sure:
            self.rows.append(chance(rng.uniform(2, 12)))
        elif case.kind != "Safety":
            stage = max(rng.uniform(0.1, 0.5) * inner, 1e-3)
            self.rows.append(self._row(STEPS, shape, level=outer, stage=stage))

    def _row(self, kind, stack, **fields):
        function, n = for_jax(stack), self.case.n
        graph = trace(lambda x: function(x[:n]), "certificate", 1, x=len(self.claim.states.low))
        return Written(
            Row(kind, Network(graph if stack.activation == "square" else tidy(graph)), **fields), stack
        )

    def _inequality(self, *rows):
        return Inequality(self.claim, self.policy, *(written.row for written in rows))

    def proof(self, sensitivity):
        obligations = []
        for i in range(len(self.rows)):
            refinement = Refinement(self._inequality(*self.rows[i::-1]), sensitivity, 0.0)
            state = refinement.init()
            while len(state.open.number):
                if state.faults is not None or state.work > BUDGET:
                    return None
                state = refinement.step(state)
            obligations.append(refinement.obligation(state))
        starts = split_starts(refinement.inequality, sensitivity)[0]
        return Proof(self.claim, self.policy, tuple(obligations), starts)

    def compare(self, rng, ledger):
        self._margins(rng, ledger, self.steep)
        if self.rows[-1].row.kind != STAY:
            self._margins(rng, ledger, *self.rows[::-1])

    @np.errstate(all="ignore")
    def _margins(self, rng, ledger, written, *cores):
        """A row's margin at a point bounds E[W(x')] there, whether or not the row holds."""
        case, (row, value) = self.case, written
        x = episodes.anywhere(case, rng, PROBES)
        depths = rng.choice(np.int8([0, 0, 1, 3]), (PROBES, 1)).repeat(len(case.laws), axis=1)
        margin = self._inequality(written, *cores).bounds(x.T, x.T, depths).margin
        own = value(NUMPY, x[: case.n])[0]
        if row.kind == PROBABILITY:
            bound = (margin + 1) * np.exp(own)
        else:
            bound = margin + own.clip(0) - row.stage + 1e-12

        def draw(points):
            state, p = case.split(points)
            after = np.array(case.move(NUMPY, state, episodes.noise(case, rng, points.shape[1]), p)[1])
            (failed, arrived), later = episodes.ends(case, after), value(NUMPY, after)[0]
            for core, formula in cores:
                arrived = (arrived | (case.target is None)) & (formula(NUMPY, after)[0] < core.level)
            later = np.exp(later.clip(max=0)) if row.kind == PROBABILITY else later.clip(0)
            return {"W": np.where(failed, 1.0, np.where(arrived, 0.0, later))}

        examine(draw, x, {"W": np.where(np.isnan(bound), np.inf, bound)}, ledger, "margins")
