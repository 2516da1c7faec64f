"""befit's reader beside Polars' own, which checks nothing: python benchmarks/reading.py [ROWS]."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from befit.tables import Shape, read


def made_up(size):
    rng = np.random.default_rng(0)
    return pl.select(
        person=pl.format("p{}@example.com", pl.int_range(size)),
        country=pl.Series(["DE", "AT", "FR", "US"]).gather(rng.integers(4, size=size)),
        orders=pl.Series(rng.poisson(3, size)),
        spend=pl.Series(rng.gamma(2, 80, size).round(2)),
        joined=pl.Series(rng.integers(18_000, 20_000, size)).cast(pl.Date),
        at=pl.Series(rng.integers(1.76e9, 1.77e9, size) * 10**6).cast(pl.Datetime("us", "UTC")),
    )


def seconds(work):
    """The least wall-clock and processor time of three runs."""
    taken = []
    for _ in range(3):
        wall, processor = time.perf_counter(), time.process_time()
        work()
        taken.append((time.perf_counter() - wall, time.process_time() - processor))
    return np.min(taken, axis=0)


def compare(title, ours, theirs):
    (wall, processor), peer = seconds(ours), seconds(theirs)
    print(
        f"{title:<24}{wall * 1000:7.0f} ms, {wall / peer[0]:.1f} times Polars' "
        f"({processor * 1000:.0f} ms of processor time, {processor / peer[1]:.1f} times)"
    )


def main(size):
    frame, shape = made_up(size), Shape(times=("at",))
    people = frame.drop("at")
    wall, processor = seconds(lambda: read(people, Shape(keep_ids=True))) * 1000
    print(f"{'frame in memory':<24}{wall:7.0f} ms ({processor:.0f} ms of processor time)")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "list.csv")
        for title, quotes in (("CSV", "necessary"), ("CSV, all quoted", "always")):
            frame.write_csv(path, quote_style=quotes)
            compare(
                title, lambda: read(path, shape), lambda: pl.read_csv(path, try_parse_dates=True)
            )
        frame.write_parquet(parquet := path.with_suffix(".parquet"))
        compare("Parquet", lambda: read(parquet, shape), lambda: pl.read_parquet(parquet))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500_000)
