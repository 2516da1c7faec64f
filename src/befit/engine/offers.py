"""Spend-and-reward offers."""

import polars as pl

from befit.engine.base import CampaignBase
from befit.engine.extension import Extension
from befit.offers.book import Book
from befit.offers.progress import Progress, of_all, of_one

EXTENSION = Extension()


class CampaignOffers(CampaignBase):
    def progress(self, person: str, *, send: str | None = None) -> Progress:
        """How far a member has come with their latest offer, or with that of one send."""
        return of_one(Book.of(self.live), person, send)

    def offers(self, *, send: str | None = None) -> pl.DataFrame:
        """Every offer that was made, with the fields of `progress`: who is owed a reward."""
        return of_all(Book.of(self.live), send)
