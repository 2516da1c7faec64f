"""The server's keys, and the leases under which its regular jobs run."""

from befit.store.migrations.first import INT, TEXT, table


def create() -> None:
    table("api_keys", "name", name=TEXT, digest=TEXT, rights=TEXT, created_at=INT)
    table(
        "leases",
        "job",
        job=TEXT,
        holder=TEXT,
        held_until=INT,
        started_at=INT,
        succeeded_at=INT,
        failure=TEXT,
        optional="holder succeeded_at failure",
    )
