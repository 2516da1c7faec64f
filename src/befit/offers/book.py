"""One campaign's offers, read from the log."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl

from befit.campaigns.ledger import candidates
from befit.campaigns.live import Live, load_revision
from befit.campaigns.plugins import Revision
from befit.errors import BefitError
from befit.offers.life import Rules, lives, terms_of
from befit.people.identity import Identities
from befit.spec.offers import Offer
from befit.spec.time import duration
from befit.store import Database, offers
from befit.store.specs import CampaignRow

_PEOPLE_AT_ONCE = 50_000


def offers_in(revision: Revision) -> dict[str, tuple[str, Offer]]:
    """For each variant that makes an offer: the alternative's name, and the offer."""
    variants = revision.variants
    return {
        variant: (variants.roster[number][1], offer)
        for variant, parts, silent in zip(
            variants.ids, variants.parts.tolist(), variants.sends_nothing, strict=True
        )
        for number in parts
        if (offer := variants.live[number].offer) and not silent
    }


class Book:
    def __init__(self, db: Database, row: CampaignRow, revision: Revision) -> None:
        self.db, self.row, self.revision = db, row, revision
        self.programme = revision.spec.offers

    @classmethod
    def of(cls, live: Live) -> "Book":
        book = cls(live.db, live.row, live.revision)
        if not book.offers:
            raise BefitError(f"'{live.name}' has no alternative with an `offer`.")
        return book

    @cached_property
    def offers(self) -> dict[str, tuple[str, Offer]]:
        """As `offers_in`, with retired variants: whoever holds one can still complete it."""
        found, variants = offers_in(self.revision), self.revision.variants
        if len(variants.live) < len(variants.roster):
            for number in range(self.revision.number - 1, 0, -1):
                earlier = offers_in(load_revision(self.db, self.row.id, number))
                found = {v: o for v, o in earlier.items() if v not in variants.index} | found
        return found

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.row.name, self.revision.spec, terms_of(self.offers))

    def events(self, who: Identities, names: Sequence[str], first: int, last: int) -> pl.DataFrame:
        return who.with_owner(offers.events_of(self.db, who.ids, names, first, last))

    def spending(self, who: Identities, first: int, last: int, now: int) -> pl.DataFrame:
        """The purchases from `first` to `last`, and all that it takes to match their refunds.

        Refunds count up to `now`. Few people have any, and only theirs are read further afield.
        """
        programme, last = self.programme, min(last, now)
        names, returns = [programme.trip, programme.refund], duration(programme.returns)
        near, until = self.events(who, names, first, last), min(last + returns, now)
        later = offers.events_of(self.db, who.ids, names, last + 1, until, programme.refund)
        minus = pl.col("properties").str.contains_any(offers.MINUS)
        refunds = near.filter((pl.col("name") == programme.refund) | minus)
        returners = pl.concat([refunds["owner"], who.with_owner(later)["owner"]]).unique()
        if not len(returners):
            return near
        far = self.events(Identities(self.db, returners), names, first - returns, until)
        theirs = pl.col("owner").is_in(returners.implode())
        return pl.concat([near.filter(~theirs), far.filter(theirs)])

    def decisions(self, who: Identities, first: int, last: int) -> pl.DataFrame:
        """From `first` to `last`, and those around them that compete for the same events."""
        around = max(self.rules.longest, self.revision.spec.goal.span)
        return candidates(self.db, self.row, who, (first - around, last + around))

    def lives(
        self, who: Identities, first: int, last: int, now: int, span: int | None = None
    ) -> pl.DataFrame:
        """`life.lives` as of `now`, for these people's decisions from `first` to `last`."""
        held = self.decisions(who, first, last)
        since = max(first, held.select(pl.min("at")).item() or now)
        until = min(last + max(self.rules.longest, span or 0), now)
        added = self.events(who, [self.programme.opt_in], since, until)
        buyers = who if span else Identities(self.db, added["owner"].unique())
        happened = pl.concat([added, self.spending(buyers, since, until, now)])
        found = lives(self.rules, held, happened, span)
        theirs = pl.col("owner").is_in(who.people.implode())
        return found.filter(theirs & pl.col("at").is_between(first, last))

    def everybody(self, first: int, last: int) -> Iterator[Identities]:
        """Those with a decision in that time, some at a time."""
        return self._in_parts(offers.decided(self.db, self.row.id, first, last))

    def returners(self, first: int, last: int) -> Iterator[Identities]:
        """Those who may have had a refund for a purchase of that time."""
        programme = self.programme
        until = last + duration(programme.returns)
        ids = offers.returners(self.db, programme.trip, programme.refund, first, until)
        return self._in_parts(ids)

    def _in_parts(self, ids: pl.Series) -> Iterator[Identities]:
        everybody = Identities(self.db, ids)
        shared = everybody.links.filter(pl.col("device").is_in(ids.implode()))["person"]
        people = pl.concat([everybody.people, shared]).unique().sort()
        for start in range(0, max(len(people), 1), _PEOPLE_AT_ONCE):
            yield Identities(self.db, people.slice(start, _PEOPLE_AT_ONCE))
