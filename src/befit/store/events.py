"""Events, and a count of the changes to each day's, by which outcomes know that they are stale.

Writers hold `LOCK`.
"""

from collections.abc import Iterable, Sequence

import polars as pl

from befit.spec.time import DAY
from befit.store.database import Database, Row
from befit.store.people import narrowed

EVENTS = {"person": pl.String, "name": pl.String, "at": pl.Int64, "properties": pl.String}

LOCK = "events"  # one for all, because two batches may meet the same rows in different orders

_SELECT = "SELECT person, name, at, properties FROM events"


def _touch(db: Database, days: Iterable[tuple[str, int]]) -> None:

    for name, day in days:
        db.run(
            "INSERT INTO event_days (name, day, edition) VALUES (?, ?, 1) "
            "ON CONFLICT (name, day) DO UPDATE SET edition = event_days.edition + 1",
            *(name, day),
        )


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
        _touch(db, events.select("name", pl.col("at") // DAY).unique().iter_rows())
    return added


def between(db: Database, names: Sequence[str], first: int, last: int) -> pl.DataFrame:
    sql = f"{_SELECT} WHERE name IN ?? AND at BETWEEN ? AND ?"
    return db.frame(EVENTS, sql, db.many(names), first, last)


def _of_people(db: Database, properties: bool) -> str:
    """Without properties, the index alone answers. With them, SQLite has to be told to use it."""
    index = "INDEXED BY events_by_person_name_at" if db.url.startswith("sqlite") else ""
    return (
        f"SELECT person, name, at, {'properties' if properties else 'NULL'} FROM events {index} "
        "WHERE person IN ?? AND name IN ?? AND at BETWEEN ? AND ?"
    )


def of_one(
    db: Database, ids: Sequence[str], names: Sequence[str], span: tuple[int, int], properties: bool
) -> list[Row]:
    """The events of one person's ids, with the columns of `EVENTS`, in no order."""
    return db.rows(_of_people(db, properties), db.many(ids), db.many(names), *span)


def of_each(
    db: Database, ids: pl.Series, names: Sequence[str], span: tuple[int, int], properties: bool
) -> pl.DataFrame:
    """`of_one` for many people."""
    ids = narrowed(db, "events", ids) if names else ids.clear()
    return db.frame(EVENTS, _of_people(db, properties), db.many(ids), db.many(names), *span)


def editions(db: Database, names: Sequence[str]) -> dict[int, int]:
    """For each day, a number that grows with every change to these events."""
    sql = "SELECT day, sum(edition) FROM event_days WHERE name IN ?? GROUP BY day"
    return {day: int(edition) for day, edition in db.rows(sql, db.many(names))}


def names(db: Database) -> list[str]:
    return [name for (name,) in db.rows("SELECT DISTINCT name FROM event_days ORDER BY name")]


def erase(db: Database, ids: Sequence[str]) -> None:
    gone = db.rows("DELETE FROM events WHERE person IN ?? RETURNING name, at", db.many(ids))
    _touch(db, {(name, at // DAY) for name, at in gone})
