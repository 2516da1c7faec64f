"""Gives people traits from a table, or takes them away."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from befit import tables
from befit.errors import BefitError
from befit.people.identity import Identities
from befit.people.marks import MARK, unpacked
from befit.spec.people import trait_name
from befit.store import Database, specs, traits
from befit.store.profiles import LOCK

MAX_TRAITS = 100_000

_HOLDS = ("value", "has", "active", "status", "action")
_TIMES = ("date", "time", "timestamp", "created_at", "added_at")
_SHAPE = tables.Shape(("person", "trait"), ("trait", *_HOLDS, *_TIMES), ("at",), attributes=False)
_ROWS_AT_ONCE = 4_000_000  # a person's row is rewritten once for each such part that names them


def import_traits(db: Database, table: tables.TableLike, remove: bool) -> tuple[int, list[str]]:
    """Returns the number of rows, and the traits' names."""
    size = 0
    numbers: dict[str, int] = {}
    with db.write(LOCK):
        for rows in _parts(db, table, remove):
            number = (_known if remove else number_traits)(db, rows["trait"])
            named = {trait_name(written): n for written, n in number.items()}
            numbers |= dict(sorted(named.items()))
            trait = pl.col("trait").replace_strict(number, default=None, return_dtype=pl.Int32)
            rows = rows.with_columns(trait).drop_nulls("trait")
            if not rows.height:
                continue
            change = _store(db, _on_every_device(db, rows) if remove else rows, remove)
            traits.count_given(db, {name: int(change[n]) for name, n in named.items()})
            size += rows.height
    return size, list(numbers)


def number_traits(db: Database, written: pl.Series) -> dict[str, int]:
    """Inside a write that holds `LOCK`: the number of each spelling. New traits get the next."""
    spelt = _spellings(db, written)
    numbers = traits.numbered(db, sorted(set(spelt.values())))
    if max(numbers.values(), default=0) >= MAX_TRAITS:
        raise _too_many()
    return {text: numbers[name] for text, name in spelt.items()}


def _known(db: Database, written: pl.Series) -> dict[str, int]:
    """As `number_traits`, but without new traits: taking a misspelt one away must not make it."""
    numbers = {name: number for number, (name, _) in enumerate(traits.names(db))}
    return {
        text: numbers[name] for text, name in _spellings(db, written).items() if name in numbers
    }


def _too_many() -> BefitError:
    return BefitError(f"There may be {MAX_TRAITS:,} different traits. Is 'trait' the right column?")


def _refuse_what_other_columns_deny(db: Database, rows: pl.DataFrame) -> None:
    for name in set(_HOLDS).intersection(rows.columns):
        denied = rows[name].str.contains(r"(?i)^(0|no?|false|removed?|deleted?|inactive)$")
        for person, trait, said in rows.filter(denied)["person", "trait", name].head(1).rows():
            raise BefitError(
                f"Every row would give its trait, but for '{person}' and '{trait}' the column "
                f"'{name}' says '{said}'. Leave such rows out with --without {name}={said}."
            )
    expiring = {name for name, t in specs.definitions(db, "traits").items() if t.get("expires")}
    for name in set(_TIMES).intersection(rows.columns) if "at" not in rows.columns else ():
        if trait := next(iter(expiring & set(map(trait_name, rows["trait"].unique()))), None):
            raise BefitError(
                f"'{trait}' expires, and would be dated now. If the column '{name}' says since "
                f"when they have it, use --column at={name}. If not, delete that column."
            )


def _parts(db: Database, table: tables.TableLike, remove: bool) -> Iterator[pl.DataFrame]:
    waiting, now = list[pl.DataFrame](), db.now()
    for rows in tables.read_slices(table, _SHAPE):
        if not remove:
            _refuse_what_other_columns_deny(db, rows)
        at = pl.col("at").fill_null(now) if "at" in rows.columns else pl.lit(now, pl.Int64)
        waiting.append(rows.select("person", "trait", at=at) if rows.height else rows)
        if sum(map(len, waiting)) >= _ROWS_AT_ONCE:
            yield pl.concat(waiting)
            waiting = []
    if sum(map(len, waiting)):
        yield pl.concat(waiting)


def _spellings(db: Database, written: pl.Series) -> dict[str, str]:
    if len(distinct := written.unique()) > MAX_TRAITS:
        raise _too_many()
    spelt = {text: trait_name(text) for text in distinct}
    _refuse_lists(set(spelt.values()))
    models = specs.definitions(db, "personas")
    predicted = [f"{name}/{base}" for name, model in models.items() for base in model["base"]]
    if taken := set(spelt.values()) & {*specs.definitions(db, "segments"), *predicted}:
        raise BefitError(f"'{min(taken)}' is a segment, so no trait can have that name.")
    return spelt


def _refuse_lists(names: set[str]) -> None:
    """A comma may be part of a name, but not between a trait that also stands alone and others."""
    for name in sorted(names):
        parts = re.split(r"\s*[,;|]\s*", name)
        if len(parts) > 1 and not names.isdisjoint(parts):
            raise BefitError(f"'{name}' is a list of traits. Give each a row of its own.")


def _on_every_device(db: Database, rows: pl.DataFrame) -> pl.DataFrame:
    who = Identities(db, rows["person"])
    rows = pl.concat([rows, rows.with_columns(person=who.people)])
    theirs = rows.join(who.links.select("person", "device"), on="person")
    return pl.concat([rows, theirs.with_columns(person="device").drop("device")])


def _store(db: Database, rows: pl.DataFrame, remove: bool) -> np.ndarray:
    """Keeps the first and last time of each trait. Returns how many more ids have each."""
    ids = rows["person"].unique().sort()

    def keys(people: pl.Series) -> np.ndarray:
        """A key has the id's place in its upper half, and the trait's number in the lower."""
        return people.cast(pl.Enum(ids)).to_physical().to_numpy().astype(np.int64) << 32

    stored = traits.of_each(db, ids)
    marks, places = unpacked(stored["marks"].to_list())
    old = pl.DataFrame({"key": keys(stored["person"])[places] | marks["trait"], "at": marks["at"]})
    new = pl.DataFrame({"key": keys(rows["person"]) | rows["trait"].to_numpy(), "at": rows["at"]})
    both = old.join(new, on="key", how="anti") if remove else pl.concat([old, new])
    key, at = pl.col("key"), pl.col("at")
    first, last = key.ne_missing(key.shift()), key.ne_missing(key.shift(-1))
    kept = both.sort("key", "at").filter(first | last).filter(first | (at != at.shift()))
    packed = np.empty(kept.height, MARK)
    packed["trait"], packed["at"] = kept["key"].to_numpy() & 0xFFFFFFFF, kept["at"].to_numpy()
    ends = np.searchsorted(kept["key"].to_numpy(), np.arange(len(ids) + 1) << 32) * MARK.itemsize
    body = packed.tobytes()
    traits.put(db, ids, [body[slice(*span)] for span in pairwise(ends.tolist())])

    def holders(frame: pl.DataFrame) -> np.ndarray:
        numbers = frame.filter(first)["key"].to_numpy() & 0xFFFFFFFF
        return np.bincount(numbers, minlength=MAX_TRAITS)

    return holders(kept) - holders(old)
