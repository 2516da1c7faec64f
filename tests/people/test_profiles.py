from datetime import date

import polars as pl
import pytest

from helpers import START, campaign


def everybody(audience):
    return [person for rows in audience for person in rows["person"]]


def test_a_decision_sees_the_profile_beneath_the_callers_context(engine):
    played = campaign(engine, {"a": "Hello {{ name }}"}, audience="tier = 'gold'")
    assert played.decide("ann").variant is None
    engine.import_profiles(pl.DataFrame({"person": ["ann"], "Tier": ["gold"], "name": ["Ann"]}))
    assert played.decide("ann").content == {"subject": "Hello Ann"}
    assert played.decide("ann", {"tier": "iron"}).variant is None
    asked = pl.DataFrame({"person": ["bob", "ann", "ann"], "tier": [None, None, "iron"]})
    assert played.decide_batch(asked)["variant"].to_list() == [None, "a", None]


def test_profiles_merge_and_an_empty_value_removes(engine):
    engine.set_profile("ann", {"a": 1, "b": "x", "c": True})
    engine.import_profiles(pl.DataFrame({"person": ["ann", "ann"], "a": [5, 2], "b": ["y", None]}))
    with engine.db.write():
        engine.set_profile("ann", {"c": None, "d": [1]})
    assert engine.export_person("ann")["profiles"][0]["attributes"] == {"a": 2, "d": "[1]"}


def test_values_of_mixed_types_and_dates_are_read_by_rules(engine):
    for person, value in {"a": 3, "b": "3", "c": 3.5, "d": "many", "e": True}.items():
        engine.set_profile(person, {"orders": value, "member": True if person == "a" else 0})
    engine.set_profile("f", {})
    engine.import_profiles(pl.DataFrame({"person": "g", "seen": START, "born": date(2000, 1, 1)}))
    assert everybody(engine.audience("member")) == ["a"]
    assert everybody(engine.audience("orders >= 3")) == ["a", "b", "c"]
    assert everybody(engine.audience("days_since(seen) = 0 AND born < '2001-01-01'")) == ["g"]


def test_a_shared_device_gives_its_profile_to_the_first_login_alone(engine, clock):
    engine.set_profile("tablet", {"city": "Ulm", "tier": "iron"})
    engine.set_profile("ann", {"tier": "gold"})
    for person in "ann", "bob":
        clock.advance(hours=1)
        engine.link("tablet", person)
    engine.set_profile("tablet", {"tier": "tin"})
    [rows] = engine.audience()
    assert rows.select("person", "city", "tier").rows() == [
        ("ann", "Ulm", "gold"),
        ("bob", None, "tin"),
    ]
    played = campaign(engine, {"a": "{{ city }}/{{ tier }}"})
    assert played.decide("ann").content == {"subject": "Ulm/gold"}
    assert played.decide("tablet").content == {"subject": "/tin"}


def test_an_audience_comes_in_slices_from_everything_stored(engine):
    engine.import_profiles(pl.DataFrame({"person": list("aceg"), "n": [1, 2, 3, 4]}))
    for person in "abd":
        engine.track(person, "visit")
    assert everybody(engine.audience().slices(size=2)) == list("abcdeg")
    assert everybody(engine.audience().slices(after="c")) == list("deg")
    assert engine.audience("n > 2").count() == 2
    assert engine.audience("n IS NULL").count() == 2


@pytest.mark.parametrize("imported", [False, True])
def test_a_removed_attribute_does_not_show_through_from_a_device(engine, clock, imported):
    engine.set_profile("tablet", {"consent": True, "city": "Ulm"})
    for person in "ann", "bob":
        clock.advance(hours=1)
        engine.link("tablet", person)

    def withdraw(person):
        if imported:
            engine.import_profiles(pl.DataFrame({"person": [person], "consent": [None]}))
        else:
            engine.set_profile(person, {"consent": None})
        return engine.person("ann")["profile"]

    assert withdraw("bob") == {"consent": True, "city": "Ulm"}
    assert withdraw("ann") == {"city": "Ulm"}
    assert engine.audience("consent").count() == 0


def test_taking_a_misspelt_trait_away_counts_nothing_and_makes_no_trait(lite):
    lite.import_traits(pl.DataFrame({"person": ["ann"], "trait": "vip"}))
    assert lite.remove_traits(pl.DataFrame({"person": ["ann"], "trait": "vpi"})) == 0
    assert [trait["name"] for trait in lite.traits()] == ["vip"]
    assert lite.remove_traits(pl.DataFrame({"person": "ann", "trait": ["vpi", "VIP"]})) == 1
    assert lite.traits(sizes=True)[0]["people"] == 0


def test_empty_cells_are_not_stored(lite):
    texts = [None, 'x,"b":null', "x,", '{"a":null,', float("nan")]
    for text in texts:
        row = {"person": repr(text), "a": None, "b": text, "c": None, "d": text, "é": None}
        lite.import_profiles(pl.DataFrame([row]))
        [stored] = lite.export_person(repr(text))["profiles"]
        assert stored["attributes"] == ({"b": text, "d": text} if isinstance(text, str) else {})


def test_an_audience_warns_of_an_attribute_that_no_profile_has(engine):
    engine.set_profile("ann", {"country": "DE", "lastxorder": 1, "note": '"contry":'})
    assert engine.audience("country = 'AT' AND days_since(lastxorder) > 3").warnings == []
    assert engine.audience("contry = 'DE' OR last_order > 0").warnings == [
        "no stored profile has 'contry'. Did you mean 'country'?",
        "no stored profile has 'last_order'. Did you mean 'lastxorder'?",
    ]
