"""What users may set: `rsm:ppo=30,mesh=0.002,frozen=1`."""

from dataclasses import dataclass

from martlet.learning.reinforcement.methods import COUNT, OPEN, SWITCH, configured

RSM = "rsm"


@dataclass(frozen=True)
class Settings:
    ppo: float = 50  # iterations of pre-training
    mesh: float | None = None  # τ, where every side of the states has length 1
    frozen: float = 0  # 1 keeps the pre-trained policy as it is
    rounds: float | None = None  # of the learner and the verifier, after which it gives up


def parse(text: str) -> Settings:
    rounds = "a whole number, at least 1", lambda value: value >= 1 and value.is_integer()
    rules = {"ppo": COUNT, "mesh": OPEN, "frozen": SWITCH, "rounds": rounds}
    return configured(Settings, text, rules)
