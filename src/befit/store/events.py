"""Events, and a count of the changes to each day's, by which outcomes know that they are stale.

Writers hold `LOCK`.
"""

from collections.abc import Iterable, Sequence

import polars as pl

from befit.spec.time import DAY
from befit.spec.values import attribute_name
from befit.store.database import Database, Row
from befit.store.people import joined, narrowed
from befit.store.specs import announce_change

EVENTS = {"person": pl.String, "name": pl.String, "at": pl.Int64, "properties": pl.String}

LOCK = "events"  # one for all, because two batches may meet the same rows in different orders

MAX_FOLLOWED = 10

_SELECT = "SELECT person, name, at, properties FROM events"


def _touch(db: Database, days: Iterable[tuple[str, int]]) -> None:
    for name, day in days:
        edition = db.value(
            "INSERT INTO event_days (name, day, edition) VALUES (?, ?, 1) "
            "ON CONFLICT (name, day) DO UPDATE SET edition = event_days.edition + 1 "
            "RETURNING edition",
            *(name, day),
        )
        others = "SELECT 1 FROM event_days WHERE name = ? AND day <> ? LIMIT 1"
        if edition == 1 and not db.row(others, name, day):
            _meet(db, name)


def _meet(db: Database, name: str) -> None:
    """A new name is followed while there is room. Rules must also learn how it is spelt."""
    if len(known := followed(db)) < MAX_FOLLOWED:
        follow(db, {*known, name})
    elif name != attribute_name(name):
        announce_change(db)


def followed(db: Database) -> list[str]:
    """The events whose count and recency every decision sees."""
    return [name for (name,) in db.rows("SELECT name FROM followed_events ORDER BY name")]


def follow(db: Database, names: Iterable[str]) -> None:
    db.run("DELETE FROM followed_events")
    for name in names:
        db.run("INSERT INTO followed_events (name) VALUES (?)", name)
    announce_change(db)


def commonest(db: Database, since: int) -> list[str]:
    """Of the names that came on the most days, those with the most events."""
    sql = (
        "SELECT name FROM (SELECT name FROM event_days WHERE day >= ? GROUP BY name "
        "ORDER BY count(*) DESC, sum(edition) DESC, name LIMIT 500) recent ORDER BY "
        "(SELECT count(*) FROM events e WHERE e.name = recent.name AND e.at >= ?) DESC, "
        "name LIMIT ?"
    )
    return [name for (name,) in db.rows(sql, since // DAY, since, MAX_FOLLOWED)]


def add_one(
    db: Database, person: str, name: str, at: int, digest: int, id: str | None, properties: str
) -> bool:
    added = db.run(
        "INSERT INTO events (person, name, at, digest, id, properties) VALUES (?, ?, ?, ?, ?, ?) "
        "ON CONFLICT DO NOTHING",
        *(person, name, at, digest, id, properties),
    ).rowcount
    if added:
        _touch(db, [(name, at // DAY)])
    return bool(added)


def add(db: Database, events: pl.DataFrame) -> int:
    """Columns as for `add_one`. Returns how many were new."""
    events = events.sort("name", "at", "person")
    added = db.insert("events", events, on_conflict="DO NOTHING")
    if added:
        days = events.group_by("name", pl.col("at") // DAY).len()
        days = days.sort(-pl.sum("len").over("name").cast(pl.Int64), "name", "at")
        _touch(db, days.drop("len").iter_rows())
    return added


def between(db: Database, names: Sequence[str], first: int, last: int) -> pl.DataFrame:
    sql = f"{_SELECT} WHERE name IN ?? AND at BETWEEN ? AND ?"
    return db.frame(EVENTS, sql, db.many(names), first, last)


def _of_people(db: Database, columns: str) -> str:
    """Without properties, the index alone answers. With them, SQLite has to be told to use it."""
    index = "INDEXED BY events_by_person_name_at" if db.url.startswith("sqlite") else ""
    return (
        f"SELECT person, name, {columns} FROM events {index} "
        "WHERE person IN ?? AND name IN ?? AND at BETWEEN ? AND ?"
    )


def of_one(
    db: Database, ids: Sequence[str], names: Sequence[str], span: tuple[int, int], properties: bool
) -> list[Row]:
    """The events of one person's ids, with the columns of `EVENTS`, in no order."""
    sql = _of_people(db, "at, properties" if properties else "at, NULL")
    return db.rows(sql, db.many(ids), db.many(names), *span)


def of_each(
    db: Database, ids: pl.Series, names: Sequence[str], span: tuple[int, int], properties: bool
) -> pl.DataFrame:
    """`of_one` for many people."""
    asked = db.many(narrowed(db, "events", ids) if names else ids.clear()), db.many(names), *span
    if properties:
        return db.frame(EVENTS, _of_people(db, "at, properties"), *asked)
    sql = _of_people(db, f"{joined(db, 'at')}, NULL") + " GROUP BY person, name"
    found = db.frame(dict.fromkeys(EVENTS, pl.String), sql, *asked)
    times = pl.col("at").str.split("\n").cast(pl.List(pl.Int64))
    return found.with_columns(times).explode("at")


def editions(db: Database, names: Sequence[str]) -> dict[int, int]:
    """For each day, a number that grows with every change to these events."""
    sql = "SELECT day, sum(edition) FROM event_days WHERE name IN ?? GROUP BY day"
    return {day: int(edition) for day, edition in db.rows(sql, db.many(names))}


def names(db: Database) -> list[str]:
    return [name for (name,) in db.rows("SELECT DISTINCT name FROM event_days ORDER BY name")]


def erase(db: Database, ids: Sequence[str]) -> None:
    gone = db.rows("DELETE FROM events WHERE person IN ?? RETURNING name, at", db.many(ids))
    _touch(db, {(name, at // DAY) for name, at in gone})
