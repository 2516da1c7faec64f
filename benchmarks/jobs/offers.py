"""Offers, and what the number of campaigns does to the core loop."""

from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl
from ours import Scratch

from jobs import SINGLES, Jobs, each

GRID = {"trips": [1, 2, 3], "spend": [20, 40], "reward": [5, 10], "valid": "7d"}


def members(size: int) -> pl.DataFrame:
    return pl.select(person="m" + pl.int_range(size).cast(pl.String))


def shop(scratch: Scratch, people: pl.DataFrame, week: int) -> None:
    """Half the members opt in, each buys twice on average, and one order in 30 is refunded."""
    rng = np.random.default_rng(week)
    added = people.sample(fraction=0.5, seed=week).with_columns(at=scratch.now + timedelta(hours=1))
    bought = people.sample(fraction=2, with_replacement=True, seed=week)
    bought = bought.with_columns(
        at=scratch.now + pl.duration(minutes=pl.Series(rng.integers(61, 9000, bought.height))),
        amount=rng.lognormal(3.5, 0.6, bought.height).round(2),
        order_id=f"{week}-" + pl.int_range(pl.len()).cast(pl.String),
    )
    refunded = bought.gather_every(30).with_columns(pl.col("at") + timedelta(hours=9))
    scratch.go_to(7 * week + 7)
    for event, rows in {"offer_added": added, "purchase": bought, "refund": refunded}.items():
        scratch.engine.track_batch(rows, event=event)


def programme(scratch: Scratch, size: int, weeks: int) -> Jobs:
    people = members(size)
    spec = {
        "goal": {"window": "7d", "weights": {"added": 1, "sales": 0.3}},
        "components": {"offer": {"deal": {"offer": GRID}}},
        "holdout": 0.1,
        "offers": {"budget": 20 * size * weeks},
        "metrics": {"spend": {"event": "purchase", "value": "amount", "take": "sum"}},
    }
    scratch.engine.apply({"campaigns": {"bonus": spec}})
    bonus = scratch.engine.campaign("bonus")
    some = people["person"].head(SINGLES)
    yield "enrol", partial(bonus.enrol, people)
    for week in range(weeks):
        yield "decide the last round", partial(bonus.decide_batch, people, send=f"w{week}")
        shop(scratch, people, week)
    yield "train", bonus.train
    yield "first report", bonus.report
    yield "report again", bonus.report
    yield "list every offer", bonus.offers
    yield "list one round's offers", partial(bonus.offers, send=f"w{weeks - 1}")
    yield f"progress of {SINGLES}, one by one", each(bonus.progress, some)
    yield f"decide for {SINGLES}, one by one", each(partial(bonus.decide, send="next"), some)


def offers(scratch: Scratch, n: int) -> Jobs:
    """members, for four weekly rounds"""
    return programme(scratch, n, 4)


def rounds(scratch: Scratch, n: int) -> Jobs:
    """weekly rounds, for 500 members"""
    return programme(scratch, 500, n)


def campaigns(scratch: Scratch, n: int) -> Jobs:
    """past campaigns of 1,000 decisions"""
    engine, people = scratch.engine, members(1_000)
    for number in range(n):
        scratch.go_to(7 * number)
        last = scratch.campaign({"subject": ["a", "b", "c"]}, f"c{number}")
        last.decide_batch(people, send=f"s{number}")
    past = people.with_columns(variant=pl.lit("a"), at=scratch.now - timedelta(days=30))
    some = people.head(SINGLES)
    yield "import 1,000 decisions", partial(last.import_decisions, past)
    yield f"track {SINGLES} at once", partial(engine.track_batch, some, event="buy")
    yield f"track {SINGLES}, one by one", each(partial(engine.track, event="buy"), some["person"])
    yield f"decide for {SINGLES} at once", partial(last.decide_batch, some, send="more")
    yield "apply one more", partial(scratch.campaign, {"subject": ["a", "b"]}, "new")
    engine.train()
    yield "train with nothing new", engine.train


USUAL = {offers: 2_000, rounds: 5, campaigns: 20}
