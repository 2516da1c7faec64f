"""Requests for a message's links, kept until they are judged."""

from typing import NamedTuple

from befit.store.database import Database


class Visit(NamedTuple):
    message: int
    at: int
    kind: str
    url: str
    robot: int  # by the request alone


def add(db: Database, decision: str, visit: Visit) -> None:
    """Nothing, if the message is gone."""
    db.run(
        "INSERT INTO visits (message, person, at, kind, url, robot) "
        "SELECT id, person, ?, ?, ?, ? FROM outbox WHERE id = ? AND decision = ?",
        *(*visit[1:], visit.message, decision),
    )


def ripe(db: Database, quiet_since: int, busy_since: int, limit: int) -> dict[int, str]:
    """The decisions of the messages whose visits have stopped, or have gone on for long."""
    return dict(
        db.rows(
            "SELECT v.message, min(o.decision) FROM visits v JOIN outbox o ON o.id = v.message "
            "GROUP BY v.message HAVING max(v.at) <= ? OR min(v.at) <= ? LIMIT ?",
            *(quiet_since, busy_since, limit),
        )
    )


def take(db: Database, message: int) -> list[Visit]:
    sql = f"DELETE FROM visits WHERE message = ? RETURNING {', '.join(Visit._fields)}"
    return sorted(map(Visit._make, db.rows(sql, message)))
