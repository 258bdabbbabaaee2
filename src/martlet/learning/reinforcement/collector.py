"""Experience under the exploring policy: a window of steps from every slot, whatever the back end."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from martlet.kernel.rounding import Array
from martlet.learning.reinforcement.actor import Actions, Actor, Senses
from martlet.learning.reinforcement.method import Purse
from martlet.learning.reinforcement.recipes import Recipe
from martlet.model.problem import Problem
from martlet.simulation.episodes import RUNNING, TIMED_OUT, Tally, audit, charge, judge
from martlet.simulation.plant import Plant

FRESH_STARTS = 1024  # that the episodes of one window choose from
DARING, MOST_DARING = -1.2, 1.4  # the log standard deviation in rehearsals, and how far it is raised at most


class Slots(NamedTuple):
    x: Any
    tally: Tally
    allowance: Any  # the budget that each episode began with, for the methods that keep one


class Window(NamedTuple):
    """By step and slot. A step is not `running` if its episode was over as it started."""

    seen: Any
    draw: Any
    daring: Any  # added to the log of its standard deviation
    running: Any
    before: Slots
    after: Slots


def budget_left(slots: Slots, unit: Any) -> jax.Array:
    return jnp.clip((slots.allowance - slots.tally.cost) / unit, -1, 4).astype(jnp.float32)


def actor_inputs(senses: Senses, seen: jax.Array, slots: Slots, unit: Any | None) -> jax.Array:
    """The observation and, with a `unit` for it, the budget that is left."""
    x = senses.standard(seen)
    return x if unit is None else jnp.concatenate([x, budget_left(slots, unit)[..., None]], axis=-1)


class Collector:
    """The target ends no episode in its first `linger` steps."""

    def __init__(
        self,
        problem: Problem,
        plant: Plant,
        horizon: int,
        recipe: Recipe,
        actions: Actions | None = None,
        linger: int = 0,
    ) -> None:
        self.plant, self.actions, self._problem = plant, actions or Actions(problem), problem
        self._recipe, self.rehearsing = recipe, int(plant.slots * recipe.rehearsal)

        @plant.part
        def decide(fixed: tuple, last: Slots, new: Any, x: Any, w: Any, dice: Any, allowance: Any) -> tuple:
            (actor, senses, unit, daring), going = fixed, ~new
            tally = judge(problem, jax.tree.map(lambda count: count * going, last.tally), x, horizon, linger)
            now = Slots(x, tally, jnp.where(going, last.allowance, allowance))
            seen = plant.observe(x, w)
            output = self.actions.output(actor.layers, actor_inputs(senses, seen, now, unit))
            draw, u = self.actions.sample(output, actor.log_std + daring, dice)
            return now, seen, draw, u, now.tally.outcome == RUNNING

        @plant.part
        def settle(now: Slots, u: Any, after: Any, said: Any) -> Slots:
            tally = judge(problem, charge(problem, now.tally, now.x, u), after, horizon, linger, said)
            return Slots(after, tally, now.allowance)

        due = plant.part(lambda outcome, first: first & (outcome != RUNNING))

        def step(fixed: tuple, last: Slots, drawn: tuple) -> tuple[Slots, Window]:
            first, starts, w, *rest = drawn
            new = due(last.tally.outcome, first)
            x = plant.restart(last.x, new, starts)
            now, seen, draw, u, running = decide(fixed, last, new, x, w, *rest)
            after = settle(now, u, *plant.advance(x, u, w, running))
            return after, Window(seen, draw, fixed[-1], running, now, after)

        self._loop = plant.loop(step)

    def idle(self) -> Slots:
        """Slots in which no episode has begun."""
        count = self.plant.slots
        tally = Tally(np.full(count, TIMED_OUT), np.zeros(count, np.int64), np.zeros(count))
        return Slots(np.zeros((count, self._problem.system.state_size)), tally, np.zeros(count))

    def collect(
        self,
        slots: Slots,
        actor: Actor,
        senses: Senses,
        rng: np.random.Generator,
        hold: int = 1,
        purse: Purse | None = None,
        perils: Any = (),
    ) -> tuple[Slots, Window]:
        """A step of the window is `hold` steps of the plant, which share one throw of the exploring dice.

        The slots that rehearse start from `perils`, if there are any. They explore more widely, since the
        way out may be far from what the policy does.
        """
        plant, shape = self.plant, (self._recipe.rows(hold), self.plant.slots)
        starts: Array = plant.starts(rng, FRESH_STARTS)[rng.integers(FRESH_STARTS, size=shape)]
        daring = np.zeros((plant.slots, self.actions.size), np.float32)
        if len(perils):
            daring[: self.rehearsing] = np.clip(DARING - actor.log_std, 0, MOST_DARING)
            starts[:, : self.rehearsing] = rng.choice(perils, (len(starts), self.rehearsing))
        allowances = purse.unit * rng.uniform(purse.low, purse.high, shape) if purse else np.zeros(shape)
        held, unit = (starts, self.actions.dice(rng, *shape), allowances), purse and purse.unit
        starts, *rest = (rows.repeat(hold, axis=0) for rows in held)
        drawn = np.arange(len(starts)) % hold == 0, starts, plant.noise(rng, *starts.shape[:2]), *rest
        slots, every = jax.tree.map(np.asarray, self._loop((actor, senses, unit, daring), slots, drawn))
        audit(self._problem, every.seen, 0)
        audit(self._problem, every.after.x, every.after.tally.cost)
        window = jax.tree.map(lambda rows: rows[::hold], every)
        return slots, window._replace(after=jax.tree.map(lambda rows: rows[hold - 1 :: hold], every.after))
