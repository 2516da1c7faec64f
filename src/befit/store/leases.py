"""Which process runs each regular job. A lease that is not renewed passes to another."""

from typing import NamedTuple

from befit.store.database import Database


class Lease(NamedTuple):
    job: str
    holder: str | None  # None between runs
    started_at: int
    succeeded_at: int | None
    failure: str | None  # of the last run


def every(db: Database) -> list[Lease]:
    sql = "SELECT job, holder, started_at, succeeded_at, failure FROM leases ORDER BY job"
    return list(map(Lease._make, db.rows(sql)))


def claim(db: Database, job: str, holder: str, pause: int, retry: int, term: int) -> bool:
    """Succeeds if the job never ran, its holder fell silent, or it last started `pause` ago
    (`retry` ago, if it failed)."""
    due = (
        "CASE WHEN leases.holder IS NOT NULL THEN leases.held_until WHEN leases.failure IS NULL "
        "THEN leases.started_at + ? ELSE leases.started_at + ? END <= ?"
    )
    now = db.now()
    if db.row(f"SELECT 1 FROM leases WHERE NOT {due} AND job = ?", pause, retry, now, job):
        return False  # the usual answer, without a write
    with db.write():
        now = db.now()
        claimed: int = db.run(
            "INSERT INTO leases (job, holder, held_until, started_at) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (job) DO UPDATE SET holder = excluded.holder, "
            f"held_until = excluded.held_until, started_at = excluded.started_at WHERE {due}",
            *(job, holder, now + term, now, pause, retry, now),
        ).rowcount
    return bool(claimed)


def renew(db: Database, job: str, holder: str, term: int) -> None:
    with db.write():
        sql = "UPDATE leases SET held_until = ? WHERE job = ? AND holder = ?"
        db.run(sql, db.now() + term, job, holder)


def release(db: Database, job: str, holder: str, failure: str | None) -> None:
    with db.write():
        db.run(
            "UPDATE leases SET holder = NULL, failure = ?, "
            "succeeded_at = coalesce(?, succeeded_at) WHERE job = ? AND holder = ?",
            *(failure, None if failure else db.now(), job, holder),
        )
