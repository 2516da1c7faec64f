"""What each purchase came to once its refunds are taken off. Pure: no I/O and no clock."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import orjson

from befit.spec.offers import Programme, to_units
from befit.spec.time import duration
from befit.spec.values import as_number, as_text

Event = tuple[str, str, int, str, str | None]  # person, name, at, properties (JSON text), id

_LARGEST_AMOUNT = 1e11
_ALL = -1  # the amount of a refund that has none
_IN_ORDER = attrgetter("at", "amount", "order", "id", "text")


@dataclass(slots=True)
class Basket:
    """A purchase, or a refund of one."""

    at: int
    amount: int  # in `UNITS`
    order: str
    id: str
    name: str
    text: str
    properties: dict[str, Any]


def text_of(value: Any) -> str:
    """A property as text. A list or an object counts as missing."""
    return "" if isinstance(value, (dict, list)) else as_text(value) or ""


def units_of(amount: Any) -> int | None:
    money = as_number(amount)
    return to_units(money) if abs(money) <= _LARGEST_AMOUNT else None


def baskets(events: Iterable[Event], programme: Programme) -> list[Basket]:
    """One member's purchases that stand, oldest first. The order of `events` does not matter."""
    purchases, refunds = _read(events, programme)
    if len(purchases) > 1:
        purchases = _without_repeats(sorted(purchases, key=_IN_ORDER))
    for refund in sorted(refunds, key=_IN_ORDER):
        if bought := _returned(refund, purchases, programme):
            bought.amount = 0 if refund.amount == _ALL else max(bought.amount - refund.amount, 0)
    return [basket for basket in purchases if basket.amount]


def _read(events: Iterable[Event], programme: Programme) -> tuple[list[Basket], list[Basket]]:
    purchases, refunds = [], []
    trip, refund, amount = programme.trip, programme.refund, programme.amount
    for _, name, at, text, id in events:
        if name not in (trip, refund):
            continue
        read = orjson.loads(text)
        units = units_of(read.get(amount))
        order = text_of(read.get("order_id")) or text_of(read.get("order"))
        basket = Basket(
            at, _ALL if units is None else abs(units), order, id or "", name, text, read
        )
        if name == refund or (units and units < 0):
            refunds.append(basket)
        elif units:
            purchases.append(basket)
    return purchases, refunds


def _without_repeats(purchases: list[Basket]) -> list[Basket]:
    first: dict[object, Basket] = {}
    for place, basket in enumerate(purchases):
        first.setdefault((basket.order, basket.amount) if basket.order else place, basket)
    return list(first.values())


def _returned(refund: Basket, purchases: list[Basket], programme: Programme) -> Basket | None:
    """The order that a refund names. Else the latest purchase that has just its amount left, or
    more than that, or anything."""
    since = refund.at - duration(programme.returns)
    latest = [basket for basket in reversed(purchases) if since <= basket.at <= refund.at]
    if refund.order:
        named = next(
            (basket for basket in latest if refund.order in (basket.order, basket.id)), None
        )
        # A till may give a negative purchase a number of its own, which then names no order.
        if named or refund.name == programme.refund:
            return named
    left = [basket for basket in latest if basket.amount]
    return max(
        left, key=lambda b: (b.amount == refund.amount, b.amount > refund.amount), default=None
    )
