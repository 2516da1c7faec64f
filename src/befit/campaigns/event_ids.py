"""Catches an `id` column that numbers rows or subscribers, and would have events dropped."""

from collections.abc import Collection

import polars as pl

from befit.errors import BefitError
from befit.people.identity import Identities
from befit.policy.credit import properties
from befit.spec.time import DAY, SECOND
from befit.store import Database, events

_SAME_MOMENT = 600 * SECOND
_SAME_DAY = 2 * DAY  # a date without a time, or a time in another zone


def doubts(db: Database, prepared: pl.DataFrame, amounts: Collection[str]) -> list[str]:
    """A warning if some rows have the id of what looks like another event. If most do, an error."""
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
