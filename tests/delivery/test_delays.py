"""Waves, caps and schedules when things do not happen on the dot."""

from datetime import UTC, datetime

import polars as pl
import pytest
from mailing import mailed, readers

from befit import BefitError
from befit.delivery import waves

NIGHT = {"quiet_hours": "21:00-08:00", "timezone": "UTC"}


def hourly(engine, clock, hours):
    """How many messages went at each hour of the day."""
    sent = {}
    for _ in range(hours):
        if count := engine.deliver().sent:
            sent[clock.now.hour] = count
        clock.advance(hours=1)
    return sent


def test_waves_stay_apart_after_a_pause(engine, clock, folder, monkeypatch):
    monkeypatch.setattr(waves, "_AT_ONCE", 7)
    news = mailed(engine, waves=[0.2, 0.3])
    news.launch(readers(60))
    news.pause()
    clock.advance(hours=4)
    news.resume()
    sent = hourly(engine, clock, 4)
    assert (list(sent), sum(sent.values())) == ([13, 14, 15], 60)


@pytest.mark.parametrize(("start", "expected"), [(22, [8, 9, 10]), (20, [20, 8, 9])])
def test_waves_stay_apart_after_quiet_hours(lite, clock, lite_folder, start, expected):
    clock.now = clock.now.replace(hour=start)
    mailed(lite, waves=[0.2, 0.3], **NIGHT).launch(readers(60))
    sent = hourly(lite, clock, 15)
    assert (list(sent), sum(sent.values())) == (expected, 60)


def test_a_few_who_are_awake_do_not_release_the_waves(lite, clock, lite_folder):
    clock.now = clock.now.replace(hour=23)
    zones = pl.Series(["Asia/Tokyo"] * 20 + [None] * 80)
    mailed(lite, waves=[0.3], **NIGHT).launch(readers(100).with_columns(timezone=zones))
    sent = hourly(lite, clock, 12)
    assert (list(sent), sum(sent.values())) == ([23, 8, 9], 100)


def test_a_wave_does_not_wait_until_it_expires(lite, clock, lite_folder):
    mailed(lite, waves=[0.3], expires="18h", **NIGHT).launch(readers(20))
    clock.advance(hours=11)
    assert lite.deliver().sent == 20


def test_a_weekly_send_is_not_capped_by_the_last_one(engine, clock, folder):
    clock.now = datetime(2026, 3, 16, tzinfo=UTC)
    engine.apply({"caps": {"weekly": {"messages": 1, "per": "7d"}}})
    engine.import_profiles(readers(1))
    mailed(engine, schedule={"cron": "0 9 * * mon"}, timezone="Europe/Berlin")
    # Seconds of jitter, the clocks going forward, and a day's outage.
    for at in "03-16T08:00:04", "03-23T08:00:02", "03-30T07:00", "04-07T07:00", "04-13T07:00":
        clock.now = datetime.fromisoformat(f"2026-{at}Z")
        assert engine.deliver().sent == 1


def test_a_message_that_went_very_late_still_counts_under_a_cap(lite, clock, lite_folder):
    lite.apply({"caps": {"daily": {"messages": 1, "per": "1d"}}})
    news = mailed(lite)
    news.launch(readers(1))
    clock.advance(hours=20)
    lite.deliver()
    clock.advance(hours=5)
    news.launch(readers(1))
    lite.deliver()
    assert (news.outbox()["sent"], news.outbox()["reasons"]) == (1, {"capped": 1})


@pytest.mark.parametrize(
    ("crons", "expected", "following"),
    [
        (["0 11 * * *"], [], (6, 11)),
        (["0 11 * * *", "0 12 * * *"], [], (6, 12)),
        (["0 10,13 * * *"], [13], (5, 13)),
        (["0 11,13 * * *"], [13], (5, 13)),
    ],
)
def test_moving_a_time_does_not_repeat_the_days_send(
    lite, clock, lite_folder, crons, expected, following
):
    lite.import_profiles(readers(1))
    news = mailed(lite, schedule={"cron": "0 10 * * *"}, timezone="UTC")
    clock.advance(minutes=90)
    assert lite.deliver().sent == 1
    for cron in crons:
        mailed(lite, schedule={"cron": cron}, timezone="UTC")
    assert (news.outbox()["next"].day, news.outbox()["next"].hour) == following
    assert list(hourly(lite, clock, 5)) == expected


def test_a_single_send_can_be_moved_only_until_it_goes(lite, clock, lite_folder):
    lite.import_profiles(readers(1))
    news = mailed(lite, schedule={"at": "2026-01-05T10:00Z"})
    clock.advance(minutes=90)
    lite.deliver()
    with pytest.raises(BefitError, match="already gone out"):
        mailed(lite, schedule={"at": "2026-01-05T11:00Z"})
    news.cancel("2026-01-05 10:00")
    mailed(lite, schedule={"at": "2026-01-05T11:00Z"})
    assert list(hourly(lite, clock, 2)) == [11]


def test_a_cap_counts_an_address_under_any_id(engine, clock, folder):
    engine.apply({"caps": {"daily": {"messages": 2, "per": "1d"}}})
    sent = []
    for name, person in ("one", "a"), ("two", "a"), ("three", "b"):
        mailed(engine, name).launch(pl.DataFrame({"person": [person], "email": "x@example.com"}))
        sent.append(engine.deliver().sent)
    assert sent == [1, 1, 0]
