"""Learning from copy: imported results, ranking, and tastes."""

from functools import partial

import numpy as np
import polars as pl
from content import PRODUCTS, TONES, start
from ours import Scratch, ids

from jobs import SINGLES, Jobs, each


def texts(n: int, rng: np.random.Generator) -> list[str]:
    lines, numbers = rng.choice(np.ravel(TONES), n), rng.integers(1000, size=n)
    return [
        f"{line.format(rng.choice(PRODUCTS))}, {i}" for line, i in zip(lines, numbers, strict=True)
    ]


def results(scratch: Scratch, n: int) -> Jobs:
    """imported results, four to a campaign"""
    engine, rng = scratch.engine, np.random.default_rng(n)
    n = max(n, 40)
    totals = pl.select(
        campaign=(pl.int_range(n) // 4).cast(pl.String),
        sent=3000,
        converted=rng.binomial(3000, 0.02, n),
        subject=pl.Series(texts(n, rng)),
    )
    yield "import", partial(engine.import_results, totals, event="click")
    yield "embed and train", engine.train
    yield "train with nothing new", engine.train
    yield "rank 10 lines", partial(engine.rank, texts(10, rng))
    yield "apply 10 new lines", partial(start, scratch, "new", texts(10, rng))


def tastes(scratch: Scratch, n: int) -> Jobs:
    """people who each got eight campaigns"""
    engine, rng, crowd = scratch.engine, np.random.default_rng(n), ids(0, np.arange(n)).to_frame()
    engine.apply({"tastes": {"copy": {}}})
    for week in range(8):
        start(scratch, f"week{week}", texts(4, rng)).decide_batch(crowd)
        clicks = crowd.filter(rng.random(n) < 0.05).with_columns(at=scratch.go_to(7 * week, 1))
        engine.track_batch(clicks, event="click")
        scratch.go_to(7 * week + 7)
    yield "train everything", engine.train
    scratch.go_to(57)
    yield "train on the next day", engine.train
    new = start(scratch, "new", texts(4, rng))
    yield f"decide for {SINGLES}, one by one", each(new.decide, crowd["person"].head(SINGLES))
    yield "decide for all", partial(new.decide_batch, crowd)
    yield "export", engine.tastes


USUAL = {results: 800, tastes: 20_000}
