"""Choosing among 50 offers with `towers` at its default widths, against its bare matrix products.

    python towers_speed.py [MEMBERS]

A million members take about half an hour on two cores. The bare products are timed on a sample.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import befit

GRID = {"trips": [1, 2, 3, 4, 5], "spend": [10, 20, 40, 60, 90], "reward": [5, 15], "valid": "14d"}
OFFERS = 50


def members(size, prefix):
    """No two are alike, so that nothing can be saved on repeats."""
    rng = np.random.default_rng(size)
    numbers = {f"x{j}": rng.normal(size=size) for j in range(10)}
    ids = pl.select(person=prefix + pl.int_range(size).cast(pl.String))
    return ids.with_columns(**numbers, tier=rng.choice(["gold", "silver", "green"], size))


def train(where):
    spec = {
        "goal": {"event": "offer_added", "window": "14d"},
        "components": {"offer": {"g": {"offer": GRID}}},
        "policy": {"model": "towers", "explorer": "epsilon"},
    }
    with befit.open(where, seed=0) as engine:
        engine.apply({"campaigns": {"bonus": spec}})
        campaign, first = engine.campaign("bonus"), members(2000, "first")
        campaign.decide_batch(first)
        engine.track_batch(first.filter(pl.col("x0") > 1).select("person"), event="offer_added")
        campaign.train()


def bare_seconds(weights, size):
    """The member tower once for each member, and the common network once for each pair."""
    start = time.perf_counter()
    for name, rows in (("member", size), ("common", size * OFFERS)):
        for matrix in (w for key, w in weights.items() if key.startswith(name) and w.ndim == 2):
            block = np.ones((4000, len(matrix)), np.float32)
            out = np.empty((len(block), matrix.shape[1]), np.float32)
            for done in range(0, rows, len(block)):
                np.matmul(block[: rows - done], matrix, out=out[: rows - done])
    return time.perf_counter() - start


def measure(where, size):
    with befit.open(where) as engine:
        campaign = engine.campaign("bonus")
        campaign.decide_batch(members(100, "warm"))
        table, start = members(size, "m"), time.perf_counter()
        campaign.decide_batch(table)
        ours = size / (time.perf_counter() - start)
        sampled = min(size, 20_000)
        bare = sampled / bare_seconds(campaign.live.policy.model.weights, sampled)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{size:,} members, decided and logged: {ours:,.0f} a second, at most {peak:.2f} GB")
    print(f"bare matrix products: {bare:,.0f} a second; ratio {ours / bare:.2f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--train"]:
        train(sys.argv[2])
        sys.exit()
    with tempfile.TemporaryDirectory() as folder:
        where = Path(folder, "towers.db")
        # In a process of its own, so that training's memory is not counted.
        subprocess.run([sys.executable, __file__, "--train", where], check=True)
        measure(where, int(sys.argv[1]) if sys.argv[1:] else 20_000)
