"""A welcome e-mail. The gift suits most, the app suits those on a phone, and clicks bring sales."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from befit.demo.members import MEMBERS, customers, events, some
from befit.engine import Engine

_FIRST_DAY, _DAYS, _SIGN_UPS = 14, 28, 1_200
_TRAINED_AFTER = 3, 6, 13, 27

_SPEC = {
    "goal": {"event": "click", "window": "1d"},
    "metrics": {"sales": {"event": "purchase", "value": "amount", "window": "1d"}},
    "control": {"share": 0.1, "variant": "plain"},
    "policy": {"floor": 0.2, "explore": "4d"},
    "components": {
        "subject": {
            "plain": "Welcome to the shop",
            "gift": "A welcome gift for you, {{ first_name | default: 'friend' }}",
            "app": "The whole shop in your pocket",
            "story": "How we started in a garage",
        }
    },
}


def story(engine: Engine, rng: np.random.Generator) -> Iterator[float]:
    engine.apply({"campaigns": {"welcome": _SPEC}})
    welcome = engine.campaign("welcome")
    appeal = {"plain": 0.08, "gift": 0.16, "app": 0.03, "story": 0.07}
    in_pocket = (pl.col("variant") == "app") & (pl.col("device") == "phone")
    rate = pl.col("variant").replace_strict(appeal) + 0.25 * in_pocket
    for day in range(_DAYS):
        yield _FIRST_DAY + day
        people = customers(rng, _SIGN_UPS, MEMBERS + day * _SIGN_UPS)
        people = people.with_columns(welcome.decide_batch(people, send="sign-up")["variant"])
        yield _FIRST_DAY + day + 0.1
        clicking = some(rng, people, rate)
        clicked = pl.col("person").is_in(clicking["person"].implode())
        buying = some(rng, people, 0.02 + 0.25 * clicked)
        amounts = rng.lognormal(3.7, 0.5, buying.height).round(2)
        done = events(clicking, "click"), events(buying, "purchase", amount=amounts)
        engine.track_batch(pl.concat(done, how="diagonal").with_columns(campaign=pl.lit("welcome")))
        if day in _TRAINED_AFTER:
            yield _FIRST_DAY + day + 0.95
            welcome.train()
