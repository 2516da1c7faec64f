"""What each purchase came to once its refunds are taken off. Pure: no I/O and no clock."""

import numpy as np
import polars as pl
from numba import njit

from befit.policy.credit import properties
from befit.spec.offers import UNITS, Programme
from befit.spec.time import duration

LARGEST_AMOUNT = 1e11


def baskets(events: pl.DataFrame, programme: Programme) -> pl.DataFrame:
    """`owner`, `at`, `properties` and `amount`, in whole `UNITS`, of each purchase that stands.

    `events` have `owner`, `name`, `at`, `id` and `properties`. Their order does not matter.
    """
    events = events.filter(pl.col("name").is_in([programme.trip, programme.refund]))
    read = properties(events, [programme.amount, "order_id", "order"])
    read = read.select(pl.all().str.strip_chars().replace("", None))
    amount = read[programme.amount].cast(pl.Float64, strict=False)
    amount = amount.set(~(amount.abs() <= LARGEST_AMOUNT).fill_null(True), None)
    signed = (amount * UNITS).round().cast(pl.Int64)
    rows = events.with_columns(
        amount=signed.abs(),
        order=read["order_id"].fill_null(read["order"]),
        refund=signed.lt(0).fill_null(False) | (events["name"] == programme.refund),
    )
    rows = rows.filter(pl.col("refund") | (pl.col("amount") > 0))
    if rows["order"].null_count() < rows.height:
        again = ~pl.struct("owner", "order", "amount", "refund").is_first_distinct()
        rows = rows.sort("at").filter(~again | pl.col("order").is_null() | pl.col("refund"))
    if rows["refund"].any():
        touched = pl.col("owner").is_in(rows.filter("refund")["owner"].implode())
        rows = pl.concat([rows.filter(~touched), _refunded(rows.filter(touched), programme)])
    return rows.select("owner", "at", "properties", "amount")


def _refunded(rows: pl.DataFrame, programme: Programme) -> pl.DataFrame:
    rows = rows.sort("owner", "at", "refund", "amount", "order", "id")
    columns = rows.select(
        pl.col("owner").rle_id().cast(pl.Int64),
        "at",
        pl.col("amount").fill_null(-1),
        "refund",
        # A till may give a negative purchase a number of its own, which then names no order.
        named=pl.col("order").is_not_null() & (pl.col("name") == programme.refund),
        order=pl.col("order").hash(),
        has_order=pl.col("order").is_not_null(),
        id=pl.col("id").hash(),
    )
    left = _take_back(duration(programme.returns), *(c.to_numpy(writable=True) for c in columns))
    return rows.with_columns(amount=left).filter(~pl.col("refund") & (pl.col("amount") > 0))


@njit(cache=True, nogil=True)
def _take_back(
    returns: int,
    owner: np.ndarray,
    at: np.ndarray,
    amount: np.ndarray,
    refund: np.ndarray,
    named: np.ndarray,
    order: np.ndarray,
    has_order: np.ndarray,
    id: np.ndarray,
) -> np.ndarray:
    """A refund goes to the order that it names. Else to the latest purchase that has just its
    amount left, or more than that, or anything. An amount of -1 is all that is left."""
    for r in np.flatnonzero(refund):
        best, best_fit, p = -1, 0, int(r) - 1
        while p >= 0 and owner[p] == owner[r] and at[r] - at[p] <= returns:
            if has_order[r] and (order[r] == order[p] or order[r] == id[p]):
                fit = 4
            elif named[r] or not amount[p]:
                fit = 0
            else:
                fit = 3 if amount[p] == amount[r] else 2 if amount[p] > amount[r] else 1
            if fit > best_fit and not refund[p]:
                best, best_fit = p, fit
            p -= 1
        if best >= 0:
            amount[best] = max(amount[best] - amount[r], 0) if amount[r] >= 0 else 0
    return amount
