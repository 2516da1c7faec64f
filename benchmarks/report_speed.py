"""How long does a report take: the first after training, and the next?

The peer is vw-estimators, which gives one interval for one policy from the same log. It is timed on
a part of the log, and scaled up.

python benchmarks/report_speed.py [decisions] [variants]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from estimators.bandits import gaussian

import befit

DAYS = 20
PEER_ROWS = 200_000


class Clock:
    now = datetime(2026, 1, 5, 9, tzinfo=UTC)

    def __call__(self) -> datetime:
        return self.now


def run_campaign(engine: befit.Engine, clock: Clock, size: int, variants: int) -> befit.Campaign:
    subjects = {f"s{i}": f"Subject {i}" for i in range(variants)}
    goal = {"event": "buy", "window": "12h"}
    spec = {"goal": goal, "holdout": 0.05, "components": {"subject": subjects}}
    engine.apply({"campaigns": {"shop": spec}})
    campaign, rng, n = engine.campaign("shop"), np.random.default_rng(0), size // DAYS
    for day in range(DAYS):
        people = pl.DataFrame(
            {"person": f"{day}-" + pl.int_range(n, eager=True).cast(pl.String)}
            | {f"kind{i}": pl.Series(list("abcde")).gather(rng.integers(0, 5, n)) for i in range(4)}
            | {f"amount{i}": rng.lognormal(3, 1, n).round(2) for i in range(6)}
        )
        sent = campaign.decide_batch(people)["variant"]
        liked = sent.eq_missing("s0") == (people["kind0"] == "a")
        bought = people.filter(rng.random(n) < 0.02 + 0.01 * liked.to_numpy())
        engine.track_batch(bought.select("person", event=pl.lit("buy"), at=clock.now))
        clock.now += timedelta(days=1)
        campaign.train()
    return campaign


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peer(log: pl.DataFrame, variants: int) -> None:
    interval = gaussian.Interval()
    for probability, outcome in log.select("probability", "outcome").iter_rows():
        interval.add_example(probability, outcome, 1 / variants)
    interval.get()


def main(size: int = 10_000_000, variants: int = 8) -> None:
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder:
        with befit.open(Path(folder, "a.db"), clock=clock, seed=0) as engine:
            campaign = run_campaign(engine, clock, size, variants)
            times = {
                "first report": seconds(lambda: campaign.report().to_html()),
                "next report": seconds(lambda: campaign.report().to_html()),
                "summary": seconds(campaign.summary),
                "compare": seconds(lambda: campaign.compare("s0", "s1")),
            }
            campaign.export(Path(folder, "log.parquet"))
        log = pl.read_parquet(Path(folder, "log.parquet"), n_rows=PEER_ROWS)
    theirs = seconds(lambda: peer(log, variants)) * size / log.height
    print(f"{size:,} decisions, {variants} variants. vw-estimators, one interval: {theirs:.2f} s")
    for name, ours in times.items():
        print(f"{name}: {ours:.2f} s, {theirs / ours:.1f}x as fast")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
