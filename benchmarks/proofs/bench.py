"""Whole processes, one at a time, with their figures kept so that a benchmark can be interrupted."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
MARTLET = sys.executable, "-m", "martlet"


class Bench:
    def __init__(self, out):
        self.out = out.resolve()
        self.out.mkdir(parents=True, exist_ok=True)

    def run(self, name, *command, cache=None):
        """Its `seconds`, peak `mb`, exit `code` and the JSON that it prints, by default with no cache."""
        record = self.out / f"{name}.json"
        if not record.exists():
            with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile() as printed:
                extra = {
                    "JAX_COMPILATION_CACHE_DIR": str(self.out / cache if cache else empty),
                    "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")])),
                }
                start = time.monotonic()
                process = subprocess.Popen(
                    [*map(str, command)],
                    stdout=printed,
                    stderr=subprocess.DEVNULL,
                    cwd=self.out,
                    env=os.environ | extra,
                )
                _, status, usage = os.wait4(process.pid, 0)
                seconds, process.returncode = time.monotonic() - start, os.waitstatus_to_exitcode(status)
                printed.seek(0)
                text = printed.read()
            figures = {"seconds": seconds, "mb": usage.ru_maxrss / 1024, "code": process.returncode}
            figures["busy"] = (usage.ru_utime + usage.ru_stime) / seconds
            record.write_text(json.dumps((json.loads(text) if text.startswith(b"{") else {}) | figures))
            print(f"{name}: {seconds:.1f} s, exit {process.returncode}", file=sys.stderr, flush=True)
        return json.loads(record.read_text())

    def solve(self, name, problem, *options, cache=None):
        return self.run(
            name, *MARTLET, "solve", problem, f"--out={name}", "--overwrite", "--json", *options, cache=cache
        )

    def check(self, name):
        return self.run(f"{name}-check", *MARTLET, "check", name, "--json")

    def python(self, name, line):
        return self.run(name, sys.executable, HERE / "timed.py", line)

    def file(self, name, module, call):
        """A problem's file, from a function in this folder."""
        (self.out / f"{name}.py").write_text(f"import {module}\n\nproblem = {module}.{call}\n")
        return f"{name}.py"
