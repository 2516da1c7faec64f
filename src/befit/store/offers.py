"""What offer programmes read from the log, and the two things that they store: what is taken of
their budgets, and who is in which group."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson
import polars as pl

from befit.spec.time import DAY, WEEK
from befit.store.database import Database
from befit.store.events import EVENTS

_IN_CAMPAIGN = (
    "FROM occasions o CROSS JOIN decisions d WHERE d.occasion = o.id AND o.campaign = ? "
    "AND o.last_day >= ? AND o.week <= ? AND d.at BETWEEN ? AND ?"
)
ENROLMENTS = {"person": pl.String, "at": pl.Int64, "arm": pl.Int8}


def events_of(
    db: Database, ids: pl.Series, names: Sequence[str], first: int, last: int
) -> pl.DataFrame:
    # The expressions keep the database on the index by person.
    sql = (
        "SELECT person, name, at, properties, id FROM events "
        "WHERE person IN ?? AND name || '' IN ?? AND at + 0 BETWEEN ? AND ?"
    )
    schema = EVENTS | {"id": pl.String}
    return db.frame(schema, sql, db.many(ids.sort()), db.many(names), first, last)


def _within(campaign: int, first: int, last: int) -> tuple[int, ...]:
    return campaign, first // DAY, last // WEEK, first, last


def decided(db: Database, campaign: int, first: int, last: int) -> pl.Series:
    """Every id with a decision in that time, once."""
    sql = f"SELECT DISTINCT d.person {_IN_CAMPAIGN}"
    return db.frame({"person": pl.String}, sql, *_within(campaign, first, last))["person"]


def made(db: Database, campaign: int, first: int, last: int) -> Iterator[tuple[str, int]]:
    """How many decisions each variant had in that time."""
    sql = f"SELECT d.variant, count(*) {_IN_CAMPAIGN} AND d.variant IS NOT NULL GROUP BY d.variant"
    return iter(db.rows(sql, *_within(campaign, first, last)))


def account(db: Database, campaign: int) -> dict[str, Any] | None:
    text = db.value("SELECT account FROM offer_accounts WHERE campaign = ?", campaign)
    return orjson.loads(text) if text else None


def save_account(db: Database, campaign: int, account: dict[str, Any]) -> None:
    """Inside a write that holds the campaign's lock, as `enrol` is."""
    db.run(
        "INSERT INTO offer_accounts (campaign, account) VALUES (?, ?) "
        "ON CONFLICT (campaign) DO UPDATE SET account = excluded.account",
        *(campaign, orjson.dumps(account).decode()),
    )


def enrolments(db: Database, campaign: int, ids: pl.Series) -> pl.DataFrame:
    sql = "SELECT person, at, arm FROM enrolments WHERE person IN ?? AND campaign = ?"
    return db.frame(ENROLMENTS, sql, db.many(ids.sort()), campaign)


def enrol(db: Database, campaign: int, people: pl.DataFrame, at: int) -> None:
    """Rows of `person` and `arm`."""
    same = {"campaign": campaign, "at": at}
    db.insert("enrolments", people.sort("person"), same, on_conflict="DO NOTHING")
