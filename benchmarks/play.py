"""Plays one player through one world, a day at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl
from worlds import World

WINDOW_DAYS = 7


@dataclass
class Day:
    """What one day's sends have earned so far. `reward` fills in as conversions arrive."""

    people: pl.DataFrame
    chosen: np.ndarray
    reward: np.ndarray


class Player(Protocol):
    def choose(self, people: pl.DataFrame, day: int) -> np.ndarray:
        """The index in `world.variants` of the variant for each person."""

    def learn(self, history: list[Day], day: int) -> None:
        """Called at the end of each day with everything known by then."""


def play(world: World, player: Player, seed: int) -> float:
    """Regret as a share of a uniform split's regret: 0 is an oracle, 1 is a plain A/B/n test."""
    rng = np.random.default_rng([seed, 1])
    worth = np.ones(len(world.variants)) if world.order_value is None else world.order_value
    history: list[Day] = []
    pending: list[tuple[np.ndarray, np.ndarray]] = []
    regret = uniform = 0.0
    for day in range(world.days):
        people = world.people(day, rng)
        n = len(people)
        rates = world.rates(people, day)
        chosen = np.asarray(player.choose(people, day))
        expected = rates * worth
        regret += (expected.max(1) - expected[np.arange(n), chosen]).sum()
        uniform += (expected.max(1) - expected.mean(1)).sum()

        reward = (rng.random(n) < rates[np.arange(n), chosen]) * worth[chosen]
        if world.order_value is not None:
            reward = reward * rng.lognormal(-0.32, 0.8, n)  # mean 1
        delay = np.floor(rng.exponential(1, n) * world.mean_delay_days)
        pending.append((reward, day + np.minimum(delay, WINDOW_DAYS - 1)))
        history.append(Day(people, chosen, np.zeros(n)))
        for past, (full, due) in zip(history[-WINDOW_DAYS:], pending[-WINDOW_DAYS:], strict=True):
            past.reward = np.where(due <= day, full, 0.0)
        player.learn(history, day)
    return regret / uniform
