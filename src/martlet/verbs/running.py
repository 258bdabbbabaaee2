"""What `solve`, `verify` and `simulate` do around their work: the folder, checkpoints, and the records."""

from __future__ import annotations

import hashlib
import os
import platform
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

from martlet.driver import Driver, Status
from martlet.errors import require
from martlet.formats import onnx_writer
from martlet.kernel import archive
from martlet.model.precision import float64
from martlet.model.problem import Problem
from martlet.model.simulator import Simulator
from martlet.verbs import checkpoints, reporting, stored
from martlet.verbs.folder import POLICY, RESULT, STATE, RunFolder
from martlet.verbs.loading import PathLike
from martlet.verbs.result import Finished, Result
from martlet.verbs.traces import Moment

Outcome = tuple[Result, dict[str, bytes]]  # with the files for the run's folder


@dataclass(frozen=True)
class Run:
    verb: str
    source: Problem | PathLike  # as the user gave it
    problem: Problem
    seed: int
    options: dict[str, Any]  # those that shape the run, which a resumed one must repeat
    out: PathLike | None
    overwrite: bool
    resume: bool

    def conduct(self, driver: Driver, work: Callable[[RunFolder], Outcome]) -> Result:
        require(
            not self.resume or (self.out is not None and not self.overwrite),
            "`--resume` goes on with the run in the folder `--out`. Give that, and no `--overwrite`.",
        )
        moments: list[Moment] = []
        tell = driver.report

        def record(status: Status) -> None:
            moments.append(Moment(driver.seconds, replace(status, curve=())))
            tell(status)

        driver.report = record
        with driver, float64(), RunFolder(self.out, self.overwrite or self.resume) as folder:
            identity = {
                "verb": self.verb,
                "problem_sha256": _digest(self.problem),
                "seed": self.seed,
                **self.options,
            }
            if folder.path is not None:
                if self.resume and (folder.path / STATE).exists():
                    earlier, driver.journal = checkpoints.read(folder.path / STATE)
                    self._require_same(earlier, identity)
                elif self.resume and (folder.path / RESULT).exists():
                    result = stored.read(folder.path)
                    self._require_same({**result.options, "seed": result.seed}, identity)
                    return result
                driver.save = lambda states: folder.write(
                    {STATE: partial(checkpoints.write, identity, states)}
                )
            result, files = work(folder)
            name = os.fspath(self.source) if isinstance(self.source, str | os.PathLike) else None
            options = {
                "problem": name,
                **identity,
                "timeout": driver.timeout if driver.timeout < float("inf") else None,
            }
            versions = {name: version(name) for name in ("martlet", "jax", "numpy")}
            result = replace(
                result,
                seed=self.seed,
                options=options,
                versions={**versions, "python": platform.python_version()},
                out=folder.path,
                seconds=driver.seconds,
            )
            files = {POLICY: onnx_writer.dumps(result.policy), **files}
            folder.finish(result.to_json(), files, resumable=driver.suspended)
            if folder.path is not None:
                tell(Finished("drawing the report", result=result))
            return reporting.illustrated(self.problem, result, files, moments, folder)

    def _require_same(self, earlier: dict[str, Any], identity: dict[str, Any]) -> None:
        changes = [
            "the problem"
            if name == "problem_sha256"
            else f"{name} was {earlier.get(name)!r} and is now {value!r}"
            for name, value in identity.items()
            if earlier.get(name) != value
        ]
        require(
            not changes,
            f"The run in {self.out} differs from this one: {'; '.join(changes)}. Repeat its problem and its "
            "options, or choose another `--out`.",
        )


def _digest(problem: Problem) -> str:
    """Of the traced equations. A simulator is known only by its sizes and its specification."""
    if isinstance(problem.system, Simulator):
        described = (
            f"{problem.system!r} {problem.system.observation_size} {problem.spec!r} {problem.cost is None}"
        )
        return hashlib.sha256(described.encode()).hexdigest()
    return archive.digest(problem.claim)
