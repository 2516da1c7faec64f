"""befit on public data, scored here rather than by its own reports.

python real.py [experiment] [headlines] [personas]
"""

from __future__ import annotations

import sys

import numpy as np
import polars as pl
from ours import START, Scratch, with_ids
from worlds import DATA, have


def experiment(rows: pl.DataFrame, variant: str, outcome: str) -> dict[str, float]:
    """Learn from half of a randomised experiment, decide for the other half, and swap.

    The value is the mean outcome of the people who happened to get what befit chose for them.
    """
    sent = "v" + pl.col(variant).rank("dense").cast(pl.String)
    rows = with_ids(rows, 0).with_columns(variant=sent, won=pl.col(outcome) > 0)
    context = rows.drop(variant, outcome, "variant", "won").columns
    rows = rows.with_columns(probability=pl.len().over("variant") / pl.len())
    half = np.random.default_rng(0).random(len(rows)) < 0.5
    matched = []
    for past, future in (
        (rows.filter(half), rows.filter(~half)),
        (rows.filter(~half), rows.filter(half)),
    ):
        scratch = Scratch()
        campaign = scratch.campaign({"message": rows["variant"].unique().sort().to_list()})
        at = scratch.go_to(0, hours=1)
        campaign.import_decisions(past.select(*context, "variant", "probability", at=START))
        scratch.engine.track_batch(past.filter("won").select("person", event=pl.lit("buy"), at=at))
        scratch.go_to(8)
        campaign.train()
        chosen = campaign.decide_batch(future.select(context), dry_run=True)["variant"]
        matched.append(future.filter(future["variant"] == chosen.cast(pl.String)))
    same = pl.concat(matched)
    by_variant = rows.group_by("variant").agg(pl.col("won").mean())["won"]
    value = np.average(same["won"], weights=1 / same["probability"])
    return {
        "befit": value,
        "best variant in hindsight": by_variant.max(),
        "uniform": by_variant.mean(),
    }


def headlines(past: pl.DataFrame, future: pl.DataFrame) -> dict[str, float]:
    """The gain in click rate from picking a new test's headline before anything is sent."""
    scratch = Scratch()
    totals = past.select(
        campaign="test", sent="impressions", converted="clicks", subject="headline"
    )
    scratch.engine.import_results(totals, event="click")
    scratch.engine.train()
    picked = average = 0.0
    for n, test in enumerate(future.partition_by("test", maintain_order=True)):
        texts = {f"h{i}": text for i, text in enumerate(test["headline"])}
        spec = {"goal": {"event": "click", "window": "1d"}, "components": {"subject": texts}}
        scratch.engine.apply({"campaigns": {f"t{n}": spec}})
        predicted = scratch.engine.campaign(f"t{n}").predict(pl.DataFrame({"person": ["x"]}))
        scores = predicted.select(*texts).to_numpy()[0]
        rates = (test["clicks"] / test["impressions"]).to_numpy()
        picked += rates[scores == scores.max()].mean()
        average += rates.mean()
    return {"gain": picked / average - 1}


def newcomers(traits: pl.DataFrame, base: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """People in exactly one base persona: their other traits, and the persona kept aside."""
    truth = traits.filter(pl.col("trait").is_in(base)).filter(pl.len().over("person") == 1)
    rest = traits.filter(~pl.col("trait").is_in(base)).join(truth, on="person", how="semi")
    return rest, truth.join(rest, on="person", how="semi")


def personas(known: pl.DataFrame, new: pl.DataFrame, base: list[str]) -> dict[str, float]:
    """How often a person whose persona is hidden is put into it."""
    rest, truth = newcomers(new.with_columns(person="new-" + pl.col("person")), base)
    engine = Scratch().engine
    engine.import_traits(known)
    engine.apply({"personas": {"p": {"base": base}}})
    engine.persona_model("p").train()
    engine.import_traits(rest)
    placed = engine.persona_model("p").classify_batch(truth.select("person"))["persona"]
    right = placed.cast(pl.String).eq_missing(truth["trait"])
    return {
        "accuracy": right.mean(),
        "largest persona": truth["trait"].value_counts()["count"].max() / len(truth),
    }


def visits(part: str) -> pl.DataFrame:
    return pl.read_parquet(DATA / f"msweb_{part}.parquet").select(person="visitor", trait="area")


AREAS = ["office", "games", "ntserver", "msdn", "sitebuilder"]


def main() -> None:
    wanted = sys.argv[1:] or ["experiment", "headlines", "personas"]
    if "experiment" in wanted and have("hillstrom.csv"):
        rows = pl.read_csv(DATA / "hillstrom.csv", infer_schema_length=None).drop(
            "conversion", "spend"
        )
        print("experiment", experiment(rows, "segment", "visit"))
    if "headlines" in wanted and have("upworthy.parquet"):
        tests, early = pl.read_parquet(DATA / "upworthy.parquet"), pl.col("week") <= 201430
        print("headlines", headlines(tests.filter(early), tests.filter(~early)))
    if "personas" in wanted and have("msweb_train.parquet", "msweb_test.parquet"):
        print("personas", personas(visits("train"), visits("test"), AREAS))


if __name__ == "__main__":
    main()
