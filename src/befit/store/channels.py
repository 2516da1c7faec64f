"""Where messages go, as the operator set it up."""

import time
from dataclasses import dataclass, field

from befit.store.database import Database

_SELECT = "SELECT name, settings, secret, failures, problem, rests_until FROM channels"


@dataclass(frozen=True)
class ChannelRow:
    name: str
    settings: str = field(repr=False)  # JSON
    secret: str | None = field(repr=False)
    failures: int
    problem: str | None
    rests_until: int


def every(db: Database) -> list[ChannelRow]:
    return [ChannelRow(*row) for row in db.rows(f"{_SELECT} ORDER BY name")]


def find(db: Database, name: str) -> ChannelRow | None:
    row = db.row(f"{_SELECT} WHERE name = ?", name) if name.isprintable() else None
    return ChannelRow(*row) if row else None


def put(db: Database, name: str, settings: str, secret: str | None) -> None:
    remove(db, name)
    db.run(
        "INSERT INTO channels (name, settings, secret, failures, rests_until, free_at) "
        "VALUES (?, ?, ?, 0, 0, 0)",
        *(name, settings, secret),
    )


def remove(db: Database, name: str) -> None:
    db.run("DELETE FROM channels WHERE name = ?", name)


def set_problem(db: Database, name: str, problem: str | None, failures: int, until: int) -> None:
    sql = "UPDATE channels SET problem = ?, failures = ?, rests_until = ? WHERE name = ?"
    db.run(sql, problem, failures, until, name)


def book(db: Database, name: str, seconds: float) -> float:
    """Takes the channel's next free stretch of real time. Returns the seconds until it starts."""
    now, length = time.time_ns() // 1000, round(seconds * 1e6)
    with db.write():
        end = db.value(
            "UPDATE channels SET free_at = CASE WHEN free_at > ? THEN free_at ELSE ? END + ? "
            "WHERE name = ? RETURNING free_at",
            *(now, now, length, name),
        )
    return 0 if end is None else max(0, (end - length) / 1e6 - time.time())
