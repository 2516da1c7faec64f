"""Past campaigns' totals, as mail tools export them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from befit import tables
from befit.errors import BefitError, suggest
from befit.spec.time import DAY
from befit.spec.values import attribute_name, event_name
from befit.store import Database, content

MAX_ROWS = 200_000

_ONE_TEST = 3 * DAY  # the longest gap between two of its sends
_TOTAL = r"(?i)^\W*(grand |sub)?(totals?|sum|all|combined)\W*$"
_OWN = "campaign", "sent", "converted", "at"
_LABELS = re.compile(
    r"(.*_)?(id|variant|winner|result|version|notes?|list|segment|audience|status|type|date|time|day|weekday|url|link|rate)"
)


@dataclass(frozen=True)
class Imported:
    rows: int
    campaigns: int
    compared: int  # campaigns that tried more than one text: only those teach anything
    components: list[str]

    def __str__(self) -> str:
        text = (
            f"{self.rows:,} results of {self.campaigns:,} campaigns imported, with the text in: "
            f"{', '.join(self.components)}."
        )
        if alone := self.campaigns - self.compared:
            text += f" {alone:,} of them tried only one text, and so teach nothing."
        return text


def import_results(
    db: Database, table: tables.TableLike, event: str, components: Sequence[str] | None
) -> Imported:
    """Replaces what was imported before for the same campaigns and event."""
    event = event_name(event)
    named = [
        attribute_name(c)
        for c in ([components] if isinstance(components, str) else components or ())
    ]
    counts = "sent", "converted"
    shape = tables.Shape(_OWN[:3], ("campaign", *named), ("at",), counts, counts=counts)
    rows = tables.read(table, shape)
    if not 0 < rows.height <= MAX_ROWS:
        raise BefitError(f"Results come in 1 to {MAX_ROWS:,} rows; this table has {rows.height:,}.")
    _check_counts(rows)
    others = [name for name in rows.columns if name not in _OWN]
    for name in set(named) - set(others):
        raise BefitError(f"The results have no text column '{name}'. {suggest(name, others)}")
    columns = list(dict.fromkeys(named)) or [name for name in others if _is_copy(rows[name])]
    if not columns:
        raise BefitError(
            "The results need a column of text for each component, such as 'subject'. "
            f"Their columns are: {', '.join(rows.columns)}."
        )
    _refuse_totals(rows, columns)
    stored = rows.select(
        _comparisons(rows),
        pl.col("sent", "converted").cast(pl.Int64),
        texts=pl.struct(pl.col(columns).cast(pl.String)).struct.json_encode(),
        at=pl.col("at") if "at" in rows.columns else pl.lit(None, pl.Int64),
    )
    content.replace_results(db, event, stored)
    tried = stored.group_by("campaign").agg(pl.col("texts").filter(pl.col("sent") > 0).n_unique())
    return Imported(rows.height, tried.height, int((tried["texts"] > 1).sum()), columns)


def _comparisons(rows: pl.DataFrame) -> pl.Expr:
    """Tests that share a name, as each week's newsletter may, are told apart by their days."""
    name = pl.col("campaign").str.normalize("NFKC").str.to_lowercase()
    if "at" not in rows.columns:
        return name
    day = pl.col("at").cast(pl.Datetime("us")).dt.date()
    begins = (pl.col("at").diff() > _ONE_TEST).fill_null(True)
    begun = pl.when(begins).then(day).forward_fill().over(name, order_by="at")
    return pl.concat_str(name, begun, separator=" ", ignore_nulls=True)


def _refuse_totals(rows: pl.DataFrame, columns: list[str]) -> None:
    named = pl.any_horizontal(pl.col(columns).cast(pl.String).str.contains(_TOTAL))
    totals = rows.filter(named, 2 * pl.col("sent") == pl.col("sent").sum().over("campaign"))
    if totals.height:
        raise BefitError(f"'{totals['campaign'][0]}' has a row of totals. Delete such rows.")


def _is_copy(column: pl.Series) -> bool:
    """Words, rather than the figures, dates and ids that an export also holds."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum) or _LABELS.fullmatch(column.name):
        return False
    cells = column.drop_nulls().cast(pl.String)
    return bool(2 * cells.str.contains(r"\p{L}{2}").sum() > len(cells))


def _check_counts(rows: pl.DataFrame) -> None:
    sent, converted = rows["sent"], rows["converted"]
    fine = sent.is_between(0, 1e12) & converted.is_between(0, sent)
    fine &= (sent % 1 == 0) & (converted % 1 == 0)
    if not fine.all():
        row = (~fine).arg_true()[0]
        raise BefitError(
            f"Result {row + 1:,}, of '{rows['campaign'][row]}', has {converted[row]:g} converted "
            f"of {sent[row]:g} sent, and nothing was stored. Both are counts of people, not rates, "
            "and no more can convert than were sent."
        )
