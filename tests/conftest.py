import os
import sys
import tempfile
from typing import NamedTuple

import pytest
from handmade import PROBLEM, constant_policy

import martlet as ml
from martlet.cli import main
from martlet.formats import onnx_writer

# One compile cache for the tests and their subprocesses, in place of the user's. JAX reads these on import.
CACHE = tempfile.TemporaryDirectory()
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", CACHE.name)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def martlet(capsys, monkeypatch):
    """The command line, in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["martlet", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The working folder, with problem.py, a policy left.onnx that meets it, and right.onnx that does not."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "problem.py").write_text(PROBLEM)
    for name, action in (("left", -1), ("right", 1)):
        (tmp_path / f"{name}.onnx").write_bytes(onnx_writer.dumps(constant_policy(action)))
    return tmp_path


@pytest.fixture(scope="session")
def solved(tmp_path_factory):
    """One whole run of `solve`, on an action box whose sides are no float32 numbers."""
    folder = tmp_path_factory.mktemp("solved")
    (folder / "problem.py").write_text(PROBLEM.replace("ml.Box([-1], [1])", "ml.Box([-1.1], [0.1])"))
    return ml.solve(folder / "problem.py", out=folder / "run")
