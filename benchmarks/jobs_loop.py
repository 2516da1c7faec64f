"""The core loop's and offers' jobs, each at a usual size and at ten times that.

python jobs_loop.py [offers] [history] [campaigns] [--scale 0.1]
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

import numpy as np
import polars as pl
from ours import Scratch

GRID = {"trips": [1, 2, 3], "spend": [20, 40], "reward": [5, 10], "valid": "7d"}
CALLS = 200

Job = Iterator[tuple[str, float]]


def seconds(job: Callable[[], object]) -> float:
    """Of the processor, so that other work on the machine matters little."""
    start = time.process_time()
    job()
    return time.process_time() - start


def each(call: Callable[[str], object], people: pl.DataFrame) -> float:
    some = people["person"].head(CALLS)
    return float(np.median([seconds(lambda person=person: call(person)) for person in some]))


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


def programme(size: int, weeks: int) -> Job:
    scratch, people = Scratch(), members(size)
    spec = {
        "goal": {"window": "7d", "weights": {"added": 1, "sales": 0.3}},
        "components": {"offer": {"deal": {"offer": GRID}}},
        "holdout": 0.1,
        "offers": {"budget": 20 * size * weeks},
        "metrics": {"spend": {"event": "purchase", "value": "amount", "take": "sum"}},
    }
    scratch.engine.apply({"campaigns": {"bonus": spec}})
    bonus = scratch.engine.campaign("bonus")
    yield "enrol", seconds(lambda: bonus.enrol(people))
    for week in range(weeks):
        took = seconds(lambda week=week: bonus.decide_batch(people, send=f"w{week}"))
        shop(scratch, people, week)
    yield "decide the last round", took
    yield "train", seconds(bonus.train)
    yield "first report", seconds(bonus.report)
    yield "report again", seconds(bonus.report)
    yield "list every offer", seconds(bonus.offers)
    yield "list one round's offers", seconds(lambda: bonus.offers(send=f"w{weeks - 1}"))
    yield "one member's progress", each(bonus.progress, people)
    yield "decide for one member", each(lambda person: bonus.decide(person, send="next"), people)


def offers(scale: float) -> Job:
    """2,000 members, 4 weekly rounds"""
    return programme(int(2_000 * scale), 4)


def history(scale: float) -> Job:
    """500 members, 5 weekly rounds"""
    return programme(500, max(1, int(5 * scale)))


def campaigns(scale: float) -> Job:
    """20 campaigns of 1,000 decisions"""
    scratch, people = Scratch(), members(1_000)
    for number in range(int(20 * scale)):
        scratch.go_to(7 * number)
        last = scratch.campaign({"subject": ["a", "b", "c"]}, f"c{number}")
        last.decide_batch(people, send=f"s{number}")
    past = people.with_columns(variant=pl.lit("a"), at=scratch.now - timedelta(days=30))
    some = people.head(50).with_columns(event=pl.lit("buy"))
    yield "import 1,000 decisions", seconds(lambda: last.import_decisions(past))
    yield "track 50 events", each(lambda _: scratch.engine.track_batch(some), people.head(5))
    yield "track one event", each(lambda person: scratch.engine.track(person, "buy"), people)
    yield "decide for 50", each(lambda send: last.decide_batch(some, send=send), people.head(20))
    yield "apply one more", seconds(lambda: scratch.campaign({"subject": ["a", "b"]}, "new"))
    scratch.engine.train()
    yield "train with nothing new", seconds(scratch.engine.train)


JOBS = {job.__name__: job for job in (offers, history, campaigns)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--scale", type=float, default=1.0)
    arguments = parser.parse_args()
    for name in arguments.jobs:
        dict(JOBS[name](0.1))  # loads compiled code
        usual, large = (dict(JOBS[name](arguments.scale * times)) for times in (1, 10))
        print(f"{name}: {JOBS[name].__doc__}, and ten times that")
        for step in usual:
            print(f"  {step:26} {usual[step] * 1e3:9.2f} ms {large[step] * 1e3:10.2f} ms")


if __name__ == "__main__":
    main()
