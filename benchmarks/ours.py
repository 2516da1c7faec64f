"""befit as a player: default settings, raw attributes, and only its public interface."""

from __future__ import annotations

import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from play import WINDOW_DAYS, Day
from worlds import World

import befit

START = datetime(2026, 1, 5, 9, tzinfo=UTC)


class Scratch:
    """An engine on an empty database, with a clock that the caller moves."""

    def __init__(self, seed: int = 0) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.now = START
        self.engine = befit.open(Path(self.folder.name, "a.db"), clock=lambda: self.now, seed=seed)

    def go_to(self, day: int, hours: float = 0) -> datetime:
        self.now = START + timedelta(days=day, hours=hours)
        return self.now

    def campaign(self, components: dict[str, list[str]], name: str = "c", **spec: object):
        parts = {part: {a: a for a in names} for part, names in components.items()}
        goal = {"event": "buy", "window": f"{WINDOW_DAYS}d"}
        self.engine.apply({"campaigns": {name: {"goal": goal, "components": parts, **spec}}})
        return self.engine.campaign(name)


def ids(day: int, rows: np.ndarray) -> pl.Series:
    return (f"{day}-" + pl.Series(rows).cast(pl.String)).alias("person")


def with_ids(people: pl.DataFrame, day: int) -> pl.DataFrame:
    return people.with_columns(ids(day, np.arange(len(people))))


class Befit:
    def __init__(self, world: World, seed: int, **spec: object) -> None:
        if world.order_value is not None:
            spec["goal"] = {"event": "buy", "value": "amount", "window": f"{WINDOW_DAYS}d"}
        self.scratch = Scratch(seed)
        self.campaign = self.scratch.campaign(world.components, **spec)
        self.index = {"/".join(parts): i for i, parts in enumerate(world.variants)}
        self.told: dict[int, np.ndarray] = {}

    def choose(self, people: pl.DataFrame, day: int) -> np.ndarray:
        self.scratch.go_to(day)
        sends = self.campaign.decide_batch(with_ids(people, day))
        return sends["variant"].cast(pl.String).replace_strict(self.index).to_numpy()

    def learn(self, history: list[Day], day: int) -> None:
        at = self.scratch.go_to(day, hours=1)
        for sent in range(max(0, day + 1 - WINDOW_DAYS), day + 1):
            reward = history[sent].reward
            new = np.flatnonzero(reward != self.told.get(sent, 0))
            self.told[sent] = reward
            if len(new):
                events = {"person": ids(sent, new), "event": "buy", "at": at, "amount": reward[new]}
                self.scratch.engine.track_batch(pl.DataFrame(events))
        self.scratch.go_to(day, hours=23)
        self.campaign.train()
