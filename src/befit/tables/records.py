"""Tables that arrive as Python objects: pandas frames, JSON Lines and JSON arrays."""

import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json

from befit.errors import BefitError
from befit.spec.values import as_text
from befit.tables.decoding import open_text
from befit.tables.source import ROW, Source, numbered, refuse_too_wide, whole

_TYPES = {str: pl.String, bool: pl.Boolean, int: pl.Int64, float: pl.Float64}


def from_pandas(frame: Any) -> tuple[list[str], pl.DataFrame]:
    """Headers and cells. A named index counts as columns. Polars' own way would need pyarrow."""
    if named := [n for n in frame.index.names if n is not None and n not in frame.columns]:
        frame = frame.reset_index(named)
    columns = [_from_pandas(frame.iloc[:, at]).alias(str(at)) for at in range(frame.shape[1])]
    return [str(header) for header in frame.columns], pl.DataFrame(columns)


def _from_pandas(column: Any) -> pl.Series:
    dtype = column.dtype
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(column)
    if dtype.kind == "M":
        aware = column.dt.tz is not None
        naive = column.dt.tz_convert(None) if aware else column
        moments = pl.Series(naive.to_numpy("datetime64[us]"))
        return moments.dt.replace_time_zone("UTC") if aware else moments
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    return _from_objects(column.astype(object).where(column.notna(), None).tolist())


def _from_objects(values: list[Any]) -> pl.Series:
    """Text, unless the values are all numbers or all truths."""
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, np.generic) for kind in types):
        return _from_objects([v.item() if isinstance(v, np.generic) else v for v in values])
    if types == {Decimal}:
        return pl.Series(values, strict=False)
    only: type = (
        float if types == {int, float} else next(iter(types)) if len(types) == 1 else object
    )
    limit = 2**63 if only is int else 2**53
    if only not in _TYPES or (
        int in types and any(type(value) is int and abs(value) >= limit for value in values)
    ):
        return pl.Series([as_text(value) for value in values], dtype=pl.String)
    column = pl.Series(values, dtype=_TYPES[only])
    return column.fill_nan(None) if only is float else column


def open_json(path: Path, name: str) -> Source:
    with open_text(path, name) as file:
        text = file.read()
    found: Iterable[tuple[int, Any]]
    if text.lstrip().startswith("["):
        found = enumerate(_parsed(text, name, 1), start=1)
    else:
        lines = enumerate(text.split("\n"), start=1)
        found = ((at, _parsed(line, name, at)) for at, line in lines if line.strip())
    records = dict(found)
    headers: dict[str, Any] = {}
    for number, record in records.items():
        if not isinstance(record, dict):
            raise BefitError(
                f"{name}, row {number}: {record!r:.80} is not an object. "
                'Each row must look like {"person": "ann"}.'
            )
        headers |= record
    if not headers:
        raise BefitError(f"{name} is empty. It needs one JSON object for each row.")
    refuse_too_wide(name, len(headers))
    columns = [_from_objects([record.get(key) for record in records.values()]) for key in headers]
    frame = numbered(pl.DataFrame({str(at): column for at, column in enumerate(columns)}), 1)
    return Source(name, list(headers), whole(frame.with_columns(pl.Series(ROW, list(records)))))


def _parsed(text: str, name: str, first_line: int) -> Any:
    """This parser is quick, and unlike orjson it keeps long ids whole and takes Python's NaN."""
    try:
        return from_json(text)
    except ValueError as error:
        problem, line = re.split(r" at line (\d+)", f"{error} at line 1")[:2]
        raise BefitError(
            f"{name}, line {first_line + int(line) - 1}: this is not JSON ({problem}). "
            "Write one object on each line, or one array of objects."
        ) from None
