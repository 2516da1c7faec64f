"""Turns a frame or a file into checked Polars frames with plain column names."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from befit.errors import BefitError
from befit.spec.values import MAX_ID_LENGTH, attribute_name

SLICE_ROWS = 500_000
AS_GIVEN = "person:as given"  # with `Shape.keep_ids`, the id before it was trimmed or lower-cased


@dataclass(frozen=True)
class Table:
    """A frame or file, with how to read it."""

    source: Any
    columns: Mapping[str, str] = field(default_factory=dict)  # befit's name: the table's header
    timezone: str | None = None  # of times that have none
    dates: str | None = None  # "dmy" or "mdy", where the table does not show which
    decimal: str | None = None  # "." or ",", where the table does not show which
    sheet: str | None = None
    progress: Callable[[int, int], None] | None = None  # told the rows done and the rows in all


TableLike = Table | pl.DataFrame | str | PathLike[str] | Any  # Any: a pandas frame


@dataclass(frozen=True)
class Shape:
    """The columns that a caller gives a meaning to. The others are attributes."""

    required: tuple[str, ...] = ("person",)  # present, and never empty
    texts: tuple[str, ...] = ()  # trimmed text, even if they look like numbers; `person` always is
    times: tuple[str, ...] = ()  # come out as Int64 microseconds
    numbers: tuple[str, ...] = ()  # come out as Float64
    keep_ids: bool = False


def read(table: TableLike, shape: Shape) -> pl.DataFrame:
    return pl.concat(read_slices(table, shape))


def read_slices(table: TableLike, shape: Shape) -> Iterator[pl.DataFrame]:
    """At least one frame, all with the same schema."""
    table = table if isinstance(table, Table) else Table(table)
    frame = table.source
    if isinstance(frame, str | PathLike):
        frame = Path(frame)
        parquet = frame.suffix == ".parquet"
        frame = pl.read_parquet(frame) if parquet else pl.read_csv(frame, infer_schema=False)
    elif not isinstance(frame, pl.DataFrame):
        frame = pl.from_pandas(frame)
    mapped = {attribute_name(header): name for name, header in table.columns.items()}
    frame = frame.rename(lambda name: mapped.get(attribute_name(name), attribute_name(name)))
    for name in shape.required:
        if name not in frame.columns or frame[name].null_count():
            raise BefitError(f"The table needs a '{name}' in every row.")
    if "person" in frame.columns:
        given = frame["person"].cast(pl.String)
        ids = given.str.strip_chars()
        if (mail := ids.str.contains("@", literal=True)).any():
            ids = ids.str.to_lowercase().zip_with(mail, ids)
        if not ids.str.len_chars().is_between(1, MAX_ID_LENGTH).all():
            raise BefitError("A person's id is empty or too long.")
        frame = frame.with_columns(ids, *([given.alias(AS_GIVEN)] if shape.keep_ids else []))
    for name in set(shape.texts) & set(frame.columns):
        frame = frame.with_columns(pl.col(name).cast(pl.String).str.strip_chars())
    for name in set(shape.numbers) & set(frame.columns):
        frame = frame.with_columns(pl.col(name).cast(pl.Float64))
    for name in set(shape.times) & set(frame.columns):
        times = frame[name].str.to_datetime() if frame[name].dtype == pl.String else frame[name]
        frame = frame.with_columns(times.dt.epoch("us"))
    yield from frame.iter_slices(SLICE_ROWS) if frame.height else [frame]
