"""Point at the line of the user's own code where something went wrong."""

import linecache
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_NOT_USERS = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")


def _is_users(file: str) -> bool:
    return not (file.startswith(_NOT_USERS) or "site-packages" in file or Path(file).is_relative_to(_PACKAGE))


def locate(frames: Iterable[tuple[str, int | None]]) -> str:
    """ " at FILE:LINE (`code`)" for the first of the user's frames, or nothing."""
    for file, line in frames:
        if line and _is_users(file):
            code = linecache.getline(file, line).strip()
            return f" at {file}:{line}" + (f" (`{code}`)" if code else "")
    return ""


def locate_error(error: BaseException) -> str:
    return locate(
        (frame.filename, frame.lineno) for frame in reversed(traceback.extract_tb(error.__traceback__))
    )
