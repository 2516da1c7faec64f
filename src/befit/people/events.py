"""Stores what people did, once however often it is told."""

import math
import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
import orjson
import polars as pl

from befit.errors import BefitError
from befit.people import mail_events
from befit.people.suppression import BOUNCED, EMAIL, Suppressions, reason_for
from befit.policy.draws import key_of, keys_of
from befit.spec.goal import UNDELIVERED
from befit.spec.time import to_micros
from befit.spec.values import as_text, attributes, event_name, identifier, person_id
from befit.store import Database, events
from befit.store.decisions import MAX_JSON_BYTES, to_json

# A refund may have the id of its order, and a click that of its message.
FIRST_OF_ITS_ID = pl.col("id").is_null() | pl.struct("id", "name").is_first_distinct()

_OWN_COLUMNS = ("person", "event", "at", "id")
_WRITTEN_ALIKE = (pl.String, pl.Boolean, pl.Date, pl.Datetime)  # by Polars and by `_canonical`
_STORED = ("person", "name", "at", "digest", "id", "properties")


def _canonical(properties: Mapping[str, Any]) -> str:
    """The same text for the same properties, be they 3 or 3.0, missing or null."""
    kept = {
        name: int(value) if isinstance(value, float) and _is_whole(value) else value
        for name, value in properties.items()
        if value is not None and not (isinstance(value, float) and math.isnan(value))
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
    properties, name = attributes(properties, "An event's properties"), event_name(event)
    text = _canonical(properties)
    id = None if id is None else identifier(id, "An event's id")
    digest = key_of(id or text) if id or at is not None else secrets.randbits(63)
    name = mail_events.true_name(name, properties)
    row = person_id(person), name, db.now() if at is None else to_micros(at), digest, id, text
    with db.write(events.LOCK):
        added = events.add_one(db, *row)
        if added and reason_for(name):
            _stop_mailing(db, pl.DataFrame([row], _STORED, orient="row"))
    return added


def _member(cells: pl.Series) -> pl.Series:
    """One property of many events, as `_canonical` writes it between the braces."""
    objects = cells.to_frame().to_struct().struct.json_encode()
    if not cells.dtype.is_integer() and cells.dtype not in _WRITTEN_ALIKE:
        distinct = objects.unique()
        canonical = [_canonical(orjson.loads(text)) for text in distinct]
        objects = objects.replace_strict(distinct, canonical, return_dtype=pl.String)
    members = objects.str.strip_prefix("{").str.strip_suffix("}")
    return members.set(cells.is_null() | (members == ""), None).alias(cells.name)


def _canonical_of_each(properties: pl.DataFrame) -> pl.Series:
    members = [_member(properties[name]) for name in sorted(properties.columns)]
    joined = pl.concat_str(members, separator=",", ignore_nulls=True)
    texts = pl.select("{" + joined + "}").to_series()
    if texts.str.len_bytes().gt(MAX_JSON_BYTES).any():
        raise BefitError(f"An event's properties may take {MAX_JSON_BYTES:,} bytes.")
    return texts


def prepare(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows of `person`, `event`, `at`, perhaps `id`, and properties, as they are stored."""
    names = {name: event_name(name) for name in rows["event"].unique()}
    others = rows.drop(_OWN_COLUMNS, strict=False)
    properties = _canonical_of_each(others) if others.width else pl.lit("{}")
    prepared = rows.select(
        "person",
        "at",
        name=pl.col("event").replace_strict(names, return_dtype=pl.String),
        id="id" if "id" in rows.columns else pl.lit(None, pl.String),
        properties=properties,
    )
    return _with_machines_apart(prepared)


def _with_machines_apart(prepared: pl.DataFrame) -> pl.DataFrame:
    hinted = pl.col("properties").str.contains(mail_events.HINTS)
    pairs = prepared.filter(hinted).select("name", "properties").unique()
    if not pairs.height:
        return prepared
    true = [mail_events.true_name(name, orjson.loads(text)) for name, text in pairs.iter_rows()]
    pairs = pairs.with_columns(true=pl.Series(true))
    joined = prepared.join(pairs, on=["name", "properties"], how="left", maintain_order="left")
    return joined.with_columns(name=pl.coalesce("true", "name")).drop("true")


def store(
    db: Database, prepared: pl.DataFrame, timed: pl.Series, *, but: pl.Series | bool = False
) -> int:
    """Returns how many were new. Rows that were not `timed` by their sender are always new.

    Equal rows in one table are separate events, such as two equal purchases on one day; the same
    table again adds nothing. `but` marks rows that are known to be stored.
    """
    nth = pl.int_range(pl.len()).over("person", "name", "at", "properties")
    repeat = prepared.select(pl.when(pl.col("id").is_null()).then(nth).otherwise(0)).to_series()
    digests = keys_of(prepared["id"].fill_null(prepared["properties"])) + repeat.to_numpy()
    anonymous = (~timed & prepared["id"].is_null()).to_numpy()
    digests += np.where(anonymous, secrets.randbits(62), 0)
    rows = prepared.with_columns(digest=digests).filter(FIRST_OF_ITS_ID, ~pl.lit(but))
    stops = [name for name in rows["name"].unique() if reason_for(name)]
    with db.write(events.LOCK):
        added = events.add(db, rows)
        if added and stops:
            _stop_mailing(db, rows.filter(pl.col("name").is_in(stops)))
    return added


def _stop_mailing(db: Database, rows: pl.DataFrame) -> None:
    """Acts on unsubscribes, complaints and bounces. What bounced says nothing about its variant."""
    listed = []
    for person, name, text in rows.select("person", "name", "properties").iter_rows():
        properties = orjson.loads(text)
        if reason := mail_events.suppresses(name, properties):
            listed.append((person, reason, as_text(properties.get(EMAIL))))
    if listed:
        schema = dict.fromkeys(("person", "reason", EMAIL), pl.String)
        Suppressions(db).add(pl.DataFrame(listed, schema, orient="row"))
    events.add(db, undelivered(rows))


def undelivered(prepared: pl.DataFrame) -> pl.DataFrame:
    """One more event for each bounce."""
    bounces = [name for name in prepared["name"].unique() if reason_for(name) == BOUNCED]
    bounced = prepared.filter(pl.col("name").is_in(bounces))
    return bounced.with_columns(name=pl.lit(UNDELIVERED), id=pl.lit(None, pl.String))
