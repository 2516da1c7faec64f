"""How many of each offer are reserved or paid for. Reservations come back as offers expire."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from befit.offers.book import Book
from befit.spec.time import HOUR, duration
from befit.store import offers
from befit.store.decisions import ALWAYS


@dataclass
class Account:
    """Counts are by variant. Offers from before the campaign, which were imported, are left out."""

    at: int = 0  # when it was last brought up to date
    revision: int = 0
    settled: int = 0  # offers that expired by then are in `paid`, or have come back
    paid: dict[str, int] = field(default_factory=dict)
    taken: dict[str, int] = field(default_factory=dict)  # `paid`, and those that may yet be
    # For pacing one round, by budget and limit: to how many it was open, and what they took.
    round: str | None = None
    asked: list[float] = field(default_factory=list)
    used: list[float] = field(default_factory=list)

    @classmethod
    def stored(cls, book: Book) -> "Account":
        return cls(**offers.account(book.db, book.row.id) or {})

    @classmethod
    def current(cls, book: Book, now: int) -> "Account":
        account = cls.stored(book)
        if account.revision != book.revision.number or now - account.at >= HOUR:
            account.settle(book, now, _ended(book, account.settled, now))
        return account

    def save(self, book: Book) -> None:
        offers.save_account(book.db, book.row.id, vars(self))

    def settle(self, book: Book, now: int, ended: "_Ended") -> None:
        paid = Counter(self.paid) + ended.completed
        owed = paid.copy()
        for valid in {terms.valid for terms in book.offers.values()}:
            since = max(ended.until - valid + 1, book.row.created_at)
            made = offers.made(book.db, book.row.id, since, ALWAYS[1])
            owed.update({v: made.get(v, 0) for v, t in book.offers.items() if t.valid == valid})
        # The log knows of offers that reserved nothing, and the count of those that were erased.
        self.taken = dict((Counter(self.taken) - ended.lapsed) | owed)
        if self.revision != book.revision.number:
            self.round = None
        self.paid, self.settled = dict(paid), ended.until
        self.at, self.revision = now, book.revision.number


@dataclass
class _Ended:
    until: int
    completed: Counter[str]
    lapsed: Counter[str]


def _ended(book: Book, settled: int, now: int) -> _Ended:
    """The offers that expired after `settled`, and whose late events have had time to arrive."""
    ended = _Ended(max(settled, now - duration(book.programme.grace)), Counter(), Counter())
    first = max(settled - book.rules.longest, book.row.created_at)
    last = ended.until - book.rules.shortest
    for who in book.everybody(first, last) if first <= last else ():
        lives = book.lives(who, first, last, now)
        lives = lives.filter(pl.col("expires").is_between(settled, ended.until, closed="right"))
        completed = lives["completed_at"].is_not_null()
        ended.completed.update(lives["variant"].filter(completed))
        ended.lapsed.update(lives["variant"].filter(~completed))
    return ended


def settle(book: Book) -> None:
    """Does the long read outside the campaign's lock, so that no decision has to."""
    now, before = book.db.now(), Account.stored(book)
    ended = _ended(book, before.settled, now)
    with book.db.write(book.row.lock):
        account = Account.stored(book)
        if (account.settled, account.revision) == (before.settled, before.revision):
            account.settle(book, now, ended)
            account.save(book)
