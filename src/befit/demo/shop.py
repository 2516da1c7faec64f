"""Four weeks of a welcome e-mail, sent to made-up customers whose tastes are known."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from befit.engine import open

DAYS, SIGN_UPS = 28, 1_500

WELCOME = {
    "goal": {"event": "click", "window": "1d"},
    "metrics": {"sales": {"event": "purchase", "value": "amount", "window": "1d"}},
    "control": {"share": 0.1, "variant": "plain"},
    "holdout": 0.1,
    "policy": {"floor": 0.05},
    "components": {
        "subject": {
            "plain": "Welcome to the shop",
            "gift": "A welcome gift for you, {{ first_name | default: 'friend' }}",
            "app": "The whole shop in your pocket",
            "story": "How we started in a garage",
        }
    },
}


def simulate(path: Path) -> None:
    """Fills a new database with a history that ends today."""
    rng = np.random.default_rng(0)
    start = now = datetime.now(UTC) - timedelta(days=DAYS + 1)
    with open(path, clock=lambda: now, seed=0) as engine:
        engine.apply({"campaigns": {"welcome": WELCOME}})
        welcome = engine.campaign("welcome")
        for day in range(DAYS):
            now = start + timedelta(days=day)
            people = _sign_ups(day, rng)
            people = people.with_columns(welcome.decide_batch(people)["variant"])
            now += timedelta(hours=3)
            engine.track_batch(_responses(people, rng))
            now += timedelta(hours=20)
            welcome.train()


def _sign_ups(day: int, rng: np.random.Generator) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "person": [f"customer-{day}-{i}@example.com" for i in range(SIGN_UPS)],
            "country": rng.choice(["DE", "AT", "FR", "NL"], SIGN_UPS),
            "device": rng.choice(["desktop", "phone"], SIGN_UPS, p=[0.6, 0.4]),
            "age": rng.integers(18, 75, SIGN_UPS),
        }
    )


def _responses(people: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """The gift suits most, the app suits those on a phone, and a click makes a sale likelier."""
    appeal = {"plain": 0.08, "gift": 0.14, "app": 0.06, "story": 0.07}
    in_pocket = (pl.col("variant") == "app") & (pl.col("device") == "phone")
    rate = pl.col("variant").replace_strict(appeal, default=0.0) + 0.16 * in_pocket.fill_null(False)
    clicks = rng.random(people.height) < people.select(rate).to_series().to_numpy()
    buys = rng.random(people.height) < 0.02 + 0.25 * clicks
    amounts = rng.lognormal(3.7, 0.5, buys.sum()).round(2)
    return pl.concat(
        [
            people.filter(clicks).select("person", event=pl.lit("click")),
            people.filter(buys).select("person", event=pl.lit("purchase"), amount=amounts),
        ],
        how="diagonal",
    )
