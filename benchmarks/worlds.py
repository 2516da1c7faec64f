"""Simulated campaigns whose true response rates are known, so regret is exact.

Rates and effect sizes are those of e-mail marketing: a few per cent respond, who a person is
matters far more than what they are sent, and most attributes say nothing about the best variant.
"""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, logit

LEVELS = {"country": 8, "device": 3, "tier": 4, "source": 6}
NUMBERS = ["recency_days", "orders", "spend", "age", "sessions", "score"]

Effect = Callable[[pl.DataFrame, int], np.ndarray]
"""(people, day) -> log-odds added by each variant, broadcastable to people x variants."""


@dataclass
class World:
    components: dict[str, list[str]]
    effect: Effect
    baseline: Callable[[pl.DataFrame, int], np.ndarray]
    days: int = 28
    per_day: int = 2_500
    mean_delay_days: float = 0.0
    order_value: np.ndarray | None = None  # mean value of a conversion, by variant

    @property
    def variants(self) -> list[tuple[str, ...]]:
        return list(itertools.product(*self.components.values()))

    def people(self, day: int, rng: np.random.Generator) -> pl.DataFrame:
        return draw_people(self.per_day, rng)

    def rates(self, people: pl.DataFrame, day: int) -> np.ndarray:
        odds = self.baseline(people, day)[:, None] + self.effect(people, day)
        return expit(np.broadcast_to(odds, (len(people), len(self.variants))))


def draw_people(n: int, rng: np.random.Generator) -> pl.DataFrame:
    columns: dict[str, np.ndarray] = {}
    for name, k in LEVELS.items():
        share = 1 / np.arange(1, k + 1)
        columns[name] = rng.choice([f"{name}{i}" for i in range(k)], n, p=share / share.sum())
    columns["recency_days"] = rng.exponential(40, n).round()
    columns["orders"] = rng.negative_binomial(2, 0.3, n).astype(float)
    columns["spend"] = rng.lognormal(4, 1.1, n).round(2)
    columns["age"] = rng.normal(40, 12, n).clip(18, 90).round()
    columns["sessions"] = rng.poisson(5, n).astype(float)
    columns["score"] = rng.random(n).round(3)
    return pl.DataFrame(columns)


def level(people: pl.DataFrame, name: str) -> np.ndarray:
    return people[name].str.slice(len(name)).cast(pl.Int64).to_numpy()


def propensity(rate: float, rng: np.random.Generator, swing: float = 0.0) -> Callable:
    """Who responds at all, whatever is sent; `swing` adds a weekly cycle and a slow decline."""
    tier, country = rng.normal(0, 0.5, LEVELS["tier"]), rng.normal(0, 0.25, LEVELS["country"])

    def baseline(people: pl.DataFrame, day: int) -> np.ndarray:
        recency = (people["recency_days"].to_numpy() - 40) / 40
        spend = np.log(people["spend"].to_numpy()) - 4
        season = swing * (np.sin(2 * np.pi * day / 7) - day / 20)
        who = tier[level(people, "tier")] + country[level(people, "country")]
        return logit(rate) + who - 0.4 * recency + 0.3 * spend + season

    return baseline


def names(prefix: str, k: int) -> list[str]:
    return [f"{prefix}{i}" for i in range(k)]


def one_winner(rng: np.random.Generator) -> World:
    """Six templates, one best for everybody: the attributes are a distraction."""
    main = rng.normal(0, 0.2, 6)
    return World({"template": names("t", 6)}, lambda p, d: main, propensity(0.05, rng))


def segment_effect(k: int, rng: np.random.Generator) -> Effect:
    main, by_device = rng.normal(0, 0.15, k), rng.normal(0, 0.3, (LEVELS["device"], k))
    by_age = rng.normal(0, 0.2, k)
    return lambda p, d: (
        main + by_device[level(p, "device")] + np.outer((p["age"].to_numpy() - 40) / 12, by_age)
    )


def segments(rng: np.random.Generator) -> World:
    """Eight subject lines; two of the ten attributes decide which is best."""
    return World({"subject": names("s", 8)}, segment_effect(8, rng), propensity(0.08, rng))


def factorial(rng: np.random.Generator) -> World:
    """5 subjects x 5 pre-headers x 4 banners: 100 variants, 14 things to learn."""
    parts = {"subject": names("s", 5), "preheader": names("p", 5), "banner": names("b", 4)}
    s, p, b = np.array(list(itertools.product(range(5), range(5), range(4)))).T
    main = rng.normal(0, 0.2, 5)[s] + rng.normal(0, 0.12, 5)[p] + rng.normal(0, 0.08, 4)[b]
    main = main + rng.normal(0, 0.05, (5, 5))[s, p]
    by_tier = rng.normal(0, 0.2, (LEVELS["tier"], 5))[:, s]
    return World(parts, lambda x, d: main + by_tier[level(x, "tier")], propensity(0.15, rng))


def thresholds(rng: np.random.Generator) -> World:
    """Five offers whose appeal steps and bends with the attributes."""
    weights = rng.normal(0, 0.45, (3, 5))

    def effect(p: pl.DataFrame, day: int) -> np.ndarray:
        mid_age = p["age"].is_between(32, 48).to_numpy()
        lapsed_spender = ((p["recency_days"] > 25) & (p["spend"] > 50)).to_numpy()
        unusual = (p["orders"] > 3).to_numpy() ^ (level(p, "device") == 0)
        return np.column_stack([mid_age, lapsed_spender, unusual]) @ weights

    return World({"offer": names("o", 5)}, effect, propensity(0.08, rng))


def drift(rng: np.random.Generator) -> World:
    """The base rate swings by the week, and tastes change once, at about half time."""
    before, after, change = rng.normal(0, 0.25, 6), rng.normal(0, 0.25, 6), rng.integers(17, 25)
    return World(
        {"template": names("t", 6)},
        lambda p, d: before if d < change else after,
        propensity(0.10, rng, swing=0.4),
        days=42,
    )


def delayed(rng: np.random.Generator) -> World:
    """As `segments`, but a conversion comes two days later on average."""
    effect = segment_effect(6, rng)
    return World({"subject": names("s", 6)}, effect, propensity(0.06, rng), mean_delay_days=2.0)


def revenue(rng: np.random.Generator) -> World:
    """Revenue per person: mostly zero, heavy-tailed, and the best converter may not earn most."""
    effect, value = segment_effect(5, rng), 60 * rng.lognormal(0, 0.2, 5)
    return World({"coupon": names("c", 5)}, effect, propensity(0.06, rng), order_value=value)


def small_list(rng: np.random.Generator) -> World:
    """A small sender: 300 people a day."""
    effect = segment_effect(4, rng)
    return World({"subject": names("s", 4)}, effect, propensity(0.20, rng), per_day=300)


WORLDS: dict[str, Callable[[np.random.Generator], World]] = {
    make.__name__: make
    for make in (one_winner, segments, factorial, thresholds, drift, delayed, revenue, small_list)
}


class Labelled(World):
    """A public classification set as a bandit: naming a row's class earns 1, anything else 0."""

    def __init__(self, rows: pl.DataFrame, label: str) -> None:
        classes, self.labels = np.unique(rows[label].to_numpy(), return_inverse=True)
        self.components = {"answer": names("a", len(classes))}
        self.rows, self.days, self.per_day = rows.drop(label), 40, 250

    def people(self, day: int, rng: np.random.Generator) -> pl.DataFrame:
        self.drawn = rng.integers(len(self.rows), size=self.per_day)
        return self.rows[self.drawn]

    def rates(self, people: pl.DataFrame, day: int) -> np.ndarray:
        return np.eye(len(self.variants))[self.labels[self.drawn]]


DATA = Path(os.environ.get("BEFIT_DATA") or Path(__file__).parents[2] / "shared" / "data")


def have(*files: str) -> bool:
    """Whether these public data files are here. Says what is skipped if not."""
    absent = [name for name in files if not (DATA / name).exists()]
    if absent:
        print(f"Skipped: {', '.join(absent)} is not in {DATA} (set BEFIT_DATA).", file=sys.stderr)
    return not absent


LABELLED: dict[str, Callable[[np.random.Generator], World]] = {
    "mushroom": lambda rng: Labelled(pl.read_parquet(DATA / "mushroom.parquet"), "class"),
    "shuttle": lambda rng: Labelled(pl.read_parquet(DATA / "shuttle.parquet"), "Class"),
}
