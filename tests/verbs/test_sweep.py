import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import martlet as ml
from martlet.cli.sweep import parse_seeds
from martlet.kernel.chunks import usable_cpus
from martlet.verbs import sweep_job, sweep_process
from martlet.verbs.sweep_pool import shares

# In place of `martlet solve`: it notes its call, lets the problem file edit a result, and saves that.
STAND_IN = """\
import json, os, signal, sys, time
from pathlib import Path

options = dict(word[2:].partition("=")[::2] for word in sys.argv[2:])
seed, out = int(options["seed"]), Path(options.pop("out"))
with open("calls", "a") as calls:
    print(json.dumps([Path(sys.argv[1]).name, options]), file=calls)
estimate = {"episodes": 10 + 10 * seed, "successes": 10, "mean_cost": -1.0 - seed, "mean_cost_success": None}
result = {"verdict": "proved", "failure_bound": 0.1, "estimate": estimate, "reason": None, "notes": []}
result |= {"method": "chosen", "training_steps": 7, "paper_test_seconds": 1.5}
exec(Path(sys.argv[1]).read_text())
(out / "result.json").write_text(json.dumps(result))
sys.exit(3 * (result["verdict"] == "unknown"))
"""
posix = pytest.mark.skipif(os.name == "nt", reason="needs signals")


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Works in a folder with a.py and b.py, on the stand-in. Returns the calls since it was last asked."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweep_job, "SOLVE", [sys.executable, "-S", "-c", STAND_IN])
    for name in ("a.py", "b.py", "calls"):
        Path(name).touch()

    def since():
        lines = Path("calls").read_text().splitlines()
        Path("calls").write_text("")
        return [tuple(json.loads(line)) for line in lines]

    return since


def table(out="out"):
    with open(Path(out, "sweep.csv"), newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_real_runs_are_proved_or_fail_alone(desk):
    Path("bad.py").write_text("x = 1")
    sweep = ml.sweep(["bad.py", "problem.py"], out="out", probabilities=[0.8], timeout=300)
    bad, good = sweep.rows
    assert bad.verdict == "error" and "defines no `problem`" in bad.reason
    assert good.verdict == "proved" and good.failure_bound <= 0.2 and good.successes == good.episodes > 0
    assert ml.check(good.folder).verdict == "proved"
    assert "tracing" in (good.folder / "log.txt").read_text()
    assert [row["verdict"] for row in table()] == ["error", "proved"]


def test_the_parent_loads_no_jax_and_measures_memory(calls):
    Path("a.py").write_text("held = b'x' * 300_000_000")
    code = (
        "import sys, martlet.cli; assert 'numpy' not in sys.modules\n"
        f"from martlet.verbs import sweep_job; sweep_job.SOLVE = {sweep_job.SOLVE!r}\n"
        "martlet.sweep('a.py', out='out'); assert 'jax' not in sys.modules"
    )
    # By way of a small process, since Linux would hand down the peak of this one.
    relay = "import subprocess, sys; subprocess.run(sys.argv[1:], check=True)"
    subprocess.run([sys.executable, "-c", relay, sys.executable, "-c", code], check=True)
    assert os.name == "nt" or 300 < float(table()[0]["peak_mb"]) < 400


def test_runs_start_in_order_with_only_the_options_given(calls):
    ml.sweep(["b.py", "a.py", "./b.py"], out="out", seeds=[1, 0, 1], methods=[None, "m:x=1"], jobs=1)
    always = {"overwrite": "", "json": ""}
    assert calls() == [
        (name, {"seed": seed} | method | always)
        for name in ("b.py", "a.py")
        for method in ({}, {"method": "m:x=1"})
        for seed in "10"
    ]


def test_the_summary_weighs_finished_seeds_equally(calls):
    Path("a.py").write_text("assert seed != 2\nif seed: result['verdict'] = 'unknown'")
    sweep = ml.sweep("a.py", out="out", seeds=[2, 0, 1])
    (group,) = sweep.summary
    assert (group.method, group.runs, group.passed, group.errors) == ("chosen", 3, 1, 1)
    assert (group.success_rate, group.mean_cost, group.mean_cost_success) == (0.75, -1.5, None)
    assert [row.training_steps for row in sweep.rows] == [None, 7, 7]
    assert [row.paper_test_seconds for row in sweep.rows] == [None, 1.5, 1.5]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("sys.exit(0)", "exit code 0 and no result"),
        ("1 / 0", "ZeroDivisionError"),
        ("print('noise\\nerror: Fix\\nthis.'); sys.exit(2)", "Fix this."),
        ("result.update(verdict='unknown', reason='The run was interrupted. More.')", "interrupted"),
        pytest.param("os.kill(os.getpid(), signal.SIGKILL)", "killed by signal 9", marks=posix),
    ],
)
def test_a_restart_repeats_only_what_did_not_finish(calls, code, reason):
    Path("a.py").write_text(f"if not Path('mended').exists():\n    {code}")
    Path("b.py").write_text("result.update(verdict='unknown', reason='The time limit of 1 s ran out.')")
    failed, finished = ml.sweep(["a.py", "b.py"], out="out").rows
    assert failed.verdict == "error" and reason in failed.reason
    Path("mended").touch()
    calls()
    mended, kept = ml.sweep(["a.py", "b.py"], out="out").rows
    assert [name for name, _ in calls()] == ["a.py"]
    assert mended.verdict == "proved" and kept == finished and len(table()) == 2


def test_different_runs_share_no_folder_and_all_stay_in_the_csv(calls):
    Path("other").mkdir()
    Path("other/a.py").touch()
    changes = [{}, {"steps": 5}, {"timeout": 5}, {"certificate": "table"}, {"probabilities": [0.5]}]
    changes += [{"methods": [method]} for method in ("m:x=1", "M:x=1", "m/x*1")]
    rows = [ml.sweep("a.py", out="out", **change).rows[0] for change in changes]
    rows += ml.sweep("other/a.py", out="out").rows
    Path("a.py").write_text("# edited")
    rows += ml.sweep("a.py", out="out").rows
    assert sorted(row["folder"] for row in table()) == sorted({row.folder.name for row in rows})
    assert len(calls()) == len(table()) == len(rows)
    assert not any(set(row.folder.name) & set('<>:"/\\|?*,= ') for row in rows)


def test_a_moved_sweep_goes_on_and_a_damaged_row_runs_again(calls):
    first = ml.sweep("a.py", out="out", seeds=[0, 1], timeout=5).rows[0]
    (first.folder / "row.json").write_text("{")
    Path("out").rename("moved")
    calls()
    sweep = ml.sweep(Path("a.py").absolute(), out="moved", seeds=[0, 1], timeout=5.0)
    assert [options["seed"] for _, options in calls()] == ["0"]
    assert all(row.folder.is_dir() for row in sweep.rows) and len(sweep.summary) == 1


def test_a_file_that_changes_during_the_sweep_gives_no_result(calls):
    Path("a.py").write_text("Path('a.py').write_text('')")
    rows = ml.sweep("a.py", out="out", seeds=[0, 1], jobs=1).rows
    assert ["changed during" in row.reason for row in rows] == [True, True] and len(calls()) == 1


@posix
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, None])
def test_stopping_ends_the_processes_and_keeps_what_finished(calls, monkeypatch, how):
    monkeypatch.setattr(sweep_process, "GRACE_SECONDS", 0.1)
    Path("a.py").write_text("while not Path('pid').exists(): time.sleep(0.01)")
    Path("b.py").write_text(
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "Path('draft').write_text(str(os.getpid())); os.rename('draft', 'pid'); time.sleep(60)"
    )

    def stop(status):
        if status.phase == "run 1 of 2":
            signal.raise_signal(how) if how else 1 / 0

    if how:
        sweep = ml.sweep(["a.py", "b.py"], out="out", jobs=2, progress=stop)
        assert sweep.interrupted and [row.verdict for row in sweep.rows] == ["proved", "error"]
    else:
        with pytest.raises(ZeroDivisionError):
            ml.sweep(["a.py", "b.py"], out="out", jobs=2, progress=stop)
    assert table()[0]["verdict"] == "proved"
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_a_run_that_hangs_is_stopped(calls, monkeypatch):
    monkeypatch.setattr(sweep_job, "SPARE_SECONDS", 0.0)
    Path("a.py").write_text("time.sleep(600)")
    (row,) = ml.sweep("a.py", out="out", timeout=0.1).rows
    assert row.verdict == "error" and "hung: it was stopped after 0.2 s" in row.reason


def test_no_run_starts_after_an_interruption(calls, martlet, monkeypatch):
    monkeypatch.setattr(
        "martlet.cli.display._line", lambda *_: signal.raise_signal(signal.SIGINT) or "interrupting"
    )
    outcome = martlet("sweep", "a.py", "--seeds", "0-3")
    assert outcome.code == 130 and "interrupted" in outcome.out and calls() == []


def test_a_folder_in_use_is_refused(calls):
    def second(status):
        with pytest.raises(ml.InputError, match="Another run is writing"):
            ml.sweep("b.py", out="out")

    ml.sweep("a.py", out="out", progress=second)
    assert len(calls()) == 1


def test_shares_cover_the_cpus_evenly():
    assert shares([2, 3, 4, 5, 9], 2) == [[2, 3], [4, 5, 9]]
    assert shares([0, 1], 4) == [[0], [0], [1], [1]]


@pytest.mark.skipif(sys.platform != "linux" or len(usable_cpus()) < 2, reason="needs affinity and two CPUs")
def test_parallel_runs_have_their_own_cpus(calls):
    Path("a.py").write_text(
        "while len(Path('calls').read_text().splitlines()) < 2: time.sleep(0.01)\n"
        "result['reason'] = json.dumps(sorted(os.sched_getaffinity(0)))"
    )
    before = usable_cpus()
    first, second = (json.loads(row.reason) for row in ml.sweep("a.py", out="out", seeds=[0, 1]).rows)
    assert sorted(first + second) == before == usable_cpus()


def test_text_stays_text(calls, martlet):
    Path("=[red]a.py").write_text("result.update(verdict='unknown', reason='-1+1')")
    outcome = martlet("sweep", "=[red]a.py", "--method", "@[/x]:smile:", "--out", "out")
    assert outcome.code == 3 and "=[red]a.py" in outcome.out and "@[/x]:smile:" in outcome.out
    cells = [table()[0][name] for name in ("problem", "method", "reason", "mean_cost")]
    assert cells == ["'=[red]a.py", "'@[/x]:smile:", "'-1+1", "-1.0"]


def test_the_command_prints_json_and_tells_failures_by_its_exit_code(calls, martlet):
    outcome = martlet("sweep", "a.py", "--seeds", "0-1", "--probability", 0.5, "--timeout", "inf", "--json")
    printed = json.loads(outcome.out)
    assert outcome.code == 0 and len(printed["rows"]) == printed["summary"][0]["passed"] == 2
    Path("b.py").write_text("1 / 0")
    outcome = martlet("sweep", "a.py", "b.py")
    assert outcome.code == 4 and "ZeroDivisionError" in outcome.out


def test_seeds_are_lists_of_ranges():
    assert parse_seeds("0-2, 7,9-9") == [0, 1, 2, 7, 9]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing.py", "not a built-in problem"),
        ("--seeds=2-1", "rising ranges"),
        ("--seeds=-1", "rising ranges"),
        ("--seeds=0,,1", "rising ranges"),
        ("--seeds=0-99999999999", "Name fewer"),
        ("--probability=0", "(0, 1]"),
        ("--probability=1.5", "(0, 1]"),
        ("--probability=nan", "(0, 1]"),
        ("--jobs=0", "`jobs`"),
        ("--steps=0", "`steps`"),
        ("--timeout=0", "`timeout`"),
        ("--method=", "`method`"),
        ("--out=b.py", "Cannot write"),
    ],
)
def test_bad_input_is_refused_before_any_run(calls, martlet, words, message):
    outcome = martlet("sweep", "a.py", words)
    assert outcome.code == 2 and message in outcome.err
    assert calls() == [] and not Path("martlet-runs").exists()


@pytest.mark.parametrize(
    "change", [{"problems": []}, {"problems": [object()]}, {"seeds": 3}, {"methods": "m"}, {"out": None}]
)
def test_bad_python_arguments_are_refused(calls, change):
    with pytest.raises(ml.InputError):
        ml.sweep(**{"problems": ["a.py"], "out": "out"} | change)
