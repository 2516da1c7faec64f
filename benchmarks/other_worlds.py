"""Campaigns unlike those of `worlds.py`, to check that the defaults are not fitted to them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import polars as pl
from worlds import LEVELS, World, draw_people, level, names, propensity, segment_effect


class Cluttered(World):
    """People also have 40 attributes that mean nothing, and one of 200 cities."""

    def people(self, day: int, rng: np.random.Generator) -> pl.DataFrame:
        n, share = self.per_day, 1 / np.arange(1, 201)
        more = {f"number{i}": rng.normal(size=n).round(3) for i in range(25)}
        more |= {f"label{i}": rng.choice(names("x", 2 + i), n) for i in range(15)}
        more["city"] = rng.choice(names("city", 200), n, p=share / share.sum())
        return draw_people(n, rng).hstack(pl.DataFrame(more))


def clutter(rng: np.random.Generator) -> World:
    """Two of 51 attributes decide which subject is best."""
    return Cluttered({"subject": names("s", 6)}, segment_effect(6, rng), propensity(0.08, rng))


def long_tail(rng: np.random.Generator) -> World:
    """Each city has its own taste."""
    main, by_city = rng.normal(0, 0.15, 4), rng.normal(0, 0.35, (200, 4))
    parts = {"subject": names("s", 4)}
    return Cluttered(parts, lambda p, d: main + by_city[level(p, "city")], propensity(0.08, rng))


def rare(rng: np.random.Generator) -> World:
    """Six in a thousand respond."""
    parts = {"subject": names("s", 4)}
    return World(parts, segment_effect(4, rng), propensity(0.006, rng), per_day=10_000)


def pairs(rng: np.random.Generator) -> World:
    """A subject and a banner work only together."""
    together = rng.normal(0, 0.3, 20)
    parts = {"subject": names("s", 5), "banner": names("b", 4)}
    return World(parts, lambda p, d: together, propensity(0.10, rng))


def slow_drift(rng: np.random.Generator) -> World:
    """Each template's appeal wanders."""
    appeal = rng.normal(0, 0.2, 5) + rng.normal(0, 0.04, (42, 5)).cumsum(axis=0)
    return World({"template": names("t", 5)}, lambda p, d: appeal[d], propensity(0.1, rng), days=42)


def new_tastes(rng: np.random.Generator) -> World:
    """Who likes what changes once."""
    before, after, change = segment_effect(4, rng), segment_effect(4, rng), rng.integers(12, 22)
    return World(
        {"subject": names("s", 4)},
        lambda p, d: (before if d < change else after)(p, d),
        propensity(0.10, rng),
        days=36,
    )


def faint_tastes(rng: np.random.Generator) -> World:
    """Nearly every attribute matters a little."""
    by_label = {name: rng.normal(0, 0.1, (k, 5)) for name, k in LEVELS.items()}
    main, slopes = rng.normal(0, 0.1, 5), rng.normal(0, 0.08, (3, 5))

    def effect(p: pl.DataFrame, day: int) -> np.ndarray:
        age, spend = (pl.col("age") - 40) / 12, pl.col("spend").log() - 4
        numbers = p.select(age, spend, 3.5 * (pl.col("score") - 0.5))
        return main + numbers.to_numpy() @ slopes + sum(e[level(p, n)] for n, e in by_label.items())

    return World({"subject": names("s", 5)}, effect, propensity(0.10, rng))


def many(rng: np.random.Generator) -> World:
    """Forty headlines, one best for everybody."""
    main = rng.normal(0, 0.25, 40)
    return World({"headline": names("h", 40)}, lambda p, d: main, propensity(0.05, rng))


OTHERS: dict[str, Callable[[np.random.Generator], World]] = {
    make.__name__: make
    for make in (clutter, long_tail, rare, pairs, slow_drift, new_tastes, faint_tastes, many)
}
