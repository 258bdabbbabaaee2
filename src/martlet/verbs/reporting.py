"""report.html: at the end of a run, and again from its folder."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from martlet.errors import InputError, require
from martlet.kernel.archive import MALFORMED
from martlet.report import sketch_file
from martlet.report.sketch import Sketch
from martlet.verbs import maps, sketching, stored
from martlet.verbs.folder import REPORT, SKETCH, RunFolder
from martlet.verbs.loading import PathLike
from martlet.verbs.result import Result
from martlet.verbs.traces import Moment

if TYPE_CHECKING:
    from martlet.model.problem import Problem


def page(result: Result, sketch: Sketch, whole: bool = True) -> str:
    from martlet.report.page import render  # here, since Matplotlib is slow to load
    from martlet.verbs.wording import words

    return render(words(result, sketch), sketch, whole)


def _write(folder: RunFolder, result: Result, sketch: Sketch) -> None:
    folder.write({REPORT: page(result, sketch).encode(errors="replace")})


def illustrated(
    problem: Problem, result: Result, files: Mapping[str, bytes], moments: Sequence[Moment], folder: RunFolder
) -> Result:
    """The result with its sketch, and the report in its folder. A failure here costs only the pictures."""
    try:
        result = replace(result, sketch=sketching.of_run(problem, result, files, moments))
        if folder.path is not None:
            folder.write({SKETCH: sketch_file.dumps(result.drawing)})
            _write(folder, result, result.drawing)
    except Exception as error:
        logging.getLogger("martlet").warning("The result stands, but it could not be drawn: %r", error)
    return result


def redraw(path: PathLike) -> Path:
    """Write report.html in a run's folder, from that folder alone, and give its path.

    It runs none of the problem's code. A result that says `proved` is checked again first.
    """
    require(
        isinstance(path, str | os.PathLike) and os.path.isdir(path),
        f"{path} is not a folder. Give the folder of a finished run.",
    )
    with RunFolder(path, overwrite=True) as folder:
        result = stored.read(Path(path))
        try:
            _write(folder, result, maps.mapped(sketching.of_stored(result), result))
        except InputError:
            raise
        except (*MALFORMED, ArithmeticError, OSError) as error:
            raise InputError(f"A file in {path} is damaged ({error!r}). Get a whole copy.") from None
    return Path(path, REPORT)
