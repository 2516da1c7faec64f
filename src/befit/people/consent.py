"""What a list's own columns, such as `Status`, say about who wants messages."""

import re
from typing import Any

import polars as pl

from befit.errors import BefitError
from befit.people.suppression import reason_for
from befit.spec.values import as_label, as_truth

_SUBSCRIBED = ("subscribed", "opted_in", "accepts_marketing", "accepts_email_marketing")
_UNSUBSCRIBED = ("unsubscribed", "unsubscribed_at", "opted_out")
_STATUSES = ("status", "state", "email_status", "subscription_status", "email_marketing_consent")
STANDINGS = frozenset((*_SUBSCRIBED, *_UNSUBSCRIBED, *_STATUSES))

_STAYING = ("subscribed", "active", "enabled")
_NOT_STAYING = re.compile(r"(no[nt]|never)[-_ ]?subscribed|suppressed|do[-_ ]not[-_ ]\w+")
_MARKED = re.compile("[1-9]|^x$")  # with a time or a cross


def wants_messages(column: str, value: Any) -> bool | None:
    """None where the value of one of `STANDINGS` does not say, as `gold` or `shipped` do not."""
    if (label := as_label(value)) is None:
        return None
    if label in _STAYING:
        return None if column in _UNSUBSCRIBED else True
    if reason_for(label) or _NOT_STAYING.fullmatch(label):
        return False
    if column in _STATUSES:
        return None
    if (truth := as_truth(label)) in (0, 1):
        return bool(truth) == (column in _SUBSCRIBED)
    return False if column in _UNSUBSCRIBED and _MARKED.search(label) else None


def say(cells: pl.Series, answer: bool) -> pl.Series:
    """For each cell, whether that is what `wants_messages` makes of it."""
    distinct = cells.unique().drop_nulls()
    agree = pl.Series([wants_messages(cells.name, v) is answer for v in distinct], dtype=pl.Boolean)
    return cells.is_in(distinct.filter(agree).implode()).fill_null(False)


def only_leavers(rows: pl.DataFrame) -> pl.DataFrame:
    """For suppressing. A mail tool may list all its members, with how each of them stands."""
    for name in [name for name in rows.columns if name in STANDINGS]:
        stays = say(rows[name], True)
        if name in _UNSUBSCRIBED:  # where some are marked, the unmarked stay
            left = say(rows[name], False)
            stays = ~left & left.any()
        if stays.any():
            raise BefitError(
                f"Everybody in the table would be suppressed, but its column '{name}' says that "
                f"some still want messages, as '{rows['person'].filter(stays)[0]}' does. "
                f"Leave those out with --without {name}=VALUE, or suppress all by giving the "
                "column another name."
            )
    return rows
