"""Takes in what a worker sent back. A proof counts only once the kernel has accepted it on this machine."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from martlet.errors import InputError, require
from martlet.verbs.folder import FILES, POLICY, PROOF, RESULT
from martlet.verbs.reporting import redraw
from martlet.verbs.sentences import NOTHING
from martlet.verbs.sweep_job import Job, Row, SweepFolder
from martlet.verbs.sweep_process import LOG, MARTLET, execute
from martlet.verbs.sweep_worker import RETURNED, Reply

CHECK = [*MARTLET, "check"]
_BOUNDS = "failure_bound", "expected_steps", "expected_cost"
_PRINTED = r'(?ms)\{\r?\n  ".*?^\}'  # `--json`, among whatever else a problem file prints


def receive(job: Job, reply: Reply, stopped: Callable[[], bool]) -> Row:
    """Fill the job's folder. It gets a result.json only with a verdict that stands."""
    files = {name: reply.files[name] for name in RETURNED if name in reply.files}
    sent = files.pop(RESULT, b"")
    if reply.error is not None:
        row = job.error(reply.error)
    else:
        try:
            result = _settled(job, json.loads(sent), files, stopped)
            row = job.finding(result)
            files[RESULT] = (json.dumps(result, indent=2, allow_nan=False) + "\n").encode()
        except InputError as error:
            row = job.error(f"The worker's proof was not accepted here. {error}")
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            row = job.error(f"The worker's {RESULT} is damaged: {error!r}.")
        row = job.outdated() or row
        if not row.finished:  # the others may repeat the worker's verdict
            files = {name: files[name] for name in (LOG, POLICY, PROOF) if name in files}
    SweepFolder(job.folder).write(files, replaced=(*FILES, LOG))
    if row.finished:  # the worker's page would repeat its own bounds
        with suppress(InputError):
            redraw(job.folder)
    return dataclasses.replace(row, seconds=reply.seconds, peak_mb=reply.peak_mb)


def _settled(
    job: Job, result: dict[str, Any], files: dict[str, bytes], stopped: Callable[[], bool]
) -> dict[str, Any]:
    """The worker's result, with no bound but those of the local check."""
    if result["verdict"] == "proved":
        checked = _check(job, files, stopped)
        return result | {name: checked[name] for name in ("claim", "policy_sha256", *_BOUNDS)}
    if result["verdict"] not in ("validated", "refuted", "unknown"):
        raise ValueError(f"no verdict is called {result['verdict']}")
    claimed = ", ".join(f"{name} {result[name]}" for name in _BOUNDS if result.get(name) is not None)
    if not claimed:
        return result
    note = f"The worker reported {claimed}, with no proof to check here."
    return result | dict.fromkeys(_BOUNDS) | {"claim": NOTHING, "notes": [*result["notes"], note]}


def _check(job: Job, files: dict[str, bytes], stopped: Callable[[], bool]) -> dict[str, Any]:
    """In a process of its own, since it runs the problem file. Raises InputError unless it is proved."""
    with TemporaryDirectory() as scratch:
        proof, policy, log = (Path(scratch, name) for name in (PROOF, POLICY, LOG))
        for file in (proof, policy):
            require(file.name in files, f"It sent no {file.name}.")
            file.write_bytes(files[file.name])
        command = [*CHECK, str(proof), f"--problem={job.file or job.problem}", f"--policy={policy}", "--json"]
        command += [] if job.probability is None else [f"--probability={job.probability}"]
        # In a session of its own, so that the terminal's Ctrl-C does not cost a run that has finished.
        end = execute(command, log, job.patience, stopped, start_new_session=True)
        output = log.read_bytes()
        files[LOG] = files.get(LOG, b"") + b"\nThe check on the sweep's own machine:\n" + output
        printed = re.findall(_PRINTED, output.decode(errors="replace"))
        if not (end.answered and printed):
            raise InputError(end.failure().replace(str(proof), PROOF).replace(str(policy), POLICY))
    checked: dict[str, Any] = json.loads(printed[-1])
    require(end.code == 0 and checked["verdict"] == "proved", checked["reason"])
    return checked
