"""Published models, which are numbered and never change, and each campaign's last training."""

from dataclasses import dataclass

from befit.errors import NotFoundError
from befit.store.database import Database, Row
from befit.store.specs import announce_change


@dataclass(frozen=True)
class LastTraining:
    at: int
    stamp: str  # of the data that it saw
    failure: str | None


def publish(db: Database, campaign: int, kind: str, decisions: int, body: bytes) -> int:
    """Inside a write that holds the campaign's lock. Returns the new version."""
    last = db.value("SELECT max(version) FROM models WHERE campaign = ?", campaign)
    version: int = (last or 0) + 1
    db.run(
        "INSERT INTO models (campaign, version, at, kind, decisions, body) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        *(campaign, version, db.now(), kind, decisions, body),
    )
    use(db, campaign, version, pinned=False)
    return version


def use(db: Database, campaign: int, version: int | None, *, pinned: bool) -> None:
    sql = "UPDATE campaigns SET model = ?, pinned = ? WHERE id = ?"
    db.run(sql, version, int(pinned), campaign)
    announce_change(db)


def body(db: Database, campaign: int, version: int) -> bytes:
    sql = "SELECT body FROM models WHERE campaign = ? AND version = ?"
    found: bytes | None = db.value(sql, campaign, version) if 0 < version < 2**31 else None
    if found is None:
        raise NotFoundError(f"This campaign has no model {version}.")
    return found


def versions(db: Database, campaign: int) -> list[Row]:
    """(version, at, kind, decisions), oldest first."""
    sql = "SELECT version, at, kind, decisions FROM models WHERE campaign = ? ORDER BY version"
    return db.rows(sql, campaign)


def last_training(db: Database, campaign: int) -> LastTraining | None:
    row = db.row("SELECT at, stamp, failure FROM trainings WHERE campaign = ?", campaign)
    return LastTraining(*row) if row else None


def record_training(db: Database, campaign: int, stamp: str, failure: str | None = None) -> None:
    db.run(
        "INSERT INTO trainings (campaign, at, stamp, failure) VALUES (?, ?, ?, ?) ON CONFLICT "
        "(campaign) DO UPDATE SET at = excluded.at, stamp = excluded.stamp, "
        "failure = excluded.failure",
        *(campaign, db.now(), stamp, failure),
    )


def remember(db: Database, campaign: int, version: int, memory: bytes) -> None:
    sql = "UPDATE trainings SET version = ?, memory = ? WHERE campaign = ?"
    db.run(sql, version, memory, campaign)


def memory(db: Database, campaign: int, version: int) -> bytes | None:
    """What the training of this version kept, if it was the last."""
    sql = "SELECT memory FROM trainings WHERE campaign = ? AND version = ?"
    found: bytes | None = db.value(sql, campaign, version)
    return found
