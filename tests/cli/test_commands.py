import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from handmade import PROBLEM, edited

import martlet as ml
from martlet.problems import SUMMARIES

MARTLET = (sys.executable, "-m", "martlet")
SIMULATE = ("simulate", "problem.py", "--policy", "left.onnx")
FIELDS = {"verdict", "claim", "policy_sha256", "policy_changed", "change", "failure_bound", "expected_steps"}
FIELDS |= {"expected_cost", "estimate", "reason", "notes", "method", "training_steps", "seconds"}
FIELDS |= {"paper_test_seconds", "probability", "seed", "options", "versions"}
ESTIMATE = {"episodes", "successes", "probability_low", "confidence", "mean_cost", "mean_cost_success"}
REPORT = "report.html", "report.npz"


def names(folder):
    return {path.name for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("policy", "episodes", "verdict", "code"),
    [("left", 100, "validated", 0), ("right", 100, "refuted", 1), ("left", 10, "unknown", 3)],
)
def test_json_is_result_json_and_nothing_else(martlet, desk, policy, episodes, verdict, code):
    (desk / "problem.py").write_text(edited({"    return": "    print('stepping')\n    return"}))
    run = martlet("simulate", "problem.py", "--policy", f"{policy}.onnx", "--episodes", episodes, "--json")
    assert run.out == (desk / "martlet-runs/problem-1/result.json").read_text()
    result = json.loads(run.out)
    assert (result["verdict"], run.code) == (verdict, code)
    assert (set(result), set(result["estimate"])) == (FIELDS, ESTIMATE)
    assert result["failure_bound"] is None and result["policy_changed"] is False
    assert (result["reason"] is None) == (verdict == "validated")
    assert "proved" not in run.out + run.err
    assert "stepping" in run.err and "simulating" in run.err and "\x1b" not in run.err


def test_each_run_gets_a_folder_of_its_own(martlet, desk):
    for number in (1, 2):
        run = martlet(*SIMULATE, "--episodes", 100)
        assert run.out.startswith("validated: On average")
        assert f"martlet-runs/problem-{number}" in run.out
    assert names(desk / "martlet-runs") == {"problem-1", "problem-2"}


def test_a_solved_folder_and_its_check(martlet, solved):
    assert names(solved.out) == {"result.json", "policy.onnx", "proof.martlet", *REPORT}
    saved = json.loads((solved.out / "result.json").read_text())
    assert set(saved) == FIELDS and saved["verdict"] == "proved"
    assert saved["failure_bound"] <= 0.1 and "real arithmetic" in saved["claim"]
    run = martlet("check", solved.out, "--policy", solved.out / "policy.onnx", "--json")
    checked = json.loads(run.out)
    assert run.code == 0 and checked["estimate"] is None
    for field in ("verdict", "claim", "policy_sha256", "failure_bound"):
        assert checked[field] == saved[field]


def test_a_timeout_saves_the_best_so_far(martlet, desk):
    run = martlet("solve", "problem.py", "--timeout", 1e-9, "--out", "run")
    assert run.code == 3 and run.out.startswith("unknown") and "time limit" in run.out
    assert "proved" not in run.out + run.err + (desk / "run/result.json").read_text()
    assert names(desk / "run") == {"result.json", "policy.onnx", "checkpoint.martlet", *REPORT}
    assert -1 <= ml.load_policy("run/policy.onnx")([1.0])[0] <= 1


def test_ctrl_c_saves_the_best_so_far(desk):
    (desk / "problem.py").write_text(edited({"0.1 * u[0]": "0 * u[0]"}))  # it can never be solved
    command = [*MARTLET, "solve", "problem.py", "--out", "run", "--json", "--timeout", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert "tracing" in process.stderr.readline()
        process.stderr.readline()  # the search has begun
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert process.returncode == 3 and "Traceback" not in err
    assert "interrupted" in json.loads(out)["reason"]
    assert names(desk / "run") == {"result.json", "policy.onnx", "checkpoint.martlet", *REPORT}


def test_progress_is_live_on_a_terminal_and_json_stays_clean(desk):
    (desk / "problem.py").write_text(PROBLEM + "print('loaded')\n")
    screen, terminal = pty.openpty()
    command, shown = [*MARTLET, *SIMULATE, "--json"], b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env={"TERM": "xterm"}) as process:
        os.close(terminal)
        with suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert json.load(process.stdout)["verdict"] == "validated"
    assert b"\x1b[2K" in shown and b"loaded" in shown  # a line is erased


@pytest.mark.parametrize("argument", ["--help", "list"])
def test_help_and_list_import_no_jax(argument):
    command = [sys.executable, "-X", "importtime", "-m", "martlet", argument]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "martlet.cli" in done.stderr and "jax" not in done.stderr
    assert all(word in done.stdout for word in (SUMMARIES if argument == "list" else ["solve", "check"]))


def test_a_crash_has_a_code_of_its_own(martlet, desk, monkeypatch):
    monkeypatch.setattr("martlet.verbs.evidence.notes", lambda *_: 1 / 0)
    run = martlet(*SIMULATE, "--episodes", 10, "--out", "new/run")
    assert run.code == 70 and "ZeroDivisionError" in run.err and "bug" in run.err
    assert not (desk / "new").exists()
