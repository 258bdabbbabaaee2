"""Runs one command of a sweep in a process of its own, and tells how it ended."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from martlet.driver import INTERRUPTED

MARTLET = [sys.executable, "-P", "-m", "martlet.verbs.sweep_child"]  # -P: no imports from the working folder
LOG = "log.txt"
POLL_SECONDS, GRACE_SECONDS = 0.02, 5.0


@dataclass(frozen=True)
class End:
    code: int
    log: Path
    seconds: float
    peak_mb: float | None
    cut_short: str | None  # why, if it was

    @property
    def answered(self) -> bool:
        """Whether it ended by itself, with the exit code of a verdict."""
        return self.cut_short is None and self.code in (0, 1, 3)

    def failure(self) -> str:
        """Why it left no result, in one line."""
        return self.cut_short or _failure(self.code, self.log)


def execute(
    command: list[str],
    log: Path,
    patience: float,
    stopped: Callable[[], bool],
    environment: Mapping[str, str] = os.environ,
    **options: Any,
) -> End:
    """Until it ends, `stopped()`, or `patience` seconds have gone. The `options` are those of Popen."""
    options["env"], start = {**environment, "PYTHONIOENCODING": "utf-8"}, time.monotonic()

    def hung() -> bool:
        return time.monotonic() - start > patience

    with log.open("wb") as file:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options)
    try:
        peak_mb = _wait(process, lambda: stopped() or hung())
        running = process.returncode is None
    finally:
        _stop(process)
    cut_short = None
    if stopped():  # whatever its verdict, since it may have been cut short
        cut_short = f"{INTERRUPTED}."
    elif running:
        cut_short = f"The run hung: it was stopped after {patience:g} s, far past its time limit. See {LOG}."
    return End(process.returncode, log, round(time.monotonic() - start, 2), peak_mb, cut_short)


def _wait(process: subprocess.Popen[bytes], stopped: Callable[[], bool]) -> float | None:
    """Until it ends or `stopped()`. Returns its peak megabytes, where the platform tells."""
    while not stopped():
        if sys.platform == "win32":
            if process.poll() is not None:
                break
        else:
            ended, status, usage = os.wait4(process.pid, os.WNOHANG)
            if ended:
                import resource

                process.returncode = os.waitstatus_to_exitcode(status)
                if sys.platform == "darwin":
                    return round(usage.ru_maxrss / 1e6, 1)
                # Linux counts a child's peak from its parent's, which hides any lower one.
                hidden = usage.ru_maxrss <= resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
                return None if hidden else round(usage.ru_maxrss * 1024 / 1e6, 1)
        time.sleep(POLL_SECONDS)
    return None


def _stop(process: subprocess.Popen[bytes]) -> None:
    """If it still runs, it has a moment to save what it has."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    process.kill()
    process.wait()


def _failure(code: int, log: Path) -> str:
    if code < 0:
        memory = " If memory ran out, lower `--jobs`." if code == -9 else ""
        return f"The run was killed by signal {-code}.{memory}"
    if code == 130:
        return f"{INTERRUPTED}."
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 65536, 0))
        text = file.read().decode(errors="replace")
    if code == 2 and len(parts := re.split("(?m)^[Ee]rror: ", text)) > 1:
        return " ".join(parts[-1].split())
    raised = re.findall(r"(?m)^[\w.]+(?:Error|Exception)\b.*", text)
    cause = f" ({raised[-1].strip()})" if raised else ""
    return f"The run ended with exit code {code} and no result{cause}. See {LOG} in its folder."
