"""How time and memory grow with people, history, variants and attributes.

python scale.py [people] [history] [variants] [--people 10000000]
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from ours import Scratch, with_ids
from speed import crowd, seconds
from worlds import draw_people, names

PIECE = 250_000
GIGABYTE = 1e9 if sys.platform == "darwin" else 1e9 / 1024  # in the units of ru_maxrss


def command(folder: Path, *words: str) -> str:
    """Runs befit in a process of its own, for its time and its peak memory."""
    start = time.perf_counter()
    befit = [sys.executable, "-m", "befit", *words]
    process = subprocess.Popen(befit, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"befit {' '.join(words)} failed")
    took, processor = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{took:.1f} s ({processor:.1f} s of processor), {usage.ru_maxrss / GIGABYTE:.2f} GB"


def write_people(folder: Path, n: int) -> None:
    with (folder / "people.csv").open("wb") as out:
        for piece, start in enumerate(range(0, n, PIECE)):
            crowd(min(PIECE, n - start), piece).write_csv(out, include_header=not start)


def write_buyers(folder: Path, n: int) -> None:
    now, rng = datetime.now(UTC).isoformat(), np.random.default_rng(0)
    with (folder / "buyers.csv").open("wb") as out:
        for piece, start in enumerate(range(0, n, PIECE)):
            rows = np.flatnonzero(rng.random(min(PIECE, n - start)) < 0.05)
            buyers = pl.select(person=pl.format(f"{piece}-{{}}", pl.Series(rows)), at=pl.lit(now))
            buyers.write_csv(out, include_header=not start)


def people(n: int) -> None:
    """One list through the command line."""
    with tempfile.TemporaryDirectory() as name:
        folder, subjects = Path(name), {subject: subject for subject in names("s", 8)}
        spec = {"goal": {"event": "buy", "window": "7d"}, "components": {"subject": subjects}}
        (folder / "spec.json").write_text(json.dumps({"campaigns": {"c": spec}}))
        write_people(folder, n)
        decide = "decide", "c", "people.csv", "-o", "sends.csv"
        command(folder, "apply", "spec.json")
        print(f"decide for {n:,}:", command(folder, *decide, "--send", "first"))
        write_buyers(folder, n)
        print("track 5% of them:", command(folder, "track", "buyers.csv", "--event", "buy"))
        print(f"train on {n:,}:", command(folder, "train", "c"))
        print("decide again, with the model:", command(folder, *decide, "--send", "second"))


def play_day(scratch: Scratch, campaign, who: pl.DataFrame, day: int) -> float:
    """The time that deciding took. The first alternative of each component is a little better."""
    scratch.go_to(day)
    start = time.perf_counter()
    variant = campaign.decide_batch(who)["variant"].cast(pl.String)
    took = time.perf_counter() - start
    rate = 0.05 + 0.02 * variant.str.count_matches(r"a0\b").to_numpy()
    bought = who.filter(np.random.default_rng(day).random(len(who)) < rate)
    at = scratch.go_to(day, hours=1)
    scratch.engine.track_batch(bought.select("person", event=pl.lit("buy"), at=at))
    scratch.go_to(day, hours=23)
    return took


def history(per_day: int = 10_000) -> None:
    """Retraining after one more day, as the log grows."""
    scratch, rng = Scratch(), np.random.default_rng(0)
    campaign = scratch.campaign({"subject": names("a", 8)})
    for day in range(181):
        play_day(scratch, campaign, with_ids(draw_people(per_day, rng), day), day)
        if day in (19, 59, 179):
            campaign.train()
        elif day in (20, 60, 180):
            print(f"one more day of {per_day:,} after {day} days: {seconds(campaign.train):.2f} s")


def variants(n: int = 30_000) -> None:
    """The largest campaigns that are allowed."""
    rng = np.random.default_rng(0)
    labels = pl.Series(names("x", 60))
    wide = {f"label{i}": labels.gather(rng.integers(60, size=n)) for i in range(110)}
    for title, sizes, more in [
        ("10,000 variants", [10] * 4, {}),
        ("500 alternatives, 120 attributes", [500], wide),
    ]:
        scratch = Scratch()
        campaign = scratch.campaign({f"c{c}": names("a", size) for c, size in enumerate(sizes)})
        for day in range(2):
            who = with_ids(draw_people(n, rng).with_columns(**more), day)
            deciding, training = play_day(scratch, campaign, who, day), seconds(campaign.train)
        one = partial(campaign.decide, "somebody", who.drop("person").row(0, named=True))
        single = np.median([seconds(partial(one, dry_run=True)) for _ in range(50)])
        print(
            f"{title}: {deciding / n * 1e6:.0f} µs a person in a batch, {single * 1e6:.0f} µs for "
            f"one, {training:.1f} s to train on {2 * n:,}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["people", "history", "variants"])
    parser.add_argument("--people", type=int, default=1_000_000)
    args = parser.parse_args()
    parts = {"people": partial(people, args.people), "history": history, "variants": variants}
    for part in args.parts:
        parts[part]()


if __name__ == "__main__":
    main()
