from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import befit
from befit import BefitError

from helpers import START, campaign, people, play_day


def give(engine, *pairs, **options):
    rows = [pair.split(":") for pair in pairs]
    engine.import_traits(pl.DataFrame(rows, ["person", "trait"], orient="row"), **options)


def matching(engine, where, among="abc"):
    """Who matches a rule: the same in an audience, in single decisions and in a batch."""
    played = campaign(engine, audience=where)
    singly = "".join(person for person in among if played.decide(person, dry_run=True).variant)
    batch = played.decide_batch(pl.DataFrame({"person": list(among)}), dry_run=True)
    assert singly == "".join(batch.drop_nulls("variant")["person"])
    stored = {person for rows in engine.audience() for person in rows["person"]}
    listed = [person for rows in engine.audience(where) for person in rows["person"]]
    assert [person for person in listed if person in among] == [
        person for person in singly if person in stored
    ]
    return singly


def test_imported_traits_are_added_renewed_and_removed(engine, clock):
    engine.apply({"traits": {"Trial": {"expires": "10d"}}})
    give(engine, "a:trial", "b:TRIAL", "a:vip")
    clock.advance(days=6)
    give(engine, "b:trial", "b:trial")
    assert matching(engine, "has('trial')") == "ab"
    clock.advance(days=6)
    assert matching(engine, "has('trial')") == "b"
    assert matching(engine, "NOT has('vip')") == "bc"
    engine.link("a", "z")
    engine.remove_traits(pl.DataFrame({"person": ["z"], "trait": ["vip"]}))
    assert matching(engine, "has('vip')") == ""


def test_a_trait_is_earned_by_events_and_lapses(engine, clock):
    docs = {"event": "page", "where": "path LIKE '/docs/%'", "times": 2, "expires": "7d"}
    engine.track("a", "page", {"path": "/docs/1"})
    engine.apply({"traits": {"reader": docs, "visitor": {"event": "page"}}})
    clock.advance(days=3)
    for person, path in ("a", "/docs/2"), ("b", "/docs/1"), ("b", "/shop"):
        engine.track(person, "page", {"path": path})
    assert matching(engine, "has('reader')") == "a"
    clock.advance(days=5)
    assert matching(engine, "has('reader')") == ""
    assert matching(engine, "has('visitor')") == "ab"


def test_segments_nest_and_see_profiles_activity_and_the_callers_context(engine):
    segments = {
        "keen": {"where": "has('gold') AND (has('vip') OR activity.buy.sum_amount_7d > 50)"},
        "gold": {"where": "tier = 'gold'"},
    }
    engine.apply({"segments": segments})
    engine.import_profiles(pl.DataFrame({"person": list("abc"), "tier": ["gold", "gold", "tin"]}))
    give(engine, "a:vip", "c:vip")
    assert matching(engine, "has('keen')") == "a"
    engine.track("b", "buy", {"amount": 60})
    assert matching(engine, "has('keen')") == "ab"
    assert campaign(engine, audience="has('gold')").decide("new", {"tier": "gold"}).variant
    assert engine.person("b")["segments"] == ["gold", "keen"]
    sizes = {found["name"]: found["people"] for found in engine.traits(sizes=True)}
    assert sizes == {"gold": 2, "keen": 2, "vip": 2}


def test_rules_read_activity_and_no_events_is_a_count_of_zero(engine, clock):
    played = campaign(engine, audience="activity.order_done.count > 0")
    assert played.decide("a").variant is None
    for n in range(12):
        engine.track("z", f"other {n}")
    assert played.decide("a").variant is None
    engine.track("a", "Order Done")
    assert played.decide("a").variant
    engine.track("b", "Order Done", at=START - timedelta(days=40))
    assert matching(engine, "activity.order_done.count_30d = 0") == "bc"
    assert matching(engine, "activity.order_done.days_since > 30") == "b"
    assert matching(engine, "activity.order_done.count > activity.order_done.count_2w") == "b"


def test_the_commonest_events_are_followed(lite):
    from befit.people.activity import follow_the_commonest

    for n in range(15):
        lite.track("a", f"rare {n}")
    lite.track_batch(pl.DataFrame({"person": ["a", "b"], "event": "visit"}))
    assert len(lite.person("a")["activity"]) == 20
    follow_the_commonest(lite.db)
    assert lite.person("b")["activity"] == {
        "activity.visit.count_30d": 1,
        "activity.visit.days_since": 0,
    }


@pytest.mark.parametrize("known_by", ["trait", "event", "profile"])
def test_a_campaign_learns_from_what_is_stored_with_no_pipeline(lite, clock, known_by):
    played, crowd = campaign(lite), people(3000)
    german = crowd.filter(pl.col("country") == "DE").select("person")
    if known_by == "trait":
        lite.import_traits(german.with_columns(trait=pl.lit("german")))
    elif known_by == "event":
        lite.track_batch(german.with_columns(event=pl.lit("read in german")))
    else:
        lite.import_profiles(crowd)

    def rates(sent):
        return np.where((sent["variant"] == "a") == (crowd["country"] == "DE"), 0.4, 0.1)

    play_day(lite, clock, played, crowd.select("person"), rates)
    played.train()
    lite.link(german["person"][0], "renamed")
    french = crowd.filter(pl.col("country") == "FR")["person"][0]
    expected = played.predict(pl.DataFrame({"person": ["renamed", french]}))
    assert (expected["a"] - expected["b"]).to_list() == pytest.approx([0.3, -0.3], abs=0.1)


def test_strangers_get_no_columns_and_a_context_only_a_few_traits(lite):
    give(lite, *(f"a:t{n}" for n in range(300)))
    lite.track("a", "visit")
    lite.set_profile("a", {"x": 1})
    played = campaign(lite, {"a": "A", "b": {"text": "B", "when": "has('t99')"}})
    played.decide_batch(people(5).select("person"))
    assert lite.export_person("p0")["decisions"][0]["context"] == {}
    played.decide("a")
    context = lite.export_person("a")["decisions"][0]["context"]
    assert context["has:t99"] is True
    assert len(context) == 1 + 2 + 21


def test_another_process_sees_new_traits_at_once(where, clock):
    with befit.open(where, clock=clock) as one, befit.open(where, clock=clock) as other:
        played = campaign(one, audience="has('vip')")
        assert played.decide("a").variant is None
        give(other, "a:vip")
        assert played.decide("a").variant


def test_a_misspelt_name_is_pointed_out(lite):
    give(lite, "a:churned")
    spec = {"goal": {"event": "x"}, "components": {"s": {"a": {"when": "has('chruned')"}}}}
    applied = lite.apply(
        {"campaigns": {"c": spec}, "segments": {"s": {"where": "activity.x.n > 1"}}}
    )
    assert "Did you mean 'churned'?" in applied.warnings[0]
    assert "does not work out 'activity.x.n'" in applied.warnings[1]


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"segments": {"x": {"where": "has('y')"}, "y": {"where": "has('x')"}}}, "x -> y -> x"),
        ({"segments": {"vip": {"where": "a = 1"}}}, "is a trait"),
        ({"segments": {"x": {"where": "activity.a.count_0d > 1"}}}, "not a duration"),
        ({"traits": {"x": {"where": "a = 1"}}}, "is a segment"),
        ({"traits": {"x": {"event": "e", "where": "has('vip')"}}}, "about the event"),
        ({"personas": {"p": {"base": ["vip", "VIP"]}}}, "2 to 50 different"),
        ({"personas": {"p": {"base": ["a", "b"]}, "q": {"base": ["p/a", "b"]}}}, "predicts"),
    ],
)
def test_wrong_definitions_are_refused_whole(lite, spec, said):
    give(lite, "a:vip")
    with pytest.raises(BefitError, match=said):
        lite.apply(spec)
    assert [found["name"] for found in lite.traits()] == ["vip"]


def test_traits_are_exported_and_forgotten(engine):
    give(engine, "phone:vip", "bob:vip")
    engine.set_profile("ann", {"city": "Ulm"})
    engine.link("phone", "ann")
    engine.log_out("phone")
    held = engine.export_person("ann")
    assert held["traits"] == [{"trait": "vip", "at": START.isoformat()}]
    assert len(held["logouts"]) == 1
    engine.forget("ann")
    for person in "ann", "phone":
        held = engine.export_person(person)
        assert held["traits"] == held["profiles"] == held["logouts"] == []
    assert engine.audience("has('vip')").count() == 1
