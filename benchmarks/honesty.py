"""Do befit's intervals hold when the base rate drifts and somebody looks every day?

python honesty.py [campaigns]
"""

from __future__ import annotations

import sys

import numpy as np
import polars as pl
from ours import Scratch, with_ids
from worlds import draw_people

DAYS, PER_DAY, FANS = 20, 1_000, 0.25


def watch(seed: int, fans: float, others: float) -> tuple[bool, bool, bool, bool]:
    """Any message adds 3 points over none. `b` adds more than `a`, by `fans` or by `others`.

    Returns whether b - a ever missed the truth, whether the lift did, and whether each was above
    zero at the end.
    """
    rng, scratch = np.random.default_rng([seed, 4]), Scratch(seed)
    spec = {"goal": {"event": "buy", "window": "12h"}, "holdout": 0.2, "policy": {"floor": 0.05}}
    campaign = scratch.campaign({"subject": ["a", "b"]}, **spec)
    missed_pair = missed_lift = False
    added = []
    for day in range(DAYS):
        scratch.go_to(day)
        people = with_ids(draw_people(PER_DAY, rng), day)
        variant = campaign.decide_batch(people)["variant"].cast(pl.String)
        sent, b = variant.is_not_null().to_numpy(), variant.eq_missing("b").to_numpy()
        effect = 0.03 * sent + b * np.where(people["score"] < FANS, fans, others)
        added.append(effect[sent].mean())
        base = 0.14 - 0.005 * day + 0.02 * np.sin(day)
        bought, at = people.filter(rng.random(PER_DAY) < base + effect), scratch.go_to(day, hours=1)
        scratch.engine.track_batch(bought.select("person", event=pl.lit("buy"), at=at))
        scratch.go_to(day, hours=23)
        campaign.train()
        pair, lift = campaign.compare("b", "a"), campaign.lift("holdout")
        missed_pair |= not pair.low <= FANS * fans + (1 - FANS) * others <= pair.high
        missed_lift |= not lift.low <= np.mean(added) <= lift.high
    return missed_pair, missed_lift, pair.low > 0, lift.low > 0


def honesty(seeds: range) -> dict[str, float]:
    equal, better, divided = (
        np.mean([watch(seed, *gains) for seed in seeds], axis=0)
        for gains in ((0.0, 0.0), (0.05, 0.05), (0.2, -0.01))
    )
    return {
        "ever a false winner": equal[0],
        "difference ever outside its interval": better[0],
        "the same when tastes differ": divided[0],
        "lift ever outside its interval": np.mean([equal[1], better[1], divided[1]]),
        "real difference found": better[2],
        "real lift found": equal[3],
    }


if __name__ == "__main__":
    for name, share in honesty(range(int(sys.argv[1]) if sys.argv[1:] else 100)).items():
        print(f"{name}: {share:.0%}")
