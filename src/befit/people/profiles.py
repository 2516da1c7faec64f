"""What is known about a person, as attributes.

A profile is stored under the person behind an id. So a device has one of its own only from before
its first login, and that lies beneath the profile of whoever logged in first.
"""

import io
from collections.abc import Mapping
from typing import Any

import orjson
import polars as pl

from befit import tables
from befit.errors import BefitError
from befit.people.identity import Identities, Identity
from befit.spec import frames
from befit.spec.values import MAX_ATTRIBUTES, as_text, attributes, person_id
from befit.store import Database, profiles
from befit.store.decisions import MAX_JSON_BYTES, to_json

# Most cells of a wide list are empty. Quotes inside a text are escaped, so only names can match.
_WITHOUT_NULLS = (
    pl.col("attributes")
    .str.replace_all(r',"[^"\\,:]+":null', "")
    .str.replace(r'^\{"[^"]+":null,?', "{")
)


def _merged(stored: str | None, new: Mapping[str, Any]) -> str:
    both = orjson.loads(stored or "{}") | new
    kept = {name: value for name, value in both.items() if value is not None}
    if len(kept) > MAX_ATTRIBUTES:
        raise BefitError(f"A profile may have {MAX_ATTRIBUTES} attributes, not {len(kept):,}.")
    return to_json(kept, "A profile")


def _flat(value: Any) -> Any:
    return as_text(value) if isinstance(value, dict | list | tuple) else value


def _remove_beneath(db: Database, device: str, stored: str, new: Mapping[str, Any]) -> None:
    """What a person's profile loses would otherwise show through from their device's."""
    if removed := {name: None for name, value in new.items() if value is None}:
        profiles.amend(db, device, _merged(stored, removed))


def set_profile(db: Database, person: str, values: Mapping[str, Any]) -> None:
    new = {name: _flat(value) for name, value in attributes(values, "A profile").items()}
    new.pop("person", None)
    with db.write(profiles.LOCK):
        who, own = Identity.of(db, person_id(person)), None
        for id, at, stored in profiles.of_one(db, who.ids):
            if id == who.person:
                own = stored
            elif who.owns(id, at):
                _remove_beneath(db, id, stored, new)
        profiles.put_one(db, who.person, _merged(own, new))


def import_profiles(db: Database, table: tables.TableLike) -> tuple[int, list[str]]:
    """Returns the number of rows, and the attributes' names. A person's last row stands."""
    size, names = 0, []
    with db.write(profiles.LOCK):
        for rows in tables.read_slices(table, tables.Shape()):
            size, names = size + rows.height, rows.drop("person").columns
            _refuse_long_form(rows)
            if rows.height:
                _store(db, Identities(db, rows["person"]), rows.drop("person"))
    return size, names


def _refuse_long_form(rows: pl.DataFrame) -> None:
    named = {"attribute", "key", "name", "property", "field"}.intersection(rows.columns)
    if named and "value" in rows.columns and rows["person"].is_duplicated().any():
        raise BefitError(
            f"The table has a row for each person and '{min(named)}', and only each person's last "
            "would be kept. Give it a row for each person, and a column for each attribute."
        )


def _as_json(values: pl.DataFrame, size: int) -> pl.Series:
    if not values.width:
        return pl.repeat("{}", size, eager=True)
    texts = frames.as_json(values)
    if texts.str.len_bytes().gt(MAX_JSON_BYTES).any():
        raise BefitError(f"A profile may take {MAX_JSON_BYTES:,} bytes.")
    return texts


def _store(db: Database, who: Identities, values: pl.DataFrame) -> None:
    new = pl.DataFrame({"person": who.people, "attributes": _as_json(values, len(who.people))})
    new = new.unique("person", keep="last")
    stored = who.with_owner(profiles.of_each(db, who.ids))
    known = stored.select(id="person", person="owner", stored="attributes").join(new, on="person")
    is_own = pl.col("id") == pl.col("person")
    for device, _, old, text in known.filter(~is_own).iter_rows():
        _remove_beneath(db, device, old, orjson.loads(text))
    known = known.filter(is_own)
    pairs = known.select("stored", "attributes").iter_rows()
    merged = pl.Series([_merged(old, orjson.loads(text)) for old, text in pairs], dtype=pl.String)
    fresh = new.join(known, on="person", how="anti").with_columns(_WITHOUT_NULLS)
    profiles.put(db, pl.concat([fresh, known.select("person", attributes=merged)]))


def for_one(db: Database, who: Identity) -> dict[str, Any]:
    rows = [row for row in profiles.of_one(db, who.ids) if who.owns(row[0], row[1])]
    rows.sort(key=lambda row: (row[0] == who.person, row[1], row[0]))  # their own lies on top
    return {name: value for _, _, text in rows for name, value in orjson.loads(text).items()}


def decoded(texts: pl.Series) -> pl.DataFrame:
    """JSON objects as a frame."""
    lines = io.BytesIO(texts.str.join("\n").cast(pl.Binary).item())
    try:
        return pl.read_ndjson(lines, infer_schema_length=None)
    except pl.exceptions.ComputeError:  # an attribute is true for some people and 1 for others
        return frames.from_rows([orjson.loads(text) for text in texts])


def for_many(db: Database, who: Identities) -> pl.DataFrame:
    """A row for each of `who.people`, and only the columns that somebody has."""
    stored = who.with_owner(profiles.of_each(db, who.ids))
    if not stored.height:
        return pl.DataFrame()
    if who.links.height:
        stored = stored.sort(~pl.col("person").is_in(who.links["device"].implode()), "at", "person")
    found = decoded(stored["attributes"])
    if not found.width:
        return pl.DataFrame()
    found = found.with_columns(person=stored["owner"])
    if who.links.height:
        found = found.group_by("person").agg(pl.all().last(ignore_nulls=True))
    return who.aligned(found, "person")
