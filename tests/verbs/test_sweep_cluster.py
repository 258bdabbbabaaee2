"""Sweeps on a real Dask scheduler and two workers, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import psutil
import pytest
from distributed import Client
from handmade import constant_policy, edited

import martlet as ml
from martlet.formats import onnx_writer
from martlet.verbs import sweep_cluster, sweep_job, sweep_parcel, sweep_roster
from martlet.verbs.sweep_return import receive
from martlet.verbs.sweep_worker import Reply

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs signals")

# In place of `martlet solve`, where a test is not about solving: the problem file may edit the result.
STAND_IN = """\
import json, os, signal, sys, time
from pathlib import Path
from martlet.verbs.sweep_child import end_with_parent

end_with_parent()
options = dict(word[2:].partition("=")[::2] for word in sys.argv[2:])
seed, out = int(options["seed"]), Path(options["out"])
result = {"verdict": "validated", "failure_bound": None, "estimate": None, "reason": None, "notes": []}

def note(name):
    (DESK / "draft").with_suffix(f".{seed}").write_text(f"{os.getpid()} {os.getppid()}")
    (DESK / "draft").with_suffix(f".{seed}").rename(DESK / name)

def await_note(name):
    while not (DESK / name).exists():
        time.sleep(0.02)

exec(Path(sys.argv[1]).read_text())
(out / "result.json").write_text(json.dumps(result))
"""


def until(condition):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.02)
    raise AssertionError("It never happened.")


def noted(name):
    """The process that left this note, and its worker."""
    until(Path(name).exists)
    return [int(word) for word in Path(name).read_text().split()]


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def install_old_martlet():
    """For a process with the working folder first on its path."""
    Path("martlet-0.0.1.dist-info").mkdir()
    Path("martlet-0.0.1.dist-info/METADATA").write_text("Name: martlet\nVersion: 0.0.1\n")


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers = folder, []
        self.scheduler = self.start("scheduler", "--port=0", "--scheduler-file=address.json")
        file = folder / "address.json"
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def start(self, what, *words):
        command = [sys.executable, "-m", f"distributed.cli.dask_{what}", *words]
        command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        quiet = {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False", "DASK_TEMPORARY_DIRECTORY": "."}
        with (self.folder / "log.txt").open("ab") as log:
            return subprocess.Popen(command, cwd=self.folder, env=os.environ | quiet, stdout=log, stderr=log)

    def fill(self):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < 2:
            self.workers.append(self.start("worker", self.address, "--no-nanny", "--nthreads=1"))
        until(lambda: len(self.client.nthreads()) == 2)

    def execute(self, code, **which):
        self.client.run(lambda: exec(code, {}), **which)

    def solve_by(self, command, spare=sweep_job.SPARE_SECONDS):
        self.execute(f"import martlet.verbs.sweep_job as j; j.SOLVE, j.SPARE_SECONDS = {command!r}, {spare}")

    def stand_in(self, **options):
        code = f"import pathlib; DESK = pathlib.Path({os.getcwd()!r})\n{STAND_IN}"
        self.solve_by([sys.executable, "-c", code], **options)

    def sweep(self, *problems, **options):
        return ml.sweep(problems, out="out", scheduler=self.address, **options)

    def close(self):
        self.client.close()
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(started, desk):
    started.fill()
    started.stand_in()
    return started


@pytest.fixture
def dead_address():
    """A port of our own, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{held.getsockname()[1]}"


def test_a_file_with_a_module_and_data_is_proved_there_and_checked_here(cluster, martlet, dead_address):
    cluster.solve_by(sweep_job.SOLVE)
    Path("mine").mkdir()
    Path("mine/gain.txt").write_text("0.1")
    Path("mine/plant.py").write_text(
        "import pathlib\nGAIN = float(pathlib.Path(__file__).with_name('gain.txt').read_text())"
    )
    Path("mine/p.py").write_text(edited({"import math": "import plant", "0.1 * u": "plant.GAIN * u"}))
    words = "sweep", "mine/p.py", "--probability=0.8", "--out=out", "--json"

    outcome = martlet(*words, "--scheduler", cluster.address)
    reason = json.loads(outcome.out)["rows"][0]["reason"]
    assert outcome.code == 4 and f"'{Path('mine/gain.txt').resolve()}'" in reason and "`--include`" in reason

    outcome = martlet(*words, "--scheduler", cluster.address, "--include=mine/gain.txt")
    (row,) = json.loads(outcome.out)["rows"]
    assert outcome.code == 0 and row["verdict"] == "proved" and row["successes"] == row["episodes"] > 0
    assert row["failure_bound"] == ml.check(row["folder"]).failure_bound
    log = Path(row["folder"], "log.txt").read_text()
    assert "tracing" in log and "own machine" in log

    for place in ([], ["--scheduler", dead_address]):  # nothing is left to run, anywhere
        assert json.loads(martlet(*words, *place).out)["rows"] == [row]


def test_a_lost_worker_costs_only_its_run_in_progress(cluster):
    Path("a.py").write_text(
        "with open(DESK / 'calls', 'a') as calls: print(seed, file=calls)\n"
        "if seed == 2 and not (DESK / 'doomed').exists(): note('doomed'); time.sleep(600)\n"
        "if seed == 3: note('spared'); await_note('killed')"
    )

    def kill(status):
        if status.phase == "run 2 of 5":
            until(lambda: len(Path("calls").read_text().split()) == 4)
            (victim,) = (worker for worker in cluster.workers if worker.pid == noted("doomed")[1])
            victim.kill()
            victim.wait()
            Path("killed").touch()

    sweep = cluster.sweep("a.py", seeds=range(5), progress=kill)
    assert [row.verdict for row in sweep.rows] == ["validated"] * 5
    assert sorted(Path("calls").read_text().split()) == list("012234")
    assert noted("doomed")[1] != noted("spared")[1] and len(cluster.client.nthreads()) == 1
    assert until(lambda: gone(noted("doomed")[0]))


def test_runs_crash_alone_and_only_known_files_come_back(cluster):
    Path("a.py").write_text(
        "if seed == 0: os.kill(os.getpid(), signal.SIGKILL)\n"
        "if seed == 1: 1 / 0\n"
        "if seed == 2: result['verdict'] = 'proved'\n"
        "for name in ('curve.csv', 'stray.txt'): (out / name).write_text(' '.join(os.listdir()))"
    )
    killed, raised, boasted, fine = cluster.sweep("a.py", seeds=range(4)).rows
    assert "signal 9" in killed.reason and "ZeroDivisionError" in raised.reason
    assert "Traceback" in (raised.folder / "log.txt").read_text()
    assert boasted.verdict == "error" and "sent no proof.martlet" in boasted.reason
    assert sorted(os.listdir(fine.folder)) == ["curve.csv", "log.txt", "result.json", "row.json"]
    assert (fine.folder / "curve.csv").read_text() == "a.py"  # all that the worker had of this folder


def test_a_run_that_hangs_frees_its_worker(cluster):
    Path("a.py").write_text("time.sleep(600)")
    cluster.stand_in(spare=0)
    rows = cluster.sweep("a.py", seeds=range(3), timeout=0.1).rows
    assert ["hung" in row.reason for row in rows] == [True] * 3


def test_ctrl_c_ends_the_remote_runs_and_a_restart_does_the_rest(cluster):
    Path("a.py").write_text(
        "note(f'ran{seed}')\nif seed == 0: await_note('ran1')\nelse: await_note('mended')"
    )

    def stop(status):
        if status.phase == "run 1 of 4":
            signal.raise_signal(signal.SIGINT)

    sweep = cluster.sweep("a.py", seeds=range(4), progress=stop)
    kept, cut, *_ = sweep.rows
    assert sweep.interrupted and kept.verdict == "validated" and "interrupted" in cut.reason
    assert until(lambda: gone(noted("ran1")[0])) and not Path("ran3").exists()
    Path("ran0").unlink()
    Path("mended").touch()
    rows = cluster.sweep("a.py", seeds=range(4)).rows
    assert rows[0] == kept and all(row.finished for row in rows) and not Path("ran0").exists()


def test_jobs_limits_the_runs_at_a_time(cluster):
    Path("a.py").write_text("(DESK / 'turn').mkdir(); time.sleep(0.3); (DESK / 'turn').rmdir()")
    assert [row.verdict for row in cluster.sweep("a.py", seeds=[0, 1], jobs=1).rows] == ["validated"] * 2


@pytest.mark.parametrize(("path", "message"), [("[{!r}]", "has Martlet 0.0.1"), ("[]", "has no Martlet")])
def test_a_worker_with_another_martlet_or_none_is_refused(cluster, martlet, desk, path, message):
    install_old_martlet()
    odd, other = cluster.client.nthreads()
    cluster.execute(f"import sys; sys.kept, sys.path = sys.path, {path.format(str(desk))}", workers=[odd])
    try:
        outcome = martlet("sweep", "problem.py", "--scheduler", cluster.address)
    finally:
        cluster.execute("import sys; sys.path = sys.kept", workers=[odd])
    assert outcome.code == 2 and f"{odd} {message}. Install Martlet {version('martlet')}" in outcome.err
    assert other not in outcome.err and not Path("martlet-runs").exists()


def test_a_late_worker_with_another_martlet_gets_no_runs(cluster):
    Path("a.py").write_text("await_note('joined')")
    install_old_martlet()
    late, said = [], []

    def add(status):
        said.append(status.detail)
        if status.phase == "sweeping":
            preload = f"--preload=import sys; sys.path.insert(0, {os.getcwd()!r})"
            late.append(cluster.start("worker", cluster.address, "--no-nanny", "--nthreads=1", preload))
        if status.phase == "leaving out a worker":
            Path("joined").touch()

    try:
        rows = cluster.sweep("a.py", seeds=range(4), progress=add).rows
    finally:
        late[0].kill()
        late[0].wait()
    assert all(row.finished for row in rows) and any("has Martlet 0.0.1" in text for text in said)


def test_no_workers_and_then_a_lost_scheduler_are_told(desk, martlet, monkeypatch):
    monkeypatch.setattr(sweep_roster, "FIRST_SECONDS", 0.2)
    monkeypatch.setattr(sweep_cluster, "CONNECT_SECONDS", 2.0)
    cluster = Cluster(desk)
    try:
        outcome = martlet("sweep", "problem.py", "--scheduler", cluster.address)
        assert outcome.code == 2 and f"`dask worker {cluster.address}`" in outcome.err

        monkeypatch.setattr(sweep_roster, "FIRST_SECONDS", 60)
        cluster.fill()
        cluster.stand_in()
        cluster.client.close()
        Path("a.py").write_text("if seed: note('cut'); time.sleep(600)\nelse: await_note('cut')")

        def kill(status):
            if status.phase == "run 1 of 2":
                cluster.scheduler.kill()

        with pytest.raises(ml.InputError, match="Lost the connection to the scheduler"):
            cluster.sweep("a.py", seeds=[0, 1], progress=kill)
        saved = sweep_job.saved_rows(Path("out")).values()
        assert {row.seed: row.verdict for row in saved} == {0: "validated", 1: "error"}
        assert until(lambda: gone(noted("cut")[0]))
    finally:
        cluster.close()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--scheduler={}"], "Cannot reach a Dask scheduler"),
        (["--scheduler=no-such-{}"], "Cannot reach a Dask scheduler"),
        (["--scheduler="], "must be an address"),
        (["--scheduler={}", "--include=missing.xml"], "no file or folder"),
        (["--scheduler={}", "--include=."], "Name less"),
        (["--include=left.onnx"], "goes with `scheduler`"),
    ],
)
def test_bad_input_is_refused_before_any_run(desk, martlet, monkeypatch, dead_address, words, message):
    monkeypatch.setattr(sweep_cluster, "CONNECT_SECONDS", 0.2)
    monkeypatch.setattr(sweep_parcel, "MAX_MEGABYTES", 1e-4)
    outcome = martlet("sweep", "problem.py", *(word.format(dead_address) for word in words))
    assert outcome.code == 2 and message in outcome.err and not Path("martlet-runs").exists()


def test_a_port_that_is_no_scheduler_is_refused(cluster, martlet, monkeypatch):
    worker, _ = cluster.client.nthreads()
    outcome = martlet("sweep", "problem.py", "--scheduler", worker)
    assert outcome.code == 2 and "that is a Worker" in outcome.err
    monkeypatch.setattr(sweep_cluster, "CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        outcome = martlet("sweep", "problem.py", "--scheduler", f"127.0.0.1:{silent.getsockname()[1]}")
    assert outcome.code == 2 and "no answer in 0.2 s" in outcome.err


def test_the_missing_extra_is_named(desk, martlet, monkeypatch, dead_address):
    monkeypatch.setitem(sys.modules, "distributed", None)
    outcome = martlet("sweep", "problem.py", "--scheduler", dead_address)
    assert outcome.code == 2 and 'pip install ".[cluster]"' in outcome.err


def test_a_parcel_holds_what_is_imported_or_included_and_nothing_else(tmp_path):
    sent = {
        "p.py": "import numpy, a, space.b\ndef f():\n    from package import c, value",
        "a.py": "import p, broken",
        "broken.py": "def",
        "space/b.py": "from . import d",
        "space/d.py": "",
        "package/__init__.py": "from .e import value",
        "package/c.py": "from ...outside import x",
        "package/e.py": "",
        "meshes/deep/arm.stl": "",
        "plugin.py": "import f",
        "f.py": "",
    }
    left = ".env", "key.py", "data.csv", "package/unused.py", "meshes/.key", "meshes/.git/x", "../outside.py"
    home = tmp_path.resolve() / "home"
    for name, text in (sent | dict.fromkeys(left, "")).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    parcels = sweep_parcel.pack([home / "p.py", None], [home / "meshes", home / "plugin.py"])
    assert {Path("/", name) for name in parcels[home / "p.py"].files} == {home / name for name in sent}
    assert parcels[None].files == {}


@pytest.fixture
def returned(solved, desk):
    """Takes in the files of a real run, with changes, as if from a worker."""

    def take(result=(), files=(), problem=solved.out.parent / "problem.py", probability=None):
        sent = {file.name: file.read_bytes() for file in solved.out.iterdir()}
        sent["result.json"] = json.dumps(json.loads(sent["result.json"]) | dict(result)).encode()
        job = sweep_job.Job(
            desk, "p", problem, sweep_job.sha256(problem), None, probability, 0, None, None, "auto"
        )
        return sweep_job.record(job, lambda: receive(job, Reply(None, sent | dict(files)), lambda: False))

    return take


def test_the_bounds_are_those_of_the_local_check(returned, solved, desk):
    boast = {"failure_bound": -1.0, "expected_steps": 0.5, "claim": "All is well."}
    row = returned(boast, {"../escaped": b"", "row.json": b"", "other.txt": b""})
    saved = json.loads((row.folder / "result.json").read_text())
    assert row.verdict == "proved" and row.failure_bound == solved.failure_bound
    assert [saved[name] for name in boast] == [getattr(solved, name) for name in boast]
    assert not (desk / "escaped").exists() and not (row.folder / "other.txt").exists()

    row = returned({"verdict": "unknown", "failure_bound": 0.25})
    saved = json.loads((row.folder / "result.json").read_text())
    assert row.failure_bound is saved["failure_bound"] is None and "failure_bound 0.25" in saved["notes"][-1]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda: {"problem": Path("problem.py").resolve()}, "about another problem"),
        (lambda: {"probability": 0.95}, "is for the probability 0.9,"),
        (lambda: {"files": {"policy.onnx": onnx_writer.dumps(constant_policy(-1))}}, "about another policy"),
        (lambda: {"files": {"proof.martlet": b"torn"}}, "not accepted here. proof.martlet"),
        (lambda: {"files": {"result.json": b"[]"}}, "damaged"),
        (lambda: {"result": {"verdict": "proved "}}, "damaged"),
    ],
)
def test_what_does_not_pass_here_is_an_error(returned, change, reason):
    row = returned(**change())
    assert row.verdict == "error" and reason in row.reason and row.failure_bound is None
    assert not (row.folder / "result.json").exists()
