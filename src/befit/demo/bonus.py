"""An offer programme. Members add offers that are generous and within reach, and then shop more."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from befit.demo.members import events, some
from befit.engine import Engine

_MEMBERS, _ROUNDS, _CHANCES_TO_SHOP = 4_000, 3, 4

_SPEC = {
    "goal": {"event": "offer_added", "window": "7d"},
    "metrics": {"sales": {"event": "purchase", "value": "amount", "take": "sum"}},
    "holdout": 0.15,
    "control": {"share": 0.15, "variant": "deal-3x60-5"},
    "offers": {"budget": 40_000, "stratify": ["tier"]},
    "components": {
        "offer": {
            "deal": {
                "offer": {"trips": [2, 3], "spend": [30, 60], "reward": [5, 10], "valid": "7d"},
                "text": "Get {{ offer.reward }} for {{ offer.trips }} trips of {{ offer.spend }}",
            }
        }
    },
}


def story(engine: Engine, rng: np.random.Generator, members: pl.DataFrame) -> Iterator[float]:
    engine.apply({"campaigns": {"bonus": _SPEC}})
    bonus = engine.campaign("bonus")
    basket = pl.when(pl.col("tier") == "gold").then(75).otherwise(40)
    members = members.head(_MEMBERS).with_columns(basket=basket)
    trips, spend, reward = (
        pl.col("variant").str.extract(r"(\d+)x(\d+)-(\d+)", term).cast(int) for term in (1, 2, 3)
    )
    appeal = (0.02 * reward + 0.2 * (spend < pl.col("basket"))) * 2 / trips
    for round in range(_ROUNDS):
        start = 14 * round + 4
        yield start
        decided = bonus.decide_batch(members.select("person"), send=f"round-{round + 1}")
        yield start + 0.3
        adding = some(rng, members.with_columns(decided["variant"]), appeal)
        engine.track_batch(events(adding, "offer_added"))
        keen = pl.col("person").is_in(adding["person"].implode())
        for trip in range(_CHANCES_TO_SHOP):
            yield start + 1 + 1.5 * trip
            buying = some(rng, members, 0.12 + 0.25 * keen)
            amounts = buying["basket"] * rng.lognormal(0, 0.3, buying.height)
            engine.track_batch(
                events(buying, "purchase", amount=amounts.round(2), campaign="bonus")
            )
        yield start + 9.5
        bonus.train()
