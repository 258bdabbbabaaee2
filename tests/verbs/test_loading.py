"""Problem files as people save them, and arguments as people mistype them."""

from pathlib import Path

import jax
import numpy as np
import pytest
from handmade import PROBLEM, constant_policy, edited

import martlet as ml
from martlet.verbs.loading import as_problem

BODY = "jnp.array([x[0] + 0.1 * u[0] + w[0]])"
MATRICES = {BODY: "A @ x + B @ u + w", "def step": "A, B = np.eye(1), jnp.array([[0.1]])\ndef step"}
JITTED = {
    BODY: "A @ x + B @ u + w",
    "def step": "A, B = np.eye(1), np.array([[0.1]])\n@jax.jit\ndef step",
    "system = ": "step(*np.zeros((3, 1), np.float32))\nsystem = ",
}


def estimate(path):
    return ml.simulate(path, constant_policy(-1), episodes=100).estimate


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "problem.py"
    path.write_text(PROBLEM)
    return estimate(path)


def test_a_file_from_windows_in_a_folder_with_accents(tmp_path, plain):
    path = tmp_path / "mes problèmes" / "tâche n°1.py"
    path.parent.mkdir()
    text = f"# réglé à 20 °C\n{PROBLEM}if __name__ == '__main__':\n    raise RuntimeError\n"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert estimate(path) == plain


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("changes", [MATRICES, JITTED])
def test_arrays_and_jit_in_either_precision_leave_the_settings_alone(tmp_path, plain, changes, x64):
    (tmp_path / "problem.py").write_text(edited(changes))
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", x64)
    try:
        problem, settings = as_problem(tmp_path / "problem.py", None), dict(jax.config.values)
        assert estimate(problem) == plain
        assert dict(jax.config.values) == settings
        after = problem.system.step(*jax.numpy.ones((3, 1)))
        assert after.dtype == (np.float64 if x64 else np.float32) and after == pytest.approx(2.1)
    finally:
        jax.config.update("jax_enable_x64", before)


def test_each_file_gets_its_own_siblings(tmp_path):
    for name, wanted in (("first", 0.5), ("second", 0.75)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "settings.py").write_text(f"WANTED = {wanted}\n")
        changes = {"import math": "import settings", "probability=0.9": "probability=settings.WANTED"}
        (tmp_path / name / "problem.py").write_text(edited(changes))
        assert as_problem(tmp_path / name / "problem.py", None).probability == wanted


def test_a_script_that_parses_arguments_and_changes_folder(desk, martlet):
    script = (
        "import argparse, os\nargparse.ArgumentParser().parse_args()\nos.chdir(os.path.dirname(__file__))\n"
    )
    (desk / "models").mkdir()
    (desk / "models/script.py").write_text(script + PROBLEM)
    run = martlet("simulate", "models/script.py", "--policy", "left.onnx", "--episodes", 100, "--out", "run")
    assert run.code == 0 and (desk / "run/result.json").exists() and Path.cwd() == desk


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"problem": None}, "must be an ml.Problem"),
        ({"policy": 3}, "path of an ONNX file"),
        ({"out": 3}, "`out` must be the path of a folder"),
        ({"progress": True}, "`progress` must be a function"),
        ({"seed": 1.5}, "`seed` must be a whole number"),
        ({"timeout": "soon"}, "`timeout` must be a positive number"),
        ({"probability": "0.9"}, "`probability` must be a number"),
        ({"max_steps": 0}, "`max_steps` must be a whole number"),
    ],
)
def test_arguments_of_the_wrong_type(desk, given, words):
    with pytest.raises(ml.InputError, match=words):
        ml.simulate(**{"problem": "problem.py", "policy": "left.onnx", **given})
