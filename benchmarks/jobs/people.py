"""Reading files, and the calls about people and personas."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from ours import START, Scratch

from befit.tables import Shape, Table, read
from jobs import SINGLES, Jobs, each

SPEC = {
    "traits": {"reader": {"event": "page", "where": "path LIKE '/docs/%'", "expires": "90d"}},
    "segments": {"keen": {"where": "has('reader') AND orders > 2"}},
    "personas": {"kind": {"base": ["tag0", "tag1", "tag2"]}},
}


def customers(n: int) -> pl.DataFrame:
    rng = np.random.default_rng(n)
    names = pl.Series([f"Name{i}" for i in range(2000)]).gather(rng.integers(2000, size=n))
    return pl.select(
        person=pl.format("{}.{}@Example.com", names, pl.Series(rng.permutation(n))),
        first_name=names,
        city=pl.Series(["Köln", "Wien", "Paris, 8e", None]).gather(rng.integers(4, size=n)),
        orders=rng.poisson(3, n),
        spend=rng.gamma(2, 800, n).round(2),
        member=rng.random(n) < 0.3,
        joined=pl.Series(rng.integers(18_000, 20_000, n)).cast(pl.Date),
        seen=pl.Series(rng.integers(1.76e9, 1.765e9, n) * 10**6).cast(pl.Datetime("us")),
    )


def files(scratch: Scratch, n: int) -> Jobs:
    """rows of eight columns"""
    folder, frame = Path(scratch.folder.name), customers(n)

    def reading(name: str, write: Callable[..., object], **options: object) -> Callable[[], object]:
        write(folder / name, **options)
        return partial(read, Table(folder / name, timezone="Europe/Berlin"), Shape(keep_ids=True))

    german = {"date_format": "%d.%m.%Y", "datetime_format": "%d.%m.%Y %H:%M:%S"}
    wide = frame.head(n // 50).select(
        "person", *(pl.exclude("person").name.suffix(f"_{i}") for i in range(50))
    )
    yield "read CSV", reading("a.csv", frame.write_csv)
    yield "read CSV, all quoted", reading("a.csv", frame.write_csv, quote_style="always")
    yield (
        "read CSV, German",
        reading("a.csv", frame.write_csv, separator=";", decimal_comma=True, **german),
    )
    yield "read CSV, a 50th as long and 50 times as wide", reading("a.csv", wide.write_csv)
    yield "read JSON Lines", reading("a.jsonl", frame.write_ndjson)
    yield "read Parquet", reading("a.parquet", frame.write_parquet)
    yield "read Excel, a tenth as long", reading("a.xlsx", frame.head(n // 10).write_excel)

    texts = {"plain": "Our news", "named": "{{ first_name }}, our news"}
    news = {"goal": {"event": "buy"}, "components": {"subject": texts}}
    scratch.engine.apply({"campaigns": {"news": news}})
    campaign = scratch.engine.campaign("news")
    frame.write_csv(listed := folder / "list.csv")
    yield "decide, frame to frame", partial(campaign.decide_batch, frame, send="frame")
    for name in "out.csv", "out.parquet":
        decide = partial(campaign.decide_to_file, listed, folder / name, send=name)
        yield f"decide, CSV to {name}", decide


def people(scratch: Scratch, n: int) -> Jobs:
    """people, each with a profile, five traits and five events"""
    engine, rng, frame = scratch.engine, np.random.default_rng(0), customers(n)
    ids, some = frame.select("person"), frame["person"].head(SINGLES).to_list()
    fivefold = pl.concat([ids] * 5)
    tags = fivefold.with_columns(trait="tag" + pl.Series(rng.zipf(1.2, 5 * n) % 999).cast(str))
    events = fivefold.with_columns(
        event=pl.Series(["page", "page", "open", "buy"]).gather(rng.integers(4, size=5 * n)),
        at=START - pl.duration(seconds=pl.Series(rng.integers(60 * 86_400, size=5 * n))),
        path=pl.Series(["/docs/", "/shop/"]).gather(rng.integers(2, size=5 * n))
        + pl.Series(rng.integers(500, size=5 * n)).cast(str),
        amount=rng.gamma(2, 20, 5 * n).round(2),
    )
    campaign = scratch.campaign({"subject": ["a", "b"]})

    yield "import profiles", partial(engine.import_profiles, frame)
    yield "import them again", partial(engine.import_profiles, frame.select("person", "orders"))
    yield "import traits", partial(engine.import_traits, tags)
    yield "track events", partial(engine.track_batch, events)
    yield "suppress a tenth", partial(engine.suppress, ids.tail(n // 10))
    engine.apply(SPEC)
    model = engine.persona_model("kind")
    yield "decide", partial(campaign.decide_batch, ids, send="first")
    yield "persona feedback", model.feedback
    yield "train personas", model.train
    yield "classify", partial(model.classify_batch, ids)
    yield "persona report", model.report
    yield f"link {SINGLES}", each(lambda person: engine.link(f"phone of {person}", person), some)
    yield "decide, with personas and links", partial(campaign.decide_batch, ids, send="second")
    yield "count an audience", engine.audience("has('keen') AND city = 'Wien'").count
    yield "sizes of all traits", partial(engine.traits, sizes=True)
    path = Path(scratch.folder.name, "keen.csv")
    yield "export a segment", partial(engine.export_segment, "keen", path=path)
    yield f"look up {SINGLES}", each(engine.person, some)
    yield f"export {SINGLES}", each(engine.export_person, some)
    yield "forget one", partial(engine.forget, some[0])
    yield f"forget {SINGLES} at once", partial(engine.forget, *some)
    engine.apply({"retention": {"log": {"keep": "30d"}, "people": {"keep": "30d"}}})
    yield "expire a half of the events", engine.expire
    scratch.now += timedelta(days=31)
    yield "expire everything", engine.expire


USUAL = {files: 20_000, people: 20_000}
