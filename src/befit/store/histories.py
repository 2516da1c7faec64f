"""What each person did with their messages, as of the last training."""

from collections.abc import Sequence

import polars as pl

from befit.store.database import Database, Row
from befit.store.people import narrowed
from befit.store.specs import announce_change, generation

TABLE = "message_histories"

_LOCK = "message histories"
_COLUMNS = {"person": pl.String, "at": pl.Int64, "attributes": pl.String}
_SELECT = f"SELECT person, at, attributes FROM {TABLE}"
_REPLACE = "(person) DO UPDATE SET at = excluded.at, attributes = excluded.attributes"
_DROP_ERASED = (
    f"DELETE FROM {TABLE} WHERE person IN ?? "
    f"AND NOT EXISTS (SELECT 1 FROM links l WHERE l.person = {TABLE}.person) "
    "AND NOT EXISTS (SELECT 1 FROM occasions o CROSS JOIN decisions d "
    f"WHERE d.occasion = o.id AND d.person = {TABLE}.person)"
)
_ROWS_A_WRITE = 10_000  # so that decisions are not held up


def replace(db: Database, rows: pl.DataFrame, at: int, read_in: int) -> None:
    """Columns `person` and `attributes`, from the log as it was in generation `read_in`.

    Somebody may have been erased since then, and must not come back.
    """
    for some in rows.sort("person").iter_slices(_ROWS_A_WRITE):
        with db.write(_LOCK):
            db.insert(TABLE, some, {"at": at}, on_conflict=_REPLACE)
            if generation(db) != read_in:
                db.run(_DROP_ERASED, db.many(some["person"]))
    with db.write(_LOCK):
        db.run(f"DELETE FROM {TABLE} WHERE at < ?", at)
        announce_change(db)


def of_one(db: Database, ids: Sequence[str], now: int) -> list[Row]:
    return db.rows(f"{_SELECT} WHERE person IN ?? AND at <= ?", db.many(ids), now)


def of_each(db: Database, ids: pl.Series, now: int) -> pl.DataFrame:
    sql = f"{_SELECT} WHERE person IN ?? AND at <= ?"
    return db.frame(_COLUMNS, sql, db.many(narrowed(db, TABLE, ids)), now)


def everybody(db: Database) -> pl.DataFrame:
    return db.frame(_COLUMNS, f"{_SELECT} ORDER BY person")
