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


def _announce_the_first(db: Database) -> None:
    """Decisions do not look for profiles until there are any."""
    if not any_in(db, "profiles"):
        announce_change(db)


def put_one(db: Database, person: str, attributes: str) -> None:
    _announce_the_first(db)
    sql = f"INSERT INTO profiles (person, at, attributes) VALUES (?, ?, ?) ON CONFLICT {_REPLACE}"
    db.run(sql, person, db.now(), attributes)


def put(db: Database, rows: pl.DataFrame) -> None:
    """Columns `person` and `attributes`."""
    _announce_the_first(db)
    db.insert("profiles", rows.sort("person"), {"at": db.now()}, on_conflict=_REPLACE)
