"""How well offers are learnt.

    python offers.py loyalty [--members N] [--seeds N] [--model auto]   against a cohort rule
    python offers.py coffee DATA_FOLDER                                 predicting later responses

The coffee data was simulated by its publisher, Starbucks, for Udacity's capstone project.
"""

import argparse
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from loyalty import play
from sklearn.metrics import log_loss, roc_auc_score

import befit

START = datetime(2026, 1, 5, tzinfo=UTC)
TESTED_WAVE = 504  # the hour of the fifth of six waves: the last whose offers nearly all end
POLICIES = {
    "auto": {},
    "trees": {"model": "trees"},
    "towers": {"model": "towers"},
    "towers, no factors": {"model": "towers", "towers": {"factors": 0}},
}


def loyalty(folder, arguments):
    print("befit / cohort rule. Sales are per member, over all rounds, and beyond no offer at all.")
    for seed in range(arguments.seeds):
        policy, where = POLICIES[arguments.model], folder / f"{seed}.db"
        report, truth, sizes = play(where, arguments.members, arguments.rounds, seed, policy)
        groups = report["groups"]
        rates = [
            " / ".join(f"{group[rate]['value']:.1%}" for group in groups.values())
            for rate in ("opt_in_rate", "completion_rate")
        ]
        net = " / ".join(f"{truth[g] - groups[g]['rewards'] / sizes[g]:.1f}" for g in groups)
        paid = sum(group["rewards"] for group in groups.values()) / report["budget"]["total"]
        found = report["sales"]["treatment_over_holdout"]["per_member"]
        print(
            f"seed {seed}: opt-in {rates[0]}, completion {rates[1]}, true net sales {net}; "
            f"{paid:.0%} of the budget paid; incremental sales {found['value']:.1f} "
            f"({found['low']:.1f} to {found['high']:.1f}), truly {truth['treatment']:.1f}"
        )


def read_coffee(data):
    """The alternatives, the offers that were sent with each member's profile, and the events."""
    offers, members, events = (
        pl.read_parquet(data / f"coffee_{name}.parquet") for name in ("offers", "members", "events")
    )
    alternatives = {
        id: {"offer": {"trips": 1, "spend": spend, "reward": reward, "valid": f"{days:g}d"}}
        for id, spend, reward, days in offers["id", "difficulty", "reward", "duration"].rows()
    }
    members = members.select(
        "gender",
        "income",
        person="id",
        age=pl.col("age").replace(118, None),
        joined=pl.col("became_member_on").str.to_date("%Y%m%d"),
    )
    events = events.with_columns(at=START + pl.duration(hours="hour"))
    sent = events.filter(event="offer received").select("person", "at", variant="offer")
    names = {"offer viewed": "offer_added", "transaction": "purchase"}
    events = events.filter(pl.col("event").is_in(list(names)))
    events = events.select("person", "at", "offer", "amount", pl.col("event").replace(names))
    return alternatives, sent.join(members, on="person").sort("at", "person"), events


def coffee(folder, arguments):
    alternatives, sent, events = read_coffee(arguments.data)
    now = cut = START + timedelta(hours=TESTED_WAVE)
    tested, predicted = sent.filter(at=cut), {}
    goals = {"added_at": "offer_added", "completed_at": "offer_completed"}
    with befit.open(folder / "coffee.db", clock=lambda: now, seed=0) as engine:

        def apply(goal, policy):
            spec = {"goal": {"event": goal, "window": "10d"}, "policy": policy}
            engine.apply({"campaigns": {"c": spec | {"components": {"offer": alternatives}}}})
            return engine.campaign("c")

        engine.track_batch(events.filter(pl.col("at") < cut))
        campaign = apply("offer_added", {})
        campaign.import_decisions(sent.filter(pl.col("at") < cut))
        before = campaign.offers()
        for response, goal in goals.items():
            rates = before.group_by("variant").agg(pl.col(response).is_not_null().mean())
            predicted[response, "each offer's rate"] = tested["variant"].replace_strict(*rates)
            for name, policy in POLICIES.items():
                apply(goal, policy).train()
                expected = campaign.predict(tested.drop("variant", "at")).drop("person")
                got = [expected.columns.index(variant) for variant in tested["variant"]]
                predicted[response, name] = expected.to_numpy()[np.arange(len(got)), got]

        now = cut + timedelta(days=30)
        engine.track_batch(events.filter(pl.col("at") >= cut))
        campaign.import_decisions(sent.filter(pl.col("at") >= cut))
        lives = campaign.offers().filter(offered_at=cut)
        lives = tested.join(lives, on="person", how="left", maintain_order="left")
        reported = campaign.report().to_dict()["offers"]["groups"]["treatment"]
    print(", ".join(f"{reported[n]:,} {n}" for n in ("offered", "added", "completed")))
    print(f"Learnt from {before.height:,}, and tested on the next {tested.height:,}:")
    for (response, name), chances in predicted.items():
        happened = lives[response].is_not_null()
        scores = roc_auc_score(happened, chances), log_loss(happened, chances)
        print(f"{goals[response]:16} {name:20} AUC {scores[0]:.3f}  log loss {scores[1]:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["loyalty", "coffee"])
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--members", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--model", choices=POLICIES, default="auto")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"loyalty": loyalty, "coffee": coffee}[arguments.what](Path(folder), arguments)
