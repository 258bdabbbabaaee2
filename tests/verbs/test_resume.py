"""A run that is stopped or killed goes on to the same result."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from handmade import PROBLEM, edited
from simulators.conftest import Line

import martlet as ml

FILES = "policy.onnx", "proof.martlet"


def interrupting(phase, after=1):
    """Ctrl-C, at the given report of a phase."""
    seen = []

    def progress(status):
        seen.append(status.phase.startswith(phase))
        if seen[-1] and sum(seen) == after:
            signal.raise_signal(signal.SIGINT)

    return progress


def same_files(one, other, names=FILES):
    return all((one / name).read_bytes() == (other / name).read_bytes() for name in names)


def test_a_run_that_is_interrupted_in_every_phase_ends_as_an_unbroken_one(solved, tmp_path):
    problem = solved.out.parent / "problem.py"
    for phase in ("planning", "proving by table", "bounding the cost"):
        result = ml.solve(problem, out=tmp_path, resume=True, progress=interrupting(phase))
        assert result.expected_cost is None and (tmp_path / "checkpoint.martlet").exists()
    phases = []
    result = ml.solve(problem, out=tmp_path, resume=True, progress=lambda status: phases.append(status.phase))
    assert "planning" not in phases and result.expected_cost == solved.expected_cost
    assert same_files(tmp_path, solved.out) and not (tmp_path / "checkpoint.martlet").exists()

    again = ml.solve(problem, out=tmp_path, resume=True, progress=phases.clear)
    assert again.to_json() == result.to_json() and again.failure_bound_at([1.0]) <= 0.1
    recorded = json.loads(again.to_json())
    assert (recorded["seed"], recorded["options"]["certificate"]) == (0, "auto")
    assert set(recorded["versions"]) == {"martlet", "python", "jax", "numpy"}


def test_a_killed_run_goes_on(desk):
    (desk / "free.py").write_text(edited({", cost=lambda x, u: u[0] ** 2": ""}))
    hasty = "import martlet.driver, martlet.cli; martlet.driver.CHECKPOINT_SECONDS = 0; martlet.cli.main()"
    command = [sys.executable, "-c", hasty, "solve", "free.py", "--certificate=neural", "--out=killed"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "training the certificate" in line)
        time.sleep(0.2)
        process.kill()
    assert sorted(os.listdir("killed"))[-2:] == ["checkpoint.martlet", "checkpoint.onnx"]
    resumed, whole = (
        ml.solve("free.py", certificate="neural", out=out, resume=True) for out in ("killed", "whole")
    )
    assert resumed.verdict == "proved" and same_files(resumed.out, whole.out)


@pytest.mark.parametrize("backend", ["from_system", "gymnasium"])
def test_reinforcement_learning_goes_on_and_takes_one_final_test(backend, tmp_path):
    line = Line()
    problem, options = (
        line.problem(line.simulator(backend)),
        {"steps": 70_000, "out": tmp_path, "resume": True},
    )
    assert ml.solve(problem, progress=interrupting("learning"), **options).verdict == "unknown"
    cut = ml.solve(problem, progress=interrupting("testing"), **options)
    phases = []
    result = ml.solve(problem, progress=lambda status: phases.append(status.phase), **options)
    assert result.verdict == "validated" and result.policy_sha256 == cut.policy_sha256
    assert not any(phase.startswith("learning") for phase in phases)


def test_another_run_is_not_resumed(martlet, desk):
    verify = "verify", "problem.py", "--policy=left.onnx", "--resume"
    ml.verify("problem.py", "left.onnx", out="run", progress=interrupting("proving"))
    before = (desk / "run/checkpoint.martlet").read_bytes()
    assert "needs `--out`" in martlet(*verify).err
    assert "or `--resume`" in martlet(*verify[:-1], "--out=run").err
    assert "no `--overwrite`" in martlet(*verify, "--out=run", "--overwrite").err
    assert "seed was 0 and is now 1" in martlet(*verify, "--out=run", "--seed=1").err
    assert "given_sha256 was" in martlet(*verify, "--out=run", "--policy=right.onnx").err
    (desk / "problem.py").write_text(edited({"0.1 * u": "0.2 * u"}))
    assert "differs from this one: the problem" in martlet(*verify, "--out=run").err
    assert (desk / "run/checkpoint.martlet").read_bytes() == before
    (desk / "problem.py").write_text(PROBLEM)
    assert martlet(*verify, "--out=run").code == 0


def rewritten(path: Path, change):
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    members["checkpoint.json"] = change(members["checkpoint.json"].decode())
    with zipfile.ZipFile(path, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:-9], "Cannot resume"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "format version is 99"),
        (
            lambda text: text.replace("martlet.simulation.census.Count", "subprocess.Popen"),
            "unknown: subprocess",
        ),
        (lambda text: text.replace('"verdict": "unknown"', '"verdict": "proved"'), "lacks its proof"),
    ],
)
def test_a_checkpoint_is_not_trusted(desk, change, words):
    ml.verify("problem.py", "left.onnx", out="run", progress=interrupting("proving"))
    rewritten(desk / "run/checkpoint.martlet", change)
    with pytest.raises(ml.InputError, match=words):
        ml.verify("problem.py", "left.onnx", out="run", resume=True)


def test_a_checkpoint_of_format_1_goes_on(desk):
    """The fixture is from `solve` on PROBLEM, interrupted as it began to bound the cost. Never remake it."""
    (desk / "run").mkdir()
    shutil.copy(Path(__file__).parents[1] / "fixtures/checkpoint-1.martlet", desk / "run/checkpoint.martlet")
    phases = []
    result = ml.solve(
        "problem.py", out="run", resume=True, progress=lambda status: phases.append(status.phase)
    )
    assert result.verdict == "proved" and result.expected_cost >= result.estimate.mean_cost
    assert "bounding the cost" in phases and "planning" not in phases
