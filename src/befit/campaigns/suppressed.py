"""Keeps people who want no messages out of campaigns that send them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from befit.campaigns.plugins import Gate, Revision
from befit.people import consent
from befit.people.consent import STANDINGS
from befit.people.identity import Identities, Identity
from befit.people.suppression import ADDRESSES, EMAIL, Suppressions
from befit.spec.campaign import CampaignSpec
from befit.spec.rules import rule
from befit.store import Database, suppressions
from befit.store.specs import CampaignRow

SUPPRESSED = "suppressed"


class Suppressed(Gate):
    reason = SUPPRESSED

    def __init__(self, listed: Suppressions, spec: CampaignSpec) -> None:
        self._list = listed
        self._addresses = {*ADDRESSES, spec.delivery.address if spec.delivery else EMAIL}

    def blocks_many(self, who: Identities, context: pl.DataFrame, now: int) -> np.ndarray:
        addresses = [context[name] for name in self._addresses if name in context.columns]
        return self._list.reasons(who, addresses).is_not_null().to_numpy()

    def blocks_one(self, who: Identity, context: Mapping[str, Any], now: int) -> bool:
        owners = {device: person for device, _, person in who.links}
        devices = [device for device, person in owners.items() if person == who.person]
        names = [who.person, *devices, *map(context.get, self._addresses)]
        return self._list.reason_of_one(names) is not None


class Left(Gate):
    """Those whose own attributes, such as a list's `Status`, say that they want no messages."""

    reason = SUPPRESSED

    def __init__(self, spec: CampaignSpec) -> None:
        # An audience of those who are not `subscribed` means a paid plan by it.
        named = rule(spec.audience).attributes if spec.audience else set()
        self._columns = STANDINGS - (named & {"subscribed"})

    def blocks_many(self, who: Identities, context: pl.DataFrame, now: int) -> np.ndarray:
        left = np.zeros(len(who.people), bool)
        for name in self._columns.intersection(context.columns):
            left |= consent.say(context[name], False).to_numpy()
        return left

    def blocks_one(self, who: Identity, context: Mapping[str, Any], now: int) -> bool:
        if self._columns.isdisjoint(context):
            return False
        names = self._columns.intersection(context)
        return any(consent.wants_messages(name, context[name]) is False for name in names)


def _gates(db: Database, spec: CampaignSpec) -> Iterator[Gate]:
    yield Left(spec)
    if not suppressions.is_empty(db):
        yield Suppressed(Suppressions(db), spec)


def _sends_messages(spec: CampaignSpec) -> bool:
    parts = {name.lower() for name in spec.components}
    return bool(spec.delivery or parts & {"subject", "preheader"} or spec.goal.event == "open")


def for_messages(db: Database, campaign: CampaignRow, revision: Revision) -> Iterator[Gate]:
    """The plug-in. Unsubscribing from mail does not cost anybody a coupon on the site."""
    if _sends_messages(revision.spec):
        yield from _gates(db, revision.spec)


def for_the_rest(db: Database, campaign: CampaignRow, revision: Revision) -> Iterator[Gate]:
    """For a file of recipients, which is mailed whatever its campaign looks like."""
    if not _sends_messages(revision.spec):
        yield from _gates(db, revision.spec)
