"""What a decision earned where offers are involved: several objectives, less the reward paid."""

from collections.abc import Iterable

import polars as pl

from befit.campaigns.plugins import Accountant, Outcomes
from befit.offers.baskets import RETOLD
from befit.offers.book import Book
from befit.offers.life import Rules, lives, paid
from befit.people.identity import Identities
from befit.policy.credit import credit
from befit.spec.goal import Goal, Weights
from befit.spec.offers import COMPLETED, UNITS
from befit.spec.time import duration
from befit.store.decisions import ALWAYS


def weights_of(goal: Goal, rules: Rules) -> Weights | None:
    """None if the goal's own event says what was earned."""
    programme = rules.spec.offers
    if goal.event == COMPLETED:
        return Weights(completed=1, reward=0)
    if goal == Goal(event=programme.opt_in, window=goal.window) and goal.span >= rules.longest:
        return Weights(added=1, reward=0)
    sales = Goal(event=programme.trip, value=programme.amount, take="sum", window=goal.window)
    return Weights(sales=1) if goal == sales else goal.weights


def earned(rules: Rules, decisions: pl.DataFrame, events: pl.DataFrame, goal: Goal) -> pl.DataFrame:
    """`credit`, for an offer campaign. Pure, and any split of the people gives the same."""
    weights = weights_of(goal, rules)
    ordinary = events.filter(pl.col("name") != goal.event) if weights else events
    credited = credit(decisions, ordinary.drop("id"), goal, rules.campaign)
    weights = weights or Weights()
    made = lives(rules, decisions, events, goal.span)
    moments = {
        "added_at": weights.added,
        "completed_at": weights.completed or weights.reward,
        "sold_at": weights.sales,
    }
    made = made.select(
        value=weights.added * pl.col("added_at").is_not_null()
        + weights.completed * pl.col("completed_at").is_not_null()
        + (weights.sales * pl.col("sales") - weights.reward * paid()) / UNITS,
        delay=pl.min_horizontal(
            pl.lit(None, pl.Int64), *(name for name, weight in moments.items() if weight)
        )
        - pl.col("at"),
    )
    credited = credited.with_columns(
        value=pl.col("value") + made["value"], delay=pl.min_horizontal("delay", made["delay"])
    )
    converted = pl.col("delay").is_not_null()
    return credited.with_columns(
        converted=converted, counted=pl.col("counted") | (converted & (goal.start is None))
    )


class OfferAccountant(Accountant):
    def __init__(self, book: Book) -> None:
        self.book = book

    def outcomes(self, goal: Goal) -> Outcomes | None:
        ours = goal.valued or weights_of(goal, self.book.rules)
        return _Outcomes(self.book, goal) if ours else None


class _Outcomes(Outcomes):
    def __init__(self, book: Book, goal: Goal) -> None:
        self.book, self.goal, programme = book, goal, book.programme
        self.key = " ".join([*programme.events, programme.amount, programme.returns])
        self._spending = goal.valued or goal.event == COMPLETED
        self.events = sorted({*programme.events, *goal.events}) if self._spending else goal.events
        self.reach = book.rules.longest + RETOLD if self._spending else 0
        self.far = duration(programme.returns) if self._spending else 0

    def earned(self, first: int, last: int) -> pl.DataFrame:
        return self._earned_by(self.book.everybody(first, last), first, self._end(last))

    def revised(self, first: int, last: int) -> pl.DataFrame:
        end = self._end(last)
        return self._earned_by(self.book.returners(first, end), first, end)

    def _end(self, last: int) -> int:
        return last + max(self.goal.horizon, self.book.rules.longest)

    def _earned_by(self, people: Iterable[Identities], first: int, end: int) -> pl.DataFrame:
        book, parts = self.book, []
        others = sorted(set(self.events) - {book.programme.trip, book.programme.refund})
        for who in people:
            happened = book.events(who, others, first, end)
            if self._spending:
                happened = pl.concat([happened, book.spending(who, first, end, ALWAYS[1])])
            found = earned(book.rules, book.decisions(who, first, end), happened, self.goal)
            parts.append(found.filter(pl.col("owner").is_in(who.people.implode())))
        return pl.concat(parts)
