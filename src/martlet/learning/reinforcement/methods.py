"""The methods by name, and their settings as users write them: `ppo-beta:beta=0.3,gamma=0.999`."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from martlet.errors import InputError, require
from martlet.learning.reinforcement.baselines import Cppo, PpoBeta, RcPpo, Respo, Saute
from martlet.learning.reinforcement.method import Method
from martlet.learning.reinforcement.rapcpo import Rapcpo

METHODS: dict[str, type[Method]] = {
    "rapcpo": Rapcpo,
    "ppo-beta": PpoBeta,
    "saute": Saute,
    "cppo": Cppo,
    "respo": Respo,
    "rc-ppo": RcPpo,
}

_Rule = tuple[str, Callable[[float], bool]]
_SHARE: _Rule = "a number from 0 to 1", lambda value: 0 <= value <= 1
_OPEN: _Rule = "a number between 0 and 1", lambda value: 0 < value < 1
_RULES: dict[str, _Rule] = {
    "operator": ("8 or 9", lambda value: value in (8, 9)),
    "phi": ("0 or 1", lambda value: value in (0, 1)),
    "budget": ("a positive number", lambda value: 0 < value < math.inf),
    **dict.fromkeys(("threshold", "margin", "pull"), _SHARE),
    **dict.fromkeys(("gamma", "alpha"), _OPEN),
}


def parse(text: str) -> Method:
    name, _, rest = text.partition(":")
    kind = METHODS[name]
    known, settings = [field.name for field in dataclasses.fields(kind)], dict[str, Any]()
    for item in filter(None, rest.split(",")):
        key, _, value = (part.strip() for part in item.partition("="))
        require(key in known, f"The method {name} has no setting `{key}`. It has: {', '.join(known)}.")
        wanted, holds = _RULES.get(key, ("a number, at least 0", lambda value: 0 <= value < math.inf))
        try:
            settings[key] = float(value)
        except ValueError:
            settings[key] = math.nan
        if not holds(settings[key]):
            raise InputError(f"The setting `{key}` of {name} must be {wanted}, but got {value!r}.")
    return kind(**settings)
