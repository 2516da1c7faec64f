"""Imported traits, their names, and the data sources of what was imported.

Writers hold `profiles.LOCK`.
"""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from befit.store.database import Database, Row
from befit.store.people import narrowed
from befit.store.specs import announce_change

_SELECT = "SELECT person, marks FROM traits WHERE person IN ??"


def of_one(db: Database, ids: Sequence[str]) -> list[Row]:
    if len(ids) == 1:
        return db.rows("SELECT person, marks FROM traits WHERE person = ?", ids[0])
    return db.rows(_SELECT, db.many(ids))


def of_each(db: Database, ids: pl.Series) -> pl.DataFrame:
    schema = {"person": pl.String, "marks": pl.Binary}
    return db.frame(schema, _SELECT, db.many(narrowed(db, "traits", ids)))


def put(db: Database, ids: pl.Series, marks: list[bytes]) -> None:
    rows = pl.DataFrame([ids.alias("person"), pl.Series("marks", marks, pl.Binary)])
    none = pl.col("marks").bin.size() == 0
    replace = "(person) DO UPDATE SET at = excluded.at, marks = excluded.marks"
    db.insert("traits", rows.filter(~none), {"at": db.now()}, on_conflict=replace)
    if emptied := rows.filter(none)["person"].to_list():
        db.run("DELETE FROM traits WHERE person IN ??", db.many(emptied))


def names(db: Database) -> list[Row]:
    """(name, given) for each number from 0 up."""
    return db.rows("SELECT name, given FROM trait_names ORDER BY number")


def numbered(db: Database, wanted: Sequence[str]) -> dict[str, int]:
    """The number of each of these names. New ones get the next."""
    sql = "SELECT name, number FROM trait_names WHERE name IN ??"
    numbers: dict[str, int] = dict(db.rows(sql, db.many(wanted)))
    if new := sorted(set(wanted) - set(numbers)):
        rows = pl.DataFrame({"name": new}).with_row_index(
            "number", db.value("SELECT count(*) FROM trait_names")
        )
        db.insert("trait_names", rows, {"given": 0})
        numbers.update(rows.select("name", "number").iter_rows())
        announce_change(db)
    return numbers


def count_given(db: Database, changes: Mapping[str, int]) -> None:
    """Announced only when a count doubles or halves: which traits are common goes by that."""
    sql = "UPDATE trait_names SET given = given + ? WHERE name = ? RETURNING given"
    counts = [(db.value(sql, change, name), change) for name, change in changes.items() if change]
    if any(now.bit_length() != (now - change).bit_length() for now, change in counts):
        announce_change(db)


def origins(db: Database) -> list[Row]:
    """(kind, name, source), where the kind is "traits" or "attributes"."""
    return db.rows("SELECT kind, name, source FROM origins")


def add_origins(db: Database, kind: str, names: Iterable[str], source: str) -> bool:
    """Returns whether any was new."""
    rows = pl.DataFrame({"name": list(names)}, {"name": pl.String})
    added = db.insert("origins", rows, {"kind": kind, "source": source}, on_conflict="DO NOTHING")
    if added:
        announce_change(db)
    return bool(added)
