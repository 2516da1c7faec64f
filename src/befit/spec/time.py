"""Inside befit a time is whole microseconds since 1970 (UTC), and so is a duration."""

import re
from datetime import UTC, datetime, timedelta

from befit.errors import BefitError

SECOND = 1_000_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR
WEEK = 7 * DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"seconds": SECOND, "minutes": 60 * SECOND, "hours": HOUR, "days": DAY, "weeks": WEEK}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) *([a-z]+)")


def to_micros(moment: datetime) -> int:
    try:
        return (moment - _EPOCH) // _MICROSECOND
    except TypeError:
        raise BefitError(
            f"A time must be a datetime with a time zone, such as datetime.now(UTC); "
            f"got {moment!r}."
        ) from None


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def duration(text: str) -> int:
    """The length of "30m", "12h", "7d", "2 weeks" and the like."""
    if found := _DURATION.fullmatch(text.strip().lower()):
        for unit, length in _UNITS.items():
            if unit.startswith(found[2]) and 0 < float(found[1]) * length <= 3_660 * DAY:
                return max(1, round(float(found[1]) * length))
    raise BefitError(
        f"'{text}' is not a duration between a second and ten years. "
        "Write a number and a unit: 30s, 15m, 12h, 7d or 2w."
    )
