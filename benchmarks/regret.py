"""Regret of befit and of the peers, on the same worlds and the same people.

python regret.py                      befit on every world, beside the recorded peers
python regret.py --worlds drift --seeds 100 101
python regret.py --worlds clutter     one of other_worlds.py, which have no recorded peers
python regret.py --peers --record     play the peers again and rewrite peers.csv
"""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from other_worlds import OTHERS
from play import play
from worlds import LABELLED, WORLDS, have

RECORD = Path(__file__).with_name("peers.csv")
SEEDS = list(range(8))
EVERY = WORLDS | LABELLED | OTHERS


def run(players: dict, worlds: list[str], seeds: list[int]) -> pl.DataFrame:
    rows = []
    for seed in seeds:
        for name in worlds:
            for label, make in players.items():
                world, start = EVERY[name](np.random.default_rng([seed, 0])), time.perf_counter()
                regret = play(world, make(world, seed), seed)
                rows.append((label, name, seed, round(regret, 4)))
                took = time.perf_counter() - start
                print(f"{label}, {name}, {seed}: {regret:.3f} in {took:.0f} s", file=sys.stderr)
    return pl.DataFrame(rows, schema=["player", "world", "seed", "regret"], orient="row")


def table(results: pl.DataFrame) -> pl.DataFrame:
    """Mean regret by player and world, and its geometric mean over the simulated worlds."""
    wide = results.pivot("world", index="player", values="regret", aggregate_function="mean")
    simulated = [name for name in wide.columns if name in WORLDS] or wide.columns[1:]
    overall = pl.mean_horizontal(pl.col(simulated).log()).exp()
    return wide.with_columns(overall=overall).sort("overall")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--worlds", nargs="+", choices=EVERY, default=[*WORLDS, *LABELLED])
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--peers", action="store_true", help="play the peers instead of befit")
    parser.add_argument("--record", action="store_true", help="with --peers: rewrite peers.csv")
    args = parser.parse_args()
    args.worlds = [name for name in args.worlds if name not in LABELLED or have(f"{name}.parquet")]

    if args.peers:
        from peers import PEERS

        results = run(PEERS, args.worlds, args.seeds)
        if args.record:
            results.write_csv(RECORD)
    else:
        from ours import Befit

        results = run({"befit": Befit}, args.worlds, args.seeds)
        if set(args.seeds) <= set(SEEDS):
            same = pl.read_csv(RECORD).join(results, on=["world", "seed"], how="semi")
            results = pl.concat([results, same])
    with pl.Config(
        tbl_formatting="MARKDOWN",
        tbl_cols=-1,
        tbl_rows=-1,
        tbl_width_chars=200,
        float_precision=3,
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
    ):
        print(table(results))


if __name__ == "__main__":
    main()
