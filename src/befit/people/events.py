"""Stores what people did, once however often it is told."""

import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
import orjson
import polars as pl

from befit.errors import BefitError
from befit.policy.draws import key_of, keys_of
from befit.spec.time import to_micros
from befit.spec.values import attributes, event_name, identifier, person_id
from befit.store import Database, events
from befit.store.decisions import MAX_JSON_BYTES, to_json

_OWN_COLUMNS = ("person", "event", "at", "id")


def _canonical(properties: Mapping[str, Any]) -> str:
    """The same text for the same properties, be they 3 or 3.0, missing or null."""
    kept = {
        name: int(value) if isinstance(value, float) and _is_whole(value) else value
        for name, value in properties.items()
        if value is not None and value == value
    }
    return to_json(kept, "An event's properties")


def _is_whole(number: float) -> bool:
    return number.is_integer() and abs(number) < 2**53


def track(
    db: Database,
    person: str,
    event: str,
    properties: Mapping[str, Any] | None,
    at: datetime | None,
    id: str | None,
) -> bool:
    """Returns whether the event was new. One without an id or a time always is."""
    text = _canonical(attributes(properties, "An event's properties"))
    id = None if id is None else identifier(id, "An event's id")
    digest = key_of(id or text) if id or at is not None else secrets.randbits(63)
    row = person_id(person), event_name(event), db.now() if at is None else to_micros(at)
    with db.write(events.LOCK):
        return events.add_one(db, *row, digest, id, text)


def prepare(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows of `person`, `event`, `at`, perhaps `id`, and properties, as they are stored."""
    names = {name: event_name(name) for name in rows["event"].unique()}
    properties = pl.Series(["{}"]).new_from_index(0, rows.height)
    if others := [name for name in rows.columns if name not in _OWN_COLUMNS]:
        raw = rows.select(pl.struct(others).struct.json_encode()).to_series()
        if raw.str.len_bytes().gt(MAX_JSON_BYTES).any():
            raise BefitError(f"An event's properties may take {MAX_JSON_BYTES:,} bytes.")
        distinct = raw.unique()
        canonical = [_canonical(orjson.loads(text)) for text in distinct]
        properties = raw.replace_strict(distinct, canonical, return_dtype=pl.String)
    return rows.select(
        "person",
        "at",
        name=pl.col("event").replace_strict(names, return_dtype=pl.String),
        id="id" if "id" in rows.columns else pl.lit(None, pl.String),
        properties=properties,
    )


def store(db: Database, prepared: pl.DataFrame, timed: pl.Series) -> int:
    """Returns how many were new. Rows that were not `timed` by their sender are always new.

    Equal rows in one table are separate events, such as two equal purchases on one day; the same
    table again adds nothing.
    """
    nth = pl.int_range(pl.len()).over("person", "name", "at", "properties")
    repeat = prepared.select(pl.when(pl.col("id").is_null()).then(nth).otherwise(0)).to_series()
    digests = keys_of(prepared["id"].fill_null(prepared["properties"])) + repeat.to_numpy()
    anonymous = (~timed & prepared["id"].is_null()).to_numpy()
    digests += np.where(anonymous, secrets.randbits(62), 0)
    first = pl.col("id").is_null() | pl.col("id").is_first_distinct()
    with db.write(events.LOCK):
        return events.add(db, prepared.with_columns(digest=digests).filter(first))
