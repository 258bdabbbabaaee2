"""A slice of benchmarks/fuzz.py, and a test that it can tell a false bound."""

import json
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import martlet as ml

ROOT = Path(__file__).parents[1]
FUZZ = ROOT / "benchmarks/fuzz.py"


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_no_file_crashes_a_reader_or_proves_something_false(tmp_path):
    log = tmp_path / "log"
    log.write_text('[0, 0, "refused"]\n[0, 4, "read"]\n')
    done = subprocess.run([sys.executable, FUZZ, "--cases=300", "--log", log], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [json.loads(line) for line in log.read_text().splitlines()]
    assert sorted(case for _, case, _ in rows) == list(range(300))
    assert {what for _, _, what in rows} == {"refused", "read", "unknown", "proved"}


def test_the_fuzzer_tells_a_false_bound():
    contradicted = runpy.run_path(str(FUZZ))["contradicted"]
    table, stable = (ml.check(ROOT / f"tests/fixtures/{name}.martlet") for name in ("tree", "stability"))
    assert not contradicted(table) and not contradicted(stable)
    assert contradicted(replace(table, failure_bound=0.1)) and contradicted(replace(table, expected_cost=2))
    assert contradicted(replace(stable, expected_steps=1))
