"""The life of each offer, from events alone. Pure: no I/O and no clock.

Nothing is counted up as events arrive, so late, repeated and reordered events change nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from befit.offers.baskets import baskets
from befit.policy.credit import match, properties, superseded
from befit.spec.campaign import CampaignSpec
from befit.spec.offers import Offer, to_units
from befit.spec.time import duration

_TERMS = {"variant": pl.String, "offer": pl.String} | dict.fromkeys(
    ("needed", "spend", "reward", "valid"), pl.Int64
)
_TAGS = ("send", "decision", "offer")


def terms_of(offers: Mapping[str, tuple[str, Offer]]) -> pl.DataFrame:
    """A row for each variant that makes an offer, from the alternative's name and its offer."""
    rows = [
        (variant, name, o.trips, to_units(o.spend), to_units(o.reward), duration(o.valid))
        for variant, (name, o) in offers.items()
    ]
    return pl.DataFrame(rows, _TERMS, orient="row")


@dataclass(frozen=True)
class Rules:
    """All that the lives of one campaign's offers depend on, besides decisions and events."""

    campaign: str
    spec: CampaignSpec
    terms: pl.DataFrame  # retired variants included

    @property
    def longest(self) -> int:
        return max(self.terms["valid"], default=0)

    @property
    def shortest(self) -> int:
        return min(self.terms["valid"], default=0)


def lives(
    rules: Rules, decisions: pl.DataFrame, events: pl.DataFrame, span: int | None = None
) -> pl.DataFrame:
    """The decisions, in order, with their terms, `expires`, `added_at`, `trips`, `completed_at`.

    With a `span`, also the `sales` that each is credited with in that time, and `sold_at`.
    Both frames are as `credit` takes them, and events have their `id` too. Money is in `UNITS`.
    """
    programme = rules.spec.offers
    made = decisions.join(rules.terms, on="variant", how="left", maintain_order="left")
    made = made.with_columns(expires=pl.col("at") + pl.col("valid")).with_row_index("life")
    offers = made
    if (made["person"] != made["owner"]).any():
        offers = made.sort("at", "life").filter(~superseded(rules.spec.goal.span))
    offers = offers.select("life", "owner", *_TAGS, "needed", "spend", "expires", since="at")

    opt_ins = events.filter(pl.col("name") == programme.opt_in).with_row_index("event")
    opt_ins = _while_open(opt_ins, offers.drop_nulls("expires"), rules.campaign)
    added = opt_ins.sort("since", "life").unique("event", keep="last")
    added = added.group_by("life").agg(added_at=pl.col("at").min())

    bought = baskets(events, programme)
    working = offers.join(added, on="life").with_columns(since="added_at")
    trips = _while_open(bought, working, rules.campaign).filter(pl.col("amount") >= pl.col("spend"))
    trips = trips.sort("at").with_columns(nth=pl.col("at").cum_count().over("life").cast(pl.Int64))
    trips = trips.filter(pl.col("nth") <= pl.col("needed"))
    trips = trips.group_by("life").agg(
        trips=pl.col("nth").max(),
        completed_at=pl.col("at").filter(pl.col("nth") == pl.col("needed")).max(),
    )
    found = [added, trips]
    if span is not None:
        sold = match(bought, decisions.with_columns(opens="at"), rules.campaign, span)
        found.append(sold.group_by(life="row").agg(sales=pl.sum("amount"), sold_at=pl.min("at")))
    for more in found:
        made = made.join(more, on="life", how="left", maintain_order="left")
    return made.drop("life").with_columns(pl.col("^(trips|sales)$").fill_null(0))


def _while_open(events: pl.DataFrame, offers: pl.DataFrame, campaign: str) -> pl.DataFrame:
    """Each event with every offer of its owner's that is open then and that its tags allow."""
    events = events.join(offers, on="owner").filter(
        pl.col("at").is_between("since", "expires", closed="left")
    )
    tags = properties(events, ["campaign", *_TAGS])
    tags = tags.select(pl.all().str.strip_chars().str.to_lowercase().replace("", None))
    allowed = [tags[tag] == events[tag].str.to_lowercase() for tag in _TAGS]
    allowed.append(tags["campaign"] == campaign.lower())
    return events.filter(*(fits.fill_null(True) for fits in allowed))


def status(now: int) -> pl.Expr:
    """For rows of `lives`; null where there was no offer."""
    return (
        pl.when(pl.col("completed_at").is_not_null())
        .then(pl.lit("completed"))
        .when(pl.col("expires") <= now)
        .then(pl.lit("expired"))
        .when(pl.col("added_at").is_not_null())
        .then(pl.lit("added"))
        .when(pl.col("expires").is_not_null())
        .then(pl.lit("offered"))
    )


def paid() -> pl.Expr:
    return pl.when(pl.col("completed_at").is_not_null()).then("reward").otherwise(0)
