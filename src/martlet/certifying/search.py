"""The whole search: get a policy, try the kinds of certificate on it, and start again if none works."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from martlet.certifying.attempt import Attempt
from martlet.certifying.losses import SHARP, SMOOTH
from martlet.certifying.neural import Certifying, NeuralProver
from martlet.certifying.tables.prover import TableProver, Tabling
from martlet.certifying.tabulating.prover import Tabulating, Tabulator, suits_grid
from martlet.certifying.terrain import Terrain
from martlet.driver import Status
from martlet.kernel.claim import REACH_AVOID, SAFETY, Claim
from martlet.kernel.inequality import PROBABILITY
from martlet.kernel.limits import TooLarge
from martlet.kernel.proof import Finding, Proof, verify
from martlet.kernel.rounding import Array
from martlet.learning.through_dynamics import Learning, ThroughDynamics
from martlet.learning.trials import Trial
from martlet.model.policy import Policy

HEAD_START = 150_000  # of work, for a table, which needs no compiling. After it, a table gets a third
TABLE_BUDGETS = (300_000, 1_000_000, 3_000_000)  # of work, by attempt
ONLY_TABLE = 6_000_000  # for a policy that cannot change
GRID_BUDGET, THOROUGH_BUDGET = 5_000_000, 20_000_000


@dataclass(frozen=True)
class Searching:
    learning: Learning
    best: Trial  # of the policy with the proof, or else of the one with the most successes
    offered: bool = False  # whether the search is about this one policy alone
    neural: Certifying | None = None
    table: Tabling | None = None
    tabulating: Tabulating | None = None
    trained: int = 0  # how many policies have had a neural certificate
    tabled: int = 0  # and a table
    stuck: tuple[str, Array] | None = None
    outgrown: str | None = None  # a limit that a certificate met
    suspects: Array | None = None  # the starts with the highest bounds
    proof: Proof | None = None  # with the best bound so far
    finding: Finding = field(default_factory=Finding)

    @property
    def proved(self) -> bool:
        return self.finding.verdict == "proved"


class Search:
    """It ends after so many `attempts` at a policy, if they are limited."""

    def __init__(
        self,
        learner: ThroughDynamics,
        claim: Claim,
        certificate: str = "auto",
        attempts: int | None = None,
        thorough: bool = False,
    ) -> None:
        self.scene, self.claim, self._certificate = learner.scene, claim, certificate
        self.learner, self._table, self._attempts = learner, TableProver(claim), attempts or learner.attempts
        self._tabulator = Tabulator(claim, PROBABILITY, thorough)
        self._grid_budget = THOROUGH_BUDGET if thorough or learner.frozen else GRID_BUDGET
        self._head_start = HEAD_START if learner.frozen else HEAD_START / 3  # joint training helps a network
        self._of_style = cache(lambda style: NeuralProver(learner, claim, style))

    def _neural(self, state: Searching) -> NeuralProver:
        return self._of_style(SHARP if state.trained % 3 != 1 else SMOOTH)

    def init(self) -> Searching:
        learning = self.learner.init()
        return Searching(learning, learning.best)

    def offered(self, state: Searching, trial: Trial) -> Searching:
        """Turn to a policy that was learned in another way, and to no other."""
        learning = replace(state.learning, best=trial, finished=True)
        return self._begin(replace(self._leading(state, trial), learning=learning, offered=True, trained=0))

    def learning_from(self, state: Searching) -> Searching:
        """Start learning, with the best bound so far to fall back on."""
        return replace(state, learning=self.learner.init(), offered=False, trained=0, tabled=0)

    def rest(self, state: Searching) -> Searching:
        """Stop the provers, and take what one that was cut short has found."""
        if (going := state.tabulating) is not None:
            state = self._weigh(state, replace(going, proof=self._tabulator.proof(going)))
        return self._idle(state)

    @staticmethod
    def _idle(state: Searching) -> Searching:
        return replace(state, neural=None, table=None, tabulating=None)

    def done(self, state: Searching) -> bool:
        if state.proved:
            return state.tabulating is None  # which goes on while its bound tightens
        if self._turn(state) is not None or not state.learning.finished:
            return False
        return state.offered or state.learning.attempt + 1 == self._attempts

    def policy(self, state: Searching) -> Policy:
        """The policy with the best bound, or else with the most successes."""
        return (
            self.learner.policy(state.best.parameters) if state.proof is None else Policy(state.proof.policy)
        )

    def laborious(self, state: Searching) -> bool:
        """Whether a table's head start has gone by without a proof."""
        table = state.tabulating or state.table
        return not state.proved and (table is None or table.work > self._head_start)

    def delayed(self, state: Searching) -> bool:
        """Whether the first policy has failed, or is about to need a network for its certificate."""
        return state.learning.attempt > 0 or isinstance(self._turn(state), Certifying)

    def _turn(self, state: Searching) -> Attempt | None:
        neural, table, tabulating = state.neural, state.table, state.tabulating
        if tabulating is not None:
            others = sum(attempt.work for attempt in (neural, table) if attempt is not None)
            lead = 6 * HEAD_START + 2 * others if tabulating.bound < 0.2 else HEAD_START + others / 4
            if state.proved or (neural or table) is None or tabulating.work <= lead:
                return tabulating
        if neural is None or table is None:
            return neural or table
        return table if table.work <= self._head_start + neural.work / 2 else neural

    def status(self, state: Searching) -> Status:
        match self._turn(state):
            case Certifying() as neural:
                status = self._neural(state).status(neural)
            case Tabling() as table:
                status = self._table.status(table)
            case Tabulating() as tabulating:
                status = self._tabulator.status(tabulating)
            case _:
                status = self.learner.status(state.learning)
        return replace(status, best_bound=state.finding.failure_bound)

    def step(self, state: Searching) -> Searching:
        """A certificate that outgrows the kernel's limits is given up."""
        try:
            return self._step(state)
        except TooLarge as error:
            turn = self._turn(state)
            if turn is None:
                raise
            going: dict[str, Any] = {
                n: None for n in ("neural", "table", "tabulating") if getattr(state, n) is turn
            }
            return replace(state, **going, outgrown=str(error))

    def _step(self, state: Searching) -> Searching:
        match self._turn(state):
            case Certifying() as neural:
                neural = self._neural(state).step(neural)
                return self._weigh(replace(state, neural=None if neural.finished else neural), neural)
            case Tabling() as table:
                table = self._table.step(table)
                return self._weigh(replace(state, table=None if table.finished else table), table)
            case Tabulating() as going:
                going = self._tabulator.step(going)
                state = self._weigh(replace(state, tabulating=None if going.finished else going), going)
                return self._idle(state) if going.hopeless else state
        if self.learner.done(state.learning):
            return replace(state, learning=self.learner.init(state.learning.attempt + 1))
        learning = self.learner.step(state.learning)
        state = replace(self._leading(state, learning.best), learning=learning)
        return self._begin(state) if self.learner.done(learning) else state

    @staticmethod
    def _leading(state: Searching, trial: Trial) -> Searching:
        return (
            replace(state, best=trial) if state.proof is None and trial.faults <= state.best.faults else state
        )

    def _begin(self, state: Searching) -> Searching:
        """Set the provers that suit the claim to work on the policy that has just been learned."""
        claim, trial, allowed = self.claim, state.learning.best, self.claim.allowed_failure
        gaussian, likely = self.scene.noise.gaussian.any(), trial.faults <= allowed + 0.1 * allowed**0.5
        endless = claim.horizon is None or (claim.kind == SAFETY and not gaussian and not trial.faults)
        # Training with a certificate can mend a policy that is nearly right. A table takes it as it is.
        if endless and self._certificate != "table" and trial.faults <= max(0.1, allowed):
            state = replace(state, trained=state.trained + 1)
            state = replace(state, neural=self._neural(state).init(trial, state.learning.attempt))
        if self.learner.frozen:
            budget = ONLY_TABLE * (not state.tabled)
        elif likely:  # give or take the trial's own error
            budget = TABLE_BUDGETS[min(state.tabled, len(TABLE_BUDGETS) - 1)]
        else:  # only for a best bound, in case no better policy comes
            leads = trial.faults <= state.best.faults
            budget = HEAD_START * (leads and allowed > 0 and trial.faults < 0.25 + allowed)
        if self._certificate == "neural" or not budget:
            return state
        terrain = Terrain.of(claim, self.learner.policy(trial.parameters).graph, trial.paths, trial.steps)
        risky = claim.kind == REACH_AVOID and allowed > 0 and (gaussian or trial.faults > 0)
        if claim.horizon is not None or (risky and suits_grid(claim)):
            sampled = trial.faults / (
                2 if self.learner.frozen else 1
            )  # a given policy's trial is a small one
            effort = self._grid_budget if budget > HEAD_START else 2 * HEAD_START
            state = replace(state, tabulating=self._tabulator.begin(terrain, sampled, effort))
        table = self._table.init(terrain, budget) if endless else None
        return replace(state, table=table, tabled=state.tabled + (budget > HEAD_START))

    def _weigh(self, state: Searching, attempt: Attempt) -> Searching:
        """Put a proof to the kernel if it would settle the claim, or would clearly better the best bound."""
        state, best = replace(state, stuck=attempt.stuck or state.stuck), state.finding.failure_bound
        if attempt.suspects is not None:
            state = replace(state, suspects=attempt.suspects)
        enough = attempt.bound <= self.claim.allowed_failure and not state.proved
        if attempt.proof is None or not (enough or attempt.bound < 0.97 * (1.0 if best is None else best)):
            return state
        if (finding := verify(attempt.proof)).failure_bound is None:
            return state
        trial = state.learning.best
        if finding.verdict == "proved" and not isinstance(attempt, Tabulating):
            state = self._idle(state)
        if isinstance(attempt, Certifying) and self.claim.cost is not None:  # it has moved the policy
            rng, parameters = self.scene.rng("trained"), attempt.training.parameters.policy
            trial = trial if self.learner.frozen else self.learner.try_out(parameters, int(trial.steps), rng)
        return replace(state, proof=attempt.proof, finding=finding, best=trial)
