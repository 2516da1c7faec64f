"""What learning from content earns.

python content.py [headlines] [replay] [tastes] [apply] [--data FOLDER] [--size N]

headlines  the gain of picking a test's headline before any send, on five splits by time
replay     regret on later tests, with true, shuffled and reversed history against none
tastes     a new campaign's first day, with and without tastes, for each model
apply      the time to apply 100 new texts and get a first decision, in a new process

The headlines are from the Upworthy Research Archive (Matias, Munger, Le Quere and Ebersole, 2021).
"""

import argparse
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from ours import Scratch, ids
from worlds import DATA

SPLITS = 201410, 201418, 201425, 201431, 201436, 201499
LATER = 201431
WAVES, WAVE = 8, 2000  # about as many people as a real test had
GOAL = {"event": "click", "window": "1d"}


def learn(scratch, past):
    totals = past.select(
        campaign="test", sent="impressions", converted="clicks", subject="headline"
    )
    scratch.engine.import_results(totals, event="click")
    scratch.engine.train()


def start(scratch, name, texts, **spec):
    subjects = {str(i): text for i, text in enumerate(texts)}
    campaign = {"goal": GOAL, "components": {"subject": subjects}, **spec}
    scratch.engine.apply({"campaigns": {name: campaign}})
    return scratch.engine.campaign(name)


def headlines(tests, size):
    scratch, everything = Scratch(), []
    for first, end in pairwise(SPLITS):
        learn(scratch, tests.filter(pl.col("week") < first))
        later = tests.filter(pl.col("week").is_between(first, end - 1)).partition_by("test")
        rates = []
        for test in later[:size]:
            made = start(scratch, test["test"][0], test["headline"])
            scores = made.predict(pl.DataFrame({"person": ["x"]})).drop("person").to_numpy()[0]
            rates.append((test["rate"].filter(scores == scores.max()).mean(), test["rate"].mean()))
        everything += rates
        print(f"weeks from {first}: {gain(rates)}")
    print(f"all: {gain(everything)}")


def gain(rates):
    picked, average = np.array(rates).T
    ratio = picked.sum() / average.sum()
    error = np.std(picked - ratio * average) / average.mean() / np.sqrt(len(rates))
    return f"gain {ratio - 1:.3f} ± {error:.3f} on {len(rates)} tests"


def regrets(past, later):
    """The clicks that each test loses. They run one after another, in one database.

    Whether the nth reader of a headline clicks is the same in every run, so runs differ by what
    befit knew, more than by luck.
    """
    scratch, lost = Scratch(), []
    if past is not None:
        learn(scratch, past)
    for n, test in enumerate(later):
        made, rates = start(scratch, f"t{n}", test["headline"]), test["rate"].to_numpy()
        would_click = np.random.default_rng(n).random((len(rates), WAVES * WAVE)) < rates[:, None]
        readers = np.zeros(len(rates), int)
        for wave in range(WAVES):
            scratch.go_to(2 * n, hours=wave)
            sent = made.decide_batch(ids(n, wave * WAVE + np.arange(WAVE)).to_frame())
            turn = sent.select(pl.int_range(pl.len()).over("variant")).to_series().to_numpy()
            got = sent["variant"].cast(pl.Int32).to_numpy()
            clicks = sent.filter(would_click[got, readers[got] + turn]).select("person")
            readers += np.bincount(got, minlength=len(rates))
            at = scratch.go_to(2 * n, hours=wave + 0.1)
            scratch.engine.track_batch(clicks.with_columns(event=pl.lit("click"), at=at))
            if wave < WAVES - 1:
                made.train()
        lost.append(readers @ (rates.max() - rates))
    return np.array(lost)


def replay(tests, size):
    past = tests.filter(pl.col("week") < LATER)
    later = tests.filter(pl.col("week") >= LATER).partition_by("test")
    later = later[:: len(later) // size] if size else later
    text = pl.col("headline")
    shuffled = past.with_columns(text.gather(np.random.default_rng(0).permutation(past.height)))
    backwards = past.sort("week", "test", "rate").with_columns(text.reverse().over("test"))
    without = regrets(None, later)
    print(f"no history: {without.mean():.1f} clicks lost in each of {len(later)} tests")
    for name, history in ("true history", past), ("shuffled", shuffled), ("reversed", backwards):
        lost = regrets(history, later)
        ratio = lost.sum() / without.sum()
        error = np.std(lost - ratio * without) / without.mean() / np.sqrt(len(later))
        print(f"{name}: {ratio:.3f} ± {error:.3f} of that", flush=True)


# Each mail is about one product, in one of four tones. No wording of the last line of a tone is
# sent before the new campaign.
TONES = [
    ["Save 20% on {}", "{} at half price", "Our biggest discount on {}", "Cheap deals on {}"],
    [
        "Last chance for {}",
        "Hurry, {} are nearly gone",
        "Only hours left for {}",
        "{}: ends tonight",
    ],
    ["New {} have arrived", "Meet our latest {}", "Just in: fresh {}", "Introducing brand-new {}"],
    ["How to choose {}", "A guide to caring for {}", "Expert tips on {}", "Advice about using {}"],
]
PRODUCTS = [
    "boots",
    "lamps",
    "chairs",
    "jackets",
    "pans",
    "towels",
    "tents",
    "mugs",
    "rugs",
    "bikes",
    "knives",
    "plants",
    "desks",
]


def first_day(model, with_tastes, people, seed):
    """Twelve weekly campaigns, then the expected click rate of a thirteenth before it has data."""
    scratch, rng = Scratch(seed), np.random.default_rng(seed)
    liking = rng.normal(0, 0.8, (people, len(TONES))) + rng.normal(0, 0.5, (people, 1))
    rates, crowd = 1 / (1 + np.exp(2.2 - liking)), ids(0, np.arange(people)).to_frame()
    if with_tastes:
        scratch.engine.apply({"tastes": {"copy": {"event": "click"}}})
    for week, product in enumerate(PRODUCTS):
        scratch.go_to(7 * week)
        scratch.engine.train()
        last = product == PRODUCTS[-1]
        texts = [tone[-1 if last else rng.integers(3)].format(product) for tone in TONES]
        made = start(scratch, product, texts, policy={"model": model})
        sent = made.decide_batch(crowd)["variant"].cast(pl.Int32).to_numpy()
        got, at = rates[np.arange(people), sent], scratch.go_to(7 * week, hours=1)
        clicks = crowd.filter(rng.random(people) < got)
        scratch.engine.track_batch(clicks.with_columns(event=pl.lit("click"), at=at))
    return got.mean(), rates.mean(), rates.max(axis=1).mean()


def tastes(tests, size):
    for model in "auto", "trees":
        without, with_them = (
            np.mean([first_day(model, on, size or 5000, seed) for seed in range(3)], axis=0)
            for on in (False, True)
        )
        print(
            f"{model}: {without[0]:.4f} without tastes, {with_them[0]:.4f} with "
            f"({with_them[0] / without[0] - 1:+.1%}); uniform {without[1]:.4f}, "
            f"knowing everybody {without[2]:.4f}",
            flush=True,
        )


TIMED = """
import sys, time
began, used = time.perf_counter(), time.process_time()
import befit
with befit.open(sys.argv[1]) as engine:
    subjects = {str(i): text for i, text in enumerate(sys.argv[3:])}
    spec = {"goal": {"event": "click"}, "components": {"subject": subjects}}
    engine.apply({"campaigns": {sys.argv[2]: spec}})
    assert engine.campaign(sys.argv[2]).decide("first").model_version
print(f"{sys.argv[2]}: {time.perf_counter() - began:.2f} s, {time.process_time() - used:.2f} s CPU")
"""


def apply(tests, size):
    scratch, size = Scratch(), size or 100
    learn(scratch, tests.filter(pl.col("week") < LATER))
    new = tests.filter(pl.col("week") >= LATER)["headline"].unique(maintain_order=True)
    for n, name in enumerate(["compiling", "again", "once more"]):
        where, texts = Path(scratch.folder.name, "a.db"), new[n * size : (n + 1) * size]
        subprocess.run([sys.executable, "-c", TIMED, where, name, *texts], check=True)


def main():
    checks = {check.__name__: check for check in (headlines, replay, tastes, apply)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=["apply"])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--size", type=int, help="tests, people or texts")
    asked = parser.parse_args()
    tests = pl.read_parquet(asked.data / "upworthy.parquet").sort("week", maintain_order=True)
    for name in asked.checks:
        print(f"== {name}", flush=True)
        checks[name](tests.with_columns(rate=pl.col("clicks") / pl.col("impressions")), asked.size)


if __name__ == "__main__":
    main()
