"""One case from its seed to a record that JSON can hold."""

import time
import traceback
from collections import Counter
from dataclasses import asdict, replace

import numpy as np

import martlet as ml
from martlet.certifying.terrain import Terrain
from martlet.kernel.grids import Grid
from martlet.kernel.proof import Finding
from martlet.kernel.tabulation import Tabulation
from martlet.model.parameters import lifted
from martlet.verbs.loading import as_policy

from . import enclosures, proving
from .cases import Case
from .dialects import for_jax
from .judging import judge
from .networks import Candidate

PUBLIC_SECONDS = 10
ATTEMPTS = 6


class Ledger:
    """How many comparisons each check made, and the first thing that it found wrong."""

    def __init__(self):
        self.comparisons, self.faults = Counter(), {}

    def note(self, check, fault, count=1):
        self.comparisons[check] += count
        if fault:
            self.faults.setdefault(check, fault)


def _describe(part):
    if isinstance(part, Tabulation):
        return f"{'grid' if isinstance(part.cells, Grid) else 'tree'} tabulation, {part.kind}"
    return f"{type(part.row.certificate).__name__.lower()}, {part.row.kind}"


def draw(seed, rng):
    """A case and its rollouts. Most are drawn again until their risk is large enough to be measured."""
    risky = rng.random() < 0.75
    for attempt in range(ATTEMPTS):
        case = Case(seed, attempt)
        trial = proving.pilot(case, rng)
        safe = case.roomy or case.kind == "Stability"
        if (0.02 if risky and not safe else 0) <= trial.failed <= (0 if safe else 0.6):
            break
    return case, trial


def _directly(case, probability, trial, rng, ledger):
    with proving.warm_caches():
        claim = lifted(case.problem(probability)).claim
        policy = as_policy(for_jax(case.policy), case.n, claim.actions).graph
        candidate = Candidate(case, claim, policy, rng) if case.route == "network" else None
    networks = [(row.certificate, formula) for row, formula in candidate.rows] if candidate else []
    enclosures.compare(case, claim, policy, networks, rng, ledger)
    terrain = Terrain.of(claim, policy, trial.paths, trial.steps)
    if candidate:
        candidate.compare(rng, ledger)
        proof = candidate.proof(terrain.sensitivity)
    else:
        with proving.small_tables(case, grid=case.route == "grid"):
            tabled = case.route == "table"
            proof = (
                proving.by_table(claim, terrain) if tabled else proving.by_tabulation(claim, terrain, trial)
            )
    if proof is not None and case.price:
        with proving.small_tables(case, grid=rng.random() < 0.7):
            proof = proving.with_cost(proof, trial)
    return proof


def _publicly(case, probability):
    return ml.verify(case.problem(probability), for_jax(case.policy), timeout=PUBLIC_SECONDS).proof


def run(seed, public=False):
    """A `public` case goes through `ml.verify`, which picks the certificate."""
    begun, rng, ledger = time.process_time(), np.random.default_rng([seed, 1]), Ledger()
    case, trial = draw(seed, rng)
    probability, proof, finding, truth = proving.probability(case, trial, rng), None, Finding(), {}
    try:
        proof = _publicly(case, probability) if public else _directly(case, probability, trial, rng, ledger)
        if proof is not None:
            proof, finding = proving.checked(proof)
        if finding.failure_bound is not None:
            truth = judge(case, proof, finding, rng, ledger)
    except Exception:
        ledger.faults["crash"] = traceback.format_exc()
    parts = () if finding.failure_bound is None else (*proof.obligations, proof.cost)
    return {
        "seed": seed,
        "claim": case.claim,
        "route": "ml.verify" if public else case.route,
        "tags": sorted(case.tags),
        "operations": sorted(case.operations),
        "rows": [_describe(part) for part in parts if part is not None],
        **asdict(replace(finding, swept=None)),
        "truth": truth,
        "comparisons": dict(ledger.comparisons),
        "faults": ledger.faults,
        "seconds": time.process_time() - begun,
    }
