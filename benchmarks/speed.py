"""befit beside MABWiser's LinUCB and Vowpal Wabbit, the fastest peers, in one run.

    python speed.py [--people N] [--peers-only]

Everybody starts from raw attributes. A peer keeps no log, so for the logged jobs it gets the one
that its user would write: a SQLite table, synced to disk as befit's is, with the context as JSON.
"""

from __future__ import annotations

import argparse
import json
import math
import sqlite3
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from worlds import LEVELS, NUMBERS, WORLDS, World, draw_people

SINGLES = 2_000
DUMMIES = [(name, f"{name}{i}") for name, k in LEVELS.items() for i in range(k)]


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def crowd(n: int, batch: int) -> pl.DataFrame:
    person = f"{batch}-" + pl.int_range(n).cast(pl.String)
    return draw_people(n, np.random.default_rng(batch)).with_columns(person=person)


def buyers(people: pl.DataFrame, chosen: np.ndarray, world: World) -> pl.Series:
    rates = world.rates(people, 0)[np.arange(len(people)), chosen]
    return people["person"].filter(np.random.default_rng(0).random(len(people)) < rates)


def one_by_one(decide: Callable[[str, dict], object]) -> float:
    """The median time of a call, which leaves out warming up."""
    rows = crowd(SINGLES, 3).to_dicts()
    return float(np.median([seconds(partial(decide, row.pop("person"), row)) for row in rows]))


def encode(people: pl.DataFrame) -> np.ndarray:
    dummies = [(pl.col(name) == value).alias(value) for name, value in DUMMIES]
    return people.select(*dummies, pl.col(NUMBERS).log1p()).cast(pl.Float64).to_numpy()


def encode_one(row: dict) -> list[float]:
    return [float(row[n] == v) for n, v in DUMMIES] + [math.log1p(row[n]) for n in NUMBERS]


def time_peers(world: World, n: int, folder: Path) -> dict[str, float]:
    import vowpalwabbit
    from mabwiser.mab import MAB, LearningPolicy

    k, past, people = len(world.variants), crowd(n, 1), crowd(n, 2)
    mab = MAB(list(range(k)), LearningPolicy.LinUCB(alpha=0.2, l2_lambda=100.0))
    vw = vowpalwabbit.Workspace("--cb_explore_adf -q UA --squarecb --quiet")
    actions = [f"|A {' '.join(parts)}" for parts in world.variants]
    db = sqlite3.connect(folder / "peer.db")
    db.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
        "CREATE TABLE sends (person TEXT, variant INT, context TEXT,"
        " at REAL DEFAULT (unixepoch()));"
        "CREATE INDEX by_person ON sends (person); CREATE TABLE buys (person TEXT PRIMARY KEY);"
    )
    insert = "INSERT INTO sends (person, variant, context) VALUES (?, ?, ?)"

    def log(frame: pl.DataFrame, chosen: list[int]) -> None:
        context = frame.select(pl.struct(pl.exclude("person")).struct.json_encode()).to_series()
        with db:
            db.executemany(insert, zip(frame["person"], chosen, context, strict=True))

    def train() -> None:
        query = (
            "SELECT variant, context, buys.person IS NOT NULL"
            " FROM sends LEFT JOIN buys USING (person)"
        )
        variant, context, bought = zip(*db.execute(query), strict=True)
        frame = pl.Series(context).str.json_decode(pl.Struct(past.drop("person").schema))
        mab.fit(np.array(variant), np.array(bought), encode(frame.struct.unnest()))

    def by_vw(row: dict) -> int:
        shared = " ".join(
            [row[n] for n in LEVELS] + [f"{n}:{math.log1p(row[n]):.3f}" for n in NUMBERS]
        )
        return int(np.argmax(vw.predict([f"shared |U {shared}", *actions])))

    def single(pick: Callable[[dict], int], person: str, row: dict) -> None:
        with db:
            db.execute(insert, (person, pick(row), json.dumps(row)))

    chosen = np.random.default_rng(1).integers(k, size=n)
    log(past, chosen.tolist())
    with db:
        db.executemany("INSERT INTO buys VALUES (?)", zip(buyers(past, chosen, world)))
    picks = by_vw, lambda row: mab.predict(np.array([encode_one(row)]))
    return {
        "train from the log": seconds(train),
        "batch, not logged": seconds(lambda: mab.predict(encode(people))),
        "batch, logged": seconds(lambda: log(people, mab.predict(encode(people)))),
        "one person, not logged": min(one_by_one(lambda _, row, f=pick: f(row)) for pick in picks),
        "one person, logged": min(one_by_one(partial(single, pick)) for pick in picks),
    }


def time_befit(world: World, n: int) -> dict[str, float]:
    from ours import Scratch

    index = {"/".join(parts): i for i, parts in enumerate(world.variants)}
    for size in 2_000, n:  # the first round compiles and warms up
        scratch, past, people = Scratch(), crowd(size, 1), crowd(size, 2)
        campaign = scratch.campaign(world.components)
        chosen = campaign.decide_batch(past)["variant"].cast(pl.String).replace_strict(index)
        bought, at = buyers(past, chosen.to_numpy(), world), scratch.go_to(0, hours=1)
        scratch.engine.track_batch(pl.DataFrame({"person": bought, "event": "buy", "at": at}))
        scratch.go_to(8)
        took = {
            "train from the log": seconds(campaign.train),
            "batch, not logged": seconds(partial(campaign.decide_batch, people, dry_run=True)),
            "batch, logged": seconds(partial(campaign.decide_batch, people)),
            "one person, not logged": one_by_one(partial(campaign.decide, dry_run=True)),
            "one person, logged": one_by_one(campaign.decide),
        }
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=500_000)
    parser.add_argument("--peers-only", action="store_true")
    args = parser.parse_args()
    for name in "segments", "factorial":
        world = WORLDS[name](np.random.default_rng(0))
        with tempfile.TemporaryDirectory() as folder:
            peer = time_peers(world, args.people, Path(folder))
        ours = {} if args.peers_only else time_befit(world, args.people)
        for job, theirs in peer.items():
            line = f"{len(world.variants)} variants, {job}: peer {theirs:.3g} s"
            print(line + (f", befit {ours[job]:.3g} s, {theirs / ours[job]:.2f}x" if ours else ""))


if __name__ == "__main__":
    main()
