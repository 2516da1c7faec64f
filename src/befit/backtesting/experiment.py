"""A past experiment, read from a table."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from befit import tables
from befit.errors import BefitError
from befit.spec import frames
from befit.spec.campaign import MAX_ALTERNATIVES
from befit.spec.columns import FrameColumns
from befit.spec.values import as_label, as_truth, attribute_name

MIN_ROWS_PER_VARIANT = 10


@dataclass(frozen=True)
class Experiment:
    names: list[str]  # of the variants
    variant: np.ndarray  # each row's position in `names`
    outcome: np.ndarray
    probability: np.ndarray
    stated: bool  # whether the table gave the probabilities
    blanks: int  # outcomes that were empty, and count as 0
    context: pl.DataFrame

    @property
    def valued(self) -> bool:
        return not np.isin(self.outcome, (0, 1)).all()

    @property
    def columns(self) -> FrameColumns:
        return FrameColumns(self.context, 0, len(self.variant))


def read_experiment(
    table: tables.TableLike, variant: str, outcome: str, probability: str | None
) -> Experiment:
    if not all(isinstance(name, str) for name in (variant, outcome, probability or "")):
        raise BefitError("The variant, the outcome and the probability are names of columns.")
    variant, outcome = attribute_name(variant), attribute_name(outcome)
    chance = (attribute_name(probability),) if probability else ()
    if len({variant, outcome, *chance}) < 2 + len(chance):
        raise BefitError("The variant, the outcome and the probability are different columns.")
    rows = tables.read(table, tables.Shape((variant, *chance), (variant,), numbers=chance))
    if outcome not in rows.columns:
        raise BefitError(f"There is no column '{outcome}'. Found: {', '.join(rows.columns)}.")
    names, positions = _variants(rows[variant])
    shares = rows[chance[0]].to_numpy() if chance else np.bincount(positions)[positions] / len(rows)
    if not ((shares > 0) & (shares <= 1)).all():
        raise BefitError(f"Every '{probability}' must be above 0 and at most 1.")
    values, blanks = _outcomes(rows.select(outcome))
    context = frames.flat(rows.drop(variant, outcome, *chance))
    return Experiment(names, positions, values, shares, bool(chance), blanks, context)


def _variants(column: pl.Series) -> tuple[list[str], np.ndarray]:
    """Spellings that differ only in letter case are one variant, named by the commonest."""
    spellings = column.alias("name").value_counts().sort("count", "name")["name"]
    shown = dict(sorted({name.lower(): name for name in spellings}.items()))
    if not 2 <= len(shown) <= MAX_ALTERNATIVES:
        raise BefitError(
            f"An experiment has 2 to {MAX_ALTERNATIVES} variants, but '{column.name}' has "
            f"{len(shown):,} different values."
        )
    places = {lower: place for place, lower in enumerate(shown)}
    positions = column.replace_strict({name: places[name.lower()] for name in spellings}).to_numpy()
    names, counts = list(shown.values()), np.bincount(positions)
    if counts.min() < MIN_ROWS_PER_VARIANT:
        raise BefitError(
            f"The variant '{names[counts.argmin()]}' has {counts.min()} rows; each needs at least "
            f"{MIN_ROWS_PER_VARIANT}. Mend its spelling, or take its rows out."
        )
    return names, positions


def _outcomes(one_column: pl.DataFrame) -> tuple[np.ndarray, int]:
    name, columns = one_column.columns[0], FrameColumns(frames.flat(one_column), 0)
    numbers = columns.numbers(name)
    values = np.where(np.isnan(numbers), columns.each(name, as_truth), numbers)
    blank = columns.each(name, lambda value: as_label(value) is None)
    if len(wrong := np.flatnonzero(~(np.abs(values) < 1e15) & ~blank)):
        raise BefitError(
            f"The outcome '{name}' must be yes or no, or a number, but data row {wrong[0] + 1:,} "
            f"has '{one_column[name][int(wrong[0])]}'."
        )
    values = np.where(blank, 0.0, values)
    if not np.ptp(values):
        raise BefitError(
            f"The outcome '{name}' is the same in every row: there is nothing to learn."
        )
    return values, int(blank.sum())
