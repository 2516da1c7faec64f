"""The server's keys, and the leases under which its regular jobs run."""

from befit.store.migrations.first import INT, TEXT, table


def create() -> None:
    # `scopes` and `origins` are lists with spaces between.
    table(
        "api_keys",
        "name",
        name=TEXT,
        digest=TEXT,
        scopes=TEXT,
        origins=TEXT,
        created_at=INT,
    )
    table(
        "leases",
        "job",
        job=TEXT,
        holder=TEXT,
        held_until=INT,
        started_at=INT,
        finished_at=INT,
        failure=TEXT,
        optional="holder started_at finished_at failure",
    )
