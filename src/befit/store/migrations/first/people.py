"""Profiles, traits and persona models."""

from befit.store.migrations.first import BLOB, INT, TEXT, table


def create() -> None:
    table("profiles", "person", person=TEXT, at=INT, attributes=TEXT, rowid=True)
    # One row for each id keeps a million people a million rows. `marks` holds `traits.MARK`s.
    table("traits", "person", person=TEXT, at=INT, marks=BLOB)
    # `given` counts the ids that were ever given the trait.
    table("trait_names", "name", name=TEXT, number=INT, given=INT)
    # Which data sources an attribute or a trait was imported from.
    table("origins", "kind name source", kind=TEXT, name=TEXT, source=TEXT)
    # The few events whose counts and recency every decision sees.
    table("followed_events", "name", name=TEXT)
    # The devices whose last login has ended.
    table("logouts", "person", person=TEXT, at=INT)
    # `findings` is the JSON that a report is made from.
    table(
        "persona_models",
        "name version",
        name=TEXT,
        version=INT,
        at=INT,
        stamp=TEXT,
        findings=TEXT,
        body=BLOB,
        optional="body",
        rowid=True,
    )
