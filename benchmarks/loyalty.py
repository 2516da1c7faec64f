"""A simulated loyalty programme. It knows what each member would have spent without an offer."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

import befit

DAYS = 14
GRID = {"trips": [2, 4], "spend": [20, 40, 70], "reward": [5, 12], "valid": f"{DAYS}d"}
WEIGHTS = {"added": 2, "completed": 15, "sales": 0.5}  # less the reward
COHORT_RULE = "g-2x20-5", "g-2x40-5", "g-4x70-12"  # for the thirds by earlier spend


class Members:
    """Each has a rate of trips, a usual basket and a taste for deals, none of which befit sees."""

    def __init__(self, size, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.ids = pl.Series("person", [f"m{i}" for i in range(size)])
        self.rate, self.basket = rng.gamma(3, 0.9, size), rng.lognormal(np.log(35), 0.5, size)
        self.app = rng.random(size) < 0.4
        self.keen = 1.2 * self.app + rng.normal(-0.6, 0.7, size)

    def trips(self, rate):
        who = np.repeat(np.arange(len(rate)), self.rng.poisson(rate))
        return who, (self.basket[who] * self.rng.lognormal(-0.03, 0.25, len(who))).round(2)

    def respond(self, variants):
        """Who opts in, the purchases, and what each member spent only because of the offer."""
        terms = variants.str.extract_groups(r"(\d+)x(\d+)-(\d+)").struct.unnest()
        trips, spend, reward = terms.cast(pl.Float64).to_numpy().T
        effort = 2 * np.log(spend / self.basket).clip(0) + np.log(trips / self.rate).clip(0)
        appeal = 1 / (1 + np.exp(effort - self.keen - 0.8 * np.log(reward / 5)))
        added = self.rng.random(len(appeal)) < appeal
        # Whoever falls short comes more often. Whoever would get there anyway does not.
        missing = np.where(added, (trips + 0.5 - self.rate).clip(0, 2) * np.exp(-effort / 4), 0)
        (usual, anyway), (more, extra) = self.trips(self.rate), self.trips(0.7 * missing)
        who, amount = np.append(usual, more), np.append(anyway, extra)
        topped_up = added[who] & (amount < spend[who]) & (amount > 0.7 * spend[who])
        amount = np.where(topped_up, spend[who], amount)
        size = len(added)
        return added, who, amount, np.bincount(who, amount, size) - np.bincount(usual, anyway, size)

    def track(self, engine, who, amount, start, days):
        after = pl.Series(self.rng.uniform(0.1, days, len(who)) * 86_400e6).cast(pl.Duration("us"))
        rows = pl.DataFrame({"person": self.ids[who], "amount": amount, "after": after})
        rows = rows.select("person", "amount", at=start + pl.col("after"))
        engine.track_batch(rows, event="purchase")


def play(where, size, rounds, seed, policy, budget_each=14):
    """Runs the programme, and gives befit's report on offers with the truth for each group."""
    members, now = Members(size, seed), [datetime(2026, 1, 5, tzinfo=UTC)]
    with befit.open(where, clock=lambda: now[0], seed=seed) as engine:
        who, amount = members.trips(6 * members.rate)
        members.track(engine, who, amount, now[0] - timedelta(days=6 * DAYS), 6 * DAYS)
        third = np.bincount(who, amount, size).argsort().argsort() * 3 // size
        table = members.ids.to_frame().with_columns(
            app=members.app, cohort_offer=pl.Series(COHORT_RULE).gather(third)
        )
        spec = {
            "goal": {"window": f"{DAYS}d", "weights": WEIGHTS},
            "holdout": 0.15,
            "control": {"share": 0.15, "column": "cohort_offer"},
            "offers": {"budget": budget_each * size, "grace": "1h"},
            "components": {"offer": {"g": {"offer": GRID}, "none": {"nothing": True}}},
            "policy": policy,
        }
        engine.apply({"campaigns": {"bonus": spec}})
        campaign, caused = engine.campaign("bonus"), np.zeros(size)
        groups = campaign.enrol(table)["group"].to_numpy()
        for round in range(rounds):
            sent = campaign.decide_batch(table, send=f"round {round}")
            added, who, amount, extra = members.respond(sent["variant"])
            engine.track_batch(members.ids.filter(added).to_frame(), event="offer_added")
            members.track(engine, who, amount, now[0], DAYS)
            caused += extra
            now[0] += timedelta(days=DAYS, hours=2)
            if round + 1 < rounds:
                campaign.train()
        truth = {group: caused[groups == group].mean() for group in ("treatment", "control")}
        sizes = {group: int((groups == group).sum()) for group in truth}
        return campaign.report().to_dict()["offers"], truth, sizes
