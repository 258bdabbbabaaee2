"""Read a finished run back from its folder."""

from __future__ import annotations

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from martlet.errors import InputError, require
from martlet.formats.policy_file import load_policy
from martlet.verbs.check import check
from martlet.verbs.folder import POLICY, RESULT
from martlet.verbs.result import Change, Estimate, Result
from martlet.verbs.traces import Traces

VERDICTS = "proved", "validated", "refuted", "unknown"
FROM_THE_KERNEL = (
    "swept",
    "claim",
    "probability",
    "failure_bound",
    "expected_steps",
    "expected_cost",
    "proof",
    "policy_sha256",
)


def read(folder: Path) -> Result:
    """A result that says `proved` is checked again, and takes its claim and its bounds from that check."""
    try:
        data = json.loads((folder / RESULT).read_bytes())
        known = {field.name: data[field.name] for field in fields(Result) if field.name in data}
        parts: dict[str, Any] = {
            name: data.get(name) and kind(**data[name])
            for name, kind in (("estimate", Estimate), ("change", Change))
        }
        rest: dict[str, Any] = {
            "notes": tuple(data["notes"]),
            "policy": load_policy(folder / POLICY),
            "proof": None,
            "swept": None,
            "sketch": None,
            "traces": Traces(),
            "out": folder,
        }
        result = Result(**known | parts | rest)
        if result.verdict not in VERDICTS:
            raise ValueError(f"no verdict is called {result.verdict!r}")
    except OSError as error:
        raise InputError(
            f"Cannot read {folder / RESULT}: {error.strerror}. Give the folder of a finished run."
        ) from None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{folder / RESULT} is not a result of Martlet's ({error}).") from None
    if result.verdict != "proved":
        return result
    checked = check(folder, policy=folder / POLICY)
    require(
        checked.verdict == "proved", f"{folder / RESULT} says `proved`, but its check fails. {checked.reason}"
    )
    return replace(result, **{name: getattr(checked, name) for name in FROM_THE_KERNEL})
