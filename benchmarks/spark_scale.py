"""How a nightly job on Spark grows with people, and scoring beside MABWiser in a pandas UDF.

    python spark_scale.py [MILLIONS ...] [--cores 2] [--world segments] [--until decide]

Executors are processes of their own, so the driver's memory is its own too. Both scorers read the
same Parquet files and write each person's variant to Parquet.
"""

from __future__ import annotations

import argparse
import os
import resource
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from ours import START, Scratch
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql
from speed import DUMMIES, buyers, crowd, encode, seconds
from worlds import NUMBERS, WORLDS, World

import befit.spark

PIECE = 250_000
BOUGHT = START + timedelta(days=9)
STEPS = "score", "decide", "credit", "train", "report"


def start(cores: int) -> SparkSession:
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.executor.memory": f"{cores}g",
        "spark.executorEnv.POLARS_MAX_THREADS": "1",
        "spark.executorEnv.OPENBLAS_NUM_THREADS": "1",
        "spark.sql.shuffle.partitions": 4 * cores,
    }
    master = f"local-cluster[1,{cores},{1024 * cores}]"
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def write_people(folder: Path, n: int) -> None:
    """Copies of one crowd under other ids. The same twentieth of each copy buys."""
    for name in ("people", "events"):
        (folder / name).mkdir()
    people = crowd(PIECE, 0)
    for piece, first in enumerate(range(0, n, PIECE)):
        some = people.head(n - first).with_columns(person=f"{piece}-" + pl.col("person"))
        some.write_parquet(folder / f"people/{piece}.parquet")
        bought = some.gather_every(20).select("person", event=pl.lit("buy"), at=BOUGHT)
        bought.write_parquet(folder / f"events/{piece}.parquet")


def taught(world: World):
    """An engine and a LinUCB that have learnt from the same send."""
    from mabwiser.mab import MAB, LearningPolicy

    scratch, past = Scratch(), crowd(100_000, 1)
    campaign = scratch.campaign(world.components)
    index = {"/".join(parts): i for i, parts in enumerate(world.variants)}
    chosen = campaign.decide_batch(past)["variant"].replace_strict(index).to_numpy()
    bought = buyers(past, chosen, world)
    scratch.engine.track_batch(
        pl.select(person=bought, event=pl.lit("buy"), at=scratch.go_to(0, 1))
    )
    scratch.go_to(8)
    campaign.train()
    mab = MAB(list(range(len(index))), LearningPolicy.LinUCB(alpha=0.2, l2_lambda=100.0))
    mab.fit(chosen, past["person"].is_in(bought.implode()).to_numpy(), encode(past))
    return scratch, mab


def by_mabwiser(spark: SparkSession, mab, folder: Path) -> None:
    shared, dummies, numbers = spark.sparkContext.broadcast(mab), DUMMIES, NUMBERS

    def choose(batches):
        for people in batches:
            columns = [(people[name] == value).to_numpy() for name, value in dummies]
            x = np.column_stack([*columns, np.log1p(people[list(numbers)].to_numpy())])
            yield pd.Series(np.atleast_1d(shared.value.predict(x)))

    choose.__annotations__ = {"batches": Iterator[pd.DataFrame], "return": Iterator[pd.Series]}
    people = spark.read.parquet(str(folder / "people"))
    variant = sql.pandas_udf(choose, "long")(sql.struct(*people.drop("person").columns))
    people.select("person", variant.alias("variant")).write.parquet(str(folder / "theirs"))


def driver_memory(spark: SparkSession) -> str:
    """The peaks so far. The JVM's live heap is what is left after a collection."""
    python = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    jvm = spark.sparkContext._jvm.java.lang
    status = Path(f"/proc/{jvm.ProcessHandle.current().pid()}/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
    jvm.System.gc()
    heap = (jvm.Runtime.getRuntime().totalMemory() - jvm.Runtime.getRuntime().freeMemory()) / 2**20
    return f"Python {python:.0f} MB, JVM {peak:.0f} MB (live heap {heap:.0f} MB)"


def night(spark: SparkSession, scratch: Scratch, n: int, steps: list[str], mab) -> dict[str, float]:
    scratch.go_to(8)
    scratch.engine.campaign("c").rollback(1)
    folder = Path(tempfile.mkdtemp())
    write_people(folder, n)
    campaign = befit.spark.open(scratch.engine, spark, folder / "lake").campaign("c")

    def score() -> None:
        scored = campaign.score(folder / "people", send="tonight").select("person", "variant")
        scored.write.parquet(str(folder / "ours"))

    took = {"peer": seconds(partial(by_mabwiser, spark, mab, folder))} if mab else {}
    jobs = {
        "score": score,
        "decide": lambda: campaign.decide(folder / "people", send="tonight"),
        "credit": lambda: (scratch.go_to(30), campaign.credit(folder / "events")),
        "train": campaign.train,
        "report": campaign.report,
    }
    took |= {step: seconds(jobs[step]) for step in steps}
    took["bytes"] = sum(f.stat().st_size for f in folder.glob("lake/decisions/**/*.parquet")) / n
    shutil.rmtree(folder)
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", nargs="*", type=float, default=[0.5, 2])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--world", choices=WORLDS, default="segments")
    parser.add_argument("--until", choices=STEPS[1:], default=STEPS[-1], help="the last step")
    options = parser.parse_args()
    sizes, cores = sorted(round(m * 1e6) for m in options.millions), options.cores
    warnings.simplefilter("ignore", FutureWarning)
    spark, world = start(cores), WORLDS[options.world](np.random.default_rng(0))
    print(f"{len(world.variants)} variants, {crowd(1, 0).width - 1} attributes, {cores} cores")
    steps, (scratch, mab) = list(STEPS[: STEPS.index(options.until) + 1]), taught(world)
    night(spark, scratch, PIECE, steps, mab)  # to warm up
    times = []
    for n in sizes:
        times.append(took := night(spark, scratch, n, steps, mab if n == sizes[0] else None))
        print(f"{n:,} people: " + ", ".join(f"{step} {took[step]:.1f} s" for step in steps))
        print(f"  driver: {driver_memory(spark)}; log: {took['bytes']:.0f} bytes a decision")
        if peer := took.get("peer"):
            print(
                f"  MABWiser {peer:.1f} s: befit scores {peer / took['score']:.1f}x as fast, and "
                f"decides and logs {peer / took['decide']:.1f}x as fast",
                flush=True,
            )
    for step in steps if len(sizes) > 1 else ():
        each = cores * (times[-1][step] - times[0][step]) / (sizes[-1] - sizes[0])
        print(
            f"{step}: {times[-1][step] / times[0][step]:.1f}x the time for "
            f"{sizes[-1] / sizes[0]:.0f}x the people; {1 / each:,.0f} people a core-second; "
            f"extrapolated to 100 million, {each * 1e8 / 60:.0f} core-minutes"
        )
    spark.stop()


if __name__ == "__main__":
    main()
