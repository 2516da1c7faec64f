"""What only reports ask of the database."""

import polars as pl

from befit.store.database import Database
from befit.store.events import EVENTS


def put_sums(db: Database, campaign: int, goal: str, part: str, body: bytes) -> None:
    with db.write():
        db.run(
            "INSERT INTO outside_sums (campaign, goal, part, body) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (campaign, goal, part) DO UPDATE SET body = excluded.body",
            *(campaign, goal, part, body),
        )


def outside_sums(db: Database, campaign: int, goal: str) -> list[bytes]:
    sql = "SELECT body FROM outside_sums WHERE campaign = ? AND goal = ? ORDER BY part"
    return [body for (body,) in db.rows(sql, campaign, goal)]


def has_outside_sums(db: Database, campaign: int) -> bool:
    return db.row("SELECT 1 FROM outside_sums WHERE campaign = ? LIMIT 1", campaign) is not None


def latest_events(db: Database, name: str, between: tuple[int, int], limit: int) -> pl.DataFrame:
    """The newest first."""
    sql = (
        "SELECT person, name, at, properties FROM events WHERE name = ? AND at BETWEEN ? AND ? "
        "ORDER BY at DESC LIMIT ?"
    )
    return db.frame(EVENTS, sql, name, *between, limit)
