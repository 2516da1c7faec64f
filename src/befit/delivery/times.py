"""Schedules and quiet hours, on the clocks of a time zone."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from befit.errors import BefitError
from befit.spec.delivery import Delivery, hours, zone
from befit.spec.time import HOUR, to_datetime, to_micros
from befit.spec.values import as_text

TIMEZONE = "timezone"  # the attribute that holds a person's own


def local(delivery: Delivery, at: int) -> datetime:
    return to_datetime(at).astimezone(zone(delivery.timezone or "UTC"))


def occurrences(delivery: Delivery, after: int) -> Iterator[int]:
    """In order. A time that the clocks skip comes just after the jump; a repeated one, once."""
    schedule = delivery.schedule
    moments: Iterator[datetime] = iter(())
    if schedule and schedule.at:
        own = schedule.at.tzinfo or zone(delivery.timezone or "UTC")
        moments = iter([schedule.at.replace(tzinfo=own)])
    elif schedule and schedule.cron:
        from cronsim import CronSim

        # From earlier, because a start inside a repeated hour would find that hour's time again.
        moments = CronSim(schedule.cron, local(delivery, after - 3 * HOUR))
    return (at for at in map(to_micros, moments) if at > after)


def occurrence_name(delivery: Delivery, at: int) -> str:
    moment = local(delivery, at)
    return f"{moment:%Y-%m-%d %H:%M}{' again' * moment.fold}"


def _zone_of(delivery: Delivery, written: Any) -> ZoneInfo:
    try:
        return zone(as_text(written) or delivery.timezone or "UTC")
    except BefitError:
        return zone(delivery.timezone or "UTC")


def next_allowed(delivery: Delivery, timezone: Any, now: int) -> int:
    """Now, or the end of the quiet hours of somebody with this `timezone` attribute."""
    if not delivery.quiet_hours:
        return now
    start, end = hours(delivery.quiet_hours)
    moment = to_datetime(now).astimezone(_zone_of(delivery, timezone))
    if not _within(moment.time(), start, end):
        return now
    day = moment.date() + timedelta(days=moment.time() >= end)
    ends = [datetime.combine(day, end.replace(fold=fold), moment.tzinfo) for fold in (0, 1)]
    return next(at for at in map(to_micros, ends) if at > now)


def _within(moment: time, start: time, end: time) -> bool:
    return start <= moment < end if start < end else not end <= moment < start
