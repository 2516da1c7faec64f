"""What each purchase came to once its refunds are taken off. Pure: no I/O and no clock."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from statistics import mode
from typing import Any

import orjson

from befit.spec.offers import Programme, to_units
from befit.spec.orders import money_names, order_names, order_number
from befit.spec.time import DAY, duration, earliest
from befit.spec.values import as_number, as_text

Event = tuple[str, str, int, str, str | None]  # person, name, at, properties (JSON text), id

RETOLD = 2 * DAY  # how far apart the times of one order's events can be

_LARGEST_AMOUNT = 1e11
_ALL = to_units(_LARGEST_AMOUNT) + 1  # the amount of a refund that has none
_IN_ORDER = attrgetter("at", "amount", "number", "id", "text")
_ALIKE = attrgetter("at", "amount", "number")


@dataclass(slots=True)
class Basket:
    """A purchase, or a refund of one."""

    at: int
    amount: int  # in `UNITS`
    order: str
    number: str  # the order's or, failing that, the event's id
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


def is_whole_refund(properties: Mapping[str, Any], amount: str) -> bool:
    """It names no money. One whose money cannot be read may be for any part."""
    others = (units_of(properties[name]) for name in money_names(properties))
    return not text_of(properties.get(amount)) and not any(others)


def baskets(events: Iterable[Event], programme: Programme) -> list[Basket]:
    """One member's purchases that stand, oldest first. The order of `events` does not matter."""
    purchases, refunds = _read(events, programme)
    if len(purchases) > 1:
        purchases = _one_for_each_order(sorted(purchases, key=_IN_ORDER))
    for refund in _without_copies(refunds) if refunds else ():
        if bought := _returned(refund, purchases, programme):
            bought.amount = max(bought.amount - refund.amount, 0)
    return [basket for basket in purchases if basket.amount]


def _read(events: Iterable[Event], programme: Programme) -> tuple[list[Basket], list[Basket]]:
    purchases: list[Basket] = []
    refunds: list[Basket] = []
    trip, refund, amount = programme.trip, programme.refund, programme.amount
    for _, name, at, text, id in events:
        if name not in (trip, refund):
            continue
        read = orjson.loads(text)
        units = units_of(read.get(amount))
        if units is None and name == refund and is_whole_refund(read, amount):
            units = _ALL
        if units is not None:
            order = order_number(read.get("order_id")) or _order_in(read)
            number = order or order_number(id)
            basket = Basket(at, abs(units), order, number, id or "", name, text, read)
            (refunds if name == refund or units < 0 else purchases).append(basket)
    return purchases, refunds


def _order_in(properties: dict[str, Any]) -> str:
    for name in order_names(tuple(properties)):
        if number := order_number(properties[name]):
            return number
    return ""


def _without_copies(refunds: list[Basket]) -> Iterator[Basket]:
    """Those for one order, time and amount are one refund that was exported again, unless each has
    its own id, or they are equal rows, which only one table can have held."""
    for (*_, number), some in groupby(sorted(refunds, key=_IN_ORDER), _ALIKE):
        alike = list(some)
        if number and len(alike) > 1:
            text = mode(refund.text for refund in alike)
            equal = [refund for refund in alike if refund.text == text and not refund.id]
            alike = max([refund for refund in alike if refund.id], equal, key=len)
        yield from alike


def _one_for_each_order(purchases: list[Basket]) -> list[Basket]:
    """An order has its first time and its latest amount: of several at one time, the smallest."""
    if len({basket.number for basket in purchases}) == len(purchases):
        return purchases
    orders: dict[object, Basket] = {}
    told: dict[str, int] = {}
    for place, basket in enumerate(purchases):
        first = orders.setdefault(basket.number or place, basket)
        if first is not basket:
            first.id = first.id or basket.id
            if told.get(first.number, first.at) < basket.at <= first.at + RETOLD:
                first.amount, told[first.number] = basket.amount, basket.at
    return list(orders.values())


def _returned(refund: Basket, purchases: list[Basket], programme: Programme) -> Basket | None:
    """The order that a refund names. Else the latest purchase that has just its amount left, or
    more than that, or anything."""
    since, until = refund.at - duration(programme.returns), refund.at + RETOLD
    latest = [basket for basket in reversed(purchases) if since <= basket.at <= until]
    if number := refund.number:
        named = [basket for basket in latest if basket.number == number]
        if refund.order and not named:
            named = [basket for basket in latest if order_number(basket.id) == number]
        if named:
            return named[0]
        # A till may give a negative purchase a number of its own, which then names no order.
        if refund.order and refund.name == programme.refund:
            return None
    left = [basket for basket in latest if basket.amount and earliest(basket.at) <= refund.at]
    wanted = 0 if refund.amount == _ALL else refund.amount
    return max(left, key=lambda b: (b.amount == wanted, b.amount > wanted), default=None)
