"""`check` accepts a true proof, about the problem and the policy given, and nothing else."""

import copy
import hashlib
import json
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from proofs import constant, contents, cuts, graph, halving, policy, risky, table, zipped

import martlet as ml
from martlet.formats import onnx_writer
from martlet.kernel import archive
from martlet.kernel.claim import STABILITY
from martlet.kernel.inequality import PROBABILITY, Row
from martlet.kernel.proof import Obligation, Proof
from martlet.model.builder import Builder
from martlet.model.policy import Policy
from martlet.verbs.sentences import NOTHING


@pytest.fixture
def save(tmp_path):
    def saving(proof):
        file = tmp_path / "proof.martlet"
        file.write_bytes(proof if isinstance(proof, bytes) else archive.dumps(proof))
        return file

    return saving


def claiming(proof, **changes):
    return replace(proof, claim=replace(proof.claim, **changes))


def last(proof, **changes):
    return replace(proof, obligations=(*proof.obligations[:-1], replace(proof.obligations[-1], **changes)))


def last_row(proof, **changes):
    return last(proof, row=replace(proof.obligations[-1].row, **changes))


def assert_nothing_is_claimed(result, because):
    assert (result.verdict, result.claim) == ("unknown", NOTHING)
    assert result.failure_bound is result.expected_steps is None
    assert because in result.reason


def test_a_true_proof_from_its_file_or_its_folder(save):
    file = save(risky())
    for path in (file, str(file), file.parent):
        result = ml.check(path)
        assert (result.verdict, result.reason, result.estimate) == ("proved", None, None)
        assert result.failure_bound == pytest.approx(0.08) and "at least 0.9," in result.claim
    assert result.policy_sha256 == hashlib.sha256(onnx_writer.dumps(Policy(risky().policy))).hexdigest()

    stable = ml.check(save(halving()))
    assert (stable.verdict, stable.failure_bound) == ("proved", 0)
    assert stable.expected_steps == pytest.approx(60) and "stays there" in stable.claim


FALSE = {
    "weight": replace(halving(), policy=policy(-0.5, 4.0)),
    "bias": replace(risky(), policy=policy(0, 6.625)),
    "step": claiming(halving(), step=graph(lambda x, u, w: x + 0 * u + w, 1, 1, 1)),
    "observe": claiming(halving(), observe=graph(lambda x, w: x + 30 * w, 1, 1)),
    "actions": claiming(halving(), actions=ml.Box(-8, 0)),
    "states": claiming(halving(), states=ml.Box(0, 7.9375), noise=(ml.Uniform(0.4, 0.5),)),
    "wider noise": claiming(halving(), noise=(ml.Uniform(-0.6, 0.6),)),
    "gaussian noise": claiming(halving(), noise=(ml.Gaussian(0, 0.001),)),
    "target": claiming(halving(), target=ml.Box(6.9, 7.1)),
    "unsafe": claiming(halving(), unsafe=ml.Box(4, 4.1)),
    "larger unsafe": claiming(risky(), unsafe=ml.Box(7.375, 8)),
    "initial": claiming(halving(), initial=ml.Box(0.5, 2)),
    "table": last_row(risky(), certificate=table([3], [math.log(0.06), 0])),
    "network": last_row(halving(), certificate=constant(0.1)),
    "stage": last_row(halving(), stage=6.0),
    "noise pieces": last(risky(), depths=np.zeros((2, 3), np.int8)),
    "cells": last(halving(), cells=cuts(), depths=np.zeros((1, 1), np.int8)),
}


@pytest.mark.parametrize("change", FALSE)
def test_a_change_that_makes_the_proof_false(save, change):
    assert_nothing_is_claimed(ml.check(save(FALSE[change])), "Run `martlet solve`")


def test_a_change_that_leaves_the_proof_true_shows_in_the_claim(save):
    result = ml.check(save(claiming(halving(), initial=ml.Box(1, 3))))
    assert result.verdict == "proved" and "Box([1.0], [3.0])" in result.claim


def test_a_higher_probability_keeps_only_the_bound(save):
    result = ml.check(save(claiming(risky(), probability=0.95)))
    assert result.verdict == "unknown" and result.failure_bound == pytest.approx(0.08)
    assert "the claim allows 0.05" in result.reason and "0.95" not in result.claim


@pytest.mark.parametrize(
    ("proof", "cause"),
    [
        (last(halving(), depths=halving().obligations[1].depths[1:]), "do not match their noise"),
        (last(halving(), cells=cuts(np.arange(1, 127) / 16)), "do not match their noise"),
        (last_row(risky(), certificate=table([3], [-3])), "lacks values"),
        (last(risky(), cells=cuts([9])), "outside its cell"),
        (replace(halving(), obligations=halving().obligations[1:]), "do not prove stability"),
        (claiming(risky(), kind=STABILITY, probability=1.0), "do not prove stability"),
    ],
)
def test_a_missing_cell_or_obligation(save, proof, cause):
    with pytest.raises(ml.InputError, match=f"not a valid proof file .*{cause}"):
        ml.check(save(proof))


def test_starts_beyond_the_states_are_not_claimed(save):
    document, members = contents(archive.dumps(claiming(halving(), initial=ml.Box(1, 8))))
    assert ml.check(save(zipped(document, members))).verdict == "proved"
    document["proof"]["claim"]["initial"]["high"]["values"] = [100.0]
    with pytest.raises(ml.InputError, match="reaches outside the states"):
        ml.check(save(zipped(document, members)))


def test_weights_that_the_hash_would_round_are_refused(save):
    """The policy with the hash of this one, whose action is 6.5, never arrives."""
    exact = claiming(risky(), step=graph(lambda x, u, w: 2.0**30 * (u - 6.5) + 5.5, 1, 1, 3))
    exact = replace(exact, policy=policy(0, 6.5 + 2.0**-30))
    assert onnx_writer.sha256(Policy(exact.policy)) == onnx_writer.sha256(Policy(risky().policy))
    with pytest.raises(ml.InputError, match="not float32"):
        ml.check(save(exact))


def places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    return [place for key, child in children for place in [(*path, key), *places(child, (*path, key))]]


def test_no_wrong_or_missing_field_crashes_or_proves_a_false_claim(save):
    """The policy is unsafe half the time: only a change to it or to the claim can lead to `proved`."""
    document, members = contents(archive.dumps(replace(risky(), policy=policy(0, 6.9375))))
    claim = document["proof"]["claim"]
    wrong = [None, True, -1, 0.5, math.nan, 10**30, "", "x", [], [[]], {}, {"type": "infinity"}, ...]
    wrong += [claim["states"], claim["states"]["low"], claim["noise"][0], claim["step"]]
    rng, refused = np.random.default_rng(0), 0
    for *path, key in places(document):
        for choice in rng.choice(len(wrong), 3, replace=False):
            parent = changed = copy.deepcopy(document)
            for step in path:
                parent = parent[step]
            parent[key] = wrong[choice]
            if wrong[choice] is ...:
                del parent[key]
            try:
                result = ml.check(save(zipped(changed, members)))
            except ml.InputError:
                refused += 1
                continue
            assert result.verdict == "unknown" or path[:2] in (["proof", "claim"], ["proof", "policy"])
    assert refused > 500


def test_bad_arguments(save, tmp_path):
    with pytest.raises(ml.InputError, match=r"Cannot read .*proof\.martlet"):
        ml.check(tmp_path)
    with pytest.raises(ml.InputError, match="Cannot read"):
        ml.check(tmp_path / ("long" * 100))
    with pytest.raises(ml.InputError, match="not None"):
        ml.check(None)
    with pytest.raises(ml.InputError, match="`probability` goes with `problem`"):
        ml.check(save(risky()), probability=0.9)


def test_the_policy_must_be_the_proof_s(save, tmp_path):
    def exported(bias):
        (tmp_path / "policy.onnx").write_bytes(onnx_writer.dumps(Policy(policy(-0.5, bias))))
        return tmp_path / "policy.onnx"

    clipped = Policy(halving().policy).fitted(1, halving().claim.actions)
    for proof in (halving(), replace(halving(), policy=clipped.graph)):
        file = save(proof)
        for given in (exported(3.5), Policy(proof.policy)):
            result = ml.check(file, policy=given)
            assert (result.verdict, result.policy_changed) == ("proved", False)
        other = ml.check(file, policy=exported(np.nextafter(np.float32(3.5), np.float32(4))))
        assert_nothing_is_claimed(other, "another policy")
        assert other.policy_changed
    with pytest.raises(ml.InputError, match="maps 2 observations"):
        ml.check(file, policy=Policy(graph(lambda x: x[:1], 2)))


def test_the_policy_is_matched_with_its_options(save, martlet, tmp_path):
    b = Builder(1)
    model = onnx.load_from_string(
        onnx_writer.dumps(Policy(b.graph(b.apply("tanh", b.linear([[0]], b.inputs[0], 1)))))
    )
    model.producer_name = "other"
    onnx.save(model, path := tmp_path / "squashed.onnx")
    claim = problem().claim
    policy = ml.load_policy(path, rescale_actions=True).fitted(1, claim.actions)  # 8 tanh(1) is in the target
    obligation = Obligation(Row(PROBABILITY, constant(-10)), cuts(), np.zeros((1, 1), np.int8))
    file = save(Proof(claim, policy.graph, (obligation,), cuts()))
    for options, code in ((["--rescale-actions"], 0), (["--no-rescale-actions"], 3), ([], 2)):
        assert martlet("check", file, "--policy", path, *options).code == code
    with pytest.raises(ml.InputError, match="go with `policy`"):
        ml.check(file, rescale_actions=True)


def problem(**changes):
    system = {
        "step": lambda x, u, w: u + w,
        "states": ml.Box(0, 8),
        "actions": ml.Box(-8, 8),
        "noise": ml.Uniform(0, 1),
        "saturate": False,
        "observe": None,
    }
    spec = {"initial": ml.Box(1, 2), "target": ml.Box(6, 8), "unsafe": ml.Box(0, 0.5), "probability": 0.9}
    system, spec = ({key: changes.get(key, part[key]) for key in part} for part in (system, spec))
    return ml.Problem(ml.System(**system), ml.ReachAvoid(**spec))


@pytest.fixture
def solved(save):
    obligation = Obligation(Row(PROBABILITY, constant(-10)), cuts(), np.zeros((1, 1), np.int8))
    return save(Proof(problem().claim, policy(0, 6.5), (obligation,), cuts()))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("step", lambda x, u, w: u + 0.5 * w),
        ("observe", lambda x, w: x + w),
        ("states", ml.Box(0, 9)),
        ("actions", ml.Box(-8, 7)),
        ("noise", ml.Triangular(0, 1)),
        ("saturate", True),
        ("initial", ml.Box(1, np.nextafter(2, 3))),
        ("target", ml.Box(5, 8)),
        ("unsafe", None),
    ],
)
def test_the_problem_must_be_the_proof_s(solved, name, value):
    assert_nothing_is_claimed(ml.check(solved, problem=problem(**{name: value})), f"differ in {name}.")


def test_the_probability_must_be_the_proof_s(solved):
    assert ml.check(solved, problem=problem()).verdict == "proved"
    assert_nothing_is_claimed(ml.check(solved, problem=problem(probability=0.99)), "`--probability 0.9`")
    assert ml.check(solved, problem=problem(probability=0.99), probability=0.9).verdict == "proved"
    hurried = replace(problem(), spec=replace(problem().spec, horizon=1))
    assert_nothing_is_claimed(ml.check(solved, problem=hurried), "differ in horizon")


WATCHED = """
import atexit, runpy, sys
atexit.register(lambda: print("loaded:", *sys.modules, file=sys.stderr))
runpy.run_module("martlet", run_name="__main__")
"""


def command(*args):
    done = subprocess.run([sys.executable, "-c", WATCHED, "check", *args], capture_output=True, text=True)
    message, _, loaded = done.stderr.partition("loaded:")
    return done, message, set(loaded.split())


def test_the_command_loads_neither_jax_nor_a_learner(save, tmp_path):
    (tmp_path / "policy.onnx").write_bytes(onnx_writer.dumps(Policy(halving().policy)))
    done, _, loaded = command(save(halving()), "--policy", tmp_path / "policy.onnx", "--json")
    assert done.returncode == 0 and json.loads(done.stdout)["verdict"] == "proved"
    assert "martlet.kernel.proof" in loaded
    assert not loaded & {"jax", "jaxlib", "optax", "martlet.learning", "martlet.certifying"}


def test_the_command_s_exit_codes(save):
    done, _, loaded = command(save(FALSE["weight"]))
    assert done.returncode == 3 and "jax" not in loaded
    done, message, _ = command(save(archive.dumps(halving())[:-50]))
    assert done.returncode == 2 and "not a valid proof file" in message and "Traceback" not in message
