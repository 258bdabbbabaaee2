"""The methods by name, and their settings as users write them: `ppo-beta:beta=0.3,gamma=0.999`."""

import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar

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

Kind = TypeVar("Kind")
Rule = tuple[str, Callable[[float], bool]]
SWITCH: Rule = "0 or 1", lambda value: value in (0, 1)
COUNT: Rule = "a whole number, at least 0", lambda value: value >= 0 and value.is_integer()
_SHARE: Rule = "a number from 0 to 1", lambda value: 0 <= value <= 1
OPEN: Rule = "a number between 0 and 1", lambda value: 0 < value < 1
_RULES: dict[str, Rule] = {
    "operator": ("8 or 9", lambda value: value in (8, 9)),
    "phi": SWITCH,
    "budget": ("a positive number", lambda value: 0 < value < math.inf),
    **dict.fromkeys(("threshold", "margin", "pull"), _SHARE),
    **dict.fromkeys(("gamma", "alpha"), OPEN),
}


def parse(text: str) -> Method:
    return configured(METHODS[text.partition(":")[0]], text, _RULES)


def configured(kind: type[Kind], text: str, rules: dict[str, Rule]) -> Kind:
    """The dataclass `kind`, with the settings that follow the method's name in `text`."""
    name, _, rest = text.partition(":")
    known, settings = list(inspect.signature(kind).parameters), dict[str, Any]()
    for item in filter(None, rest.split(",")):
        key, _, value = (part.strip() for part in item.partition("="))
        require(key in known, f"The method {name} has no setting `{key}`. It has: {', '.join(known)}.")
        wanted, holds = rules.get(key, ("a number, at least 0", lambda value: 0 <= value < math.inf))
        try:
            settings[key] = float(value)
        except ValueError:
            settings[key] = math.nan
        if not holds(settings[key]):
            raise InputError(f"The setting `{key}` of {name} must be {wanted}, but got {value!r}.")
    return kind(**settings)
