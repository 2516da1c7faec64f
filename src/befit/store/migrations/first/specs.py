"""What users applied, and the models trained from it."""

from befit.store.migrations.first import BLOB, INT, TEXT, index, table


def create() -> None:
    # `generation` grows with every change to what a process may hold in memory.
    table("befit", "seed", seed=INT, generation=INT)
    table(
        "campaigns",
        "id",
        name=TEXT,
        created_at=INT,
        revision=INT,
        model=INT,
        pinned=INT,
        paused=INT,
        optional="model",
    )
    index("campaigns", "name", unique=True)
    table(
        "revisions",
        "campaign number",
        campaign=INT,
        number=INT,
        at=INT,
        spec=TEXT,
        roster=TEXT,
        rowid=True,
    )
    table("definitions", "kind name", kind=TEXT, name=TEXT, at=INT, spec=TEXT, rowid=True)
    table("assets", "digest", digest=TEXT, media_type=TEXT, body=BLOB, rowid=True)
    table(
        "models",
        "campaign version",
        campaign=INT,
        version=INT,
        at=INT,
        kind=TEXT,
        decisions=INT,
        body=BLOB,
        rowid=True,
    )
    # Each campaign's last training: what it saw, why it failed, and what it keeps for the next.
    table(
        "trainings",
        "campaign",
        campaign=INT,
        at=INT,
        stamp=TEXT,
        failure=TEXT,
        version=INT,
        memory=BLOB,
        optional="failure version memory",
        rowid=True,
    )
