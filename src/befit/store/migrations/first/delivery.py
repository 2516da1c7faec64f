"""Channels, sends, the outbox and the suppression list."""

from befit.store.migrations.first import BLOB, INT, TEXT, index, table


def create() -> None:
    table("signing_keys", "purpose", purpose=TEXT, secret=BLOB)
    # Keyed hashes alone, so that the list outlives erasure. `bucket` is a short, quick hash.
    table("suppressions", "bucket digest", bucket=INT, digest=INT, reason=TEXT, at=INT)
    # A channel that failed rests until `rests_until`. `free_at` paces all workers, in real time.
    table(
        "channels",
        "name",
        name=TEXT,
        settings=TEXT,
        secret=TEXT,
        failures=INT,
        problem=TEXT,
        rests_until=INT,
        free_at=INT,
        optional="secret problem",
        rowid=True,
    )
    # Nothing before `since` is sent. `seen` has the editions of the trigger's days that were read.
    table("schedules", "campaign", campaign=INT, schedule=TEXT, since=INT, seen=TEXT, rowid=True)
    # `trained` is the last wave before which the model was trained.
    table("sends", "id", campaign=INT, name=TEXT, at=INT, state=TEXT, trained=INT)
    index("sends", "campaign name", unique=True)
    # `at` is when a message was called for, `planned_at` when it should go, and `due_at` when it
    # is next looked at. Once it is claimed, `due_at` is when that was.
    table(
        "outbox",
        "id",
        send=INT,
        person=TEXT,
        at=INT,
        wave=INT,
        planned_at=INT,
        due_at=INT,
        state=TEXT,
        attempts=INT,
        attributes=TEXT,
        address=TEXT,
        decision=TEXT,
        variant=TEXT,
        revision=INT,
        decided_at=INT,
        reason=TEXT,
        detail=TEXT,
        optional="address decision variant revision decided_at reason detail",
    )
    index("outbox", "person send", unique=True)
    index("outbox", "send state due_at")
    index("outbox", "send address", where="address IS NOT NULL")
    # Requests for a message's links, until it is clear whether a human made them.
    table("visits", "id", message=INT, person=TEXT, at=INT, kind=TEXT, url=TEXT, robot=INT)
    index("visits", "message")
