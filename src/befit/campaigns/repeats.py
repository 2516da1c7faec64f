"""Which rows of a file of events are stored already, however its tool spelt them that time."""

import re
from collections.abc import Collection

import polars as pl

from befit.errors import BefitError
from befit.people.identity import Identities
from befit.policy.credit import properties
from befit.spec.time import DAY, SECOND
from befit.store import Database, events

_SAME_MOMENT = 600 * SECOND
_SAME_DAY = 2 * DAY  # a date without a time, or a time in another zone
_CHANGING = re.compile("status|state$|updated|modified|exported")


def doubts_about_ids(db: Database, prepared: pl.DataFrame, amounts: Collection[str]) -> list[str]:
    """A warning if some rows have the id of what looks like another event.

    If most do, the column numbers rows or subscribers, and that is an error.
    """
    rows = prepared.drop_nulls("id").with_columns(new=True)
    stored = events.with_ids(db, rows["id"].unique()).with_columns(new=False)
    both = pl.concat([stored, rows.select(stored.columns)]).filter(pl.len().over("id", "name") > 1)
    if not both.height:
        return []
    both = both.hstack(properties(both, ["send", *amounts]).select(pl.all().name.prefix(":")))
    both = both.with_row_index("row").with_columns(timed=pl.col("at").is_not_null())
    both = both.with_columns(pl.col("at").fill_null(db.now()))
    both = Identities(db, both["person"].unique()).with_owner(both).sort("row")

    def first(name: str) -> pl.Expr:
        return pl.col(name).first().over("id", "name")

    def differs(name: str) -> pl.Expr:
        return (pl.col(name) != first(name)).fill_null(False)

    apart = (pl.col("at") - first("at")).abs()
    # A guest's order may come again under their account, and an edited one with another amount.
    another = (
        (differs("owner") & ((apart > _SAME_MOMENT) | ~pl.col("timed")))
        | (pl.col("timed") & (apart > _SAME_DAY))
        | differs(":send")
        | (first("new") & pl.any_horizontal(False, *(differs(f":{name}") for name in amounts)))
    )
    repeats = both.with_columns(another=another).filter(pl.col("row") != first("row"))
    odd = repeats.filter("another")
    if not odd.height:
        return []
    found = (
        f"{odd.height:,} rows have the id of another '{odd['name'][0]}', as '{odd['id'][0]}' does, "
        "but not its person, time, send or amount"
    )
    if 2 * odd.height < repeats.height:
        return [f"Warning: {found}. They were left out."]
    raise BefitError(
        f"{found}, so nothing was stored. If that column is not each event's own id, but numbers "
        "rows, subscribers or invoices, give it another name, as in --column number=ID."
    )


def stored_otherwise(
    db: Database, prepared: pl.DataFrame, columns: Collection[str], amounts: Collection[str]
) -> pl.Series:
    """Whether each row without an id is an event that is stored, perhaps with other properties.

    It is if person, name, time and amounts agree, and so do the other `columns` that both have.
    Each stored event stands for one row only.
    """
    keys, repeated = ["person", "name", "at"], pl.repeat(False, prepared.height, eager=True)
    rows = prepared.with_row_index("row").filter(pl.col("id").is_null()).drop_nulls("at")
    if not rows.height:
        return repeated
    first, last = rows.select(pl.min("at"), last=pl.max("at")).row(0)
    wanted = events.Wanted(rows["name"].unique().to_list(), first, last, first, properties=True)
    stored = events.of_each(db, rows["person"].unique(), wanted).join(rows, on=keys, how="semi")
    lasting = [name for name in columns if not _CHANGING.search(name)]
    shared = [
        c.name for c in properties(stored, lasting or ["_"]) if c.count() or c.name in amounts
    ]

    def numbered(some: pl.DataFrame) -> pl.DataFrame:
        told = [_plain(cells) for cells in properties(some, shared or ["_"])]
        some = some.with_columns(told=pl.concat_str(told, separator="\t"))
        return some.with_columns(nth=pl.int_range(pl.len()).over(*keys, "told"))

    rows = rows.join(stored, on=keys, how="semi", maintain_order="left")
    found = numbered(rows).join(numbered(stored), on=[*keys, "told", "nth"], how="semi")
    return repeated.scatter(found["row"], True)


def _plain(cells: pl.Series) -> pl.Series:
    """7.5 from a column of numbers, and "7.50" from one that also has words, are the same."""
    return cells.str.replace(r"^(-?\d+)(?:\.0*|(\.\d*[1-9])0+)$", "$1$2").fill_null("")
