"""Each id's attributes, as JSON. Writers hold `LOCK`."""

from collections.abc import Sequence

import polars as pl

from befit.store.database import Database, Row
from befit.store.people import any_in, narrowed
from befit.store.specs import announce_change

LOCK = "people"
PROFILES = {"person": pl.String, "at": pl.Int64, "attributes": pl.String}

_SELECT = "SELECT person, at, attributes FROM profiles WHERE person IN ??"
_REPLACE = "(person) DO UPDATE SET at = excluded.at, attributes = excluded.attributes"


def of_one(db: Database, ids: Sequence[str]) -> list[Row]:
    return db.rows(_SELECT, db.many(ids))


def of_each(db: Database, ids: pl.Series) -> pl.DataFrame:
    return db.frame(PROFILES, _SELECT, db.many(narrowed(db, "profiles", ids)))


def any_has(db: Database, attribute: str) -> bool:
    pattern = '%"' + attribute.replace("_", "!_") + '":%'
    sql = "SELECT 1 FROM profiles WHERE attributes LIKE ? ESCAPE '!' LIMIT 1"
    return db.row(sql, pattern) is not None


def some(db: Database, limit: int) -> list[str]:
    return [text for (text,) in db.rows("SELECT attributes FROM profiles LIMIT ?", limit)]


def _announce_the_first(db: Database) -> None:
    """Decisions do not look for profiles until there are any."""
    if not any_in(db, "profiles"):
        announce_change(db)


def put_one(db: Database, person: str, attributes: str) -> None:
    _announce_the_first(db)
    sql = f"INSERT INTO profiles (person, at, attributes) VALUES (?, ?, ?) ON CONFLICT {_REPLACE}"
    db.run(sql, person, db.now(), attributes)


def amend(db: Database, id: str, attributes: str) -> None:
    """Keeps the profile's time, which says whose it is on a shared device."""
    db.run("UPDATE profiles SET attributes = ? WHERE person = ?", attributes, id)


def put(db: Database, rows: pl.DataFrame) -> None:
    """Columns `person` and `attributes`."""
    _announce_the_first(db)
    db.insert("profiles", rows.sort("person"), {"at": db.now()}, on_conflict=_REPLACE)
