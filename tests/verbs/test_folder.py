import errno
import os

import pytest

import martlet as ml
from martlet.verbs.folder import RunFolder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def earlier(tmp_path):
    with RunFolder(tmp_path, False) as folder:
        folder.write({"checkpoint.onnx": b"early"})
        folder.finish("old", {"policy.onnx": b"old", "proof.martlet": b"old"})
    (tmp_path / "notes.txt").write_text("mine")
    assert set(contents(tmp_path)) == {"result.json", "policy.onnx", "proof.martlet", "notes.txt"}
    return contents(tmp_path)


def test_an_earlier_run_is_left_alone(tmp_path, earlier):
    with pytest.raises(ml.InputError, match=r"already holds result\.json.*--overwrite"):
        RunFolder(tmp_path, False).__enter__()
    assert contents(tmp_path) == earlier


def test_overwriting_leaves_nothing_of_the_earlier_run(tmp_path, earlier):
    with RunFolder(tmp_path, True) as folder:
        folder.finish("new", {"policy.onnx": b"new"})
    assert contents(tmp_path) == {"result.json": b"new", "policy.onnx": b"new", "notes.txt": b"mine"}


def test_a_full_disk_leaves_the_earlier_run_whole(tmp_path, earlier, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with RunFolder(tmp_path, True) as folder, pytest.raises(ml.InputError, match="No space left"):
        monkeypatch.setattr(os, "fsync", full)
        folder.finish("new", {"policy.onnx": b"new"})
    assert contents(tmp_path) == earlier


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_second_run_is_kept_out(tmp_path, overwrite):
    with RunFolder(tmp_path / "run", False) as first:
        for _ in range(2):  # a refusal does not loosen the lock
            with pytest.raises(ml.InputError, match="Another run is writing"):
                RunFolder(tmp_path / "run", overwrite).__enter__()
        first.finish("first", {})
    assert contents(tmp_path / "run") == {"result.json": b"first"}


def test_an_abandoned_run_removes_only_the_empty_folders_that_it_made(tmp_path):
    (tmp_path / "mine").mkdir()
    with pytest.raises(KeyboardInterrupt), RunFolder(tmp_path / "mine/new/run", False):
        raise KeyboardInterrupt
    assert list(tmp_path.rglob("*")) == [tmp_path / "mine"]


def test_an_abandoned_run_keeps_its_checkpoint(tmp_path):
    with pytest.raises(KeyboardInterrupt), RunFolder(tmp_path / "run", False) as folder:
        folder.write({"checkpoint.onnx": b"best"})
        raise KeyboardInterrupt
    assert contents(tmp_path / "run") == {"checkpoint.onnx": b"best"}


def test_a_lock_that_changes_hands_lets_only_one_run_in(tmp_path, monkeypatch):
    """The second run has opened the lock's file when the first one removes it, and a third makes it anew."""
    fcntl = pytest.importorskip("fcntl")
    first, second, third = (RunFolder(tmp_path, False) for _ in range(3))
    first.__enter__()
    locking = fcntl.flock

    def late(*arguments):
        monkeypatch.undo()
        first.__exit__()
        third.__enter__()
        locking(*arguments)

    monkeypatch.setattr(fcntl, "flock", late)
    with pytest.raises(ml.InputError, match="Another run is writing"):
        second.__enter__()
    third.__exit__()
