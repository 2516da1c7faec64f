"""The stored people who match a rule."""

from collections.abc import Iterator

import polars as pl

from befit.people import profiles
from befit.people.identity import Identities
from befit.spec.columns import FrameColumns
from befit.spec.rules import rule
from befit.store import Database, people


class Audience:
    """Iterating gives slices of `person` and the profile's attributes, in the order of the ids.

    A linked device is its person. With a `campaign`, that campaign's export controls apply.
    """

    def __init__(self, db: Database, where: str | None, campaign: str | None = None) -> None:
        self.db, self.rule = db, rule(where) if where else None

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self.slices()

    def slices(self, after: str = "", size: int = 50_000) -> Iterator[pl.DataFrame]:
        """None is empty, and their columns may differ. `after` resumes behind that person."""
        now = self.db.now()
        while len(ids := people.stored_ids(self.db, after, size)):
            after = ids[-1]
            who = Identities(self.db, ids)
            rows = profiles.for_many(self.db, who).with_columns(person=ids)
            keep = (who.people == ids).to_numpy()
            if self.rule:
                keep = keep & self.rule(FrameColumns(rows, now))
            if keep.any():
                yield rows.select("person", pl.exclude("person")).filter(keep)

    def count(self) -> int:
        return sum(rows.height for rows in self)
