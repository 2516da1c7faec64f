"""`life.lives` for one member with a plain history, since frames cost milliseconds at any size.

Linked ids, refunds, repeated orders and oddly typed properties are left to `life`.
"""

from dataclasses import dataclass
from typing import Any

import orjson

from befit.offers.baskets import LARGEST_AMOUNT
from befit.offers.book import Book
from befit.spec.offers import UNITS, Offer, to_units
from befit.spec.time import duration
from befit.store import decisions, events, offers


@dataclass
class Life:
    at: int
    expires: int
    offer: Offer
    tags: dict[str, str]
    added: bool = False
    trips: int = 0

    @property
    def completed(self) -> bool:
        return self.trips >= self.offer.trips

    def takes(self, at: int, properties: dict[str, Any]) -> bool:
        return self.at <= at < self.expires and all(
            properties.get(tag, "").strip().lower() in ("", own.lower())
            for tag, own in self.tags.items()
        )


def lives(book: Book, person: str, first: int, now: int) -> list[Life] | None:
    """The offers made since `first`, or None if the history is not plain."""
    db, programme, found = book.db, book.programme, []
    for held in decisions.held_by(db, book.row.id, [person], None, (first, now)):
        if made := book.offers.get(held.variant or ""):
            name, offer = made
            tags = {"campaign": book.row.name, "send": held.send, "offer": name}
            found.append(Life(held.at, held.at + duration(offer.valid), offer, tags))
    rows = events.of_one(db, [person], programme.events, (first, now), True) if found else []
    orders = set()
    for _, name, at, text in sorted(rows, key=lambda row: (row[2], row[1] != programme.opt_in)):
        read = orjson.loads(text)
        amount, order = read.get(programme.amount, 0), read.get("order_id") or read.get("order")
        if name == programme.refund or not _is_plain(text, read, amount):
            return None
        if order is not None and name == programme.trip:
            if (order := str(order).strip()) in orders:
                return None
            orders.add(order)
        open = [life for life in found if life.takes(at, read)]
        if name == programme.opt_in and open:
            max(open, key=lambda life: life.at).added = True
        elif name == programme.trip and (units := round(amount * UNITS)):
            for life in open:
                life.trips += life.added and units >= to_units(life.offer.spend)
    return found


def _is_plain(text: str, read: dict[str, Any], amount: Any) -> bool:
    return (
        type(amount) in (int, float)
        and amount <= LARGEST_AMOUNT
        and "decision" not in read
        and all(isinstance(read.get(tag, ""), str) for tag in ("campaign", "send", "offer"))
        and not any(sign in text for sign in offers.MINUS)
    )
