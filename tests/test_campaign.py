"""A slice of the differential campaign, and checks that its references agree and can find a fault."""

import json

import numpy as np
import pytest
from flint import arb

from benchmarks.campaign import chains, episodes, proving, significance, summary
from benchmarks.campaign.__main__ import Log, hunt, main
from benchmarks.campaign.cases import ROUTES, Case
from benchmarks.campaign.dialects import ARB, NUMPY, for_jax
from benchmarks.campaign.operations import OPERATIONS, Call, Leaf
from martlet.model.tracing import trace
from tests import oracle

CASES = sum(map(len, ROUTES.values()))


def test_a_slice_proves_every_kind_of_claim_and_finds_no_fault(tmp_path, capsys):
    log = tmp_path / "log.jsonl"
    arguments = ["--cases", str(CASES), "--log", str(log)]
    assert main(arguments) == 0, capsys.readouterr().out
    whole = log.read_text()
    records = [json.loads(line)[1] for line in whole.splitlines()]
    proved = [record for record in records if record["verdict"] == "proved"]
    assert {record["claim"] for record in proved} == set(ROUTES)
    assert {record["route"] for record in proved} >= {"table", "grid", "network"}
    assert all(any(summary.near(record, name) for record in records) for name in ("failure", "steps", "cost"))
    assert f"| all | {CASES} |" in capsys.readouterr().out

    log.write_text(whole[:-10])  # as if it had been stopped
    assert main(arguments) == 0
    *kept, last = log.read_text().splitlines()
    assert kept == whole.splitlines()[:-1]
    assert json.loads(last)[1] | {"seconds": 0} == records[-1] | {"seconds": 0}


@pytest.mark.parametrize(
    "mutant", ["chords ignore half of the curvature", "only a cell wholly in `unsafe` fails"]
)
def test_a_planted_fault_is_found(mutant):
    assert summary.unsound(hunt(Log(None), range(2, CASES), mutant)[-1])


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_is_traced_as_it_is_defined(name):
    formula = Call(name, Leaf(0, 1.0, 0.0), Leaf(1, 1.0, 0.0))
    with proving.warm_caches():
        graph = trace(for_jax(formula), "g", 1, x=2)
    points = np.random.default_rng(0).uniform(-0.59, 1, (2, 12))
    for point, value in zip(points.T.tolist(), formula(NUMPY, points), strict=True):
        x = [arb(t) for t in point]
        exact = [float(oracle.exact_graph(graph, x)[0]), float(formula(ARB, x))]
        assert exact == pytest.approx([value, value], abs=1e-13)


def test_the_exact_answers_agree_with_simulation():
    rng, count, risks = np.random.default_rng(0), 4000, []
    for case in filter(lambda case: case.quantised, map(Case, range(3 * CASES))):
        start = episodes.starts(case, rng, 2)[:, :1]
        found = episodes.simulate(case, rng, start.repeat(count, axis=1))
        exact = chains.answers(case, start)
        for name, (value,) in exact.items():
            error = found[name].std() / count**0.5 + (name == "failure") / count
            assert found[name].mean() == pytest.approx(value, rel=1e-3, abs=5 * error)
        risks.append(exact["failure"][0])
    assert sum(0.01 < risk < 0.99 for risk in risks) >= 3


@pytest.mark.parametrize("test", [significance.binomial, significance.betting])
def test_the_statistics_tell_a_false_bound_from_a_true_one(test):
    samples = 1.0 * (np.random.default_rng(0).random((1, 50_000)) < 0.2)
    assert test(samples, np.array([0.2])) > 0.01
    assert test(samples, np.array([0.18])) < significance.LEVEL
