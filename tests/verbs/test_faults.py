"""Faults of the disk and of other processes end in a message, and spare the results that are there."""

import errno
import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from handmade import edited

import martlet as ml
from martlet import driver
from martlet.verbs.folder import RunFolder

SIMULATE = "simulate", "problem.py", "--policy=left.onnx", "--episodes=100"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture
def earlier(desk):
    with RunFolder("run", False) as folder:
        folder.finish("old", {"policy.onnx": b"old", "proof.martlet": b"old"})
        folder.write({"checkpoint.martlet": b"old"})
    return contents("run")


def assert_refused(outcome, words):
    assert (outcome.code, outcome.out) == (2, "") and words in outcome.err and "Traceback" not in outcome.err


@contextmanager
def files_of_at_most(size):
    """The operating system then fails a write part way through, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", ["checkpoint.martlet", "policy.onnx", "result.json"])
def test_a_disk_that_fills_during_a_write(martlet, earlier, monkeypatch, name):
    """/dev/full gives the real error. The checkpoint is written alone, in the middle of the run."""
    opening = Path.open
    monkeypatch.setattr(driver, "CHECKPOINT_SECONDS", 0 if name == "checkpoint.martlet" else 1e9)
    monkeypatch.setattr(
        Path,
        "open",
        lambda path, *a, **k: opening(Path("/dev/full") if path.name == f".{name}.part" else path, *a, **k),
    )
    assert_refused(martlet(*SIMULATE, "--out=run", "--overwrite"), "No space left on device. Make room")
    after = contents("run")
    assert after.keys() == earlier.keys()
    assert all(after[key] == earlier[key] for key in earlier if key == name or "checkpoint" not in key)


@pytest.mark.parametrize("size", [20, 400])
def test_a_checkpoint_that_is_cut_short(martlet, earlier, monkeypatch, size):
    writing = RunFolder.write

    def limited(*arguments):
        with files_of_at_most(size):
            writing(*arguments)

    monkeypatch.setattr(driver, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(RunFolder, "write", limited)
    outcome = martlet("verify", "problem.py", "--policy=left.onnx", "--out=run", "--overwrite")
    assert_refused(outcome, "File too large. Make room")
    assert {name: data for name, data in contents("run").items() if name != "checkpoint.martlet"} == {
        name: data for name, data in earlier.items() if name != "checkpoint.martlet"
    }


@pytest.mark.parametrize("code", [errno.EROFS, errno.EACCES])
@pytest.mark.parametrize("out", ["run", "run/inner"])
def test_a_read_only_folder(martlet, earlier, monkeypatch, code, out):
    """Permissions do not bind the superuser, so the calls that make a file or a folder are made to fail."""

    def refusing(call):
        def guarded(path, *arguments, **options):
            if "run" in Path(path).parts[:-1]:
                raise OSError(code, os.strerror(code), path)
            return call(path, *arguments, **options)

        return guarded

    with monkeypatch.context() as patch:
        for name in ("open", "mkdir", "unlink"):
            patch.setattr(os, name, refusing(getattr(os, name)))
        outcome = martlet(*SIMULATE, f"--out={out}", "--overwrite")
    assert_refused(outcome, f"Cannot write to {out}: {os.strerror(code)}. Choose another")
    assert contents("run") == earlier


def test_a_file_in_place_of_the_folder(martlet, earlier):
    assert_refused(martlet(*SIMULATE, "--out=run/result.json"), "Cannot write to run/result.json")
    assert contents("run") == earlier


def python(code, **options):
    start = "import os, sys\nfrom martlet.verbs.folder import RunFolder\n"
    return subprocess.Popen([sys.executable, "-c", start + code], text=True, **options)


def test_a_run_in_another_process_keeps_this_one_out_until_it_dies(martlet, earlier):
    holding = "with RunFolder('run', True):\n    print(flush=True)\n    input()"
    with python(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert_refused(martlet(*SIMULATE, "--out=run", "--overwrite"), "Another run is writing to run")
        other.kill()
    assert contents("run").items() >= earlier.items()
    assert martlet(*SIMULATE, "--out=run", "--overwrite").code == 0
    assert set(contents("run")) == {"result.json", "policy.onnx", "report.html", "report.npz"}


KILLED = """
import shutil
def dying(call):
    def counted(*arguments, **options):
        global left
        if (left := left - 1) < 0:
            os.kill(os.getpid(), 9)
        return call(*arguments, **options)
    return counted
for left in range(99):
    out = shutil.copytree("run", f"killed-{left}")
    if not os.fork():
        with RunFolder(out, True) as folder:
            os.fsync, os.unlink, os.replace = map(dying, (os.fsync, os.unlink, os.replace))
            folder.finish("new", {"policy.onnx": b"new", "failures.csv": b"new"}, resumable=True)
            os._exit(0)
    if not os.wait()[1]:
        break
"""


def test_a_kill_at_each_step_of_overwriting_leaves_one_whole_result(martlet, desk, earlier):
    assert python(KILLED).wait() == 0
    new = {"result.json": b"new", "policy.onnx": b"new", "failures.csv": b"new", "checkpoint.martlet": b"old"}
    seen = []
    for number in range(len(list(desk.glob("killed-*")))):
        folder = desk / f"killed-{number}"
        shown = {name: data for name, data in contents(folder).items() if not name.startswith(".")}
        assert shown in (earlier, new) or "result.json" not in shown
        assert_refused(martlet(*SIMULATE, "--out", folder), "already holds result.json")
        assert contents(folder) in (earlier, new)
        seen.append(contents(folder) == new)
    assert [renewed for renewed, _ in itertools.groupby(seen)] == [False, True] and len(seen) > 12


def test_paths_with_spaces_and_accents(martlet, desk):
    home = desk / "mes données é"
    home.mkdir()
    problem, policy, out = home / "le problème.py", home / "à gauche.onnx", home / "résultat n° 1"
    problem.write_text(edited({", cost=lambda x, u: u[0] ** 2": ""}))
    shutil.copy("left.onnx", policy)
    assert martlet("verify", problem, "--policy", policy, "--out", out).code == 0
    checked = martlet("check", out, "--problem", problem, "--policy", policy, "--json")
    assert json.loads(checked.out)["verdict"] == "proved"
    assert_refused(martlet("verify", problem, "--policy", policy, "--out", out), f"{out} already holds")


@pytest.mark.parametrize("damage", [lambda data: data[:-30], lambda data: data.replace(b"descr", b"d(scr")])
def test_a_damaged_checkpoint(martlet, desk, damage):
    def interrupt(status):
        if status.phase.startswith("proving"):
            signal.raise_signal(signal.SIGINT)

    ml.verify("problem.py", "left.onnx", out="run", progress=interrupt)
    file = desk / "run/checkpoint.martlet"
    file.write_bytes(damage(file.read_bytes()))
    before = contents("run")
    outcome = martlet("verify", "problem.py", "--policy=left.onnx", "--out=run", "--resume")
    assert_refused(outcome, "Cannot resume from run/checkpoint.martlet")
    assert contents("run") == before
