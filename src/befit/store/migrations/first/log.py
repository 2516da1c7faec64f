"""Decisions, events and links, and the caches that are derived from them."""

from befit.store.migrations.first import BLOB, INT, REAL, TEXT, index, table


def create() -> None:
    # One send's (or, for "", no send's) decisions in one week. Keyed by this, a new batch fills
    # fresh pages rather than touching every page of the history.
    table("occasions", "id", campaign=INT, send=TEXT, week=INT, last_day=INT)
    index("occasions", "campaign send week", unique=True)
    index("occasions", "campaign last_day")
    # For looking a person up. The whole decision is at `position` in `chunk`, or still inline.
    table(
        "decisions",
        "occasion person at",
        occasion=INT,
        person=TEXT,
        at=INT,
        variant=TEXT,
        arm=INT,
        probability=REAL,
        explore=INT,
        model=INT,
        chunk=INT,
        position=INT,
        optional="variant probability model chunk position",
    )
    table("inline_decisions", "id", campaign=INT, decision=TEXT, context=TEXT)
    # `edition` grows whenever a chunk's rows, or whose they are, change.
    table("chunks", "id", campaign=INT, day=INT, size=INT, first_at=INT, last_at=INT, edition=INT)
    index("chunks", "campaign day")
    table("chunk_bodies", "chunk", chunk=INT, decisions=BLOB, context=BLOB, rowid=True)
    table("chunk_caches", "chunk kind", chunk=INT, kind=TEXT, stamp=TEXT, body=BLOB, rowid=True)
    # `digest` tells apart the events of one person, name and time.
    table(
        "events",
        "name at person digest",
        name=TEXT,
        at=INT,
        person=TEXT,
        digest=INT,
        id=TEXT,
        properties=TEXT,
        optional="id",
    )
    index("events", "person name at")
    index("events", "id name", unique=True, where="id IS NOT NULL")
    # `edition` grows with every change to that day's events, which makes outcomes stale.
    table("event_days", "name day", name=TEXT, day=INT, edition=INT)
    table("links", "device at person", device=TEXT, at=INT, person=TEXT)
    index("links", "person")
