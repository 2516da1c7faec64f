"""The sums behind a report, for decisions that are logged elsewhere, such as in a data lake."""

from befit.store.migrations.first import BLOB, INT, TEXT, table


def create() -> None:
    table(
        "outside_sums",
        "campaign goal part",
        campaign=INT,
        goal=TEXT,
        part=TEXT,
        body=BLOB,
        rowid=True,
    )
