"""What every model must do with every explorer."""

from typing import get_args

import numpy as np
import polars as pl
import pytest

from befit.spec.policy import ExplorerName, ModelName

from helpers import campaign, people, play_day

MODELS, EXPLORERS = get_args(ModelName), get_args(ExplorerName)
SUBJECTS = {"a": "a", "b": "b", "c": {"text": "c", "when": "age >= 50"}}


def policy_of(model):
    """Narrow towers, which train quickly."""
    return {"model": model, "towers": {"member": [16], "offer": [16], "common": [32]}}


def a_wins(sent):
    return np.where(sent["variant"] == "a", 0.4, 0.1)


def shares(made, **context):
    alike = people(4000, "new").select("person").with_columns(**context)
    return made.decide_batch(alike, dry_run=True)


@pytest.mark.parametrize("explorer", EXPLORERS)
@pytest.mark.parametrize("model", MODELS)
def test_every_pair(lite, clock, model, explorer):
    policy = policy_of(model) | {"explorer": explorer, "floor": 0.1}
    made = campaign(lite, SUBJECTS, policy=policy)
    assert shares(made, age=60)["probability"].to_numpy() == pytest.approx(1 / 3)
    play_day(lite, clock, made, people(900), a_wins)
    made.train()

    drawn = shares(made, age=60, country=pl.lit("DE")).group_by("variant")
    drawn = drawn.agg(share=pl.len() / 4000, p=pl.mean("probability"), odd=pl.std("probability"))
    assert drawn["p"].sum() == pytest.approx(1)
    assert drawn["share"].to_numpy() == pytest.approx(drawn["p"].to_numpy(), abs=0.025)
    if explorer != "uniform":
        assert drawn.sort("share")["variant"][-1] == "a"

    assert set(shares(made, age=20)["variant"]) == {"a", "b"}
    only = made.decide("one", {"age": 20}, variants=["b", "c"], dry_run=True)
    assert (only.variant, only.probability) == ("b", pytest.approx(1))
    assert made.decide("one", {"age": 20}, variants=["c"]).reason == "nothing_eligible"

    crowd = people(40, "same")
    batch = made.decide_batch(crowd, dry_run=True)
    singles = [made.decide(row.pop("person"), row, dry_run=True) for row in crowd.to_dicts()]
    assert [(d.variant, d.explore, d.id) for d in singles] == batch[
        ["variant", "explore", "decision"]
    ].rows()
    assert [d.probability for d in singles] == pytest.approx(batch["probability"].to_list())


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("valued", [False, True])
@pytest.mark.parametrize(("size", "rate"), [(1, 0), (1, 1), (60, 0), (60, 1), (60, 0.3)])
def test_training_succeeds_on_degenerate_data(lite, clock, model, valued, size, rate):
    goal = {"event": "click", "window": "1d"} | ({"value": "amount"} if valued else {})
    made = campaign(lite, "abc", goal=goal, policy=policy_of(model))
    crowd = people(size).with_columns(constant=1, twin="age", empty=None)
    play_day(lite, clock, made, crowd, lambda sent: rate)
    assert made.train().version == 1
    assert np.isfinite(made.predict(crowd).drop("person").to_numpy()).all()
    assert made.decide("new").variant


@pytest.mark.parametrize("model", MODELS)
def test_training_succeeds_when_nobody_can_be_learnt_from(lite, model):
    goal = {"event": "click", "start": "delivered"}
    made = campaign(lite, goal=goal, policy=policy_of(model))
    made.decide_batch(people(30))
    made.train()
    assert set(shares(made, age=30)["variant"]) == {"a", "b"}


@pytest.mark.parametrize("model", [m for m in MODELS if m != "beta"])
def test_tastes_are_learnt_despite_wild_values(lite, clock, model):
    made = campaign(lite, policy=policy_of(model))
    wild = pl.Series([1e300, float("nan"), float("inf"), -1e300] + [1.0, 2.0] * 998)
    sent = play_day(lite, clock, made, people(2000).with_columns(spend=wild))
    assert sent["variant"].null_count() == 0
    made.train()
    asked = pl.DataFrame({"person": ["x", "y"], "country": ["DE", "FR"], "spend": [1e300, None]})
    predicted = made.predict(asked)
    assert predicted["a"][0] > predicted["b"][0] + 0.1
    assert predicted["b"][1] > predicted["a"][1] + 0.1
    assert made.decide("z", {"country": "IT", "brand_new": [1], "spend": "n/a"}).variant


@pytest.mark.parametrize("model", MODELS)
def test_alternatives_come_and_go_and_the_others_keep_what_they_learnt(lite, clock, model):
    made = campaign(lite, "abc", policy=policy_of(model))
    play_day(lite, clock, made, people(1500), a_wins)
    made.train()
    before = made.predict(people(5))
    campaign(lite, "dba", policy=policy_of(model))
    assert made.predict(people(5))["a"].to_numpy() == pytest.approx(before["a"].to_numpy())
    for retrained in (False, True):
        if retrained:
            made.train()
        drawn = shares(made, age=30)["variant"]
        assert "c" not in drawn
        assert (drawn == "d").sum() > 20
        assert (drawn == "a").sum() > 10 * (drawn == "b").sum()


@pytest.mark.parametrize("model", MODELS)
def test_a_valued_goal_is_net_of_costs(lite, clock, model):
    coupons = {
        "half": {"text": "50% off", "discount": 0.5},
        "card": {"text": "A card", "cost": 30},
        "none": {"nothing": True},
    }
    goal = {"event": "buy", "value": "amount", "window": "1h"}
    made = campaign(lite, coupons, goal=goal, policy=policy_of(model))
    sent = made.decide_batch(people(3000))
    rate = np.where(sent["variant"] == "none", 0.4, 0.5)
    buyers = sent.filter(np.random.default_rng(0).random(3000) < rate)
    lite.track_batch(buyers.select("person", event=pl.lit("buy"), amount=100))
    clock.advance(days=1)
    made.train()
    predicted = made.predict(people(300)).drop("person").mean().row(0)
    assert predicted == pytest.approx((25, 20, 40), abs=8)
    assert made.decide("x", variants=["none"]).content == {"subject": None}
