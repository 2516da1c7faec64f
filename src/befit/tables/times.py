"""Dates and times as people write them.

A reading is a struct: `clock`, the microseconds since 1970 that the writer's clock showed, and
`offset`, how far that clock is ahead of UTC, or null where the text does not say.
"""

import re

import polars as pl

from befit.spec.columns import numbers_as_moments
from befit.spec.time import DAY, HOUR, MINUTE, SECOND
from befit.tables.source import refuse
from befit.tables.table import option

_EARLIEST, _LATEST = -25_567 * DAY, 84_006 * DAY  # the years 1900 and 2200
_IN_PYTHON = -719_161 * DAY, 2_932_896 * DAY  # the years 1 to 9999, in every zone
# The usual forms, which Polars reads far faster than `_spelt_out`, each with its format.
_DAYS = {
    "[0-9]{4}-[0-9]{2}-[0-9]{2}": "%Y-%m-%d",
    r"[0-9]{2}\.[0-9]{2}\.[0-9]{4}": "%d.%m.%Y",
    "[0-9]{1,2}/[0-9]{1,2}/[0-9]{4}": "{day_and_month}/%Y",
}
_SECONDS = r"[0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]+)?"
_CLOCKS = {"": "", " [0-9]{1,2}:[0-9]{2}": " %H:%M"} | {
    gap + _SECONDS + zone: f"{gap}%H:%M:%S%.f{code}"
    for gap in "T "
    for zone, code in (("", ""), ("(Z|[+-][0-9]{2}(:?[0-9]{2})?)", "%#z"))
}
_USUAL = {f"^{day}{clock}$": _DAYS[day] + _CLOCKS[clock] for day in _DAYS for clock in _CLOCKS}
_LIKE_A_DAY = r"[^-/.\s][-/.\s].+[-/.,\s][0-9]"  # three parts, the last a number
_MONTH_NAMES = [  # English, German, French, Spanish, Italian, Dutch and Portuguese
    "jan january januar jänner janv janvier ene enero gen gennaio januari janeiro",
    "feb february februar févr février febrero febbraio februari fev fevereiro",
    "mar march mär märz mrz mars marzo mrt maart março",
    "apr april avr avril abr abril aprile",
    "may mai mayo mag maggio mei maio",
    "jun june juni juin junio giu giugno junho",
    "jul july juli juil juillet julio lug luglio julho",
    "aug august août ago agosto augustus",
    "sep sept september septembre septiembre set settembre setembro",
    "oct october okt oktober octobre octubre ott ottobre out outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
]
_MONTHS = {name: at for at, names in enumerate(_MONTH_NAMES, start=1) for name in names.split()}
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONES |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_WRITTEN = r"""(?x)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?
    (?<a>[0-9]{1,4}|\p{L}+) (?:st|nd|rd|th)? (?<gap>[-/.\s]) \s* (?:de\s|of\s)?
    (?<b>[0-9]{1,2}|\p{L}+) (?:st|nd|rd|th)? [-/.,\s]+ (?:de\s)?
    (?<c>[0-9]{1,4})
    (?: (?:t|,?\s+(?:at\s+)?) (?<hour>[0-9]{1,2})
        (?: [:.](?<minute>[0-5][0-9]) (?:[:.](?<second>[0-5][0-9](?:[.,][0-9]+)?))? )?
        \s* (?:(?<half>[ap])\.?m\.?)? \s* (?<zone>[a-z]{1,4})? \s*
        (?: (?<sign>[+-]) (?<hours>[01]?[0-9]) (?::?(?<minutes>[0-5][0-9]))? )?
    )?$"""
_NO_READING = pl.Series([None], dtype=pl.Struct({"clock": pl.Int64, "offset": pl.Int64}))


def read_dates(texts: pl.Series, order: str) -> pl.Series:
    """Readings, with nulls for what is no date when 03/04/2026 is in this `order`."""
    first = str(texts.first(ignore_nulls=True))
    usual = next((pattern for pattern in _USUAL if re.match(pattern, first)), None)
    if usual and texts.str.contains(usual).all():
        form = _USUAL[usual].format(day_and_month="%d/%m" if order == "dmy" else "%m/%d")
        return readings_of(texts.str.to_datetime(form, time_unit="us", strict=False))
    if not texts.str.contains(_LIKE_A_DAY).any():
        return _NO_READING.new_from_index(0, len(texts))
    distinct = texts.unique().drop_nulls()
    places = texts.cast(pl.Enum(distinct)).to_physical()
    return _spelt_out(distinct, order).gather(places)


def read_times(texts: pl.Series, order: str) -> pl.Series:
    """As `read_dates`, for a column that is known to hold times, so that numbers count too."""
    numbers = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if numbers.null_count() == len(numbers):
        return read_dates(texts, order)
    dates = read_dates(texts.set(numbers.is_not_null(), None), order)
    return dates.zip_with(numbers.is_null(), readings_of(numbers))


def has_order(texts: pl.Series) -> bool:
    return texts.str.contains(r"(^|\s)[0-9]{1,2}[-/ ][-/. ]*[0-9]{1,2}[-/., ]").any()


def readings_of(column: pl.Series) -> pl.Series:
    """Of dates, times or numbers. The size of a number tells its unit."""
    if not column.dtype.is_numeric():
        aware = getattr(column.dtype, "time_zone", None) is not None
        return _readings(column.to_frame(), pl.first().dt.epoch("us"), pl.lit(0 if aware else None))
    number = pl.first().cast(pl.Float64)
    return _readings(column.to_frame(), numbers_as_moments(number), pl.when(number > 1e8).then(0))


def _readings(frame: pl.DataFrame, clock: pl.Expr, offset: pl.Expr) -> pl.Series:
    parts = frame.with_columns(clock=clock.cast(pl.Int64), offset=offset.cast(pl.Int64))
    both = pl.when(pl.col("clock").is_between(*_IN_PYTHON)).then(pl.struct("clock", "offset"))
    return parts.select(both).to_series()


def _spelt_out(texts: pl.Series, order: str) -> pl.Series:
    parts = texts.str.to_lowercase().str.extract_groups(_WRITTEN).struct.unnest()
    a, b, c, half, zone = map(pl.col, ("a", "b", "c", "half", "zone"))

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    year_first = a.str.contains("^[0-9]{4}$")
    day_first = (pl.col("gap") == ".") | number("b").is_null() | (order == "dmy")
    month_first = number("a").is_null() | ~(year_first | day_first)
    short_year = number("c") + pl.when(number("c") < 50).then(2000).otherwise(1900)
    version = (pl.col("gap") == ".") & ((a + b).str.len_bytes() < 4)  # 1.2.10
    year = pl.when(year_first).then(number("a")).when(c.str.len_bytes() == 4).then(number("c"))
    month = pl.when(month_first).then(a).otherwise(b)
    day = pl.format(
        "{}-{}-{}",
        year.when((c.str.len_bytes() == 2) & ~version).then(short_year),
        month.replace_strict(_MONTHS, default=month.cast(pl.Int64, strict=False)),
        pl.when(year_first).then(c).when(month_first).then(b).otherwise(a),
    ).str.to_date("%Y-%m-%d", strict=False)

    hour = number("hour").fill_null(0)
    seconds = pl.col("second").str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)
    time = (
        pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p")) * HOUR
        + number("minute").fill_null(0) * MINUTE
        + (seconds * SECOND).round().cast(pl.Int64)
    )
    named = zone.replace_strict(_ZONES, default=None, return_dtype=pl.Int64) * HOUR
    ahead = number("hours") * HOUR + number("minutes").fill_null(0) * MINUTE
    offset = pl.when(pl.col("sign") == "-").then(-ahead).otherwise(ahead).fill_null(named)
    valid = (
        (hour <= pl.when(half.is_null()).then(23).otherwise(12))
        & (zone.is_null() | named.is_not_null())
        & (pl.col("hour").is_null() | pl.col("minute").is_not_null() | half.is_not_null())
    )
    return _readings(parts, pl.when(valid).then(day.dt.epoch("us") + time), offset)


def in_utc(readings: pl.Series, timezone: str | None, day_ends: bool = False) -> pl.Series:
    """Microseconds, for times that must be right."""
    clock, offset = readings.struct.unnest()
    refuse(~clock.is_between(_EARLIEST, _LATEST), "is not between the years 1900 and 2200.")
    local = clock.is_not_null() & offset.is_null()
    if not local.any():
        return clock - offset
    if timezone is None:
        refuse(local, f"has no time zone. Give it with {option('timezone', 'Europe/Berlin')}.")
    if day_ends and offset.is_null().all() and (clock % DAY == 0).all():
        next_days = _readings(clock.to_frame(), pl.first() + DAY, pl.lit(None))
        return nearly_in_utc(next_days, timezone) - 1
    naive = clock.cast(pl.Datetime("us"))
    exact = naive.dt.replace_time_zone(timezone, ambiguous="null", non_existent="null")
    refuse(
        local & exact.is_null() & (clock % DAY != 0),  # a day has a start, whatever the clocks do
        f"happened twice or never in {timezone}, as the clocks changed. "
        "Write its offset after it, such as +01:00, or export the times in UTC.",
    )
    return nearly_in_utc(readings, timezone)


def nearly_in_utc(readings: pl.Series, timezone: str | None) -> pl.Series:
    """Microseconds, which may be an hour off while the clocks change."""
    clock, offset = readings.struct.unnest()

    def localised(clock: pl.Series) -> pl.Series:
        naive, zone = clock.cast(pl.Datetime("us")), timezone or "UTC"
        return naive.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")

    local = localised(clock)
    if local.null_count() > clock.null_count():
        local = local.fill_null(localised(clock + HOUR))
    return (clock - offset).fill_null(local.dt.epoch("us"))
