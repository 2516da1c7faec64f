"""Puts what is stored about people into every decision."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from befit.campaigns.plugins import Revision, Source
from befit.people import profiles
from befit.people.identity import Identities, Identity
from befit.store import Database, people
from befit.store.specs import CampaignRow


class Profiles(Source):
    tables = ("profiles",)

    def __init__(self, db: Database) -> None:
        self.db = db

    def for_many(self, who: Identities, context: pl.DataFrame, now: int) -> pl.DataFrame:
        return profiles.for_many(self.db, who)

    def for_one(self, who: Identity, context: Mapping[str, Any], now: int) -> Mapping[str, Any]:
        return profiles.for_one(self.db, who)


def plugin(db: Database, campaign: CampaignRow, revision: Revision) -> Iterator[Source]:
    if people.any_in(db, "profiles"):
        yield Profiles(db)
