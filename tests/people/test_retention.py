import polars as pl
import pytest
from mailing import Folder, mailed, readers

from befit import BefitError

from helpers import campaign, outcomes, people, play_day


def test_old_days_go_and_the_kept_ones_earn_what_they_did(engine, clock):
    played = campaign(engine)
    played.decide("single")
    for day in range(6):
        play_day(engine, clock, played, people(40, f"d{day}-"), seed=day)
    before = outcomes(played)
    assert engine.expire().decisions == 0
    engine.apply({"retention": {"log": {"keep": "3d"}}})
    expired = engine.expire()
    kept = before.filter(pl.col("person").str.contains("^d[345]"))
    assert expired.decisions == 121
    assert expired.events == before["converted"].sum() - kept["converted"].sum()
    assert outcomes(played).equals(kept)
    engine.db.run("DELETE FROM chunk_caches")
    assert outcomes(played).equals(kept)
    assert engine.export_person("single")["decisions"] == []
    assert played.train().decisions == 120

    clock.advance(days=30)
    engine.expire()
    tables = "decisions occasions chunks chunk_bodies chunk_caches events event_days"
    assert not any(engine.db.value(f"SELECT count(*) FROM {table}") for table in tables.split())
    play_day(engine, clock, played, people(40))
    assert played.train().decisions == 40


def test_a_period_that_would_cut_off_open_decisions_is_refused(lite):
    lite.apply({"retention": {"log": {"keep": "10d"}}})
    with pytest.raises(BefitError, match="stay open for 7 days"):
        campaign(lite, goal={"event": "click"})


def test_people_expire_when_nothing_is_heard_on_any_of_their_ids(engine, clock):
    engine.apply({"retention": {"people": {"keep": "30d"}}})
    names = ["quiet", "active", "by phone", "updated"]
    engine.import_profiles(pl.DataFrame({"person": names, "n": 1}))
    engine.import_traits(pl.DataFrame({"person": names, "trait": "t"}))
    engine.link("phone", "by phone")
    engine.link("old phone", "quiet")
    clock.advance(days=31)
    engine.track("active", "visit")
    engine.track("phone", "visit")
    engine.set_profile("updated", {"m": 2})
    assert engine.expire().people == 1
    assert engine.audience().count() == engine.audience("has('t') AND n = 1").count() == 3
    assert engine.export_person("quiet")["ids"] == ["quiet"]


def test_a_message_is_kept_while_a_cap_counts_it(engine, clock, tmp_path):
    folder = Folder(engine, tmp_path)
    engine.import_profiles(readers(1))
    caps = {"rarely": {"messages": 1, "per": "20d"}}
    engine.apply({"retention": {"log": {"keep": "3d"}}, "caps": caps})
    mailed(engine).launch()
    engine.deliver()
    for left in 1, 0:
        clock.advance(days=15)
        engine.expire()
        engine.deliver()
        assert len(engine.export_person("u0")["outbox"]) == left
    assert folder.recipients() == ["u0@example.com"]
