"""One campaign's offers, read from the log."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import orjson
import polars as pl

from befit.campaigns import standing
from befit.campaigns.ledger import candidates
from befit.campaigns.live import Live, load_revision
from befit.campaigns.plugins import Revision
from befit.errors import BefitError
from befit.offers.baskets import RETOLD, Event, baskets
from befit.offers.life import Life, Rules, Terms, follow, lives
from befit.people.identity import Identities, Identity
from befit.spec.time import duration
from befit.store import Database, offers, reports
from befit.store.decisions import ALWAYS
from befit.store.specs import CampaignRow

_PEOPLE_AT_ONCE = 10_000  # each with all their purchases
_SAMPLED_EVENTS = 1_000
_MINUS = re.compile("|".join(offers.MINUS))


def offers_in(revision: Revision) -> dict[str, Terms]:
    """For each variant that makes an offer."""
    variants = revision.variants
    return {
        variant: Terms.of(variants.roster[number][1], offer)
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
    def offers(self) -> dict[str, Terms]:
        """As `offers_in`, with retired variants: whoever holds one can still complete it."""
        found, variants = offers_in(self.revision), self.revision.variants
        if len(variants.live) < len(variants.roster):
            for number in range(self.revision.number - 1, 0, -1):
                earlier = load_revision(self.db, self.row.id, number)
                if earlier.variants.components != variants.components:
                    break  # which can change only before the first decision
                retired = {v: t for v, t in offers_in(earlier).items() if v not in variants.index}
                found = retired | found
        return found

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.row.name, self.revision.spec, self.offers)

    @cached_property
    def _rivalry(self) -> int:
        """How far apart two decisions can be, and still compete for the same events."""
        return max(self.rules.longest, self.rules.window)

    def events(self, who: Identities, names: Sequence[str], first: int, last: int) -> pl.DataFrame:
        return who.with_owner(offers.events_of(self.db, who.ids, names, first, last))

    def latest(self, event: str) -> list[dict[str, Any]]:
        """The properties of a sample of anybody's events, to see how they are sent."""
        found = reports.latest_events(self.db, event, ALWAYS, _SAMPLED_EVENTS)
        return [orjson.loads(text) for text in found["properties"]]

    def spending(self, who: Identities, first: int, last: int, now: int) -> pl.DataFrame:
        """The purchases from `first` to `last`, and all that it takes to match their refunds.

        Refunds count up to `now`. Few people have any, and only theirs are read further afield.
        """
        programme, first, last = self.programme, first - RETOLD, min(last + RETOLD, now)
        names, returns = [programme.trip, programme.refund], duration(programme.returns)
        near, until = self.events(who, names, first, last), min(last + returns, now)
        later = offers.events_of(self.db, who.ids, names, last + 1, until, programme.refund)
        minus = pl.col("properties").str.contains_any(offers.MINUS)
        refunds = near.filter((pl.col("name") == programme.refund) | minus)
        returners = pl.concat([refunds["owner"], who.with_owner(later)["owner"]]).unique()
        if not len(returners):
            return near
        few, theirs = Identities(self.db, returners), pl.col("owner").is_in(returners.implode())
        before = self.events(few, names, first - returns, first - 1)
        after = self.events(few, names, last + 1, until)
        return pl.concat([near, before.filter(theirs), after.filter(theirs)])

    def decisions(self, who: Identities, first: int, last: int) -> pl.DataFrame:
        """From `first` to `last`, and those around them that compete for the same events."""
        return candidates(self.db, self.row, who, (first - self._rivalry, last + self._rivalry))

    def lives(
        self, who: Identities, first: int, last: int, now: int, span: int | None = None
    ) -> pl.DataFrame:
        """`life.lives` as of `now`, for these people's decisions from `first` to `last`."""
        held = self.decisions(who, first, last)
        until = min(last + max(self.rules.longest, span or 0), now)
        since = max(first, held.select(pl.min("at")).item() or first)
        who = who if held.height else Identities(None, who.people.clear())  # nothing to read
        added = self.events(who, [self.programme.opt_in], since, until)
        buyers = who if span else Identities(self.db, added["owner"].unique())
        happened = pl.concat([added, self.spending(buyers, since, until, now)])
        found = lives(self.rules, held, happened, span)
        theirs = pl.col("owner").is_in(who.people.implode())
        return found.filter(theirs & pl.col("at").is_between(first, last))

    def lives_of_one(self, who: Identity, first: int, now: int) -> list[Life]:
        """The offers made since `first`, without frames, which cost milliseconds at any size."""
        db, programme = self.db, self.programme
        held = standing.held_by(db, self.row, who, None, (first - self._rivalry, now))
        if not held:
            return []
        made = [(h.person, h.at, h.send, h.variant, standing.id_of(db, self.row, h)) for h in held]
        since = max(first, held[0].at) - RETOLD
        happened = self._events_of_one(who, since, now)
        if any(name == programme.refund or _MINUS.search(text) for _, name, _, text, _ in happened):
            happened += self._events_of_one(who, since - duration(programme.returns), since - 1)
        found = follow(self.rules, made, happened, baskets(happened, programme))
        return [life for life in found if life.at >= first]

    def _events_of_one(self, who: Identity, first: int, last: int) -> list[Event]:
        rows = offers.events_of_one(self.db, who.ids, self.programme.events, first, last)
        return [row for row in rows if who.owns(row[0], row[2])] if who.links else rows

    def everybody(self, first: int, last: int) -> Iterator[Identities]:
        """Those with a decision in that time, some at a time."""
        return self.in_parts(offers.decided(self.db, self.row.id, first, last))

    def returners(self, first: int, last: int) -> Iterator[Identities]:
        """Those who may have had a refund for a purchase of that time."""
        programme = self.programme
        until = last + duration(programme.returns)
        ids = offers.returners(self.db, programme.trip, programme.refund, first, until)
        return self.in_parts(ids)

    def in_parts(self, ids: pl.Series) -> Iterator[Identities]:
        """Everybody whom these ids ever belonged to, once, in at least one part."""
        everybody = Identities(self.db, ids)
        shared = everybody.links.filter(pl.col("device").is_in(ids.implode()))["person"]
        people = pl.concat([everybody.people, shared]).unique().sort()
        for start in range(0, max(len(people), 1), _PEOPLE_AT_ONCE):
            yield Identities(self.db, people.slice(start, _PEOPLE_AT_ONCE))
